"""How one GPU spent a recording: working, waiting, or held back."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import pandas as pd

from comppow.analysis.accounting import START_UP_WORK, TimeSplit, account, start_up_kernels
from comppow.analysis.cells import Cells, Mask, Values, cells_of
from comppow.analysis.energy import Series, cumulative_j, known_ns, rise_between
from comppow.analysis.findings.limits import HIGH_CLOCK, Held, LimitSource, hot, power_limit, thermal_limit
from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.core.origin import Origin, weakest
from comppow.core.recording import Track
from comppow.core.spans import Spans
from comppow.core.units import NS_PER_S

LOADED = 0.8
"""Of a GPU's highest power. Where activity is not logged, its clock is judged above this."""
QUIET_ACTIVITY_PCT = 3.0
"""Monitoring alone keeps a GPU at a percent or two."""
SHORTEST_STALL_S = 1.0
"""Sensors average over up to a second, so a shorter gap does not show in power."""
LONGEST_START_UP_S = 1800.0
"""A GPU that waits longer than this before or after its work was held for nothing."""
MEMORY_BOUND_PCT = 50.0
"""Memory activity from which kernels mostly wait on memory."""
_LEAST_METERED = 0.9
"""Of a trace. With power for less of it, its energy is unknown."""


@dataclass(frozen=True)
class Portion:
    """Some of a GPU's time, out of the time in which it could have been seen."""

    time_s: float
    of_s: float
    energy_j: float | None
    origin: Origin

    @property
    def share(self) -> float:
        """The fraction of that time."""
        return self.time_s / self.of_s if self.of_s else 0.0


@dataclass(frozen=True, kw_only=True)
class Activity:
    """What a GPU's own count of its busy time shows."""

    mean_pct: float
    in_use_pct: float
    """The mean from the first work to the last."""
    any_share: float
    """The share of the time with any activity at all."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """A few numbers that stand for a track once its tables are gone. Unknown ones are None."""

    gpu: Gpu
    origin: Origin

    # From samples.
    rail: str = signals.TOTAL
    """The component whose power stands for the GPU's."""
    means_only: bool = False
    """Whether power is known only as the mean of each window or run, which hides stalls and limits."""
    whole: Portion | None = None
    """All the time whose energy is known."""
    logged_s: float = 0
    """From the first reading to the last."""
    floor_w: float | None = None
    ceiling_w: float | None = None
    activity: Activity | None = None
    working: Portion | None = None
    loaded_clock_mhz: float | None = None
    """The median while the GPU is active."""
    limit_w: float | None = None
    limit_source: LimitSource = "log"
    limited: Portion | None = None
    limited_s_by_w: dict[float, float] = field(default_factory=dict)
    thermal: Portion | None = None
    hot: Portion | None = None
    quiet: Portion | None = None
    """Long runs with no work."""
    memory_bound: Portion | None = None
    """At a high clock. Its energy is the XCDs' where `components` is true, else the whole GPU's."""
    components: bool = False

    # From kernels. The portions leave out start-up, and the time between traced windows.
    kernels: int = 0
    times: TimeSplit | None = None
    start_up_s: float | None = None
    gaps: Portion | None = None
    copying: Portion | None = None
    exposed: Portion | None = None

    @property
    def on_gpu(self) -> bool:
        """False for a track of the host's operators, as a trace from PyTorch's CPU build has."""
        return self.gpu.model != "CPU"


def usage_of(track: Track) -> Usage:
    """What one GPU's samples and kernels show."""
    usage = Usage(gpu=track.gpu, origin=track.sensor.origin if track.sensor else "measured")
    cells = None if track.samples is None or track.samples.empty else cells_of(track.samples)
    if cells is not None and track.samples is not None:
        usage = _with_samples(replace(usage, means_only=signals.UNMEASURED in track.samples), cells)
    if track.kernels is not None and len(track.kernels):
        usage = _with_kernels(usage, track.kernels, track.samples)
    return usage


def _with_samples(usage: Usage, cells: Cells) -> Usage:
    floor_w, ceiling_w = cells.quantile(cells.power_w, 0.02), cells.quantile(cells.power_w, 0.995)
    quiet = _quiet(cells, floor_w, ceiling_w)
    working = ~quiet & np.isfinite(cells.power_w)
    in_use = _in_use(cells, working, floor_w)
    components = all(part in cells.energy_j for part in signals.DIES)

    def portion(where: Mask, component: str = cells.rail) -> Portion:
        return _portion(cells, cells.seconds * where, usage.origin, component)

    usage = replace(
        usage,
        rail=cells.rail,
        whole=portion(np.ones_like(quiet)),
        logged_s=cells.span_s,
        floor_w=floor_w,
        ceiling_w=ceiling_w,
        activity=_activity(cells, in_use),
        working=portion(working),
        loaded_clock_mhz=_active_clock_mhz(cells, working, ceiling_w),
        hot=portion(working & hot(cells, usage.gpu)),
        quiet=portion(_stalls(cells, quiet, in_use)),
        memory_bound=portion(
            working & _memory_bound(cells, usage.gpu, components), signals.XCD if components else cells.rail
        ),
        components=components,
    )
    return replace(usage, quiet=None) if usage.means_only else _with_limits(usage, cells, working)


def _portion(cells: Cells, seconds: Values, origin: Origin, component: str) -> Portion:
    """`seconds` is the part of each cell that counts."""
    shares = np.divide(seconds, cells.seconds, out=np.zeros(len(seconds)), where=cells.seconds > 0).clip(0, 1)
    time_s = float(seconds[cells.seconds > 0].sum())
    return Portion(time_s, float(cells.seconds.sum()), float(cells.energy_j[component] @ shares), origin)


def _quiet(cells: Cells, floor_w: float, ceiling_w: float) -> Mask:
    """Where the GPU does nothing: by its activity where that is logged, else by power near a low floor."""
    if np.isfinite(cells.compute_pct).any():
        low = cells.power_w <= max(1.5 * floor_w, floor_w + 0.3 * (ceiling_w - floor_w))
        return low & (cells.compute_pct < QUIET_ACTIVITY_PCT) & ~(cells.memory_pct >= QUIET_ACTIVITY_PCT)
    low = (cells.power_w < floor_w + 0.1 * (ceiling_w - floor_w)) & (floor_w < 0.4 * ceiling_w)
    return low & ~_held_back(cells)


def _held_back(cells: Cells) -> Mask:
    """Where the firmware or a low limit keeps power down, so that low power is no sign of rest."""
    held: Mask = cells.power_w >= LOADED * np.where(cells.limit_w > 0, cells.limit_w, np.nan)
    if cells.thermal_limited_s is not None:
        held |= cells.thermal_limited_s > 0
    return held


def _in_use(cells: Cells, working: Mask, floor_w: float) -> Mask:
    """From the end of start-up to the last work. Work is measured as energy above the floor."""
    work_j = np.cumsum(np.where(working, (cells.power_w - floor_w).clip(0) * cells.seconds, 0))
    begun = np.logical_or.accumulate(working & (work_j >= START_UP_WORK * work_j[-1]))
    in_use: Mask = begun & np.logical_or.accumulate(working[::-1])[::-1]
    return in_use


def _activity(cells: Cells, in_use: Mask) -> Activity | None:
    mean_pct = cells.mean(cells.compute_pct)
    if mean_pct is None:
        return None
    busier_pct = np.fmax(cells.compute_pct, cells.memory_pct)
    return Activity(
        mean_pct=mean_pct,
        in_use_pct=cells.mean(busier_pct, in_use) or cells.mean(busier_pct) or 0,
        any_share=cells.mean(np.sign(cells.compute_pct)) or 0,
    )


def _active_clock_mhz(cells: Cells, working: Mask, ceiling_w: float) -> float | None:
    """Power is the worse sign of load, since a throttled GPU draws little just when its clock is low."""
    usual_pct = cells.quantile(np.where(working, cells.compute_pct, np.nan), 0.9)
    if usual_pct >= QUIET_ACTIVITY_PCT:
        active = working & (cells.compute_pct >= usual_pct / 2)
    else:
        active = (cells.power_w >= LOADED * ceiling_w) | _held_back(cells)
    clock_mhz = cells.quantile(np.where(active, cells.clock_mhz, np.nan), 0.5)
    return None if np.isnan(clock_mhz) else clock_mhz


def _stalls(cells: Cells, quiet: Mask, in_use: Mask) -> Mask:
    """Long quiet runs. Those before and after the work count only where they are very long, and most of the log."""
    run = np.cumsum(np.append(0, quiet[1:] != quiet[:-1]))
    run_s = np.bincount(run, cells.seconds)[run]
    held_unused = run_s > max(LONGEST_START_UP_S, cells.seconds.sum() / 2)
    stalls: Mask = quiet & (run_s >= SHORTEST_STALL_S) & (in_use | held_unused)
    return stalls


def _memory_bound(cells: Cells, gpu: Gpu, components: bool) -> Mask:
    high = cells.clock_mhz >= HIGH_CLOCK * (gpu.max_clock_mhz or cells.quantile(cells.clock_mhz, 1))
    if components:
        energy_j = cells.energy_j
        return high & (energy_j[signals.IOD] + energy_j[signals.HBM] > energy_j[signals.XCD])
    return high & (cells.memory_pct >= MEMORY_BOUND_PCT)


def _with_limits(usage: Usage, cells: Cells, working: Mask) -> Usage:
    def portion(held: Held) -> Portion:
        origin = usage.origin if held.counted else weakest([usage.origin, "estimated"])
        return _portion(cells, held.seconds, origin, cells.rail)

    limit = power_limit(cells, usage.gpu, working)
    thermal = thermal_limit(cells, usage.gpu, working, limit)
    if thermal is not None:
        usage = replace(usage, thermal=portion(thermal))
    if limit is None:
        return usage
    at_limit = (limit.held.seconds > 0) & np.isfinite(limit.watts)
    levels_w, level = np.unique(limit.watts[at_limit].round(), return_inverse=True)
    usual_w = cells.quantile(limit.watts, 0.5)
    return replace(
        usage,
        limit_w=None if np.isnan(usual_w) else usual_w,
        limit_source=limit.source,
        limited=portion(limit.held),
        limited_s_by_w=dict(
            zip(levels_w.tolist(), np.bincount(level, limit.held.seconds[at_limit]).tolist(), strict=True)
        ),
    )


def _with_kernels(usage: Usage, kernels: pd.DataFrame, samples: pd.DataFrame | None) -> Usage:
    whole = account(kernels)
    start_up = start_up_kernels(kernels)
    times = account(kernels.iloc[start_up:]) if start_up else whole
    usage = replace(
        usage,
        kernels=len(kernels),
        times=TimeSplit(**{each.name: getattr(whole, each.name) for each in fields(TimeSplit)}),
    )
    if whole.profiler_s:  # The gaps and the lack of overlap are the profiler's doing.
        return replace(usage, quiet=None)
    counter = None if samples is None else _meter_of(times.busy, samples, usage.rail)
    # A sensor's window smears power over the edges of kernels.
    origin = weakest([usage.origin, "estimated"]) if counter else usage.origin

    def portion(time_s: float, energy_j: float) -> Portion:
        return Portion(time_s, times.span_s - times.untraced_s, energy_j if counter else None, origin)

    gap_w = exposed_j = 0.0
    if counter:
        gap_w = _gaps_j(times.busy.gaps(), counter, usage.floor_w) / (times.time_s["idle"] or 1)
        exposed_j = float(
            rise_between(counter, *times.computing_or_comm).sum()
            - rise_between(counter, *times.computing).sum()
        )
    return replace(
        usage,
        start_up_s=whole.span_s - times.span_s,
        gaps=portion(times.stalled_s, gap_w * times.stalled_s),
        copying=portion(times.copy_s, gap_w * times.copy_s),
        exposed=portion(times.exposed_comm_s, exposed_j),
    )


def _meter_of(busy: Spans, samples: pd.DataFrame, rail: str) -> Series | None:
    """The samples' energy, if it is known for nearly all of the time that kernels ran."""
    counter = cumulative_j(samples, rail)
    if counter is None or known_ns(samples, counter, *busy).sum() < _LEAST_METERED * busy.total_ns:
        return None
    return counter


def _gaps_j(gaps: Spans, counter: Series, floor_w: float | None) -> float:
    """In a short gap a sensor still shows the kernels around it, so the lowest power seen is nearer the truth."""
    read_j, seconds = rise_between(counter, *gaps), (gaps.end_ns - gaps.start_ns) / NS_PER_S
    short_j = np.minimum(read_j, floor_w * seconds) if floor_w else read_j
    return float(np.where(seconds < SHORTEST_STALL_S, short_j, read_j).sum())
