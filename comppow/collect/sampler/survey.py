"""A short trial of each GPU's sensor: what it gives, how often, and at what cost."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from comppow.core import signals
from comppow.core.units import NS_PER_S
from comppow.devices.batches import to_readings
from comppow.devices.interfaces import BatchSensor, Clock, Reading

# Long enough to see a 100 ms counter change several times.
_DURATION_S, _PERIOD_S = 0.6, 0.005


@dataclass
class Trial:
    """One sensor's readings, and the time that each took."""

    readings: list[Reading] = field(default_factory=list)
    costs_s: list[float] = field(default_factory=list)

    @property
    def read_cost_s(self) -> float:
        return statistics.median(self.costs_s)

    @property
    def signal_names(self) -> list[str]:
        """Those that still had a value at the end."""
        return list(self.readings[-1].signals) if self.readings else []

    def power_w(self, component: str) -> float | None:
        """The mean over the trial."""
        energy, power = signals.energy(component), signals.power(component)
        if energy in self.signal_names:
            first, last = next(each for each in self.readings if energy in each.signals), self.readings[-1]
            # A counter without stamps of its own is too coarse for so short a time.
            if first.device_ns and last.device_ns and last.device_ns > first.device_ns:
                elapsed_s = (last.device_ns - first.device_ns) / NS_PER_S
                return (last.signals[energy] - first.signals[energy]) / elapsed_s
        if power not in self.signal_names:
            return None
        return statistics.fmean(each.signals[power] for each in self.readings if power in each.signals)


def survey(sensors: Sequence[BatchSensor], clock: Clock) -> list[Trial]:
    """Read every sensor in turn for about half a second."""
    trials = [Trial() for _ in sensors]
    for sensor in sensors:
        sensor.drain()  # Waits for the sensor's own checks, which are no part of a read's cost.
    end_ns = clock.now_ns() + _DURATION_S * NS_PER_S
    finished = not sensors
    while not finished:
        finished = clock.now_ns() >= end_ns
        for sensor, trial in zip(sensors, trials, strict=True):
            started_s = time.perf_counter()
            sensor.poll()
            trial.costs_s.append(time.perf_counter() - started_s)
            trial.readings += to_readings(sensor.drain())
        clock.sleep(_PERIOD_S)
    return trials
