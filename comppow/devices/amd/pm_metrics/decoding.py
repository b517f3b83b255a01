"""Firmware tables turned into signals."""

import math
import struct
from array import array
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import sub, truediv
from typing import Any

from comppow.core import signals
from comppow.core.units import NS_PER_S
from comppow.devices.amd.pm_metrics.columns import Columns, multiplied, rises_of, sum_rows, table_at
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT, NS_PER_STAMP, Q10, Table
from comppow.devices.interfaces import Batch

_ENERGIES = {signals.TOTAL: "socket", signals.XCD: "xcd", signals.IOD: "iod", signals.HBM: "hbm"}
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


class TableSignals:
    """Decodes tables that follow one another, a column at a time. Unfilled fields give no signal."""

    def __init__(self, start: Table, end: Table) -> None:
        """From two tables that passed the checks. `end` is the first to be decoded."""
        ticks = (end.ticks - start.ticks) % 2**32
        self.tick_s = (end.stamp - start.stamp) * NS_PER_STAMP / NS_PER_S / ticks if ticks else 1e-3
        self._last = start
        self._energies = _ENERGIES | ({signals.CCD: "ccd"} if end.ccd > start.ccd else {})
        self._gauges = {name: field for name, field in _GAUGES.items() if getattr(end, field)}
        # Slots are physical: an MI300A's six XCDs leave two of the eight empty.
        self._dies = [slot for slot, clock in enumerate(end.clocks) if clock]
        self._offsets = dict.fromkeys(["stamp", "bandwidth", "link", *self._energies.values()], 0)
        self._limited_ticks = 0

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
        counts = {
            signals.energy(component): (self._counter(now, field), JOULES_PER_COUNT)
            for component, field in self._energies.items()
        }
        # Each tick adds the bandwidth in GB/s.
        counts[signals.MEMORY_BYTES] = self._counter(now, "bandwidth"), Q10 * 1e9 * self.tick_s
        counts[signals.LINK_BYTES] = self._counter(now, "link"), Q10 * 1024
        ticks = self._tick_rises(now, "ticks")
        counts[signals.LIMITED] = self._limited(now, ticks), self.tick_s
        counts |= {name: (now[field], Q10) for name, field in self._gauges.items()}
        if dies := [now["clocks"][slot] for slot in self._dies]:
            counts |= {signals.die_clock(n): (clocks, Q10) for n, clocks in enumerate(dies)}
            counts[signals.CLOCK] = sum_rows(dies), Q10 / len(dies)
        counts |= {name: (self._activity(now, field, ticks), Q10) for name, field in _ACTIVITIES.items()}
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
        before, column = getattr(self._last, field), now[field]
        return rises_of(before, column) or list(map(sub, column, chain([before], column)))

    def _tick_rises(self, now: Columns, field: str) -> list[int]:
        """Tick counts wrap after 49 days."""
        rises = self._rises(now, field)
        return rises.tolist() if isinstance(rises, array) else [rise % 2**32 for rise in rises]

    def _activity(self, now: Columns, field: str, ticks: list[int]) -> "array[float]":
        """The mean since the last read, which no burst can slip past. NaN where the accumulator began again."""
        rises = self._rises(now, field)
        if isinstance(rises, array) and all(ticks):
            means = list(map(truediv, rises, ticks))
            if max(means) <= _FULL:
                return _packed("f", means)
        means = [rise / count if count else math.nan for rise, count in zip(rises, ticks, strict=True)]
        return _packed("f", [min(mean, _FULL) if 0 <= mean <= 1.01 * _FULL else math.nan for mean in means])

    def _limited(self, now: Columns, ticks: list[int]) -> "array[int]":
        near_limit = _NEAR_LIMIT * Q10 * self.tick_s / JOULES_PER_COUNT
        held_ticks = self._tick_rises(now, "limited_ticks")
        if not any(held_ticks):
            return array("q", [self._limited_ticks]) * len(ticks)
        steps = [
            (held if held < count else count)
            if held and (power >= _NEAR_LIMIT * limit or socket >= near_limit * limit * count)
            else 0
            for held, socket, count, power, limit in zip(
                held_ticks, self._rises(now, "socket"), ticks, now["power"], now["power_limit"], strict=True
            )
        ]
        totals = list(accumulate(steps, initial=self._limited_ticks))
        self._limited_ticks = totals[-1]
        return _packed("q", totals[1:])


def _packed(code: str, values: Sequence[float]) -> "array[Any]":
    """Three times as quick as `array(code, values)`, which parses a format for each value."""
    return array(code, struct.pack(f"{len(values)}{code}", *values))
