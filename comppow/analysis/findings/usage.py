"""How one GPU spent a recording: working, waiting, or held at its power limit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from comppow.analysis.accounting import Account, account
from comppow.analysis.cells import Cells, Mask, cells_of
from comppow.analysis.energy import Series, cumulative_j, rise_between
from comppow.analysis.spans import Spans
from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.core.origin import Origin, weakest
from comppow.core.recording import Track
from comppow.core.units import NS_PER_S

AT_LIMIT = 0.97
BOARD_LIMITS_W = {"amd": (750, 1000, 1400), "nvidia": (700, 1000), None: (700, 750, 1000, 1400)}
"""MI300X, MI325X and MI350X, MI355X; H100 and H200, B200. Lower limits are too easily met by chance."""
CAP_STEP_W = 50
LOADED = 0.8
QUIET_ACTIVITY_PCT = 3.0
SHORTEST_STALL_S = 1.0
HIGH_CLOCK = 0.9
MEMORY_BOUND_PCT = 50.0
_NEAR_CEILING = 0.015

LimitSource = Literal["log", "board", "clock"]
"""Stated; a board's own limit that power levels off at; or a cap that only the clock points to."""


@dataclass(frozen=True)
class Portion:
    """Some of a GPU's time, out of the time in which it could have been seen."""

    time_s: float
    of_s: float
    energy_j: float | None
    origin: Origin

    @property
    def share(self) -> float:
        return self.time_s / self.of_s if self.of_s else 0.0


@dataclass(frozen=True, kw_only=True)
class Usage:
    """A few numbers that stand for a track once its tables are gone. Unknown ones are None."""

    gpu: Gpu
    origin: Origin
    whole: Portion | None = None
    """All of the samples."""
    floor_w: float | None = None
    ceiling_w: float | None = None
    compute_activity_pct: float | None = None
    limit_w: float | None = None
    limit_source: LimitSource = "log"
    working: Portion | None = None
    loaded_clock_mhz: float | None = None
    """The median while power is near its ceiling."""
    stalled: Portion | None = None
    limited: Portion | None = None
    memory_bound: Portion | None = None
    """At a high clock. Its energy is the XCDs' where `components` is true, else the whole GPU's."""
    components: bool = False
    kernels: int = 0
    time_s: dict[str, float] | None = None
    traced: Portion | None = None
    """From the first kernel to the last."""
    computing_s: float | None = None
    exposed: Portion | None = None

    @property
    def on_gpu(self) -> bool:
        """A trace from PyTorch's CPU build has tracks of the host's operators."""
        return self.gpu.model != "CPU"


def usage_of(track: Track) -> Usage:
    usage = Usage(gpu=track.gpu, origin=track.sensor.origin if track.sensor else "measured")
    cells = None if track.samples is None or track.samples.empty else cells_of(track.samples)
    if cells is not None:
        usage = _with_samples(usage, cells)
    if track.kernels is not None and len(track.kernels):
        usage = _with_kernels(replace(usage, kernels=len(track.kernels)), track, account(track.kernels))
    return usage


def _with_samples(usage: Usage, cells: Cells) -> Usage:
    floor_w, ceiling_w = cells.quantile(cells.power_w, 0.02), cells.quantile(cells.power_w, 0.995)
    quiet = _quiet(cells, floor_w, ceiling_w)
    working = ~quiet & np.isfinite(cells.power_w)
    components = all(part in cells.energy_j for part in signals.DIES)
    clock_mhz = cells.quantile(np.where(cells.power_w >= LOADED * ceiling_w, cells.clock_mhz, np.nan), 0.5)
    usage = replace(
        usage,
        whole=_portion(cells, np.ones_like(quiet), usage.origin),
        floor_w=floor_w,
        ceiling_w=ceiling_w,
        compute_activity_pct=cells.mean(cells.compute_pct),
        working=_portion(cells, working, usage.origin),
        loaded_clock_mhz=None if np.isnan(clock_mhz) else clock_mhz,
        stalled=_portion(cells, _stalls(cells, quiet), usage.origin),
        memory_bound=_portion(
            cells,
            working & _memory_bound(cells, usage.gpu, components),
            usage.origin,
            signals.XCD if components else signals.TOTAL,
        ),
        components=components,
    )
    return _with_limit(usage, cells, ceiling_w)


def _portion(cells: Cells, where: Mask, origin: Origin, component: str = signals.TOTAL) -> Portion:
    energy_j = float(cells.energy_j[component][where].sum())
    return Portion(float(cells.seconds[where].sum()), float(cells.seconds.sum()), energy_j, origin)


def _quiet(cells: Cells, floor_w: float, ceiling_w: float) -> Mask:
    """Where the GPU does nothing: by its activity where that is logged, else by power near a low floor."""
    if np.isfinite(cells.compute_pct).any():
        low = cells.power_w <= max(1.5 * floor_w, floor_w + 0.3 * (ceiling_w - floor_w))
        return low & (cells.compute_pct < QUIET_ACTIVITY_PCT) & ~(cells.memory_pct >= QUIET_ACTIVITY_PCT)
    return (cells.power_w < floor_w + 0.1 * (ceiling_w - floor_w)) & (floor_w < 0.4 * ceiling_w)


def _stalls(cells: Cells, quiet: Mask) -> Mask:
    """Long quiet runs. Logs start early and end late, so their ends count only where they are most of it."""
    run = np.cumsum(np.append(0, quiet[1:] != quiet[:-1]))
    long_enough: Mask = np.bincount(run, cells.seconds)[run] >= SHORTEST_STALL_S
    working = ~quiet & np.isfinite(cells.power_w)
    between = np.logical_or.accumulate(working) & np.logical_or.accumulate(working[::-1])[::-1]
    mostly_ends = cells.seconds[~between].sum() > cells.seconds.sum() / 2
    stalls: Mask = quiet & long_enough & (between | mostly_ends)
    return stalls


def _memory_bound(cells: Cells, gpu: Gpu, components: bool) -> Mask:
    high = cells.clock_mhz >= HIGH_CLOCK * (gpu.max_clock_mhz or cells.quantile(cells.clock_mhz, 1))
    if components:
        energy_j = cells.energy_j
        return high & (energy_j[signals.IOD] + energy_j[signals.HBM] > energy_j[signals.XCD])
    return high & (cells.memory_pct >= MEMORY_BOUND_PCT)


def _with_limit(usage: Usage, cells: Cells, ceiling_w: float) -> Usage:
    known_w = cells.quantile(cells.limit_w, 0.5)
    limit_w = known_w if known_w > 0 else usage.gpu.power_limit_w
    if cells.limited_s is not None:
        energy_j = cells.energy_j[signals.TOTAL] @ (cells.limited_s / cells.seconds).clip(0, 1)
        limited = Portion(
            float(cells.limited_s.sum()), float(cells.seconds.sum()), float(energy_j), usage.origin
        )
        return replace(usage, limit_w=limit_w, limited=limited)
    boards = BOARD_LIMITS_W.get(usage.gpu.vendor, ())
    board_w = next((each for each in boards if abs(ceiling_w / each - 1) <= _NEAR_CEILING), None)
    source: LimitSource = "log" if limit_w else "board" if board_w else "clock"
    limit_w = limit_w or board_w or _apparent_cap_w(cells, ceiling_w)
    if limit_w is None:
        return usage
    at_limit = cells.power_w >= AT_LIMIT * np.where(cells.limit_w > 0, cells.limit_w, limit_w)
    limited = _portion(cells, at_limit, weakest([usage.origin, "estimated"]))
    return replace(usage, limit_w=limit_w, limit_source=source, limited=limited)


def _apparent_cap_w(cells: Cells, ceiling_w: float) -> float | None:
    """A round number of watts at the ceiling, if the clock is being held down there."""
    cap_w = CAP_STEP_W * max(1, np.round(ceiling_w / CAP_STEP_W))
    held_mhz = np.where(cells.power_w >= AT_LIMIT * ceiling_w, cells.clock_mhz, np.nan)
    low_mhz, high_mhz = (cells.quantile(held_mhz, each) for each in (0.25, 0.75))
    # A locked clock is low too, but does not move.
    held = low_mhz < high_mhz < HIGH_CLOCK * cells.quantile(cells.clock_mhz, 1)
    return float(cap_w) if held and abs(ceiling_w / cap_w - 1) <= _NEAR_CEILING else None


def _with_kernels(usage: Usage, track: Track, times: Account) -> Usage:
    span = Spans(times.busy.start_ns[:1], times.busy.end_ns[-1:])
    counter = None if track.samples is None else cumulative_j(track.samples, signals.TOTAL)
    if counter and (counter[0][0] >= span.end_ns[0] or counter[0][-1] <= span.start_ns[0]):
        counter = None
    span_j, busy_j, computing_j = (
        float(rise_between(counter, *spans).sum()) if counter else 0.0
        for spans in (span, times.busy, times.computing)
    )
    # A sensor's window smears power over the edges of kernels.
    origin = weakest([usage.origin, "estimated"]) if counter else usage.origin

    def portion(time_s: float, energy_j: float) -> Portion:
        return Portion(time_s, times.span_s, energy_j if counter else None, origin)

    stalled = portion(
        times.time_s["idle"], _gaps_j(times.busy.gaps(), counter, usage.floor_w) if counter else 0
    )
    return replace(
        usage,
        time_s=times.time_s,
        traced=portion(times.span_s, span_j),
        computing_s=times.computing.total_s,
        exposed=portion(times.exposed_comm_s, busy_j - computing_j),
        stalled=usage.stalled if usage.stalled and usage.stalled.time_s > stalled.time_s else stalled,
    )


def _gaps_j(gaps: Spans, counter: Series, floor_w: float | None) -> float:
    """In a short gap a sensor still shows the kernels around it, so the lowest power seen is nearer the truth."""
    read_j, seconds = rise_between(counter, *gaps), (gaps.end_ns - gaps.start_ns) / NS_PER_S
    short_j = np.minimum(read_j, floor_w * seconds) if floor_w else read_j
    return float(np.where(seconds < SHORTEST_STALL_S, short_j, read_j).sum())
