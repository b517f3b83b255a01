"""Advice in words."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from comppow.allocate.pick import Outcome, within
from comppow.core.affinity import Affinity, Criticality
from comppow.core.goal import OBJECTIVES, Goal
from comppow.core.recommendation import WORTHWHILE_GAIN
from comppow.core.setting import CAPS, Setting
from comppow.core.signals import XCD
from comppow.core.sweep import Choice, format_changes
from comppow.core.text import counted
from comppow.core.units import format_seconds
from comppow.core.verdict import Verdict
from comppow.models.pooling import Pool

_NOTED_FAULTS = 3
_MEND_CAPS = "Measure again where that cap holds. `comppow doctor` says what may stop it."
_MOST_REPEATS = 30
"""Times as many runs as were made. To ask for more is no help."""
_EVIDENCE = {
    "intensity": "its arithmetic intensity",
    "activity": "its activity",
    "added": "its two operations",
}


class NoChange(NamedTuple):
    """Why the advice is to keep the baseline."""

    outcome: Literal["no-gain", "inconclusive"]
    reason: str
    would_settle: str | None = None


def for_change(
    chosen: Outcome,
    judged: Mapping[Choice, Outcome],
    baseline: Choice,
    goal: Goal,
    affinity: Affinity | None,
    critical: Criticality | None,
) -> str:
    """One sentence on why this choice."""
    bounds = f" within {goal.bounds}" if goal.bounds else ""
    result = (
        f"{chosen.choice} {_effect(chosen)}, the least {OBJECTIVES[goal.objective]}{bounds} "
        f"of the {len(judged)} settings measured"
    )
    cause = _cause(chosen, baseline, affinity, critical)
    sentence = f"{cause}: {result}." if cause else f"{result}."
    return sentence if not cause and chosen.choice.env else sentence[0].upper() + sentence[1:]


def against_change(judged: Mapping[Choice, Outcome], baseline: Choice, goal: Goal) -> NoChange:
    """Why no setting is advised: there is nothing to gain, or the measurements cannot tell."""
    others = [each for choice, each in judged.items() if choice != baseline]
    if not others:
        return _inconclusive(
            f"only one setting was measured ({baseline}), and one setting cannot justify a cap",
            "`comppow sweep` or `comppow advise -- COMMAND` measures more.",
        )
    ignored = [each for each in others if each.fault and not each.fault.applied]
    sound = [each for each in others if each.fault is None]
    if not sound:
        settle = _MEND_CAPS if ignored else "Measure lower caps."
        return _inconclusive(f"no other setting took effect; {_fault((ignored or others)[0])}", settle)
    aside = f"; {_fault(ignored[0])}" if ignored else ""
    hopes = [each for each in sound if each.hoped_gain >= WORTHWHILE_GAIN]
    if hopes:
        hope = max(hopes, key=lambda each: (each.plausible, each.gain if each.plausible else -each.slowdown))
        return _inconclusive(_doubt(hope, goal) + aside, _repeats_to_settle(hope, goal))
    why = _why_nothing(judged[baseline], sound, len(judged), goal)
    if ignored:
        return _inconclusive(why + aside, _MEND_CAPS)
    return NoChange("no-gain", f"Change nothing: {why}.")


def after_experiment(verdict: Verdict, from_rows: NoChange | None, pool: Pool) -> NoChange:
    """Why an experiment advised no setting. What its rows say is more exact, where that agrees."""
    goal = verdict.goal
    bounds = f" within {goal.bounds}" if goal.bounds else ""
    if verdict.outcome == "no-gain":
        if from_rows and from_rows.outcome == "no-gain":
            return from_rows
        knobs = dict.fromkeys(knob for choice in pool.measurements for knob in choice.changes(pool.baseline))
        tried = format_changes(tuple(knobs)) if len(knobs) == 1 and set(knobs) <= set(CAPS) else "setting"
        why = f"no {tried} cuts {OBJECTIVES[goal.objective]} by enough to matter{bounds}"
        return NoChange("no-gain", f"Change nothing: {why}.")
    hope = Choice(verdict.setting, tuple(sorted(verdict.env.items())))
    subject = "any setting" if hope == Choice(Setting()) else hope
    settle = "A longer test would settle it."
    if verdict.needed_s:
        settle = f"A test of about {format_seconds(math.ceil(verdict.needed_s))} would settle it."
    return _inconclusive(
        f"the test did not show whether {subject} cuts {OBJECTIVES[goal.objective]}{bounds}", settle
    )


def notes(chosen: Outcome, judged: Mapping[Choice, Outcome], pool: Pool, goal: Goal) -> tuple[str, ...]:
    """What was left out, and doubts about the data."""
    baseline = pool.baseline
    ignored = [each for each in judged.values() if each.fault and not each.fault.applied]
    if chosen.choice == baseline:
        ignored = ignored[1:]  # The reason names the first.
    found = [f"Left out: {_fault(each)}." for each in ignored[:_NOTED_FAULTS]]
    if len(ignored) > _NOTED_FAULTS:
        found.append(f"Left out: {len(ignored) - _NOTED_FAULTS} more settings that were not applied.")
    found += _on_noise(chosen, pool, goal)
    setting, base = chosen.choice.setting, baseline.setting
    if any(
        (getattr(each.setting, cap) or 0) > (getattr(base, cap) or math.inf)
        for each in judged
        for cap in CAPS
    ):
        found.append(f"No setting is the highest in both caps, so percentages are against {baseline}.")
    only_capped = (setting.comm_cus, chosen.choice.env) == (base.comm_cus, baseline.env)
    if only_capped and chosen.slowdown < -0.02 and (pool.scatter or chosen.slowdown_interval is None):
        found.append(
            "A cap seldom speeds work up, so part of this saving may be noise. Repeat the measurement."
        )
    return tuple(found)


def _on_noise(chosen: Outcome, pool: Pool, goal: Goal) -> Iterator[str]:
    if pool.cut_short:
        others = f" and {len(pool.cut_short) - 1} more" if len(pool.cut_short) > 1 else ""
        yield (
            f"Left out: {pool.cut_short[0]}{others}. No cap makes work so much faster, so a run was cut short or "
            "did other work."
        )
    if pool.outlying:
        repeats = "its repeats" if len(pool.outlying) == 1 else "their repeats"
        others = " and elsewhere" if len(set(pool.outlying)) > 1 else ""
        yield f"Left out: {counted(len(pool.outlying), 'run')} far from {repeats}, at {pool.outlying[0]}{others}."
    if pool.baseline_excess:
        yield (
            f"The baseline took {pool.baseline_excess:.1%} longer than the trend of the caps allows, as a cold first "
            "run does. Percentages are against that trend. Repeat the baseline to be sure."
        )
    if pool.scatter and chosen.slowdown_interval:
        note = "Nothing was repeated, so the intervals come from the scatter about a smooth curve."
        if not within(chosen.slowdown_interval[1], goal.max_slowdown):
            note += " The pick is within the noise of the slowdown budget, and may be over it. Repeat it to be sure."
        yield note


def _inconclusive(why: str, would_settle: str) -> NoChange:
    return NoChange("inconclusive", f"Inconclusive: {why}.", would_settle)


def _doubt(hope: Outcome, goal: Goal) -> str:
    if hope.breach:
        return f"{hope.choice} {_effect(hope)}, and the noise hides whether it is within {goal.bounds}"
    change = "cuts" if hope.gain > 0 else "raises"
    return (
        f"the best setting, {hope.choice}, {change} {OBJECTIVES[goal.objective]} by {abs(hope.gain):.1%}, "
        "which is within the noise"
    )


def _repeats_to_settle(hope: Outcome, goal: Goal) -> str:
    """An interval narrows with the root of the repeats, and must come to lie on one side of what is in doubt."""
    narrowing = [(hope.gain - hope.sure_gain) / max(hope.gain, WORTHWHILE_GAIN - hope.gain)]
    if goal.max_slowdown is not None and hope.slowdown_interval:
        room = abs(goal.max_slowdown - hope.slowdown)
        narrowing.append((hope.slowdown_interval[1] - hope.slowdown) / max(room, 1e-9))
    repeats = hope.measurement.repeats
    needed = max(math.ceil(repeats * max(narrowing) ** 2), repeats + 2)
    if needed > _MOST_REPEATS * repeats:
        return "It is too close to call by repeats alone: measure longer runs, or a milder cap."
    return f"About {needed} runs each of that setting and of the baseline would settle it."


def _why_nothing(base: Outcome, sound: list[Outcome], measured: int, goal: Goal) -> str:
    if not base.allowed:
        return f"no setting that was measured, the default included, is within {goal.bounds}"
    objective = OBJECTIVES[goal.objective]
    gaining = [each for each in sound if each.gain > 0]
    if not gaining:
        return f"none of the {measured} settings measured takes less {objective} than the default"
    allowed = [each for each in gaining if each.allowed]
    if allowed:
        return _doubt(max(allowed, key=lambda each: each.gain), goal)
    nearest = min(gaining, key=lambda each: each.slowdown)
    return f"the nearest setting that helps, {nearest.choice}, {_effect(nearest)}, {nearest.breach}"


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
