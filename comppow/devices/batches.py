"""Readings gathered into columns."""

import math
import time
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from comppow.core.errors import DeviceError
from comppow.core.gpu import SensorInfo
from comppow.devices.interfaces import Batch, BatchSensor, Reading, Sensor


def batched(sensor: Sensor) -> BatchSensor:
    """The sensor itself if it can put off decoding, else a wrapper that gathers its readings."""
    # Before Python 3.12, `isinstance` with a protocol evaluates `info`, which waits for a sensor's checks.
    return cast(BatchSensor, sensor) if hasattr(sensor, "drain") else _Batched(sensor)


def to_batch(readings: Sequence[Reading]) -> Batch:
    """Readings as columns, with NaN for a signal that a reading lacks."""
    names = dict.fromkeys(name for reading in readings for name in reading.signals)
    stamps = [reading.device_ns for reading in readings if reading.device_ns is not None]
    return Batch(
        array("q", [reading.time_ns for reading in readings]),
        array("q", stamps) if stamps and len(stamps) == len(readings) else None,
        {name: array("d", [reading.signals.get(name, math.nan) for reading in readings]) for name in names},
    )


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Batches that follow one another, as one."""
    filled = [batch for batch in batches if batch.time_ns]
    if len(filled) == 1:
        return filled[0]
    return to_batch([reading for batch in filled for reading in to_readings(batch)])


def to_readings(batch: Batch) -> list[Reading]:
    """A batch's rows."""
    return [reading_at(batch, row) for row in range(len(batch.time_ns))]


def reading_at(batch: Batch, row: int) -> Reading:
    """One row, scaled, without its missing values."""
    values = {
        name: column[row] * batch.scales.get(name, 1)
        for name, column in batch.signals.items()
        if not math.isnan(column[row])
    }
    return Reading(batch.time_ns[row], None if batch.device_ns is None else batch.device_ns[row], values)


def blank_after(last: Reading | None) -> Reading:
    """A reading without values. It marks time in which a GPU could not be read, so that no total spans it."""
    now_ns = time.time_ns()
    if last is None or last.device_ns is None:
        return Reading(now_ns, None, {})
    return Reading(now_ns, last.device_ns + max(now_ns - last.time_ns, 1), {})


class _Batched:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._readings: list[Reading] = []
        self._last: Reading | None = None
        self._failing = False
        self._notes: tuple[str, ...] = ()

    @property
    def info(self) -> SensorInfo:
        info = self._sensor.info
        return replace(info, notes=info.notes + self._notes)

    def read(self) -> Reading:
        return self._sensor.read()

    def poll(self) -> None:
        try:
            self._last = self._sensor.read()
        except DeviceError as error:
            self._failing = True
            self._notes = self._notes or (str(error),)
        else:
            self._failing = False
            self._readings.append(self._last)

    def quickest_poll(self) -> Callable[[], None]:
        return self.poll

    def drain(self) -> Batch:
        readings, self._readings = self._readings, []
        if self._failing:
            readings.append(blank_after(self._last))
        return to_batch(readings)

    def close(self) -> None:
        self._sensor.close()
