"""How fast a job works and what that costs, from the times at which it reports its work."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.energy import Series, mean_between, power_w, series
from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.measurement import Measurement
from comppow.core.recording import Track
from comppow.core.units import NS_PER_S

JOULES_PER_STEP = "joules_per_step"
JOULES_PER_TOKEN = "joules_per_token"
"""Metrics of a job's measurement, for all of its GPUs together."""

_RISING = 0.8
_REFINEMENTS = 3

Span = tuple[int, int]
"""A start and an end, in nanoseconds."""


@dataclass(frozen=True, kw_only=True)
class Load:
    """What one GPU did, on average, over some time."""

    power_w: Mapping[str, float]
    """By component, the total included."""
    clock_mhz: float | None = None
    temperature_c: float | None = None
    compute_activity_pct: float | None = None
    memory_activity_pct: float | None = None
    limited_clock_mhz: float | None = None
    """The median clock while its power limit held it back. None if that was seldom."""
    hot: bool = False
    """Whether heat slowed it down, or was close to doing so."""


def running_total(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Work so far, from amounts that are either totals already or each line's own."""
    changes = np.diff(values)
    moved = changes[changes != 0]
    if len(moved) >= 2 and len(moved) >= len(changes) / 20 and (moved > 0).mean() >= _RISING:
        # Where a total starts again from zero, its new value is the work since then.
        steps = np.where(values[1:] < values[:-1] / 2, values[1:], changes)
        return np.maximum.accumulate(np.concatenate([values[:1], values[0] + np.cumsum(steps)]))
    return np.cumsum(values)


def between(counts: Series, start_ns: int, end_ns: int | None = None) -> Series:
    time_ns, done = counts
    first = int(np.searchsorted(time_ns, start_ns))
    last = len(time_ns) if end_ns is None else int(np.searchsorted(time_ns, end_ns, "right"))
    return time_ns[first:last], done[first:last]


def seconds_each(counts: Series) -> float | None:
    """Time per unit of work, between the promptest report near the start and the promptest near the end.

    A busy host or a buffered pipe makes reports late, and never early.
    """
    time_ns, done = counts
    if len(done) < 2 or done[-1] <= done[0] or time_ns[-1] <= time_ns[0]:
        return None
    time_s, ends = (time_ns - time_ns[0]) / NS_PER_S, max(len(done) // 3, 1)
    each_s = time_s[-1] / (done[-1] - done[0])
    for _ in range(_REFINEMENTS):
        lateness_s = time_s - (done - done[0]) * each_s
        first, last = int(np.argmin(lateness_s[:ends])), int(np.argmin(lateness_s[-ends:])) - ends
        if done[last] > done[first] and time_s[last] > time_s[first]:
            each_s = (time_s[last] - time_s[first]) / (done[last] - done[first])
    return float(each_s)


def unevenness(counts: Series) -> float:
    """How far the pace of the two halves differs, as a fraction."""
    time_ns, done = counts
    middle = len(done) // 2
    halves = [seconds_each((time_ns[part], done[part])) for part in (slice(middle + 1), slice(middle, None))]
    return max(halves[0], halves[1]) / min(halves[0], halves[1]) - 1 if halves[0] and halves[1] else np.inf


def load_of(track: Track, spans: Sequence[Span]) -> Load:
    """One GPU's mean power and gauges over some spans."""
    samples = pd.DataFrame() if track.samples is None else track.samples
    parts = {part: _mean_power_w(samples, part, spans) for part in signals.components_in(map(str, samples))}
    if not parts.get(signals.TOTAL):
        raise DeviceError(
            f"GPU {track.gpu.id} gave too few power readings while the job ran. "
            "`comppow doctor` checks its sensor, and a longer --duration helps a slow one."
        )

    def gauge(signal: str, quantile: float | None = None) -> float | None:
        readings = series(samples, signal)
        values = np.concatenate([between(readings, *span)[1] for span in spans])
        if not len(values):
            return None
        return float(np.mean(values) if quantile is None else np.quantile(values, quantile))

    return Load(
        power_w={part: watts for part, watts in parts.items() if watts is not None},
        # Clocks fall in a job's gaps, and a cap is judged by the clock under load.
        clock_mhz=gauge(signals.CLOCK, 0.75),
        temperature_c=gauge(signals.TEMPERATURE),
        compute_activity_pct=gauge(signals.COMPUTE_ACTIVITY),
        memory_activity_pct=gauge(signals.MEMORY_ACTIVITY),
    )


def cost_of_work(
    loads: Sequence[Load],
    step_s: float | None,
    token_s: float | None,
    metrics: Mapping[str, float],
    whole_s: float = math.nan,
) -> Measurement:
    """The cost of one step, else of one token, else of `whole_s`.

    Energy is the mean over the GPUs, and gauges are the busiest one's.
    """
    parts = [part for part in loads[0].power_w if all(part in load.power_w for load in loads)]
    watts = {part: fmean(load.power_w[part] for load in loads) for part in parts}
    busiest = max(loads, key=lambda load: load.power_w[signals.TOTAL])
    time_s = step_s or token_s or whole_s
    job_w = watts[signals.TOTAL] * len(loads)
    each = {JOULES_PER_STEP: step_s, JOULES_PER_TOKEN: token_s}
    return Measurement(
        time_s,
        watts.pop(signals.TOTAL) * time_s,
        achieved_clock_mhz=busiest.clock_mhz,
        temperature_c=busiest.temperature_c,
        compute_activity_pct=busiest.compute_activity_pct,
        memory_activity_pct=busiest.memory_activity_pct,
        component_energy_j={part: value * time_s for part, value in watts.items()},
        work=step_s / token_s if step_s and token_s else None,
        metrics={**metrics, **{name: job_w * seconds for name, seconds in each.items() if seconds}},
    )


def _mean_power_w(samples: pd.DataFrame, part: str, spans: Sequence[Span]) -> float | None:
    start_ns, end_ns = np.array(spans, np.int64).T
    means_w = mean_between(power_w(samples, part), start_ns, end_ns)
    known = ~np.isnan(means_w)
    return float(np.average(means_w[known], weights=(end_ns - start_ns)[known])) if known.any() else None
