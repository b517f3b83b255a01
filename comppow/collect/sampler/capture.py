"""Sampling a node's GPUs for as long as a procedure needs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

import pandas as pd

from comppow.core import signals
from comppow.core.recording import Track
from comppow.devices.factory import Node
from comppow.devices.interfaces import Reading, Sensor, VirtualClock

_NVML_RATE_HZ = 200.0


class Capture(Protocol):
    """The samples taken so far."""

    def tracks(self, since_ns: int | None = None) -> Sequence[Track]:
        """One track per GPU of the node, with the samples from `since_ns` up to this call."""


def useful_rate_hz(node: Node, wanted_hz: float) -> float:
    """NVML updates about ten times a second. Reads beyond twenty for each update only burden the driver."""
    return min(wanted_hz, _NVML_RATE_HZ) if node.gpus[0].vendor == "nvidia" else wanted_hz


@contextmanager
def capture(node: Node, rate_hz: float) -> Iterator[Capture]:
    """Sample every GPU of `node`. The first samples are in hand when the block starts."""
    rate_hz = useful_rate_hz(node, rate_hz)
    with ExitStack() as stack:
        if not isinstance(node.clock, VirtualClock):
            from comppow.collect.sampler.live_capture import live_capture

            yield stack.enter_context(live_capture(node, rate_hz))
            return
        sensors = [stack.enter_context(closing(device.open_sensor())) for device in node.devices]
        virtual = _VirtualCapture(node, sensors)
        virtual.read()
        stack.callback(node.clock.every(1 / rate_hz, virtual.read))
        yield virtual


class _VirtualCapture:
    def __init__(self, node: Node, sensors: Sequence[Sensor]) -> None:
        self._node = node
        self._sensors = sensors
        self._pending: list[list[Reading]] = [[] for _ in sensors]
        self._frames: list[list[pd.DataFrame]] = [[] for _ in sensors]

    def read(self) -> None:
        for sensor, readings in zip(self._sensors, self._pending, strict=True):
            readings.append(sensor.read())
            if len(readings) >= 20_000:
                self._compact()

    def tracks(self, since_ns: int | None = None) -> Sequence[Track]:
        self.read()
        self._compact()
        return [
            Track(gpu=gpu, sensor=sensor.info, samples=_since(frames, since_ns or 0))
            for gpu, sensor, frames in zip(self._node.gpus, self._sensors, self._frames, strict=True)
        ]

    def _compact(self) -> None:
        for readings, frames in zip(self._pending, self._frames, strict=True):
            if readings:
                frames.append(_samples_frame(readings))
                readings.clear()


def _samples_frame(readings: Sequence[Reading]) -> pd.DataFrame:
    frame = pd.DataFrame([reading.signals for reading in readings], dtype="float64")
    if all(reading.device_ns is not None for reading in readings):
        frame.insert(0, signals.DEVICE_TIME, pd.Series([each.device_ns for each in readings], dtype="int64"))
    frame.insert(0, signals.TIME, pd.Series([each.time_ns for each in readings], dtype="int64"))
    return frame


def _since(frames: Sequence[pd.DataFrame], since_ns: int) -> pd.DataFrame:
    recent = [frame for frame in frames if frame[signals.TIME].iloc[-1] >= since_ns] or [frames[-1]]
    samples = pd.concat(recent, ignore_index=True)
    # Of two reads at one virtual instant, the second can have the shorter latency.
    samples[signals.TIME] = samples[signals.TIME].cummax()
    return samples[samples[signals.TIME] >= since_ns].reset_index(drop=True)
