"""Total power alone, for a GPU whose `pm_metrics` is absent or wrong: from amdsmi, else from hwmon."""

import time
from collections.abc import Callable
from typing import Any

from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.gpu import SensorInfo
from comppow.devices.amd import gpu_metrics, smi, sysfs
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT
from comppow.devices.energy_meter import EnergyMeter, is_plausible
from comppow.devices.interfaces import Reading

_POWER, _ENERGY = signals.power(signals.TOTAL), signals.energy(signals.TOTAL)
# Each signal's keys in order of preference. MI300 has only the current power, MI200 only the average.
_LIBRARY_KEYS = {
    _POWER: ("current_socket_power", "curr_socket_power", "average_socket_power"),
    signals.CLOCK: ("current_gfxclks", "current_gfxclk", "average_gfxclk_frequency"),
    signals.MEMORY_CLOCK: ("current_uclk", "average_uclk_frequency"),
    signals.TEMPERATURE: ("temperature_hotspot", "temperature_edge"),
    signals.MEMORY_TEMPERATURE: ("temperature_mem",),
    signals.COMPUTE_ACTIVITY: ("average_gfx_activity",),
    signals.MEMORY_ACTIVITY: ("average_umc_activity",),
}
_HWMON_FILES = {
    signals.CLOCK: ("freq1_input", 1e6),
    signals.MEMORY_CLOCK: ("freq2_input", 1e6),
    signals.TEMPERATURE: ("temp2_input", 1e3),
    signals.MEMORY_TEMPERATURE: ("temp3_input", 1e3),
    signals.POWER_LIMIT: ("power1_cap", 1e6),
}
_ACTIVITIES = {signals.COMPUTE_ACTIVITY: "gpu_busy_percent", signals.MEMORY_ACTIVITY: "mem_busy_percent"}
_GAUGE_PERIOD_S = 0.05


class SocketSensor:
    """`meter` may already hold a better source's total, which this one then carries on."""

    def __init__(self, card: sysfs.Card, meter: EnergyMeter | None = None) -> None:
        self._card = card
        self._meter = meter or EnergyMeter()
        self._counting = meter is not None
        self._notes: list[str] = []
        self._gauges: dict[str, float] = {}
        self._gauges_due_s = 0.0
        self._source = "amdsmi"
        self._read: Callable[[], dict[str, float]] = self._read_library
        try:
            self._library, self._handle = smi.bind(card)
            self._read_library()
        except DeviceError as error:
            self._use_hwmon(error)

    @property
    def info(self) -> SensorInfo:
        notes = (*self._notes, *self._meter.notes)
        return SensorInfo(source=self._source, update_period_s=self._meter.update_period_s, notes=notes)

    def read(self) -> Reading:
        try:
            values = self._read()
        except DeviceError as error:
            if self._source != "amdsmi":
                self._meter.miss()
                raise
            self._use_hwmon(error)
            return self.read()
        time_ns, now_s = time.time_ns(), time.monotonic()
        counter_j = values.pop(_ENERGY, None)
        self._counting = self._counting or counter_j is not None
        total_j = self._meter.update(now_s, counter_j, values[_POWER])
        if total_j is None:
            del values[_POWER]
        elif self._counting:
            values[_ENERGY] = total_j
        if now_s >= self._gauges_due_s:
            self._gauges, self._gauges_due_s = self._read_gauges(), now_s + _GAUGE_PERIOD_S
        return Reading(time_ns, None, self._gauges | values)

    def close(self) -> None:
        """Nothing is held open."""

    def _use_hwmon(self, reason: DeviceError) -> None:
        self._source, self._read = f"hwmon {self._card.power_file() or 'power1_input'}", self._read_hwmon
        self._notes.append(f"Power comes from hwmon, because {reason}.")

    def _read_library(self) -> dict[str, float]:
        """One call: the power call of ROCm 10.1 mistakes 255 W for a missing value."""
        try:
            reply = smi.known(self._library.call("get_gpu_metrics_info", self._handle))
            found = {name: _first_number(reply, keys) for name, keys in _LIBRARY_KEYS.items()}
            _checked(found[_POWER], "amdsmi")
        except DeviceError as error:
            table = gpu_metrics.version(gpu_metrics.read(self._card)) or "none"
            raise DeviceError(f"{error} [amdsmi {self._library.version}, gpu_metrics {table}]") from error
        # The library's own 15.3 uJ a count is 0.27% high.
        if counts := _first_number(reply, ("energy_accumulator",)):
            found[_ENERGY] = counts * JOULES_PER_COUNT
        return {name: value for name, value in found.items() if value or (value == 0 and name in _ACTIVITIES)}

    def _read_hwmon(self) -> dict[str, float]:
        if not self._card.path.exists():
            raise DeviceError("The GPU has vanished from sysfs, so its energy is unknown.")
        try:
            values = {_POWER: _checked(self._card.power_w(), "hwmon")}
        except DeviceError as error:
            raise DeviceError(f"The GPU's power cannot be read: {error}.") from error
        # hwmon has no energy counter, and its readings miss what happens between them.
        if counts := gpu_metrics.energy_counts(gpu_metrics.read(self._card)):
            values[_ENERGY] = counts * JOULES_PER_COUNT
        return values

    def _read_gauges(self) -> dict[str, float]:
        """Each of these files costs a firmware message, so they are read less often than power."""
        everything = self._source != "amdsmi"
        values: dict[str, float] = {}
        for name, (file, per_unit) in _HWMON_FILES.items():
            if (everything or name == signals.POWER_LIMIT) and (
                raw := sysfs.read_int(self._card.hwmon / file)
            ):
                values[name] = raw / per_unit
        for name, file in _ACTIVITIES.items():
            if everything and (percent := sysfs.read_int(self._card.path / file)) is not None:
                values[name] = percent
        return values


def _first_number(reply: dict[str, Any], keys: tuple[str, ...]) -> float | None:
    """A list, which has one entry per XCD and gaps for the absent ones, gives its mean."""
    for key in keys:
        entry = reply.get(key)
        entries = entry if isinstance(entry, list) else [entry]
        numbers = [each for each in entries if isinstance(each, int | float) and smi.has_value(each)]
        if any(numbers) or (numbers and key == keys[-1]):
            return sum(numbers) / (len(numbers) - numbers.count(0) or 1)
    return None


def _checked(power_w: float | None, source: str) -> float:
    if power_w is None:
        raise DeviceError(f"{source} gives no power")
    if not is_plausible(power_w):
        raise DeviceError(f"{source} gives an implausible {power_w:g} W")
    return power_w
