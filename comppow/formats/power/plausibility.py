"""The check that every source of power passes: what no GPU can have read is taken out, and said.

`counters` judges the steps of an energy counter, and `core.holes` the waits between readings.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from comppow.core.units import NS_PER_S, format_watts
from comppow.formats.guessing.magnitudes import typical
from comppow.formats.notes import Notes
from comppow.formats.power.roles import is_counter, is_power
from comppow.formats.tables.dates import DAY_S, Times
from comppow.formats.tables.numbers import Floats
from comppow.formats.tables.table import Mask

LEAST_W = 1.0
MOST_RATED_W = 2_000.0
"""No GPU is rated above this. The sum of a node's often is, and so are an embedded GPU's milliwatts."""
MOST_GPU_W = 4_000.0
"""Twice what the largest packages draw in a spike: MI355X and GB300 are rated at 1,400 W."""
MOST_NODE_W = 20_000.0
"""A log may hold the sum of a node's GPUs."""

_NO_VALUE = (0xFFFF, 0xFFFF_FFFF, *range(0x7FFF_FFF0, 0x7FFF_FFF4), *range(2**47, 2**47 + 4))
"""What AMD's firmware and DCGM (dcgm_structs.h) put in a field that they do not fill; so is all from 2**62."""
_RANGES: dict[str, tuple[float, float]] = {
    "temperature": (-60, 200),  # A Jetson's GPU reads -256 while it is off.
    "activity": (0, 1000),  # It may be summed over dies.
    "share": (0, 1000),
    "clock": (0, 20_000),
    "cap": (LEAST_W, MOST_NODE_W),  # The second die of an MI250 has a limit of 0.
}
"""Of each role with this word in it."""
_OVER_LIMIT = 2.0
"""Sensors read up to about 1.5 times the limit for a moment, until the firmware reacts."""
_IDLE_PCT = 10
_BUSY_PCT = 50
_SWITCHES_OFF_W = 5.0
"""Embedded and laptop GPUs come down to a watt or two, and then switch off. Others always draw more than this."""
_SPIKE = 10
"""Times the 90th percentile. A node's GPUs together draw less than that many times their idle power."""
_YEAR_2000_NS = 946_684_800 * NS_PER_S
_MOST_STRAYS = 0.02


def without_marks(values: Floats, role: str) -> Floats:
    """Numbers as a tool wrote them, with NaN for its marks of no value. A counter may pass 65,535."""
    large = np.flatnonzero(values >= _NO_VALUE[0])
    marked = large[
        np.isin(values[large], _NO_VALUE[1:] if is_counter(role) else _NO_VALUE) | (values[large] >= 2.0**62)
    ]
    if len(marked):
        values = values.copy()
        values[marked] = np.nan
    return values


def stray_times(time_ns: Times) -> Mask:
    """The few stamps that lie far outside the rest, and those of a clock that had not been set."""
    if len(time_ns) < 3 or np.ptp(time_ns) < DAY_S * NS_PER_S:
        return np.zeros(len(time_ns), bool)
    low, middle, high = map(int, np.quantile(time_ns, [0.3, 0.5, 0.7], method="nearest"))
    reach_ns = min(max(100 * (high - low), DAY_S * NS_PER_S), 366 * DAY_S * NS_PER_S)
    far = (time_ns < low - reach_ns) | (time_ns > high + reach_ns)
    if far.sum() <= max(1, _MOST_STRAYS * len(far)):
        return far
    return far & (time_ns < _YEAR_2000_NS) & (middle > _YEAR_2000_NS)


def possible_gauges(values: Mapping[str, Floats]) -> dict[str, Floats]:
    """Values by role, with NaN for a clock, a temperature, an activity or a limit that cannot be."""
    found = {}
    for role, each in values.items():
        low, high = next((_RANGES[word] for word in role.split("_") if word in _RANGES), (0, np.inf))
        impossible = (each < low) | (each > high)
        found[role] = np.where(impossible, np.nan, each) if impossible.any() else each
    return found


def impossible_power(values: Mapping[str, Floats], notes: Notes) -> Iterator[tuple[str, Mask, str]]:
    """For each fault: the role, its readings that cannot be, and the reason in words that follow "rows".

    Where most readings are out of bounds, the fault is more likely in a unit or in the limit. That is a warning.
    """
    for role in filter(is_power, values):
        watts = values[role]
        peak_w = np.fmax.reduce(watts)
        if role == "power" and peak_w <= 2 * LEAST_W and peak_w > 0:
            notes.warn(
                "its power never passes 2 W, which no working GPU reads. Check the sensor and the unit."
            )
        if role == "power" and peak_w > 0:
            yield role, _failed_reads(values), "with 0 W, which is a failed read"
        if peak_w > MOST_RATED_W:
            if (usual_w := typical(watts)) > MOST_NODE_W:
                notes.warn(f"its power is about {format_watts(usual_w)}, which no GPU draws. Check the unit.")
                continue
            high_w = np.quantile(watts[watts <= MOST_NODE_W], 0.9, method="lower")
            ceiling_w = np.clip(_SPIKE * high_w, MOST_GPU_W, MOST_NODE_W)
            note_sum(float(np.quantile(watts[watts <= ceiling_w], 0.98, method="lower")), notes)
            yield role, watts > ceiling_w, "with a power that no GPU draws"
    if "power" in values and "power_cap" in values:
        yield (
            "power",
            _over_limit(values, notes),
            "with over twice the power limit, which is a sensor's fault",
        )


def note_sum(high_w: float, notes: Notes) -> None:
    """Say so where a level that a log holds for some time is too high for the one GPU that it is shown as."""
    if high_w > MOST_RATED_W:
        notes.warn(
            f"its power reaches {format_watts(high_w)}, more than any one GPU draws. It is shown as one GPU, but "
            "is the sum of several, or in another unit. Findings about single GPUs need a reading for each."
        )


def _failed_reads(values: Mapping[str, Floats]) -> Mask:
    """The zeros of a sensor that has other readings. Loggers write 0 where the driver gave an error."""
    watts = values["power"]
    zero: Mask = watts == 0
    if not zero.any() or watts[watts > 0].min() > _SWITCHES_OFF_W:
        return zero
    return zero & (values.get("compute_activity", np.nan) >= _BUSY_PCT)


def _over_limit(values: Mapping[str, Floats], notes: Notes) -> Mask:
    watts, limit_w = values["power"], values["power_cap"]
    # A mean over the last second is still high just after the limit was lowered.
    over = watts > _OVER_LIMIT * np.fmax(limit_w, np.append(limit_w[:1], limit_w[:-1]))
    if not over.any():
        return over
    activity = values.get("compute_activity", np.full(len(over), np.nan))
    idle = over & (activity < _IDLE_PCT)
    # A busy GPU stays above a limit that is lower than it can go.
    held = over & ~idle & (np.append(over[1:], False) | np.append(False, over[:-1]))
    if held.any():
        notes.warn(
            f"its power stays at over twice its limit of {format_watts(typical(limit_w[held]))}. "
            "Either the limit does not hold, or one of the two is misread."
        )
    return np.asarray(over & ~held, bool)
