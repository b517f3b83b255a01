"""Ties the firmware's clock to the host's."""

from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from comppow.analysis.ticks import Floats
from comppow.core.units import NS_PER_S

_STRETCH_S = 60.0
"""Drift is taken as constant for about this long."""
_BLOCKS = 32
_MAX_DRIFT = 1e-3


def host_time_s(host_s: Floats, device_ns: NDArray[np.int64]) -> Floats | None:
    """When each firmware stamp was made, on the host's clock. None if the stamps do not keep time.

    A read always comes after its stamp, so the lower envelope of host minus firmware time is the offset.
    """
    steps_s = np.diff(device_ns) / NS_PER_S
    jumps = np.flatnonzero((steps_s < 0) | (steps_s > np.diff(host_s) + 1.0)) + 1
    if len(jumps) > 2 + len(host_s) // 1000:
        return None
    del steps_s
    stamped_s = np.empty(len(host_s))
    for rows in starmap(slice, pairwise([0, *jumps, len(host_s)])):
        device_s = (device_ns[rows] - device_ns[rows.start]) / NS_PER_S
        elapsed_s = host_s[rows.stop - 1] - host_s[rows.start]
        if abs(device_s[-1] - elapsed_s) > 0.2 + 0.01 * elapsed_s:
            return None
        stamped_s[rows] = device_s + _envelope(device_s, host_s[rows] - device_s)
    return stamped_s


def _envelope(device_s: Floats, late_s: Floats) -> Floats:
    stretches = int(np.clip(device_s[-1] // _STRETCH_S, 1, max(1, len(device_s) // 500)))
    parts = list(zip(np.array_split(device_s, stretches), np.array_split(late_s, stretches), strict=True))
    lines = [_line_beneath(*part) for part in parts]
    knots_s = [0.0, *(at_s.mean() for at_s, _ in parts), device_s[-1]]
    lines = [lines[0], *lines, lines[-1]]
    offsets_s = [level + drift * at_s for at_s, (level, drift) in zip(knots_s, lines, strict=True)]
    return np.asarray(np.interp(device_s, knots_s, offsets_s))


def _line_beneath(at_s: Floats, late_s: Floats) -> tuple[float, float]:
    """The level and slope of the line under all points that is highest in their middle."""
    blocks = np.array_split(np.arange(len(at_s)), min(_BLOCKS, len(at_s)))
    from_middle_s, drift = at_s - at_s.mean(), 0.0
    # Which point of a block is lowest depends on the slope, so the first slope only serves to find them.
    for _ in range(2):
        level_s = late_s - drift * from_middle_s
        lowest = [rows[np.argmin(level_s[rows])] for rows in blocks]
        x, y = from_middle_s[lowest], late_s[lowest]
        run, rise = x[:, None] - x, y[:, None] - y
        drifts = np.append(0.0, np.clip(rise[run > 0] / run[run > 0], -_MAX_DRIFT, _MAX_DRIFT))
        heights = (y - drifts[:, None] * x).min(axis=1)
        drift = float(drifts[np.argmax(heights)])
    return float(heights.max() - drift * at_s.mean()), drift
