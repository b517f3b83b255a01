"""An NVIDIA GPU's sensor: the energy counter, the sharpest power field on offer, and memory power."""

import time
from collections.abc import Callable

from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.gpu import SensorInfo
from comppow.devices.energy_meter import EnergyMeter, is_plausible
from comppow.devices.interfaces import Reading
from comppow.devices.nvidia import nvml
from comppow.devices.nvidia.counter_audit import CounterAudit

_AVERAGE, _INSTANT = 185, 186
_GPU_SCOPE, _MEMORY_SCOPE = 0, 2
_FIELD_NAMES = {_INSTANT: "instant", _AVERAGE: "1 s average"}
_MEMORY_TEMPERATURE = (82, 0)
_AVERAGE_POWER = (_AVERAGE, _GPU_SCOPE)
_MEMORY_CLOCK, _CORE_TEMPERATURE = 2, 0
_POWER_CAP, _POWER_BRAKE = 0x04, 0x80
_THERMAL_REASONS = 0x20 | 0x40
_LOADED = 0.5
"""Of the power limit. A GPU that draws less is not held back by it, whatever reason it gives."""
_GAUGE_PERIOD_S = 0.05
_POWER, _HBM_POWER = signals.power(signals.TOTAL), signals.power(signals.HBM)
_ENERGY = signals.energy(signals.TOTAL)


class NvidiaSensor:
    """A counter that proves wrong is read no more. A total summed in its place would pass for a sharper sensor."""

    def __init__(self, handle: object, index: int) -> None:
        self._handle = handle
        self._index = index
        self._meter = EnergyMeter()
        self._fields = self._choose_fields()
        self._audit = CounterAudit()
        self._counter_mj = nvml.query("DeviceGetTotalEnergyConsumption", handle)
        self._gauges: dict[str, float] = {}
        self._gauges_s: float | None = None
        self._read_s = 0.0
        self._held: dict[str, bool] = {}
        """Whether each limit holds the GPU back, by the signal that counts its time."""
        self._held_s = dict.fromkeys([signals.LIMITED, signals.THERMAL_LIMITED], 0.0)
        self._overheated = False

    @property
    def info(self) -> SensorInfo:
        parts = ["energy counter"] if self._counting else []
        for signal, what in ((_POWER, "power"), (_HBM_POWER, "memory power")):
            if field := self._fields.get(signal):
                parts.append(f"{_FIELD_NAMES[field[0]]} {what} (field {field[0]})")
            elif signal == _POWER:
                parts.append("power usage")
        notes = list(self._meter.notes)
        if not self._counter_mj:
            notes.append("The GPU has no energy counter, so energy is summed from power readings.")
        if _POWER not in self._fields:
            notes.append(
                "The driver has no instant power field. Most GPUs since Ampere then give a 1 s average."
            )
        if self._overheated:
            notes.append("The GPU lowered its clock because it was too hot.")
        return SensorInfo(
            source=f"NVML {', '.join(parts)}", update_period_s=self._meter.update_period_s, notes=tuple(notes)
        )

    def read(self) -> Reading:
        try:
            values = self._read_power()
            if self._counting:
                self._read_counter(alone=_POWER not in values)
            elif _POWER not in values:
                raise DeviceError("it gives no plausible power")
        except DeviceError as error:
            self._meter.miss()
            raise DeviceError(f"GPU {self._index} cannot be read: {error}.") from error
        time_ns, now_s = time.time_ns(), time.monotonic()
        if self._counting:
            total_j = self._meter.update(now_s, self._counter_mj / 1000, values.get(_POWER))
            values = {} if total_j is None else values | {_ENERGY: total_j}
        # At every read, since a row's energy counts as limited by how far this rose in it.
        for signal, held in self._held.items():
            self._held_s[signal] += held * (now_s - self._read_s)
        self._read_s = now_s
        if self._gauges_s is None or now_s - self._gauges_s >= _GAUGE_PERIOD_S:
            self._read_gauges(now_s, values)
        if self._held:
            values |= self._held_s
        if not self._counting:
            values.pop(_ENERGY, None)
        return Reading(time_ns, None, self._gauges | values)

    def close(self) -> None:
        """NVML stays set up, since the GPU's control shares the handle."""

    @property
    def _counting(self) -> bool:
        return bool(self._counter_mj) and not self._meter.rejected

    def _choose_fields(self) -> dict[str, nvml.Field]:
        wanted = [(kind, scope) for scope in (_GPU_SCOPE, _MEMORY_SCOPE) for kind in (_INSTANT, _AVERAGE)]
        found = nvml.fields(self._handle, wanted)
        chosen = {_POWER: (_INSTANT, _GPU_SCOPE)} if found.get((_INSTANT, _GPU_SCOPE)) else {}
        for kind in (_INSTANT, _AVERAGE):
            # Without a memory sensor the field is 0. A driver that ignores the scope repeats the GPU's power.
            if 0 < found.get((kind, _MEMORY_SCOPE), 0) < 0.9 * found.get((kind, _GPU_SCOPE), 0):
                return chosen | {_HBM_POWER: (kind, _MEMORY_SCOPE)}
        return chosen

    def _read_power(self) -> dict[str, float]:
        found = nvml.fields(self._handle, list(self._fields.values()))
        values = {signal: found[field] / 1000 for signal, field in self._fields.items() if found.get(field)}
        if _POWER not in values:
            ask: Callable[..., float | None] = nvml.query if self._counting else nvml.call
            values[_POWER] = (ask("DeviceGetPowerUsage", self._handle) or 0) / 1000
        if not is_plausible(values[_POWER]):
            del values[_POWER]
        return values

    def _read_counter(self, *, alone: bool) -> None:
        """Read quickly, NVML gives the odd 0 or NOT_SUPPORTED. The next read makes up for it."""
        ask: Callable[..., int | None] = nvml.call if alone else nvml.query
        self._counter_mj = ask("DeviceGetTotalEnergyConsumption", self._handle) or self._counter_mj

    def _read_gauges(self, now_s: float, values: dict[str, float]) -> None:
        """These take a driver call each and change slowly, so they are read less often than power."""
        handle = self._handle
        fields = nvml.fields(handle, [_MEMORY_TEMPERATURE, _AVERAGE_POWER])
        if _ENERGY in values and (average_mw := fields.get(_AVERAGE_POWER)):
            self._check_counter(now_s, values[_ENERGY], average_mw / 1000)
        # Older drivers lack the first, and the second goes in CUDA 14.
        temperature_c = nvml.query("DeviceGetTemperatureV", handle, _CORE_TEMPERATURE)
        if temperature_c is None:
            temperature_c = nvml.query("DeviceGetTemperature", handle, _CORE_TEMPERATURE)
        found = {
            signals.CLOCK: nvml.query("DeviceGetClockInfo", handle, nvml.SM_CLOCK),
            signals.MEMORY_CLOCK: nvml.query("DeviceGetClockInfo", handle, _MEMORY_CLOCK),
            signals.TEMPERATURE: temperature_c,
            signals.MEMORY_TEMPERATURE: fields.get(_MEMORY_TEMPERATURE),
            signals.POWER_LIMIT: (nvml.query("DeviceGetEnforcedPowerLimit", handle) or 0) / 1000,
        }
        self._gauges = {signal: value for signal, value in found.items() if value}
        if (use := nvml.query("DeviceGetUtilizationRates", handle)) is not None:
            self._gauges |= {signals.COMPUTE_ACTIVITY: use.gpu, signals.MEMORY_ACTIVITY: use.memory}
        # Drivers before 535 have only the second name.
        reasons = nvml.query("DeviceGetCurrentClocksEventReasons", handle)
        if reasons is None:
            reasons = nvml.query("DeviceGetCurrentClocksThrottleReasons", handle)
        if reasons is not None:
            loaded = values.get(_POWER, 0) >= _LOADED * found[signals.POWER_LIMIT]
            self._held[signals.LIMITED] = bool(reasons & _POWER_BRAKE or (reasons & _POWER_CAP and loaded))
            self._held[signals.THERMAL_LIMITED] = bool(reasons & _THERMAL_REASONS)
            self._overheated = self._overheated or bool(reasons & _THERMAL_REASONS)
        self._gauges_s = now_s

    def _check_counter(self, now_s: float, total_j: float, average_w: float) -> None:
        if is_plausible(average_w) and (missed := self._audit.shortfall(now_s, total_j, average_w)):
            self._meter.reject(f"The energy counter fell {missed:.0%} short of the GPU's average power")
