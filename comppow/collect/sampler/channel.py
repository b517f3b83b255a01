"""One GPU in the sampler: its sensor, what it has delivered, and how often it can be read."""

import math
from collections import deque
from collections.abc import Callable
from time import monotonic

from comppow.core.gpu import SensorInfo
from comppow.devices.batches import batched, blank_after, to_batch
from comppow.devices.interfaces import Batch, BatchSensor, Sensor

REOPEN_EVERY_S = 2.0
SLOW_READ_S = 1e-3
_ROUND_RATES_HZ = (1, 2, 5, 10, 20, 50, 100, 200, 500)


class Channel:
    """One GPU. Only the reading thread calls its sensor; others take `batches`, `info` and `notes`."""

    def __init__(self, open_sensor: Callable[[], Sensor]) -> None:
        self.batches: deque[Batch] = deque()
        self.info: SensorInfo | None = None
        self.notes: dict[str, str] = {}
        """By topic, so that a fault that repeats is told once."""
        self.sensor: BatchSensor | None = None
        self.stride = 1
        """It is read on one tick in this many."""
        self.costs_s: list[float] = []
        self.hung = False
        self._open_sensor = open_sensor
        self._reopen_s = 0.0
        self._slow = False

    def open(self) -> None:
        """Open the sensor, unless it is open or failed to open a moment ago."""
        if self.sensor is None and monotonic() >= self._reopen_s:
            self.sensor = batched(self._open_sensor())

    def probe(self) -> None:
        """Wait for the sensor's own checks, and keep what it says of itself."""
        if self.sensor:
            self.info = self.sensor.info

    def poll(self) -> None:
        """Take one reading, undecoded."""
        if self.sensor:
            self.sensor.poll()

    def drain(self) -> None:
        """Decode the readings so far into a batch."""
        if self.sensor:
            self.batches.append(self.sensor.drain())
            self.probe()
        else:
            self.blank()

    def blank(self) -> None:
        """Deliver a row without values, which marks time that could not be read."""
        self.batches.append(to_batch([blank_after(None)]))

    def fail(self, error: Exception) -> None:
        """A sensor that could not be opened is tried again. One that has run keeps its counters' base."""
        self.notes.setdefault("failure", str(error) or repr(error))
        self._reopen_s = monotonic() + REOPEN_EVERY_S

    def pace(self, period_s: float, duty: float) -> None:
        """Set the stride by the median read, which a busy host's odd long one does not move."""
        if len(self.costs_s) < 5:
            return
        cost_s = sorted(self.costs_s)[len(self.costs_s) // 2]
        self.costs_s.clear()
        self.stride = max(1, math.ceil(cost_s / (duty * period_s)))
        update_s = (self.info and self.info.update_period_s) or 0
        was_slow = self._slow
        self._slow = (self.stride > 1 or cost_s > SLOW_READ_S) and self.stride * period_s > update_s
        # Twice in a row, since a slow sensor is slow to show its period too.
        if self._slow and was_slow:
            self.notes.setdefault("slow", _slow_note(1 / period_s, self.stride))


def _slow_note(rate_hz: float, stride: int) -> str:
    """In round figures, so that a node's GPUs share one warning."""
    effect = "which blurs when each sample was taken"
    if stride > 1:
        bound_hz = min(each for each in _ROUND_RATES_HZ if each >= rate_hz / stride)
        effect = f"so sampling backed off from {rate_hz:g} Hz to {bound_hz:g} Hz or less"
    return f"Reads are slow, {effect}. `comppow doctor` gives their cost."
