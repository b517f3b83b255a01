"""One GPU's samples as consecutive stretches of time, each with its energy and its signals' levels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.energy import Series, cumulative_j, known_ns, power_w, rise_between, series
from comppow.core import signals
from comppow.core.holes import holes
from comppow.core.spans import Spans, in_order, union
from comppow.core.units import NS_PER_S

SHORTEST_NS = 20_000_000
MOST_CELLS = 100_000
PROBES = 10_007

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class Cells:
    """Levels are NaN where the log has a hole, and for a signal that it lacks."""

    rail: str
    """The component that `power_w` is of."""
    span_s: float
    edges_ns: NDArray[np.int64]
    seconds: Values
    """For which the energy is known."""
    energy_j: dict[str, Values]
    power_w: Values
    clock_mhz: Values
    compute_pct: Values
    memory_pct: Values
    limit_w: Values
    temperature_c: Values
    limited_s: Values | None
    thermal_limited_s: Values | None
    """Both by the firmware's own counters."""

    def quantile(self, values: Values, share: float) -> float:
        """The level that `values` stay under for this share of the time."""
        probed = values[self._probes]
        probed = probed[np.isfinite(probed)]
        return float(np.quantile(probed, share, method="nearest")) if len(probed) else np.nan

    def mean(self, values: Values, where: Mask | bool = True) -> float | None:
        """The mean over time of the known values."""
        chosen = np.isfinite(values) & where & (self.seconds > 0)
        return float(np.average(values[chosen], weights=self.seconds[chosen])) if chosen.any() else None

    def spans(self, where: Mask) -> Spans:
        """The time of the chosen cells, holes aside."""
        read = where & (self.seconds > 0)
        return union(self.edges_ns[:-1][read], self.edges_ns[1:][read])

    @cached_property
    def _probes(self) -> NDArray[np.intp]:
        """The cells at evenly spaced moments, leaving out holes."""
        ends_s = np.cumsum(np.where(np.isfinite(self.power_w), self.seconds, 0))
        moments_s: Values = (np.arange(PROBES) + 0.5) / PROBES * ends_s[-1]
        return np.searchsorted(ends_s, moments_s)


def main_rail(components: Iterable[str]) -> str:
    """The component that stands for a GPU: the total, or on a board without one, a rail named after its GPU."""
    named = (part for part in signals.in_order(components) if part == signals.TOTAL or "gpu" in part.lower())
    return next(named, signals.TOTAL)


def cells_of(samples: pd.DataFrame) -> Cells | None:
    """None without two readings of the GPU's power at different times."""
    counters = {part: cumulative_j(samples, part) for part in signals.components_in(samples.columns)}
    rail = main_rail(part for part, counter in counters.items() if counter)
    total = counters.get(rail)
    if total is None or total[0][0] >= total[0][-1]:
        return None
    time_ns = total[0]
    span_ns = int(time_ns[-1] - time_ns[0])
    width_ns = max(min(SHORTEST_NS, span_ns // 100), span_ns // MOST_CELLS, 1)
    firsts = np.searchsorted(time_ns, time_ns[0] + np.arange(0, span_ns, width_ns))
    edges = in_order(time_ns[firsts], time_ns[np.maximum(firsts - 1, 0)], time_ns[-1:])
    steps = holes(time_ns)
    unread_ns = Spans(time_ns[:-1][steps], time_ns[1:][steps]).within_ns(edges[:-1], edges[1:])
    known = known_ns(samples, total, edges[:-1], edges[1:])
    hole = np.minimum(known, np.diff(edges) - unread_ns) < np.diff(edges) / 2

    def level(readings: Series) -> Values:
        return np.where(hole, np.nan, _means(readings, edges))

    def counted_s(signal: str) -> Values | None:
        counter = series(samples, signal)
        return rise_between(counter, edges[:-1], edges[1:]) if len(counter[0]) > 1 else None

    return Cells(
        rail=rail,
        span_s=span_ns / NS_PER_S,
        edges_ns=edges,
        seconds=known / NS_PER_S,
        energy_j={part: rise_between(each, edges[:-1], edges[1:]) for part, each in counters.items() if each},
        power_w=level(power_w(samples, rail)),
        clock_mhz=level(series(samples, signals.CLOCK)),
        compute_pct=level(series(samples, signals.COMPUTE_ACTIVITY)),
        memory_pct=level(series(samples, signals.MEMORY_ACTIVITY)),
        limit_w=level(series(samples, signals.POWER_LIMIT)),
        temperature_c=level(series(samples, signals.TEMPERATURE)),
        limited_s=counted_s(signals.LIMITED),
        thermal_limited_s=counted_s(signals.THERMAL_LIMITED),
    )


def _means(readings: Series, edges: NDArray[np.int64]) -> Values:
    """A reading describes the time before it, so a cell without one takes the next."""
    time_ns, values = readings
    if not len(values):
        return np.full(len(edges) - 1, np.nan)
    ends = np.searchsorted(time_ns, edges, "right")
    counts, sums = np.diff(ends), np.diff(np.append(0.0, np.cumsum(values))[ends])
    return np.where(counts > 0, sums / np.maximum(counts, 1), values[np.minimum(ends[1:], len(values) - 1)])
