"""Firmware tables turned into signals."""

import math
import struct
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from operator import mul, sub, truediv
from typing import Any

from comppow.core import signals
from comppow.core.units import NS_PER_S
from comppow.devices.amd.pm_metrics.columns import Columns, multiplied, rises_of, sum_rows, table_at
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT, NS_PER_STAMP, Q10, Layout, Table
from comppow.devices.interfaces import Batch

_ENERGIES = {
    signals.TOTAL: "socket",
    signals.XCD: "xcd",
    signals.IOD: "iod",
    signals.HBM: "hbm",
    signals.CCD: "ccd",
}
_GAUGES = {
    signals.power(signals.TOTAL): "power",
    signals.POWER_LIMIT: "power_limit",
    signals.TEMPERATURE: "temperature",
    signals.MEMORY_TEMPERATURE: "memory_temperature",
    signals.MEMORY_CLOCK: "memory_clock",
}
_ACTIVITIES = {signals.COMPUTE_ACTIVITY: "busy", signals.MEMORY_ACTIVITY: "memory_busy"}
_FULL = 100 / Q10
_NEAR_LIMIT = 0.9
"""An idle MI300A counts every tick as power-limited, so ticks count only near the limit."""
_HOT_C = 85
"""It counts every tick as too hot as well. Instinct GPUs slow down at about 100 C."""
_TOP_CLOCK = 10_000 / Q10
"""Far above any GPU's."""


class TableSignals:
    """Decodes tables that follow one another, a column at a time. Unfilled fields give no signal."""

    def __init__(self, start: Table, end: Table, layout: Layout, total_j: float | None = None) -> None:
        """From two tables that passed the checks. `end` is the first to be decoded, with `total_j` if given."""
        ticks = (end.ticks - start.ticks) % 2**32
        self.tick_s = (end.stamp - start.stamp) * NS_PER_STAMP / NS_PER_S / ticks if ticks else 1e-3
        self._last = start
        self._energies = {
            component: field
            for component, field in _ENERGIES.items()
            if getattr(end, field) > getattr(start, field)
        }
        self._gauges = {name: field for name, field in _GAUGES.items() if getattr(end, field)}
        self._has_links = layout.link is not None
        # Slots are physical: an MI300A's six XCDs leave two of the eight empty.
        self._dies = [slot for slot, clock in enumerate(end.clocks) if clock]
        self._sums_clocks = all(end.clock_sums[slot] > start.clock_sums[slot] for slot in self._dies)
        self._offsets = dict.fromkeys(["stamp", "bandwidth", "link", *self._energies.values()], 0)
        if total_j is not None:
            self._offsets["socket"] = math.ceil(total_j / JOULES_PER_COUNT) - end.socket
        self._held_ticks = {"limited_ticks": 0, "hot_ticks": 0}

    def bridge(self, earlier: Table, restart: Table, gap_stamps: int) -> None:
        """Carry on from a table whose counters began again, at their rates since `earlier`."""
        share = gap_stamps / (self._last.stamp - earlier.stamp)
        for field in self._offsets:
            last = getattr(self._last, field)
            self._offsets[field] += (
                last + round((last - getattr(earlier, field)) * share) - getattr(restart, field)
            )
        self._last = restart

    def decode(self, times_ns: Sequence[int], now: Columns) -> Batch:
        """The signals of tables that follow the last one decoded."""
        counts = {
            signals.energy(component): (self._counter(now, field), JOULES_PER_COUNT)
            for component, field in self._energies.items()
        }
        # Each tick adds the bandwidth in GB/s.
        counts[signals.MEMORY_BYTES] = self._counter(now, "bandwidth"), Q10 * 1e9 * self.tick_s
        if self._has_links:
            counts[signals.LINK_BYTES] = self._counter(now, "link"), Q10 * 1024
        ticks = self._tick_rises(now, "ticks")
        near_limit = self._near_power_limit(now, ticks)
        counts[signals.LIMITED] = self._held(now, "limited_ticks", ticks, near_limit), self.tick_s
        hot = (temperature * Q10 >= _HOT_C for temperature in now["temperature"])
        counts[signals.THERMAL_LIMITED] = self._held(now, "hot_ticks", ticks, hot), self.tick_s
        counts |= {name: (now[field], Q10) for name, field in self._gauges.items()}
        if self._dies:
            counts |= self._clocks(now, ticks)
        for name, field in _ACTIVITIES.items():
            counts[name] = _means(self._rises(now, field), ticks, _FULL), Q10
        columns = {name: column for name, (column, _) in counts.items()}
        self._last = table_at(now, -1)
        scales = {name: scale for name, (_, scale) in counts.items()}
        return Batch(_packed("q", times_ns), self._device_ns(now["stamp"]), columns, scales)

    def _device_ns(self, stamps: "array[int]") -> "array[int]":
        offset = self._offsets["stamp"]
        if not offset and stamps[-1] * NS_PER_STAMP < 2**63:
            return multiplied(stamps, NS_PER_STAMP)
        return _packed("q", [(stamp + offset) * NS_PER_STAMP % 2**63 for stamp in stamps])

    def _counter(self, now: Columns, field: str) -> "array[Any]":
        offset = self._offsets[field]
        column: array[Any] = _packed("d", [count + offset for count in now[field]]) if offset else now[field]
        return column

    def _rises(self, now: Columns, field: str) -> Sequence[int]:
        return _rises(getattr(self._last, field), now[field])

    def _tick_rises(self, now: Columns, field: str) -> list[int]:
        """Tick counts wrap after 49 days."""
        rises = self._rises(now, field)
        return rises.tolist() if isinstance(rises, array) else [rise % 2**32 for rise in rises]

    def _clocks(self, now: Columns, ticks: list[int]) -> "dict[str, tuple[array[Any], float]]":
        """Each XCD's clock, and their mean. The spot values lag as spot power does, so they come second."""
        dies: list[array[Any]]
        whole: array[Any]
        if self._sums_clocks:
            before = [self._last.clock_sums[slot] for slot in self._dies]
            sums = [now["clock_sums"][slot] for slot in self._dies]
            dies = [_means(_rises(*each), ticks, _TOP_CLOCK) for each in zip(before, sums, strict=True)]
            whole = _means(_rises(sum(before) % 2**64, sum_rows(sums)), ticks, _TOP_CLOCK * len(dies))
        else:
            dies = [now["clocks"][slot] for slot in self._dies]
            whole = sum_rows(dies)
        columns = {signals.die_clock(n): (clocks, Q10) for n, clocks in enumerate(dies)}
        return columns | {signals.CLOCK: (whole, Q10 / len(dies))}

    def _near_power_limit(self, now: Columns, ticks: list[int]) -> Iterator[bool]:
        near_limit = _NEAR_LIMIT * Q10 * self.tick_s / JOULES_PER_COUNT
        rows = zip(self._rises(now, "socket"), ticks, now["power"], now["power_limit"], strict=True)
        for socket, count, power, limit in rows:
            yield power >= _NEAR_LIMIT * limit or socket >= near_limit * limit * count

    def _held(self, now: Columns, field: str, ticks: list[int], credible: Iterator[bool]) -> "array[int]":
        """The running count of ticks in which a limit held the GPU back, of rows where that is credible."""
        held_ticks = self._tick_rises(now, field)
        if not any(held_ticks):
            return array("q", [self._held_ticks[field]]) * len(ticks)
        steps = map(mul, map(min, held_ticks, ticks), credible)
        totals = list(accumulate(steps, initial=self._held_ticks[field]))
        self._held_ticks[field] = totals[-1]
        return _packed("q", totals[1:])


def _rises(before: int, column: "array[int]") -> Sequence[int]:
    """An array if no row falls."""
    return rises_of(before, column) or list(map(sub, column, chain([before], column)))


def _means(rises: Sequence[int], ticks: list[int], most: float) -> "array[float]":
    """An accumulator's mean since the last read, which no burst can slip past. NaN where it began again."""
    if isinstance(rises, array) and all(ticks):
        means = list(map(truediv, rises, ticks))
        if max(means) <= most:
            return _packed("f", means)
    means = [rise / count if count else math.nan for rise, count in zip(rises, ticks, strict=True)]
    return _packed("f", [min(mean, most) if 0 <= mean <= 1.01 * most else math.nan for mean in means])


def _packed(code: str, values: Sequence[float]) -> "array[Any]":
    """Three times as quick as `array(code, values)`, which parses a format for each value."""
    return array(code, struct.pack(f"{len(values)}{code}", *values))
