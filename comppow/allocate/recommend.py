"""From a sweep and a goal to recommendations. Nothing here measures or stores."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from comppow.allocate import pairs, reasons
from comppow.allocate.affinity import affinity_of
from comppow.allocate.pick import Outcome, confirmed, outcomes, pick
from comppow.allocate.subjects import Subject, subjects
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.origin import weakest
from comppow.core.recommendation import Alternative, Recommendation
from comppow.core.setting import Setting
from comppow.core.sweep import JOSTLING, Changes, Choice, Sweep, format_changes
from comppow.core.verdict import Verdict
from comppow.models.pooling import Pool, pool
from comppow.models.trend import with_trend


def recommend(
    sweep: Sweep, goal: Goal, *, critical: str | None = None, trend: bool = True
) -> list[Recommendation]:
    """The best measured setting of each workload.

    `critical` names a pair's critical operator, as a hint. `trend` judges rows without repeats by a smooth curve.
    """
    if not sweep.points:
        raise InputError("This sweep has no measurement, so there is nothing to recommend.")
    goal = goal_for(sweep, goal)
    critical = critical or sweep.critical
    verdicts = {each.workload: each for each in sweep.verdicts if each.goal == goal}
    found = (
        _advise_on(each, goal, critical, verdicts.get(each.workload), trend=trend) for each in subjects(sweep)
    )
    return [replace(each, origin=weakest([sweep.origin, each.origin])) for each in found]


def goal_for(sweep: Sweep, goal: Goal) -> Goal:
    """The goal as it bears on one GPU of a sweep, with the limits under which that was measured."""
    goal = replace(goal, limits={**sweep.limits, **goal.limits})
    _check_limits(sweep, goal)
    return per_gpu(goal, sum(gpu.host == sweep.gpus[0].host for gpu in sweep.gpus))


def per_gpu(goal: Goal, gpus: int) -> Goal:
    """A sweep's energy is one GPU's, so each GPU of a node carries its share of the host."""
    return replace(goal, host_power_w=goal.host_power_w / max(gpus, 1))


def _advise_on(
    subject: Subject, goal: Goal, hint: str | None, verdict: Verdict | None, *, trend: bool
) -> Recommendation:
    if not subject.readings:
        return _no_advice(subject)
    pooled = pool(subject.readings)
    if trend and not verdict:
        pooled = with_trend(pooled)
    judged = outcomes(pooled, goal)
    chosen = pick(judged.values(), judged[pooled.baseline])
    kept = reasons.against_change(judged, pooled.baseline, goal) if chosen.choice == pooled.baseline else None
    if verdict and verdict.outcome == "gain":
        chosen, kept = confirmed(verdict, pooled), None
        judged[chosen.choice] = chosen
    elif verdict:
        chosen, kept = judged[pooled.baseline], reasons.after_experiment(verdict, kept, pooled)
    critical = pairs.criticality(subject.workload, pooled.base, hint)
    affinity = affinity_of(subject.workload, pooled.base, critical.operation if critical else None)
    comm_cus = chosen.choice.setting.comm_cus
    repartitioned = comm_cus != pooled.baseline.setting.comm_cus
    advice = Recommendation(
        workload=subject.workload,
        device=subject.device,
        origin="estimated" if pooled.baseline_excess else "measured",
        setting=chosen.choice.setting,
        env=dict(chosen.choice.env),
        energy_saving_pct=100 * chosen.saving,
        saving_interval_pct=_percent(chosen.saving_interval),
        slowdown_pct=100 * chosen.slowdown,
        slowdown_interval_pct=_percent(chosen.slowdown_interval),
        points_measured=len(judged),
        reason=kept.reason
        if kept
        else reasons.for_change(chosen, judged, pooled.baseline, goal, affinity, critical),
        outcome=kept.outcome if kept else "gain",
        would_settle=kept.would_settle if kept else None,
        change=not kept,
        meets_goal=chosen.allowed,
        affinity=affinity,
        jostling=pooled.base.metrics.get(JOSTLING),
        criticality=critical,
        partition_gain=pairs.partition_gain(pooled, comm_cus) if comm_cus and repartitioned else None,
        alternatives=_alternatives(judged, chosen, pooled.baseline),
        notes=subject.notes
        + reasons.notes(chosen, judged, pooled, goal)
        + (verdict.notes if verdict else ()),
    )
    return _with_accounts(advice, chosen, pooled, goal)


def _alternatives(
    judged: Mapping[Choice, Outcome], chosen: Outcome, baseline: Choice
) -> tuple[Alternative, ...]:
    families: dict[Changes, list[Outcome]] = {}
    for choice, outcome in judged.items():
        if choice != baseline:
            families.setdefault(choice.changes(baseline), []).append(outcome)
    best = {knobs: _representative(family, chosen) for knobs, family in families.items()}
    return tuple(
        Alternative(
            knobs=format_changes(knobs),
            setting=each.choice.setting,
            env=dict(each.choice.env),
            energy_saving_pct=100 * each.saving,
            slowdown_pct=100 * each.slowdown,
            objection=each.fault.text if each.fault else each.breach,
        )
        for knobs, each in sorted(best.items(), key=lambda pair: (len(pair[0]), pair[0]))
    )


def _representative(family: Iterable[Outcome], chosen: Outcome) -> Outcome:
    return max(
        family,
        key=lambda each: (
            each is chosen,
            each.allowed,
            not each.fault,
            each.gain if each.allowed else -each.slowdown,
        ),
    )


def _with_accounts(advice: Recommendation, chosen: Outcome, pooled: Pool, goal: Goal) -> Recommendation:
    base, measured = pooled.base, chosen.measurement
    if goal.host_power_w:
        advice = replace(advice, gpu_saving_pct=100 * (1 - measured.energy_j / base.energy_j))
    if goal.priced:
        before, after = goal.money(base.time_s, base.energy_j), goal.money(measured.time_s, measured.energy_j)
        advice = replace(
            advice,
            cost_saving_pct=100 * (1 - after / before),
            money_saved_per_gpu_hour=(before - after) * 3600 / base.time_s,
        )
    return advice


def _no_advice(subject: Subject) -> Recommendation:
    return Recommendation(
        workload=subject.workload,
        device=subject.device,
        setting=Setting(),
        energy_saving_pct=0.0,
        slowdown_pct=0.0,
        points_measured=0,
        reason="Inconclusive: no row has a positive time and energy, so there is nothing to compare.",
        change=False,
        would_settle="Measure it again.",
    )


def _check_limits(sweep: Sweep, goal: Goal) -> None:
    known = {name for point in sweep.points for name in point.measurement.metrics}
    for name in goal.limits:
        if name not in known:
            raise InputError(
                f"--limit names {name!r}, which this sweep did not measure. "
                f"Its metrics: {', '.join(sorted(known)) or 'none'}."
            )


def _percent(interval: tuple[float, float] | None) -> tuple[float, float] | None:
    return None if interval is None else (100 * interval[0], 100 * interval[1])
