"""Energy and power over spans of one GPU's samples."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from comppow.core import signals
from comppow.core.holes import holes
from comppow.core.spans import Spans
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
    """Energy since the first reading: from the counter where there is one, else by trapezoids over power.

    It stays level through the spans that `unknown_spans` gives.
    """
    time_ns, counter = series(samples, signals.energy(component))
    if len(time_ns) >= 2:
        return time_ns, counter - counter[0]
    time_ns, power_w = series(samples, signals.power(component))
    if len(time_ns) < 2:
        return None
    joules = np.zeros(len(time_ns))
    steps = np.add(power_w[1:], power_w[:-1], out=joules[1:])
    steps *= np.diff(time_ns)
    steps /= 2 * NS_PER_S
    steps[holes(time_ns)] = 0
    return time_ns, np.cumsum(joules, out=joules)


def unknown_spans(samples: pd.DataFrame, counter: Series) -> Spans:
    """Where a `cumulative_j` knows nothing: holes that no counter rose across, and time that was not measured."""
    time_ns = counter[0]
    steps = _unknown_steps(samples, counter)
    return Spans(time_ns[steps], time_ns[steps + 1])


def known_ns(
    samples: pd.DataFrame, counter: Series, start_ns: ArrayLike, end_ns: ArrayLike
) -> NDArray[np.int64]:
    """For how much of each window a `cumulative_j` knows the energy."""
    return _read_ns(counter[0], unknown_spans(samples, counter), start_ns, end_ns)


def spanned_j(
    samples: pd.DataFrame, counter: Series, start_ns: NDArray[np.int64], end_ns: NDArray[np.int64]
) -> NDArray[np.float64]:
    """The energy of each window that a `cumulative_j` knows all of, and NaN for the others."""
    spanned = known_ns(samples, counter, start_ns, end_ns) == end_ns - start_ns
    return np.where(spanned, rise_between(counter, start_ns, end_ns), np.nan)


def _unknown_steps(samples: pd.DataFrame, counter: Series) -> NDArray[np.intp]:
    time_ns, joules = counter
    doubtful = holes(time_ns)
    unmeasured = series(samples, signals.UNMEASURED)
    if len(unmeasured[0]):
        doubtful |= rise_between(unmeasured, time_ns[:-1], time_ns[1:]) > 0
    steps = np.flatnonzero(doubtful)
    return steps[joules[steps + 1] <= joules[steps]]


def _read_ns(
    time_ns: NDArray[np.int64], unread: Spans, start_ns: ArrayLike, end_ns: ArrayLike
) -> NDArray[np.int64]:
    start, end = (np.asarray(edge, np.int64).clip(time_ns[0], time_ns[-1]) for edge in (start_ns, end_ns))
    return np.asarray(end - start - unread.within_ns(start, end), np.int64)


def rise_between(counter: Series, start_ns: ArrayLike, end_ns: ArrayLike) -> NDArray[np.float64]:
    """How far a counter rose over each span. Time outside the samples adds nothing."""
    time_ns, values = counter
    elapsed = (time_ns - time_ns[0]).astype(np.float64)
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
    resumes = np.zeros(len(counter), bool)
    resumes[_unknown_steps(samples, (time_ns, counter)) + 1] = True
    fresh = np.flatnonzero((np.diff(counter, prepend=np.nan) != 0) | resumes)
    elapsed_s = np.diff(stamps[fresh]) / NS_PER_S
    forward = (elapsed_s > 0) & ~resumes[fresh][1:]
    return time_ns[fresh][1:][forward], np.diff(counter[fresh])[forward] / elapsed_s[forward]


def mean_between(power: Series, start_ns: ArrayLike, end_ns: ArrayLike) -> NDArray[np.float64]:
    """Mean power over each window, where a reading is the mean since the one before, as from `power_w`.

    It is the mean over the part of the window that the readings span, holes aside, and NaN where that is half or less.
    """
    time_ns, watts = power
    start, end = np.asarray(start_ns, np.int64), np.asarray(end_ns, np.int64)
    if not len(time_ns):
        return np.full(start.shape, np.nan)
    hole = holes(time_ns)
    spanned_ns = _read_ns(time_ns, Spans(time_ns[:-1][hole], time_ns[1:][hole]), start, end)
    area = np.append(0.0, np.cumsum(np.where(hole, 0, watts[1:] * np.diff(time_ns))))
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
