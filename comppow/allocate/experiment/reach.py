"""Which caps may be tried next on a job that is doing real work."""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from comppow.allocate.experiment.planning import Confirmed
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
_NEAR_STRAGGLER = 0.97
"""Of its clock. A cap that is further under it slows the straggler too."""
_SPARE_BUDGET, _WELL_UNDER = 0.5, 0.9
"""Shares of the budget and of a confirmed clock. Both are judgements: the curve is only a guess that far below."""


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


def just_under(clock_mhz: float | None, choices: Sequence[Choice]) -> Choice | None:
    """The clock cap that holds faster GPUs to the slowest one's clock. It should cost next to no time."""
    if clock_mhz is None:
        return None
    return _highest_clock(choices, _NEAR_STRAGGLER * clock_mhz, clock_mhz)


def unread_lower_cap(
    confirmed: Confirmed, choices: Sequence[Choice], read: Sequence[Choice], goal: Goal
) -> Choice | None:
    """A clock cap well under the confirmed one, if much of the budget is left and none has been read there."""
    slowdown = confirmed.ratios[0].mean - 1
    if not goal.max_slowdown or slowdown >= _SPARE_BUDGET * goal.max_slowdown:
        return None
    below_mhz = _WELL_UNDER * (confirmed.choice.setting.clock_mhz or 0)
    if _highest_clock(read, 0, below_mhz):
        return None
    return _highest_clock(choices, 0, below_mhz)


def _highest_clock(choices: Iterable[Choice], low_mhz: float, high_mhz: float) -> Choice | None:
    between = [each for each in choices if low_mhz <= (each.setting.clock_mhz or math.inf) <= high_mhz]
    return max(between, key=lambda each: each.setting.clock_mhz or 0, default=None)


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
