"""Time at the power limit, and time slowed by heat, from whichever form a log has them in.

For each cause, `limited` and `thermal`, a log may have a `_time`, `_ticks` out of all `ticks`, a `_share` of each
interval or a `_flag`. NVML's bit mask of `reasons` gives both.
"""

from collections.abc import Mapping

import numpy as np

from comppow.core import signals
from comppow.core.holes import holes
from comppow.core.units import NS_PER_S
from comppow.formats.tables.columns import PERCENT, SECONDS
from comppow.formats.tables.dates import Times
from comppow.formats.tables.numbers import Floats

# nvml.h: SwPowerCap; SwThermalSlowdown and HwThermalSlowdown.
_CAUSES = {"limited": (signals.LIMITED, 0x04), "thermal": (signals.THERMAL_LIMITED, 0x20 | 0x40)}

UNITS: dict[str, Mapping[str, float]] = {"ticks": {}} | {
    f"{cause}_{form}": units
    for cause in _CAUSES
    for form, units in (("time", SECONDS), ("ticks", {}), ("share", PERCENT))
}
"""The roles that hold plain numbers."""
FLAGS = tuple(f"{cause}_flag" for cause in _CAUSES)


def throttle_counters(time_ns: Times, values: Mapping[str, Floats]) -> dict[str, Floats]:
    """By signal, the seconds since the first row that each cause slowed the GPU."""
    found = {}
    for cause, (signal, bits) in _CAUSES.items():
        steps = _seconds(time_ns, values, cause, bits)
        if steps is not None and np.isfinite(steps).any():
            found[signal] = np.append(0.0, np.cumsum(np.nan_to_num(steps).clip(0)))
    return found


def _seconds(time_ns: Times, values: Mapping[str, Floats], cause: str, bits: int) -> Floats | None:
    if f"{cause}_time" in values:
        return _rises(values[f"{cause}_time"])
    if f"{cause}_ticks" in values and "ticks" in values:
        ticks = _rises(values["ticks"])
        share = _rises(values[f"{cause}_ticks"]) / np.where(ticks > 0, ticks, np.nan)
    elif f"{cause}_share" in values:
        share = values[f"{cause}_share"][1:] / 100
    elif "reasons" in values:
        share = (np.nan_to_num(values["reasons"][1:]).astype(np.int64) & bits > 0).astype(np.float64)
    elif f"{cause}_flag" in values:
        share = values[f"{cause}_flag"][1:]
    else:
        return None
    return np.where(holes(time_ns), 0, share * np.diff(time_ns) / NS_PER_S)


def _rises(counter: Floats) -> Floats:
    """The rise at each row since the last one with a value."""
    known = np.flatnonzero(np.isfinite(counter))
    steps = np.full(len(counter) - 1, np.nan)
    steps[known[1:] - 1] = np.diff(counter[known])
    return steps
