"""Energy and power over spans of one GPU's samples."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from comppow.core import signals
from comppow.core.units import NS_PER_S

Series = tuple[NDArray[np.int64], NDArray[np.float64]]
"""Times in nanoseconds, and a value at each."""

LEAST_SPANNED = 0.5
"""Of a window. Readings of less than this say too little about its mean."""


def series(samples: pd.DataFrame, signal: str) -> Series:
    """The rows in which a signal has a value; none if the column is absent."""
    if signal not in samples:
        return np.empty(0, np.int64), np.empty(0)
    values = samples[signal].to_numpy(np.float64)
    time_ns, known = samples[signals.TIME].to_numpy(np.int64), np.isfinite(values)
    return (time_ns, values) if known.all() else (time_ns[known], values[known])


def cumulative_j(samples: pd.DataFrame, component: str) -> Series | None:
    """Energy since the first reading: from the counter where there is one, else by trapezoids over power."""
    time_ns, counter = series(samples, signals.energy(component))
    if len(time_ns) >= 2:
        return time_ns, counter - counter[0]
    time_ns, power_w = series(samples, signals.power(component))
    if len(time_ns) < 2:
        return None
    steps = (power_w[1:] + power_w[:-1]) / 2 * (np.diff(time_ns) / NS_PER_S)
    return time_ns, np.concatenate([[0.0], np.cumsum(steps)])


def rise_between(counter: Series, start_ns: ArrayLike, end_ns: ArrayLike) -> NDArray[np.float64]:
    """How far a counter rose over each span. Time outside the samples adds nothing."""
    time_ns, values = counter
    elapsed = time_ns - time_ns[0]
    start, end = (
        np.interp(np.asarray(at, np.int64) - time_ns[0], elapsed, values) for at in (start_ns, end_ns)
    )
    return np.asarray(end - start, np.float64)


def energy_j(
    samples: pd.DataFrame, component: str, start_ns: int | None = None, end_ns: int | None = None
) -> float | None:
    """A component's energy over a span, by default all of the samples. None without two readings."""
    counter = cumulative_j(samples, component)
    if counter is None:
        return None
    first, last = counter[0][0], counter[0][-1]
    return float(
        rise_between(counter, first if start_ns is None else start_ns, last if end_ns is None else end_ns)
    )


def power_w(samples: pd.DataFrame, component: str) -> Series:
    """Power over time: the counter's mean since its last change where there is one, else the readings."""
    name = signals.energy(component)
    time_ns, counter = series(samples, name)
    if len(time_ns) < 2:
        return series(samples, signals.power(component))
    stamps = latched_ns(samples, name)
    fresh = np.flatnonzero(np.diff(counter, prepend=np.nan) != 0)
    elapsed_s = np.diff(stamps[fresh]) / NS_PER_S
    forward = elapsed_s > 0
    return time_ns[fresh][1:][forward], np.diff(counter[fresh])[forward] / elapsed_s[forward]


def mean_between(power: Series, start_ns: ArrayLike, end_ns: ArrayLike) -> NDArray[np.float64]:
    """Mean power over each window, where a reading is the mean since the one before, as from `power_w`.

    It is the mean over the part of the window that the readings span, and NaN where that is half or less.
    """
    time_ns, watts = power
    start, end = np.asarray(start_ns, np.int64), np.asarray(end_ns, np.int64)
    if not len(time_ns):
        return np.full(start.shape, np.nan)
    spanned_ns = end.clip(time_ns[0], time_ns[-1]) - start.clip(time_ns[0], time_ns[-1])
    area = np.cumsum(watts * np.diff(time_ns, prepend=time_ns[0]))
    enough = spanned_ns > np.maximum(LEAST_SPANNED * (end - start), 0)
    return np.where(enough, rise_between((time_ns, area), start, end) / np.maximum(spanned_ns, 1), np.nan)


def mean_power_w(samples: pd.DataFrame, start_ns: int, end_ns: int) -> dict[str, float]:
    """Each component's mean power over one window. Those with too few readings in it are left out."""
    means = {
        part: float(mean_between(power_w(samples, part), start_ns, end_ns))
        for part in signals.components_in(map(str, samples))
    }
    return {part: watts for part, watts in means.items() if not np.isnan(watts)}


def latched_ns(samples: pd.DataFrame, counter: str) -> NDArray[np.int64]:
    """When the firmware latched each of a counter's values; failing that, when the host read it."""
    clock = signals.DEVICE_TIME if signals.DEVICE_TIME in samples else signals.TIME
    return samples[clock].to_numpy(np.int64)[np.isfinite(samples[counter].to_numpy(np.float64))]


def mean_of(samples: pd.DataFrame, signal: str, start_ns: int, end_ns: int) -> float | None:
    """The mean of a gauge's readings within a span."""
    time_ns, values = series(samples, signal)
    inside = values[np.searchsorted(time_ns, start_ns) : np.searchsorted(time_ns, end_ns, "right")]
    return float(inside.mean()) if len(inside) else None


def longest_step_ns(time_ns: NDArray[np.int64]) -> float:
    """The wait between readings beyond which the log has a hole: ten times the usual one."""
    steps = np.diff(time_ns[:100_000])
    steps = steps[steps > 0]
    return 10 * float(np.median(steps)) if len(steps) else np.inf
