"""Telling a hole in a log from a wait between its readings, for energy, coverage and charts alike."""

import numpy as np
from numpy.typing import NDArray

from comppow.core.units import NS_PER_S

_LONG_NS = 5 * NS_PER_S
"""A busy host or driver stalls a logger for a second or two, while the job goes on as it was."""
_WAITS_IN_A_LONG_HOLE = 10
"""A few lost readings are bridged. Prometheus, too, gives a series up after 5 to 20 missed scrapes."""
_WAITS_IN_ANY_HOLE = 75
"""Who logs fast expects power to change fast. This is a hundred lost readings, with room for jitter."""
_WAITS_IN_A_GAP = 6
"""Readings that come at random times seldom wait this long."""
_NEIGHBOURS = 16
_ONE_MOMENT_NS = 50_000_000
"""Readings closer than this are one look at the GPU, as when a loop asks for several fields in turn."""
_STALE_NS = 300 * NS_PER_S
"""Prometheus, too, takes a reading to say nothing of five minutes later."""

_Times = NDArray[np.int64]
_Mask = NDArray[np.bool_]


def holes(time_ns: _Times) -> _Mask:
    """For each step between sorted times, whether it is too long for power to be known across it.

    A step is judged by those on either side of it, since a log may change its rate. The waits between short
    bursts of readings are holes, unless each burst is a moment's work for a logger that comes back soon.
    """
    steps = np.diff(time_ns)
    return _long_holes(steps) | _short_holes(steps)


def bridged(time_ns: _Times) -> _Mask:
    """For each step, whether readings are missing from it, though too few to make a hole."""
    return _breaks(np.diff(time_ns), _WAITS_IN_A_GAP) & ~holes(time_ns)


def _long_holes(steps: _Times) -> _Mask:
    found = steps > _LONG_NS
    if found.any():
        long = steps[found]
        median, upper_quartile = _usual_waits(steps, found)
        usual = np.where((median >= _ONE_MOMENT_NS) | (long > _STALE_NS), median, upper_quartile)
        found[found] = (usual > 0) & (long / _WAITS_IN_A_LONG_HOLE > usual)
    return found


def _short_holes(steps: _Times) -> _Mask:
    """A log that prints only changes slows down when power is level, so its long waits come with lesser ones."""
    found = _breaks(steps, _WAITS_IN_ANY_HOLE)
    if found.any():
        lesser = np.pad(_breaks(steps, _WAITS_IN_A_GAP) & ~found, 1)
        found &= ~lesser[:-2] & ~lesser[2:]
    return found


def _breaks(steps: _Times, usual_waits: int) -> _Mask:
    """The steps that break a steady run of readings by so many of its waits.

    The upper quartile stands for the usual wait, so that jittery logs stay whole.
    """
    found = steps > _ONE_MOMENT_NS
    if np.count_nonzero(found) > len(steps) / _NEIGHBOURS:
        found[steps > 0] &= _may_stand_out(steps[steps > 0], usual_waits)
    if found.any():
        _, usual = _usual_waits(steps, found)
        stands_out = (usual > 0) & (steps[found] / usual_waits >= usual)
        found[found] = stands_out
        # Buffered output is stamped in a rush, and the waits between such rushes are the log's real ones.
        rushed = usual[stands_out] < _ONE_MOMENT_NS / _NEIGHBOURS
        runs_ns = np.add.reduceat(np.append(0, steps), np.append(0, np.flatnonzero(found) + 1))
        runs_ns[1:] -= steps[found]
        found[found] = ~rushed | (np.maximum(runs_ns[:-1], runs_ns[1:]) >= _ONE_MOMENT_NS)
    return found


def _may_stand_out(waits: _Times, usual_waits: int) -> _Mask:
    """A quick test that spares most waits a sort: of any five neighbours, one is within the upper quartile."""
    padded, shortest = np.pad(waits, (5, 0)), waits.copy()
    for shift in range(5):
        np.minimum(shortest, padded[shift : shift + len(waits)], out=shortest)
    return waits // usual_waits >= shortest


def _usual_waits(steps: _Times, chosen: _Mask) -> _Times:
    """The median and the upper quartile of the waits beside each chosen step, on the side where they are longer."""
    places = np.flatnonzero(chosen[steps > 0])
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps[steps > 0], _NEIGHBOURS), _NEIGHBOURS)
    sides = _median_and_quartile(around[places]), _median_and_quartile(around[places + _NEIGHBOURS + 1])
    return np.asarray(np.maximum(*sides), np.int64)


def _median_and_quartile(waits: _Times) -> _Times:
    """The lower median and the upper quartile of each row, whose zeros stand for steps beyond the log's ends."""
    counts = np.count_nonzero(waits, axis=1)
    from_the_top = np.stack([counts // 2, (counts + 2) // 4])
    return np.asarray(np.sort(waits, axis=1)[np.arange(len(waits)), -1 - from_the_top], np.int64)
