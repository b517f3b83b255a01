"""One GPU's running totals and latest values, for scrapes that come at any time."""

import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from comppow.core import signals
from comppow.core.gpu import Gpu, SensorInfo
from comppow.core.units import NS_PER_S
from comppow.devices.batches import to_readings
from comppow.devices.interfaces import BatchSensor, Reading

_POWER_WINDOW_NS = NS_PER_S
_LONGEST_GAP_NS = 10 * NS_PER_S
"""Power readings further apart than this say nothing about the time between them."""


class Snapshot(NamedTuple):
    """What a meter knew at its last reading."""

    sensor: SensorInfo
    read_s: float
    """On the monotonic clock; the meter's start until there is a reading."""
    totals: Mapping[str, float]
    """The counters that the sensor still gives, each from 0 at the meter's start."""
    power_w: Mapping[str, float]
    gauges: Mapping[str, float]


class Meter:
    """One thread updates it, and any may read `snapshot`."""

    def __init__(self, gpu: Gpu, sensor: BatchSensor) -> None:
        self.gpu = gpu
        self.snapshot = Snapshot(sensor.info, time.monotonic(), {}, {}, {})
        self._sensor = sensor
        self._last: Reading | None = None
        self._counters: dict[str, float] = {}
        self._totals: dict[str, float] = {}
        self._window: deque[tuple[int, dict[str, float]]] = deque()

    def update(self) -> None:
        """Read the sensor once, and bring `snapshot` up to date."""
        self._sensor.poll()
        for reading in to_readings(self._sensor.drain()):
            if reading.signals:
                self._take(reading)

    def _take(self, reading: Reading) -> None:
        values = reading.signals
        parts = signals.components_in(values)
        rises = {name: self._rise(name, value) for name, value in values.items() if signals.is_counter(name)}
        for part in parts:
            if signals.energy(part) not in values:
                self._counters.pop(signals.energy(part), None)
                rises[signals.energy(part)] = self._trapezoid_j(reading, signals.power(part))
        for name, rise in rises.items():
            self._totals[name] = self._totals.get(name, 0.0) + rise
        totals = {name: self._totals[name] for name in rises}
        self.snapshot = Snapshot(
            self._sensor.info, time.monotonic(), totals, self._power_w(reading, totals), values
        )
        self._last = reading

    def _rise(self, name: str, value: float) -> float:
        before, self._counters[name] = self._counters.get(name, value), value
        return max(value - before, 0.0)

    def _trapezoid_j(self, reading: Reading, name: str) -> float:
        last = self._last
        if not last or name not in last.signals or not 0 < reading.time_ns - last.time_ns < _LONGEST_GAP_NS:
            return 0.0
        return (reading.signals[name] + last.signals[name]) / 2 * (reading.time_ns - last.time_ns) / NS_PER_S

    def _power_w(self, reading: Reading, totals: dict[str, float]) -> dict[str, float]:
        """Over the last second where the firmware stamps its counters. Else the sensor's own figure is closer."""
        values, window = reading.signals, self._window
        if self._last and (self._last.device_ns is None) != (reading.device_ns is None):
            window.clear()
        now_ns = reading.time_ns if reading.device_ns is None else reading.device_ns
        if window and now_ns < window[-1][0]:
            window.clear()
        window.append((now_ns, totals))
        while len(window) > 2 and now_ns - window[1][0] >= _POWER_WINDOW_NS:
            window.popleft()
        (then_ns, earlier), power_w = window[0], {}
        for part in signals.components_in(values):
            energy, own = signals.energy(part), values.get(signals.power(part))
            counted = energy in values and energy in earlier and now_ns > then_ns
            if counted and (reading.device_ns is not None or own is None):
                power_w[part] = (totals[energy] - earlier[energy]) * NS_PER_S / (now_ns - then_ns)
            elif own is not None:
                power_w[part] = own
        return power_w
