"""Whether a cap was applied, and whether it held anything down."""

from typing import NamedTuple

from comppow.core.measurement import Measurement
from comppow.core.setting import CAPS, Cap, Setting
from comppow.core.sweep import Choice
from comppow.models.pooling import Pool

_CLOCK_STEP_MHZ = 15
"""NVIDIA's step, to which a request may be rounded up."""
_CLOCK_READING_ERROR = 0.01
"""A mean clock is a sampled figure. In the public sweeps, none is above a cap that was applied."""
_NEAR_CLOCK_CAP = 0.03
"""A GPU this close under its clock cap is taken to be held by it."""
_NO_CLOCK_CHANGE = 0.01
# Mean power can stand well over a cap that works: by 21% on an A40. So power must also have failed to fall.
_POWER_TOLERANCE = 0.10
_NO_POWER_CHANGE = 0.02
_SLACK_CAPS_AS_PROOF = 5


class Fault(NamedTuple):
    """Why a measured choice is not what its setting says."""

    applied: bool
    """False where the device ignored the request; True where it took a cap that made no difference."""
    text: str


def passes_cap(achieved_mhz: float, cap_mhz: float) -> bool:
    """Whether a GPU ran faster than a clock cap allows, so that the cap did not hold."""
    return achieved_mhz > cap_mhz * (1 + _CLOCK_READING_ERROR) + _CLOCK_STEP_MHZ


def faults(pool: Pool) -> dict[Choice, Fault]:
    """For each measured choice that is not what its setting says, why not."""
    found = {choice: flaw for choice in pool.measurements if (flaw := _fault(choice, pool))}
    return _never_reached(pool) | found


def _never_reached(pool: Pool) -> dict[Choice, Fault]:
    """Slack power caps on a workload whose time is too noisy to show that nothing moved.

    One such row may be a cap that trims bursts. Many of them show a GPU that never comes near any.
    """
    base, baseline = pool.base, pool.baseline
    slack = [
        choice
        for choice, measured in pool.measurements.items()
        if choice != baseline
        and (choice.setting.power_cap_w or 0) > base.power_w * (1 + _POWER_TOLERANCE)
        and not (measured.achieved_clock_mhz and base.achieved_clock_mhz)
        and _lifted(choice, "power_cap_w", baseline) == baseline
        # A cap that binds cuts power, and cannot cut time.
        and (
            measured.power_w > base.power_w * (1 - _NO_POWER_CHANGE)
            or measured.time_s < base.time_s * (1 - _NO_POWER_CHANGE)
        )
    ]
    text = f"does not bind (without it the GPU draws {base.power_w:.0f} W)"
    return dict.fromkeys(slack, Fault(True, text)) if len(slack) >= _SLACK_CAPS_AS_PROOF else {}


def _lifted(choice: Choice, cap: Cap, baseline: Choice) -> Choice:
    knobs = vars(choice.setting) | {cap: getattr(baseline.setting, cap)}
    return Choice(baseline.setting if knobs == vars(baseline.setting) else Setting(**knobs), choice.env)


def _fault(choice: Choice, pool: Pool) -> Fault | None:
    caps = [
        cap for cap in CAPS if getattr(choice.setting, cap) not in (None, getattr(pool.baseline.setting, cap))
    ]
    measured = pool.measurements[choice]
    for cap in caps:
        if evidence := _ignored(cap, getattr(choice.setting, cap), measured, pool.base):
            return Fault(False, f"was not applied ({evidence})")
    for cap in caps:
        without = pool.measurements.get(_lifted(choice, cap, pool.baseline))
        if evidence := _slack(cap, getattr(choice.setting, cap), measured, without, len(caps) > 1, pool):
            return Fault(True, f"does not bind ({evidence})")
    return None


def sound(pool: Pool) -> Pool:
    """Without the choices that were not applied, which would mislead a model."""
    ignored = {choice for choice, found in faults(pool).items() if not found.applied}
    return pool.only(pool.measurements.keys() - ignored)


def may_bind(choice: Choice, pool: Pool) -> bool:
    """Whether a choice is worth measuring: a clock cap above the clock that the baseline reaches is not."""
    cap_mhz, reached_mhz = choice.setting.clock_mhz, pool.base.achieved_clock_mhz
    return (
        not reached_mhz or cap_mhz in (None, pool.baseline.setting.clock_mhz) or (cap_mhz or 0) < reached_mhz
    )


def _ignored(cap: Cap, value: float, measured: Measurement, base: Measurement) -> str | None:
    if cap == "clock_mhz":
        clock_mhz = measured.achieved_clock_mhz
        too_fast = clock_mhz and passes_cap(clock_mhz, value)
        return f"the GPU ran at {clock_mhz:.0f} MHz" if too_fast else None
    too_high = measured.power_w > max(value * (1 + _POWER_TOLERANCE), base.power_w * (1 - _NO_POWER_CHANGE))
    return f"the GPU drew {measured.power_w:.0f} W" if too_high else None


def _slack(
    cap: Cap, value: float, measured: Measurement, without: Measurement | None, both: bool, pool: Pool
) -> str | None:
    """`without` is the same choice with this cap lifted, where that was measured."""
    clock_mhz = measured.achieved_clock_mhz
    if without is None:
        # Of two caps, one is idle; but in a table that never lifts it, no simpler setting is on offer.
        if not both or getattr(pool.baseline.setting, cap) is not None or not clock_mhz:
            return None
        at_clock_cap = clock_mhz >= value * (1 - _NEAR_CLOCK_CAP)
        if cap == "clock_mhz":
            return None if at_clock_cap else f"the power cap holds the clock at {clock_mhz:.0f} MHz"
        idle = measured.power_w < value * (1 - _POWER_TOLERANCE)
        return f"the clock cap holds power at {measured.power_w:.0f} W" if idle else None
    free_mhz = without.achieved_clock_mhz
    same_clock = clock_mhz > free_mhz * (1 - _NO_CLOCK_CHANGE) if clock_mhz and free_mhz else None
    if cap == "clock_mhz":
        slack = same_clock and value >= (free_mhz or 0)
        return f"without it the GPU runs at {free_mhz:.0f} MHz" if slack else None
    # Mean power hides peaks, so a cap above it can bind. Without a clock, only "nothing moved" rules it out.
    same_power = measured.power_w > without.power_w * (1 - _NO_POWER_CHANGE)
    same_time = abs(measured.time_s / without.time_s - 1) < _NO_POWER_CHANGE
    unmoved = same_power and (same_time if same_clock is None else same_clock)
    slack = unmoved and value > without.power_w * (1 + _POWER_TOLERANCE)
    return f"without it the GPU draws {without.power_w:.0f} W" if slack else None
