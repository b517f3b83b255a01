"""The first verdict on `pm_metrics`, and the witnesses that it is compared with."""

import time
from collections.abc import Sequence
from typing import cast

from comppow.core.errors import DeviceError
from comppow.devices.amd import gpu_metrics, sysfs
from comppow.devices.amd.pm_metrics import layout, trust
from comppow.devices.amd.pm_metrics.columns import Columns, cut_columns
from comppow.devices.amd.pm_metrics.file import TableFile
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT, Q10, Table
from comppow.devices.energy_meter import PowerBand, is_plausible

_RETRY_S = 0.005
_RETRIES = 20
_PATIENCE_S = 1.0
_SPOT_PATIENCE_S = 1.5
"""hwmon's power lags by 100 ms on recorded MI300s, and 170 ms in coarser logs. Just after the load changes it
contradicts a good counter, so it can confirm one at once but refute one only after many such lags."""


class TableProbe:
    """Takes a first table at once, so that the probes of a node's GPUs wait together."""

    def __init__(self, card: sysfs.Card, retries: int = _RETRIES) -> None:
        self.file = TableFile(card.path / "pm_metrics")
        self.witnesses: tuple[str, ...] = ()
        self.misscaled = False
        """Whether hwmon refuted the socket's counter."""
        self._passed = False
        self._retries = retries
        self._card = card
        self._opened_s = time.monotonic()
        try:
            data = self.file.read()
            self.layout = layout.choose_layout(data)
        except DeviceError:
            self.file.close()
            raise
        self.file.size = self.layout.read_size
        self._header = data[: layout.HEADER.size]
        self._start = self._latest = self.layout.parse(data)
        self._counter = self._read_counter()
        self._band = PowerBand()
        self._read_power()

    def parse(self, data: bytes) -> Table:
        """One read, which must have the layout of the first."""
        if not data.startswith(self._header) or len(data) < self.layout.size:
            if layout.choose_layout(data) is not self.layout:
                raise DeviceError("its layout changed")
            self._header = data[: layout.HEADER.size]
        return self.layout.parse(data)

    def parse_columns(self, reads: Sequence[bytes | str]) -> Columns | None:
        """None unless every read is a whole table with the known header."""
        header, size = self._header, self.layout.read_size
        if set(map(len, reads)) != {size}:  # Nor is any reason for a failure as long as that.
            return None
        joined = b"".join(cast("Sequence[bytes]", reads))
        if any(joined[at::size].count(byte) < len(reads) for at, byte in enumerate(header)):
            return None
        return cut_columns(self.layout, joined)

    def verdict(self) -> tuple[Table, Table]:
        """Two tables that pass every check, or a DeviceError with the check that fails."""
        while not self.attempt():
            time.sleep(_RETRY_S)
        return self._start, self._latest

    def attempt(self) -> bool:
        """Whether the table has passed, after one more read. A DeviceError says why it will not."""
        if self._passed:
            return True
        try:
            fault = self._check_table()
        except DeviceError as error:
            fault = str(error)
        waited_s = time.monotonic() - self._opened_s
        if fault is None and self._band.readings:
            fault = trust.check_power_witness(self._start, self._latest, self._band)
            self.misscaled = fault is not None and waited_s > _SPOT_PATIENCE_S
            if fault and not self.misscaled:
                return False
        # A torn read can fail one attempt. Zeros will not mend.
        self._retries -= {None: 0, trust.FROZEN: 0, trust.ZEROED: _RETRIES // 2}.get(fault, 1)
        if self.misscaled or self._retries <= 0 or (fault == trust.FROZEN and waited_s > _PATIENCE_S):
            raise DeviceError(fault)
        self._passed = fault is None
        return self._passed

    def cross_check(self, before: Table, power_w: float) -> str | None:
        """Compare the socket counter with `gpu_metrics`, unless that is absent or itself stands still."""
        earlier, self._counter = self._counter, self._read_counter()
        if self._counter is None or self._counter == earlier:
            return None
        return trust.check_counter_witness(before, self._counter, self._read_table(), power_w)

    def firmware_has_stopped(self) -> bool:
        """Whether `gpu_metrics` and hwmon only repeat a table that is known to be frozen."""
        try:
            table = self._read_table()
        except DeviceError:
            return False
        counter, power_w = self._read_counter(), self._card.power_w()
        if counter is None or power_w is None or abs(power_w - table.power * Q10) > 1:
            return False
        return abs(counter - table.socket) * JOULES_PER_COUNT < 0.1 * power_w

    def _check_table(self) -> str | None:
        """Every check but the one against hwmon."""
        end = self._latest = self._read_table()
        self._read_power()
        fault = trust.check_step(self._start, end)
        if fault in (trust.FELL, trust.JUMPED):
            self._start = end
        if fault or end.stamp - self._start.stamp < trust.MIN_SPAN:
            return fault or trust.FROZEN
        if fault := trust.check_span(self._start, end, self.layout.parts):
            return fault
        self.witnesses = ("hwmon",) if self._band.readings else ()
        counter = self._read_counter()
        if counter is None or counter == self._counter:
            return None if self.witnesses else "no second source confirms it"
        self.witnesses = ("gpu_metrics", *self.witnesses)
        power_w = trust.mean_power_w(self._start, end)
        return trust.check_counter_witness(end, counter, self._read_table(), power_w)

    def _read_table(self) -> Table:
        return self.parse(self.file.read())

    def _read_counter(self) -> int | None:
        return gpu_metrics.energy_counts(gpu_metrics.read(self._card))

    def _read_power(self) -> None:
        power_w = self._card.power_w()
        if power_w is not None and is_plausible(power_w):
            self._band.add(power_w)
