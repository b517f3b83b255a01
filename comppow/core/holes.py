"""Telling a hole in a log from a wait between its readings."""

import numpy as np
from numpy.typing import NDArray

from comppow.core.units import NS_PER_S

_SHORTEST_NS = 5 * NS_PER_S
"""A busy host or driver stalls a logger for a second or two, while the job goes on as it was."""
_USUAL_WAITS = 10
"""A few lost readings are bridged. Prometheus, too, gives a series up after 5 to 20 missed scrapes."""
_NEIGHBOURS = 16
_ONE_MOMENT_NS = 50_000_000
"""Readings closer than this are one look at the GPU, as when a loop asks for several fields in turn."""
_STALE_NS = 300 * NS_PER_S
"""Prometheus, too, takes a reading to say nothing of five minutes later."""


def holes(time_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each step between sorted times, whether it is too long for power to be known across it.

    A step is judged by those on either side of it, since a log may change its rate. The waits between short
    bursts of readings are holes, unless each burst is a moment's work for a logger that comes back soon.
    """
    steps = np.diff(time_ns)
    found = steps > _SHORTEST_NS
    if not found.any():
        return found
    waits = steps[steps > 0]
    long = np.flatnonzero(waits > _SHORTEST_NS)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(waits, _NEIGHBOURS), _NEIGHBOURS)
    sides = _median_and_quartile(around[long]), _median_and_quartile(around[long + _NEIGHBOURS + 1])
    median, upper_quartile = np.maximum(*sides)
    usual = np.where((median >= _ONE_MOMENT_NS) | (waits[long] > _STALE_NS), median, upper_quartile)
    found[found] = (usual > 0) & (waits[long] / _USUAL_WAITS > usual)
    return found


def _median_and_quartile(waits: NDArray[np.int64]) -> NDArray[np.int64]:
    """The lower median and the upper quartile of each row, whose zeros stand for steps beyond the log's ends."""
    counts = np.count_nonzero(waits, axis=1)
    from_the_top = np.stack([counts // 2, (counts + 2) // 4])
    return np.asarray(np.sort(waits, axis=1)[np.arange(len(waits)), -1 - from_the_top], np.int64)
