"""Thins signals to what a chart can draw, keeping their peaks and their gaps."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.energy import Series, latched_ns, power_w, series
from comppow.core import signals
from comppow.core.holes import holes
from comppow.core.spans import in_order

LIMITED_PCT = "limited_pct"
THERMAL_PCT = "thermal_limited_pct"
SHARES = {LIMITED_PCT: signals.LIMITED, THERMAL_PCT: signals.THERMAL_LIMITED}
"""The shares of time at the power limit and slowed by heat, and the firmware's counters that give them."""
GAUGES = (
    signals.CLOCK,
    signals.MEMORY_CLOCK,
    signals.TEMPERATURE,
    signals.MEMORY_TEMPERATURE,
    signals.COMPUTE_ACTIVITY,
    signals.MEMORY_ACTIVITY,
    signals.POWER_LIMIT,
)
BUCKET_ROWS = 128
MOST_BUCKETS = 65_536
MOST_GAPS = 4096


class Buckets(NamedTuple):
    """Runs of one signal's readings, in order. `gap_ns` is the hole before a run, else 0."""

    start_ns: NDArray[np.int64]
    end_ns: NDArray[np.int64]
    gap_ns: NDArray[np.int64]
    readings: NDArray[np.int32]
    min: NDArray[np.floating[Any]]
    mean: NDArray[np.floating[Any]]
    max: NDArray[np.floating[Any]]

    def rows(self, first: int, last: int) -> "Buckets":
        return Buckets._make(column[first:last] for column in self)

    def within(self, start_ns: int, end_ns: int) -> "Buckets":
        """With one more on either side, so that a line reaches the edges of the chart."""
        first, last = np.searchsorted(self.end_ns, start_ns), np.searchsorted(self.start_ns, end_ns, "right")
        return self.rows(max(int(first) - 1, 0), int(last) + 1)


class Line(NamedTuple):
    """One signal, ready to draw. NaN marks each gap."""

    time_ns: NDArray[np.int64]
    min: NDArray[np.float64]
    mean: NDArray[np.float64]
    max: NDArray[np.float64]


def readings(samples: pd.DataFrame) -> Iterator[tuple[str, Buckets]]:
    """Each signal that can be drawn, with one bucket per reading. Counters become rates."""
    for name, (time_ns, values) in _signals(samples):
        if len(time_ns):
            gaps = np.append(0, np.diff(time_ns) * holes(time_ns))
            yield name, Buckets(time_ns, time_ns, gaps, np.ones(len(gaps), np.int32), values, values, values)


def envelope(samples: pd.DataFrame) -> pd.DataFrame:
    """The stored table: `signal` and the columns of `Buckets`, each signal's rows together."""
    size = max(BUCKET_ROWS, len(samples) // MOST_BUCKETS + 1)
    frames = [
        pd.DataFrame(_merged(each, np.arange(0, len(each.mean), size), MOST_GAPS)._asdict()).assign(
            signal=name
        )
        for name, each in readings(samples)
    ]
    if not frames:
        return pd.DataFrame()
    types = {"signal": "category"} | dict.fromkeys(("min", "mean", "max"), "float32")
    return pd.concat(frames, ignore_index=True).astype(types)


def buckets_of(table: pd.DataFrame) -> dict[str, Buckets]:
    """An `envelope` table, by signal."""
    return {
        str(name): Buckets._make(rows[column].to_numpy() for column in Buckets._fields)
        for name, rows in table.groupby("signal", observed=True, sort=False)
    }


def line(buckets: Buckets, start_ns: int, end_ns: int, points: int) -> Line:
    """A span of the buckets, in about as many `points`."""
    shown = buckets.within(start_ns, end_ns)
    if len(shown.mean) > points:
        column = (shown.start_ns - start_ns) // ((end_ns - start_ns) // points + 1)
        shown = _merged(shown, np.append(0, np.flatnonzero(np.diff(column)) + 1), points // 4)
    breaks = np.flatnonzero(shown.gap_ns[1:]) + 1
    middle = shown.start_ns + (shown.end_ns - shown.start_ns) // 2
    levels = np.array([shown.min, shown.mean, shown.max], np.float64)
    return Line(
        np.insert(middle, breaks, shown.start_ns[breaks] - shown.gap_ns[breaks] // 2),
        *np.insert(levels, breaks, np.nan, axis=1),
    )


def drawable(samples: pd.DataFrame, start_ns: int, end_ns: int, points: int = 1000) -> dict[str, Line]:
    """A `line` for each signal of samples that are in memory, such as a live spool's."""
    return {name: line(each, start_ns, end_ns, points) for name, each in readings(samples)}


def _merged(buckets: Buckets, firsts: NDArray[np.intp], most_gaps: int) -> Buckets:
    """Join the buckets from each of `firsts` to the next, but never across one of the widest gaps."""
    gaps = np.flatnonzero(buckets.gap_ns)
    firsts = in_order(firsts, gaps[np.argsort(-buckets.gap_ns[gaps])[:most_gaps]])
    counts = np.add.reduceat(buckets.readings, firsts, dtype=np.int32)
    return Buckets(
        buckets.start_ns[firsts],
        buckets.end_ns[np.append(firsts[1:], len(buckets.mean)) - 1],
        buckets.gap_ns[firsts],
        counts,
        np.minimum.reduceat(buckets.min, firsts),
        np.add.reduceat(buckets.mean * buckets.readings, firsts) / counts,
        np.maximum.reduceat(buckets.max, firsts),
    )


def _signals(samples: pd.DataFrame) -> Iterator[tuple[str, Series]]:
    for component in signals.components_in(samples.columns):
        yield signals.power(component), power_w(samples, component)
    for name in GAUGES:
        yield name, series(samples, name)
    for name, counter in SHARES.items():
        time_ns, held_s = series(samples, counter)
        steps = np.diff(latched_ns(samples, counter) if len(time_ns) else time_ns)
        share = np.diff(held_s)[steps > 0] * 1e11 / steps[steps > 0]
        yield name, (time_ns[1:][steps > 0], share.clip(0, 100))
