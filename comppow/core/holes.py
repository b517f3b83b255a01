"""Telling a hole in a log from a wait between its readings."""

import numpy as np
from numpy.typing import NDArray

from comppow.core.units import NS_PER_S

_SHORTEST_NS = 5 * NS_PER_S
"""A busy host or driver stalls a logger for a second or two, while the job goes on as it was."""
_USUAL_WAITS = 10
"""A few lost readings are bridged. Prometheus, too, gives a series up after 5 to 20 missed scrapes."""
_NEIGHBOURS = 16


def holes(time_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each step between sorted times, whether it is too long for power to be known across it.

    A step is judged by those on either side of it, since a log may change its rate or come in bursts.
    """
    steps = np.diff(time_ns)
    found = steps > _SHORTEST_NS
    if not found.any():
        return found
    waits = steps[steps > 0]
    long = np.flatnonzero(waits > _SHORTEST_NS)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(waits, _NEIGHBOURS), _NEIGHBOURS)
    usual = np.maximum(_usual(around[long]), _usual(around[long + _NEIGHBOURS + 1]))
    found[found] = (usual > 0) & (waits[long] / _USUAL_WAITS > usual)
    return found


def _usual(waits: NDArray[np.int64]) -> NDArray[np.int64]:
    """The upper quartile of each row, whose zeros stand for steps beyond the log's ends."""
    counts = np.count_nonzero(waits, axis=1)
    return np.asarray(np.sort(waits, axis=1)[np.arange(len(waits)), -1 - (counts + 2) // 4], np.int64)
