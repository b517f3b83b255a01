"""An AMD GPU's sensor: component energy while `pm_metrics` can be trusted, total power when it cannot."""

import math
import time
from array import array
from collections.abc import Callable
from dataclasses import replace

from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.gpu import SensorInfo
from comppow.devices.amd import sysfs
from comppow.devices.amd.pm_metrics import trust
from comppow.devices.amd.pm_metrics.probe import TableProbe
from comppow.devices.amd.pm_metrics.stream import TableStream
from comppow.devices.batches import batched, blank_after, concatenate, reading_at, to_batch, to_readings
from comppow.devices.energy_meter import EnergyMeter
from comppow.devices.interfaces import Batch, BatchSensor, Reading

_TOTAL_J = signals.energy(signals.TOTAL)
_STOPPED = "The firmware has stopped updating every source, so the GPU's energy is unknown."
_PROBE_EVERY_S, _REST_S = 0.2, 2.0
"""A table that failed at the start is tried this often, and left alone this long after each refusal."""
_STALLED = "pm_metrics was frozen at the last reads, so the samples end up to 0.5 s early."


class AmdSensor:
    """Opening never waits and never fails. The first use waits for the probe's verdict, about 20 ms.

    A table that fails at the start is probed again for as long as the sensor is read.
    """

    def __init__(self, card: sysfs.Card, index: int) -> None:
        self._card = card
        self._index = index
        self._notes: dict[str, str] = {}
        self._probe: TableProbe | None = None
        self._stream: TableStream | None = None
        self._fallback: BatchSensor | None = None
        self._settled = self._frozen = self._overlapping = False
        self._last: Reading | None = None
        self._last_table: Reading | None = None
        self._candidate: TableProbe | None = None
        self._probe_again_s = math.inf
        self._first_source = self._first_fault = ""
        try:
            self._probe = TableProbe(card)
        except DeviceError as error:
            self._settled = True
            self._start_without_table(str(error))

    @property
    def info(self) -> SensorInfo:
        self._settle()
        notes = tuple(self._notes.values())
        if self._fallback:
            info = self._fallback.info
            source = f"pm_metrics, then {info.source}" if self._last_table else info.source
            return replace(
                info, source=source, notes=notes if "stopped" in self._notes else notes + info.notes
            )
        assert self._stream is not None
        if self._stream.stalled:
            notes += (_STALLED,)
        return SensorInfo(
            source=f"{self._first_source}pm_metrics",
            update_period_s=float(f"{self._stream.tick_s:.2g}"),
            notes=notes,
        )

    @property
    def witnesses(self) -> tuple[str, ...]:
        """The second sources that `pm_metrics` agreed with; none where it is not in use."""
        self._settle()
        return self._probe.witnesses if self._probe and not self._fallback else ()

    def read(self) -> Reading:
        self.poll()
        self.drain()
        assert self._last is not None
        if not self._last.signals:
            raise DeviceError(f"GPU {self._index} cannot be read. {self.info.notes[-1]}")
        return self._last._replace(time_ns=time.time_ns())

    def poll(self) -> None:
        if not self._settled:
            self._settle()
        if self._probe and self._stream:
            self._probe.file.poll()
        if self._fallback:
            self._fallback.poll()

    def quickest_poll(self) -> Callable[[], None]:
        return self._probe.file.poll if self._probe and self._stream and not self._fallback else self.poll

    def drain(self) -> Batch:
        self._settle()
        parts = [self._drain_table(self._stream)] if self._stream else []
        if self._fallback:
            parts.append(self._drain_fallback(self._fallback))
            if time.monotonic() >= self._probe_again_s:
                self._probe_again(self._fallback, parts)
        return concatenate(parts)

    def close(self) -> None:
        for probe in filter(None, (self._probe, self._candidate)):
            probe.file.close()

    def _settle(self) -> None:
        if self._settled:
            return
        assert self._probe is not None
        self._settled = True
        try:
            self._stream = TableStream(self._probe)
        except DeviceError as error:
            self._start_without_table(str(error))

    def _start_without_table(self, reason: str) -> None:
        """A counter that hwmon refuted is not tried again: under a varying load it would pass by luck."""
        hopeful = (self._card.path / "pm_metrics").exists() and not (self._probe and self._probe.misscaled)
        self._first_fault = reason
        self._notes["table"] = f"No XCD, IOD or HBM energy, because pm_metrics is not used: {reason}."
        # The table can only carry on a total that has been kept from the start.
        self._fall_back(reason, EnergyMeter() if hopeful else None)
        if hopeful:
            self._probe_again_s = time.monotonic()

    def _probe_again(self, fallback: BatchSensor, parts: list[Batch]) -> None:
        """One step, which never waits. If the table passes, the fallback's last reading is added to `parts`."""
        self._probe_again_s = time.monotonic() + _PROBE_EVERY_S
        try:
            self._candidate = self._candidate or TableProbe(self._card, retries=1)
            if not self._candidate.attempt():
                return
        except DeviceError:
            refused, self._candidate = self._candidate, None
            self._probe_again_s += math.inf if refused and refused.misscaled else _REST_S
            if refused:
                refused.file.close()
            return
        self._probe_again_s = math.inf
        fallback.poll()
        parts.append(self._drain_fallback(fallback))
        if self._last is None or _TOTAL_J not in self._last.signals:
            return
        if self._probe:
            self._probe.file.close()
        self._probe, self._candidate = self._candidate, None
        self._stream = TableStream(self._probe, self._last.signals[_TOTAL_J])
        self._first_source, self._fallback = f"{fallback.info.source}, then ", None
        del self._notes["table"]
        self._notes["late"] = (
            f"Component energy starts late, because pm_metrics failed at first: {self._first_fault}."
        )

    def _drain_table(self, stream: TableStream) -> Batch:
        batch = stream.drain()
        if batch.time_ns:
            if self._fallback:
                self._recover()
            if self._overlapping:
                batch = to_batch(to_readings(batch))
                self._hold_above_fallback(batch)
            self._last = self._last_table = reading_at(batch, -1)
        if stream.was_reset:
            self._notes["reset"] = "The energy counters were reset. The power just before bridges the gap."
        if stream.overdue and not self._fallback:
            assert self._last_table is not None
            meter = EnergyMeter(self._last_table.signals[_TOTAL_J])
            meter.update(*stream.last_socket_reading())
            meter.miss()
            self._notes["table"] = (
                f"No XCD, IOD or HBM energy, because pm_metrics stopped passing its checks: {stream.fault}."
            )
            self._fall_back(stream.fault or "", meter)
        self._frozen = stream.fault == trust.FROZEN
        if stream.discredited:
            self._stream = None
        return batch

    def _fall_back(self, reason: str, meter: EnergyMeter | None) -> None:
        from comppow.devices.amd.socket_sensor import SocketSensor

        self._frozen = reason == trust.FROZEN
        self._fallback = batched(SocketSensor(self._card, meter))
        self._fallback.poll()

    def _recover(self) -> None:
        """The counters ran on through the gap, so totals are whole again."""
        self._fallback, self._overlapping = None, True
        self._notes.pop("stopped", None)
        del self._notes["table"]
        self._notes["gap"] = "pm_metrics failed for a while. Its counters span the gap, without the detail."

    def _hold_above_fallback(self, batch: Batch) -> None:
        """The fallback's total and stamps may have run a little ahead of the firmware's."""
        assert self._last is not None
        assert self._last.device_ns is not None
        assert batch.device_ns is not None
        total_j, floor_j = batch.signals[_TOTAL_J], self._last.signals.get(_TOTAL_J, 0.0)
        self._overlapping = total_j[-1] < floor_j or batch.device_ns[-1] < self._last.device_ns
        for row in range(len(total_j)):
            total_j[row] = max(total_j[row], floor_j)
            batch.device_ns[row] = max(batch.device_ns[row], self._last.device_ns)

    def _drain_fallback(self, fallback: BatchSensor) -> Batch:
        batch = fallback.drain()
        if not batch.time_ns:
            return batch
        if self._frozen and self._probe and self._probe.firmware_has_stopped():
            self._notes["stopped"] = _STOPPED
        if "stopped" in self._notes:
            batch = to_batch([blank_after(None)])
        if last := self._last_table:
            assert last.device_ns is not None
            stamps = [last.device_ns + time_ns - last.time_ns for time_ns in batch.time_ns]
            batch = batch._replace(device_ns=array("q", stamps))
        self._last = reading_at(batch, -1)
        return batch
