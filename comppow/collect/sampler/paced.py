"""A sensor on virtual time, made to keep pace with the host's clock."""

import time

from comppow.core.gpu import SensorInfo
from comppow.core.units import NS_PER_S
from comppow.devices.factory import open_node
from comppow.devices.interfaces import Reading


class PacedSensor:
    """Lets the simulator's time catch up with the host's before each read."""

    def __init__(self, spec: str) -> None:
        node = open_node(spec)
        self._clock = node.clock
        self._sensor = node.devices[0].open_sensor()
        self._offset_ns = time.time_ns() - self._clock.now_ns()

    @property
    def info(self) -> SensorInfo:
        return self._sensor.info

    def read(self) -> Reading:
        behind_ns = time.time_ns() - self._offset_ns - self._clock.now_ns()
        self._clock.sleep(max(behind_ns, 0) / NS_PER_S)
        reading = self._sensor.read()
        return reading._replace(time_ns=reading.time_ns + self._offset_ns)

    def close(self) -> None:
        self._sensor.close()
