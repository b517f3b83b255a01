"""Advice in words."""

import math
from collections.abc import Mapping

from comppow.allocate.pick import Outcome
from comppow.core.affinity import Affinity, Criticality
from comppow.core.goal import OBJECTIVES, Goal
from comppow.core.setting import CAPS
from comppow.core.signals import XCD
from comppow.core.sweep import Choice
from comppow.models.pooling import Pool

_NOTED_FAULTS = 3
_EVIDENCE = {
    "intensity": "its arithmetic intensity",
    "activity": "its activity",
    "added": "its two operations",
}


def reason(
    chosen: Outcome,
    judged: Mapping[Choice, Outcome],
    baseline: Choice,
    goal: Goal,
    affinity: Affinity | None,
    critical: Criticality | None,
) -> str:
    """One sentence on why this choice, or why none."""
    if chosen.choice == baseline:
        others = [each for each in judged.values() if each is not chosen]
        return f"Change nothing: {_why_nothing(chosen, others, goal)}."
    bounds = f" within {goal.bounds}" if goal.bounds else ""
    result = (
        f"{chosen.choice} {_effect(chosen)}, the least {OBJECTIVES[goal.objective]}{bounds} "
        f"of the {len(judged)} settings measured"
    )
    cause = _cause(chosen, baseline, affinity, critical)
    sentence = f"{cause}: {result}." if cause else f"{result}."
    return sentence if not cause and chosen.choice.env else sentence[0].upper() + sentence[1:]


def notes(chosen: Outcome, judged: Mapping[Choice, Outcome], pool: Pool) -> tuple[str, ...]:
    """What was left out, and doubts about the data."""
    baseline = pool.baseline
    ignored = [each for each in judged.values() if each.fault and not each.fault.applied]
    if chosen.choice == baseline and chosen.allowed:
        ignored = ignored[1:]  # The reason names the first.
    found = [f"Left out: {_fault(each)}." for each in ignored[:_NOTED_FAULTS]]
    if len(ignored) > _NOTED_FAULTS:
        found.append(f"Left out: {len(ignored) - _NOTED_FAULTS} more settings that were not applied.")
    if pool.outlying:
        runs = (
            "1 run far from its repeats"
            if len(pool.outlying) == 1
            else f"{len(pool.outlying):,} runs far from their repeats"
        )
        others = " and elsewhere" if len(set(pool.outlying)) > 1 else ""
        found.append(f"Left out: {runs}, at {pool.outlying[0]}{others}.")
    setting, base = chosen.choice.setting, baseline.setting
    if any(
        (getattr(each.setting, cap) or 0) > (getattr(base, cap) or math.inf)
        for each in judged
        for cap in CAPS
    ):
        found.append(f"No setting is the highest in both caps, so percentages are against {baseline}.")
    only_capped = (setting.comm_cus, chosen.choice.env) == (base.comm_cus, baseline.env)
    if only_capped and chosen.slowdown < -0.02 and chosen.slowdown_interval is None:
        found.append(
            "A cap seldom speeds work up, so part of this saving may be noise. Repeat the measurement."
        )
    return tuple(found)


def _why_nothing(base: Outcome, others: list[Outcome], goal: Goal) -> str:
    if not others:
        return (
            f"only one setting was measured ({base.choice}), and one setting cannot justify a cap; "
            "`comppow sweep` measures more"
        )
    sound = [each for each in others if each.fault is None]
    faulty = sorted((each for each in others if each.fault), key=lambda each: (each.fault or (True,))[0])
    if not sound:
        return f"no other setting took effect; {_fault(faulty[0])}"
    if not base.allowed:
        return f"no setting that was measured, the default included, is within {goal.bounds}"
    aside = f"; {_fault(faulty[0])}" if faulty and faulty[0].fault and not faulty[0].fault.applied else ""
    objective = OBJECTIVES[goal.objective]
    if within := [each for each in sound if each.allowed and each.gain > 0]:
        best = max(within, key=lambda each: each.gain)
        return f"the best setting, {best.choice}, cuts {objective} by {best.gain:.1%}, which is within the noise{aside}"
    if gaining := [each for each in sound if each.gain > 0]:
        nearest = min(gaining, key=lambda each: each.slowdown)
        return (
            f"the nearest setting that helps, {nearest.choice}, {_effect(nearest)}, {nearest.breach}{aside}"
        )
    return f"none of the {len(others) + 1} settings measured takes less {objective} than the default{aside}"


def _fault(outcome: Outcome) -> str:
    return f"{outcome.choice} {outcome.fault.text if outcome.fault else ''}"


def _effect(outcome: Outcome) -> str:
    saving, slowdown = abs(outcome.saving), abs(outcome.slowdown)
    if outcome.saving < 0:
        return f"takes {saving:.1%} more energy and {slowdown:.1%} {'less' if outcome.slowdown < 0 else 'more'} time"
    time = f"and {slowdown:.1%} of time" if outcome.slowdown < 0 else f"for {slowdown:.1%} more time"
    return f"saves {saving:.1%} of energy {time}"


def _cause(
    chosen: Outcome, baseline: Choice, affinity: Affinity | None, critical: Criticality | None
) -> str | None:
    if critical:
        kind = critical.operation.partition(":")[0]
        spare = (
            ", so the collective can spare CUs" if chosen.choice.setting.comm_cus and kind == "gemm" else ""
        )
        return f"the {'GEMM' if kind == 'gemm' else kind} is the critical operation{spare}"
    setting = chosen.choice.setting
    if affinity is None or all(getattr(setting, cap) == getattr(baseline.setting, cap) for cap in CAPS):
        return None
    name = affinity.component.upper()
    if affinity.shares:
        lead = f"{name} draws the most power ({affinity.shares[affinity.component]:.0%})"
    else:
        lead = f"judged by {_EVIDENCE[affinity.source]}, the work is on {name}"
    return lead + (
        ", so time follows the clock" if affinity.component == XCD else ", so the XCD clock has slack"
    )
