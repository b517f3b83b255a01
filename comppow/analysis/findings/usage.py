"""How one GPU spent a recording: working, waiting, or held back."""

from dataclasses import KW_ONLY, dataclass, field, fields, replace

import numpy as np
import pandas as pd

from comppow.analysis.accounting import (
    START_UP_WORK,
    Account,
    Gaps,
    TimeSplit,
    account,
    gaps_between,
    start_up_kernels,
)
from comppow.analysis.cells import Cells, Mask, Values, cells_of
from comppow.analysis.findings.limits import HIGH_CLOCK, Held, LimitSource, hot, power_limit, thermal_limit
from comppow.analysis.findings.metering import LONGEST_AVERAGE_S, Cost, Meter, meter_of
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
LONGEST_START_UP_S = 1800.0
"""A GPU that waits longer than this before or after its work was held for nothing."""
_LEAST_QUIET_WORK = 0.1
"""Of a trace. Less may be no more than the sensor's lag, or a hole in the log."""
MEMORY_BOUND_PCT = 50.0
"""Memory activity from which kernels mostly wait on memory."""


@dataclass(frozen=True)
class Portion:
    """Some of a GPU's time, out of the time in which it could have been seen."""

    time_s: float
    of_s: float
    energy_j: float | None
    origin: Origin
    _: KW_ONLY
    traced: bool = False
    """Whether kernels show it, so that it is out of the traced time."""
    rough: bool = False
    """Whether its spans are too short for the sensor."""
    beyond_j: float = 0
    """What it would add in the work that was logged and not traced, if that is alike."""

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

    designed: bool = False
    """Whether comppow itself ran the kernels, in bursts with rests between them."""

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
    loaded: Spans | None = None
    """The time outside such runs, and outside those before and after the work."""
    memory_bound: Portion | None = None
    """At a high clock. Its energy is the XCDs' where `components` is true, else the whole GPU's."""
    components: bool = False

    # From kernels. The portions leave out start-up, and the time between traced windows.
    kernels: int = 0
    times: TimeSplit | None = None
    start_up_s: float | None = None
    window: Portion | None = None
    """The traced time, out of the log's."""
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
    rest_s = _rests_s(cells, quiet)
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
        quiet=portion(_stalls(cells, rest_s, in_use)),
        loaded=cells.spans(rest_s < LONGEST_AVERAGE_S),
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
    # A dot product would wake BLAS's threads, which then spin on every spare core.
    energy_j = float((cells.energy_j[component] * shares).sum())
    return Portion(time_s, float(cells.seconds.sum()), energy_j, origin)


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


def _rests_s(cells: Cells, quiet: Mask) -> Values:
    """For each cell, the length of the quiet run that it is in, or 0."""
    run = np.cumsum(np.append(0, quiet[1:] != quiet[:-1]))
    return np.where(quiet, np.bincount(run, cells.seconds)[run], 0)


def _stalls(cells: Cells, rest_s: Values, in_use: Mask) -> Mask:
    """Long quiet runs. Those before and after the work count only where they are very long, and most of the log."""
    held_unused = rest_s > max(LONGEST_START_UP_S, cells.seconds.sum() / 2)
    stalls: Mask = (rest_s >= LONGEST_AVERAGE_S) & (in_use | held_unused)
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
        designed="burst" in kernels,
        kernels=len(kernels),
        times=TimeSplit(**{each.name: getattr(whole, each.name) for each in fields(TimeSplit)}),
    )
    if whole.profiler_s:  # The gaps and the lack of overlap are the profiler's doing.
        return replace(usage, quiet=None)
    traced_s = times.span_s - times.untraced_s
    meter = None if samples is None else meter_of(samples, usage.rail, times.busy)
    usage = replace(usage, start_up_s=whole.span_s - times.span_s)
    if meter is None:
        gaps, copying, exposed = (
            Portion(time_s, traced_s, None, usage.origin, traced=True)
            for time_s in (times.stalled_s, times.copy_s, times.exposed_comm_s)
        )
        window = Portion(traced_s, usage.logged_s, None, usage.origin)
        return replace(usage, window=window, gaps=gaps, copying=copying, exposed=exposed)
    return _with_energies(usage, times, gaps_between(kernels.iloc[start_up:]), meter)


def _with_energies(usage: Usage, times: Account, gaps: Gaps, meter: Meter) -> Usage:
    # In a short gap a sensor still shows the kernels around it, so the lowest power seen is nearer the truth.
    levels = meter.levels(gaps.spans).at_most(usage.floor_w)
    alone = times.computing_or_comm.without(times.computing)
    exposed = meter.levels(alone).cost((alone.end_ns - alone.start_ns) / NS_PER_S)
    stalled, copying = levels.cost(gaps.stalled_s), levels.cost(gaps.copy_s)

    traced_s = times.span_s - times.untraced_s
    window = Spans(times.busy.start_ns[:1], times.busy.end_ns[-1:]).without(gaps.untraced)
    repeats = _repeats_outside(window, usage)
    origin = weakest([usage.origin, "estimated"])

    def portion(time_s: float, cost: Cost, recurring_j: float) -> Portion:
        beyond_j = recurring_j * repeats
        return Portion(
            time_s, traced_s, cost.energy_j, origin, traced=True, rough=cost.rough, beyond_j=beyond_j
        )

    return replace(
        usage,
        window=Portion(traced_s, usage.logged_s, meter.energy_j(window), usage.origin),
        quiet=None if _kernels_look_quiet(times, window, usage) else usage.quiet,
        # A long stall outside the trace would show in power, so only the brief ones are taken to recur.
        gaps=portion(times.stalled_s, stalled, stalled.brief_j),
        copying=portion(times.copy_s, copying, copying.energy_j),
        exposed=portion(times.exposed_comm_s, exposed, exposed.energy_j),
    )


def _repeats_outside(window: Spans, usage: Usage) -> float:
    """How many times over the window's work fits in the rest of the log, start-up aside."""
    if usage.loaded is None:
        return 0.0
    inside_ns = int(usage.loaded.within_ns(*window).sum())
    begun_ns = window.start_ns[:1]
    start_up_ns = int(
        usage.loaded.within_ns(begun_ns - round((usage.start_up_s or 0) * NS_PER_S), begun_ns).sum()
    )
    return (usage.loaded.total_ns - inside_ns - start_up_ns) / inside_ns if inside_ns else 0.0


def _kernels_look_quiet(times: Account, window: Spans, usage: Usage) -> bool:
    """Whether what power takes for rest is mostly kernels that draw little, as long collectives do."""
    rests = window.without(usage.loaded or window)
    running_ns = int(times.busy.within_ns(*rests).sum())
    return running_ns > max(rests.total_ns / 2, _LEAST_QUIET_WORK * window.total_ns)
