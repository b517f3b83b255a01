"""A count that grows while it is read."""

import threading
from array import array

import numpy as np

from comppow.analysis.energy import Series


class Tally:
    """Values in the order of their times. One thread may add while another reads."""

    def __init__(self) -> None:
        self._time_ns, self._values = array("q"), array("d")
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._values)

    @property
    def last(self) -> float:
        return self._values[-1] if self._values else 0.0

    def add(self, time_ns: int, value: float) -> None:
        with self._lock:
            self._time_ns.append(time_ns)
            self._values.append(value)

    def series(self) -> Series:
        with self._lock:
            return np.array(self._time_ns, np.int64), np.array(self._values, np.float64)
