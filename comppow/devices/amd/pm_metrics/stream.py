"""Reads of a trusted `pm_metrics`, of which only those that keep passing the checks get through."""

import time
from operator import ne
from typing import NamedTuple, cast

from comppow.core.errors import DeviceError
from comppow.core.units import NS_PER_S
from comppow.devices.amd.pm_metrics import trust
from comppow.devices.amd.pm_metrics.columns import columns_of
from comppow.devices.amd.pm_metrics.decoding import TableSignals
from comppow.devices.amd.pm_metrics.file import Polls
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT, NS_PER_STAMP, Table
from comppow.devices.amd.pm_metrics.probe import TableProbe
from comppow.devices.batches import concatenate
from comppow.devices.interfaces import Batch

# No card's faults have been seen, so these are judgements.
_SPAN = trust.STAMPS_PER_S // 4
"""Sums are checked over one to two of these: short enough that good time cannot dilute a fault."""
_PATIENCE_NS = NS_PER_S // 10
"""Reads may fail for this long without a fallback: far more than one torn read."""
_LONGEST_GAP_NS = NS_PER_S // 2
"""The most time that is bridged at the power before it, or that a table may stand still."""
_CROSS_CHECK_NS, _STRIKES = NS_PER_S // 2, 3
"""`gpu_metrics` costs a firmware message, and is cached, so it is asked seldom and must disagree repeatedly."""
_STRIDE = 32


class Stamped(NamedTuple):
    """A table, and when it was read."""

    monotonic_ns: int
    table: Table


class TableStream:
    """A read that fails a check is dropped. Counters lose nothing by that, as long as a later read passes."""

    def __init__(self, probe: TableProbe, total_j: float | None = None) -> None:
        """`total_j` is another source's total, which the socket's counter then carries on."""
        start, end = probe.verdict()
        self.fault: str | None = None
        """What was wrong with the latest read."""
        self.discredited = False
        """Whether no later read could be believed."""
        self.was_reset = False
        self._probe = probe
        self._signals = TableSignals(start, end, probe.layout, total_j)
        self._parts = probe.layout.parts
        self._last_read: bytes | str = ""
        self._times_ns: list[int] = []
        self._tables: list[Table] = []
        self._decoded: list[Batch] = []
        self._last, self._last_ns = end, time.monotonic_ns()
        self._polled_ns = self._cross_checked_ns = self._last_ns
        # Sums are checked from the older anchor, so that no span is short and none grows long.
        self._anchor, self._next_anchor = start, end
        self._restart: Stamped | None = None
        self._strikes = 0
        self._keep(time.time_ns(), self._last_ns, end)

    @property
    def tick_s(self) -> float:
        return self._signals.tick_s

    @property
    def stalled(self) -> bool:
        """Whether more than the odd read has failed since the last good one."""
        return self.fault is not None and self._polled_ns - self._last_ns > _PATIENCE_NS

    @property
    def overdue(self) -> bool:
        """Whether reads have failed for so long that another source is needed."""
        patience_ns = _LONGEST_GAP_NS if self.fault == trust.FROZEN else _PATIENCE_NS
        return self.discredited or (self.fault is not None and self._polled_ns - self._last_ns > patience_ns)

    def last_socket_reading(self) -> tuple[float, float, float]:
        """The last good table's monotonic time in s, the firmware's own counter in J, and the power."""
        power_w = trust.mean_power_w(self._anchor, self._last)
        return self._last_ns / NS_PER_S, self._last.socket * JOULES_PER_COUNT, power_w

    def drain(self) -> Batch:
        """What the probe's file has polled since the last call."""
        polls = self._probe.file.take_polls()
        together = self._admit_together(polls)
        self._last_read = polls.reads[-1] if polls.reads else self._last_read
        for time_ns, monotonic_ns, data in () if together else zip(*polls, strict=True):
            if self.discredited:
                break
            self._polled_ns = monotonic_ns
            try:
                self.fault = data if isinstance(data, str) else self._admit(time_ns, self._probe.parse(data))
            except DeviceError as error:
                self.fault = str(error)
        if not self.overdue and self._last_ns - self._cross_checked_ns >= _CROSS_CHECK_NS:
            self._cross_check()
        self._decode()
        decoded, self._decoded = self._decoded, []
        return concatenate(decoded)

    def _admit_together(self, polls: Polls) -> bool:
        """The quick way for high rates, if every counter rises throughout and every 32nd table passes in full."""
        fresh = list(map(ne, polls.reads, [self._last_read, *polls.reads]))
        if sum(fresh) < _STRIDE or self.discredited or self.fault not in (None, trust.FROZEN):
            return False
        times_ns, polled_ns, reads = polls if all(fresh) else polls.only(fresh)
        now = self._probe.parse_columns(reads)
        if not now or not trust.all_rise(self._last, now):
            return False
        last, last_ns, anchor, next_anchor = self._last, self._last_ns, self._anchor, self._next_anchor
        for row in range((len(times_ns) - 1) % _STRIDE, len(times_ns), _STRIDE):
            table = self._probe.layout.parse(cast(bytes, reads[row]))
            lag_ns = polled_ns[row] - last_ns - (table.stamp - last.stamp) * NS_PER_STAMP
            if (
                lag_ns > _LONGEST_GAP_NS
                or trust.check_step(last, table)
                or trust.check_span(anchor, table, self._parts)
            ):
                return False
            last, last_ns = table, polled_ns[row]
            if table.stamp - next_anchor.stamp >= _SPAN:
                anchor, next_anchor = next_anchor, table
        self._decode()
        self._decoded.append(self._signals.decode(times_ns, now))
        self._last, self._last_ns, self._anchor, self._next_anchor = last, last_ns, anchor, next_anchor
        self._polled_ns, self._restart = polls.monotonic_ns[-1], None
        self.fault = None if self._polled_ns == last_ns else trust.FROZEN
        return True

    def _admit(self, time_ns: int, table: Table) -> str | None:
        fault = trust.check_step(self._last, table)
        if fault in (trust.FELL, trust.JUMPED):
            return self._adopt_restart(time_ns, table) if self._follows_restart(table) else fault
        if fault:
            return fault
        # Firmware that stood still for a while has not counted that time's energy.
        lag_ns = self._polled_ns - self._last_ns - (table.stamp - self._last.stamp) * NS_PER_STAMP
        if lag_ns > _LONGEST_GAP_NS:
            return trust.FROZEN
        if fault := trust.check_span(self._anchor, table, self._parts):
            # Left to run, a span would grow until it diluted the error.
            self.discredited = self.stalled
            return fault
        self._keep(time_ns, self._polled_ns, table)
        return None

    def _keep(self, time_ns: int, monotonic_ns: int, table: Table) -> None:
        self._times_ns.append(time_ns)
        self._tables.append(table)
        self._last, self._last_ns, self._restart = table, monotonic_ns, None
        if table.stamp - self._next_anchor.stamp >= _SPAN:
            self._anchor, self._next_anchor = self._next_anchor, table

    def _follows_restart(self, table: Table) -> bool:
        """Whether counters that began again have since run long enough to be judged."""
        if self._restart is None or trust.check_step(self._restart.table, table) not in (None, trust.FROZEN):
            self._restart = Stamped(self._polled_ns, table)
        start = self._restart.table
        return table.stamp - start.stamp >= trust.MIN_SPAN and table.socket > start.socket

    def _adopt_restart(self, time_ns: int, table: Table) -> str | None:
        assert self._restart is not None
        restart, gap_ns = self._restart.table, self._restart.monotonic_ns - self._last_ns
        fault = trust.check_span(restart, table, self._parts)
        if fault or gap_ns > _LONGEST_GAP_NS:
            self.discredited = True
            return fault or "its counters were reset"
        gap = restart.stamp - self._last.stamp
        self._decode()
        self._signals.bridge(
            self._anchor, restart, gap if 0 < gap * NS_PER_STAMP < _LONGEST_GAP_NS else gap_ns // NS_PER_STAMP
        )
        self.was_reset = True
        self._anchor, self._next_anchor = restart, table
        self._keep(time_ns, self._polled_ns, table)
        return None

    def _cross_check(self) -> None:
        self._cross_checked_ns = self._last_ns
        if self.fault not in (None, trust.FROZEN):
            return
        try:
            fault = self._probe.cross_check(self._last, trust.mean_power_w(self._anchor, self._last))
        except DeviceError:
            return
        self._strikes = self._strikes + 1 if fault else 0
        if self._strikes >= _STRIKES:
            self.fault, self.discredited = fault, True

    def _decode(self) -> None:
        if self._tables:
            self._decoded.append(self._signals.decode(self._times_ns, columns_of(self._tables)))
            self._times_ns, self._tables = [], []
