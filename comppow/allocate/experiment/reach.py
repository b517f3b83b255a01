"""Which caps may be tried next on a job that is doing real work."""

import math
from collections.abc import Sequence
from itertools import takewhile

from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.setting import CAPS, Cap
from comppow.core.sweep import Choice
from comppow.models.binding import faults, may_bind
from comppow.models.pooling import Pool, half_widths

_LARGEST_STEP = 0.7
"""Of the lowest cap so far. One step then slows a job by 43% at the worst, and two halve the clock."""
_CLOCKS_FIRST = 3
"""Clock caps that are read before any power cap. A power cap holds back only a job's peaks, which are where it
needs its clock, so a short test is better spent on clocks."""


def within_reach(choices: Sequence[Choice], pool: Pool, goal: Goal) -> list[Choice]:
    """Those that were measured, and single caps that can bind and lie within one step of what is known.

    Of two caps at once only one binds, so pairs of caps are left out.
    """
    floors = {cap: _floor(cap, choices, pool, goal) for cap in CAPS}

    def reachable(choice: Choice) -> bool:
        levels = {cap: level for cap in CAPS if (level := getattr(choice.setting, cap))}
        return len(levels) == 1 and all(level > floors[cap] for cap, level in levels.items())

    fresh = {
        each for each in choices if each not in pool.measurements and reachable(each) and may_bind(each, pool)
    }
    clocks = {each for each in fresh if each.setting.clock_mhz}
    read = [each for each in pool.measurements if each.setting.clock_mhz and each != pool.baseline]
    if clocks and len(read) < _CLOCKS_FIRST and not faults(pool).keys() & read:
        fresh = clocks
    return [each for each in choices if each in pool.measurements or each in fresh]


def _floor(cap: Cap, choices: Sequence[Choice], pool: Pool, goal: Goal) -> float:
    base = pool.base
    offered = [level for each in choices if (level := getattr(each.setting, cap))]
    running_at = base.achieved_clock_mhz if cap == "clock_mhz" else base.power_w
    tried = {
        level: each for choice, each in pool.measurements.items() if (level := getattr(choice.setting, cap))
    }
    slowest_s = math.inf if goal.max_slowdown is None else base.time_s * (1 + goal.max_slowdown)
    # Time only rises as a cap falls, so nothing is to be had under the lowest caps that were surely too slow.
    too_slow = takewhile(lambda level: _least_s(tried[level]) > slowest_s, sorted(tried))
    lowest = min(max(offered, default=0), running_at or math.inf, *tried)
    return float(max([_LARGEST_STEP * lowest, *too_slow]))


def _least_s(measured: Measurement) -> float:
    """The low end of its time's interval."""
    return measured.time_s * (1 - (half_widths(measured)[0] or 0))
