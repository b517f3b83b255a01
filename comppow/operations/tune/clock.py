"""`comppow tune`: a job recorded while its clock cap is tested and then held."""

from collections.abc import Sequence
from contextlib import suppress

from comppow.collect.job.launch import check_command
from comppow.collect.nodes.leader import Allocation
from comppow.collect.sweep.candidates import candidates
from comppow.collect.sweep.job.step_bench import StepBench
from comppow.collect.tuning import Phase, Tuning
from comppow.core.errors import ControlError, StoreError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN, Goal
from comppow.core.recommendation import Recommendation
from comppow.core.results.recommendation import Recommendations
from comppow.core.results.steering import TunedCap, TuningReport, TuningTrial
from comppow.core.text import counted, encodable
from comppow.core.units import format_seconds
from comppow.core.verdict import Verdict
from comppow.devices.factory import open_node
from comppow.operations.advise.rigging import Rig
from comppow.operations.recommend.from_sweep import headline_of
from comppow.operations.record.job import Outcome
from comppow.operations.record.nodes import allocation
from comppow.operations.tune.running import cause_of, launched
from comppow.store.item import Meta
from comppow.store.results import put_result
from comppow.store.store import Store


def tune_job(
    store: Store,
    command: Sequence[str],
    *,
    max_slowdown: float = DEFAULT_MAX_SLOWDOWN,
    device: str | None = None,
    name: str | None = None,
) -> Outcome:
    """Run a job to its end. The recording has `tuning`, and a confirmed cap is stored as a recommendation."""
    check_command(command)
    meta = Meta(kind="recording", name=name, command=tuple(command))
    with allocation(store, open_node(device), command, device) as nodes:
        if causes := nodes.obstacles("clock_mhz"):
            raise ControlError(f"{' '.join(causes)} `comppow advise -- COMMAND` needs no such privilege.")
        return _tune(store, nodes, meta, max_slowdown)


def _tune(store: Store, nodes: Allocation, meta: Meta, max_slowdown: float) -> Outcome:
    caps = candidates(nodes.share.node.devices, ["clock_mhz"], range_of=nodes.allowed_range)
    with launched(store, nodes, meta) as (rig, bench):
        run, session = rig.run, rig.session
        tuning = Tuning(session, bench, rig.gpus, caps, Goal(max_slowdown=max_slowdown))
        try:
            tuning.run()
        except Exception as error:  # Whatever went wrong, it must not become the job's failure.
            run.warnings.append(f"{cause_of(error)} The job ran on at the default clock.")
        rig.release()
        session.wait()
        run.warnings += rig.warnings
        run.own_marks = tuning.marks()
        run.details["tuning"] = _report(store, rig, tuning, bench, max_slowdown)
        rig.save()
    return Outcome(session.status or 0, run.id, run.item, tuple(run.warnings))


def _report(store: Store, rig: Rig, tuning: Tuning, bench: StepBench, max_slowdown: float) -> TuningReport:
    """The trials and the choice are those of the phase that lasted longest."""
    phase = max(tuning.phases, key=lambda each: each.end_ns - each.start_ns, default=None)
    verdict = phase.experiment.verdict() if phase else None
    trials = _trials(phase) if phase else []
    steps, chosen = bench.steps, _chosen(verdict) if verdict else None
    iterations = round(steps.count.sum())
    reason = _reason(verdict, chosen, iterations, max_slowdown)
    if rig.session.status and (not verdict or verdict.outcome == "inconclusive"):
        reason = "The job failed before any cap was confirmed or ruled out."
    settled_ns = tuning.settled_ns
    recommendation_id = None
    if verdict and chosen:
        with suppress(StoreError):  # The recording holds the same, and says where it had to be kept.
            recommendation_id = _store_advice(store, rig, verdict, chosen, len(trials), reason)
    return TuningReport(
        source=bench.definition.source if bench.definition else None,
        iterations=iterations,
        settled_after=round(steps.between(0, settled_ns).count.sum()) if settled_ns else None,
        restarts=max(len(tuning.phases) - 1, 0) + sum(each.experiment.restarts for each in tuning.phases),
        max_slowdown_pct=100 * max_slowdown,
        trials=trials,
        chosen=chosen,
        reason=reason,
        recommendation_id=recommendation_id,
        outcome=verdict.outcome if verdict else "inconclusive",
    )


def _trials(phase: Phase) -> list[TuningTrial]:
    pool = phase.experiment.evidence().pool()
    trials = [
        TuningTrial(
            clock_mhz=choice.setting.clock_mhz,
            iterations=phase.steps[choice],
            energy_saving_pct=100 * (1 - measured.energy_j / pool.base.energy_j),
            slowdown_pct=100 * (measured.time_s / pool.base.time_s - 1),
        )
        for choice, measured in pool.measurements.items()
    ]
    return sorted(trials, key=lambda each: (each.clock_mhz is not None, -(each.clock_mhz or 0)))


def _chosen(verdict: Verdict) -> TunedCap | None:
    if not (verdict.time and verdict.energy and verdict.setting.clock_mhz):
        return None
    return TunedCap(
        clock_mhz=verdict.setting.clock_mhz,
        energy_saving_pct=100 * (1 - verdict.energy.mean),
        slowdown_pct=100 * (verdict.time.mean - 1),
        slowdown_interval_pct=verdict.time.rise_pct,
    )


def _reason(verdict: Verdict | None, chosen: TunedCap | None, iterations: int, max_slowdown: float) -> str:
    budget = f"{100 * max_slowdown:g}% slowdown"
    if not iterations:
        return (
            "No iterations showed in the job's optimizer, output or power, so the clock was left alone. "
            '`comppow_marks.mark("step")` at the start of each needs no sensor.'
        )
    if not verdict:
        return f"The job had no steady run long enough to try a cap, in {counted(iterations, 'iteration')}."
    if chosen:
        return (
            f"A cap of {chosen.clock_mhz:g} MHz saves {chosen.energy_saving_pct:.1f}% of an iteration's energy "
            f"for {chosen.slowdown_pct:z.1f}% more time, within {budget}. "
            f"{counted(verdict.pairs, 'fresh pair')} against the default confirmed it."
        )
    if verdict.outcome == "no-gain":
        return f"No cap saves energy worth having within {budget}, so the default clock stands."
    longer = (
        f" A run of {format_seconds(round(verdict.needed_s))} would settle it." if verdict.needed_s else ""
    )
    return f"No cap was confirmed within {budget}, and none was ruled out.{longer}"


def _store_advice(
    store: Store, rig: Rig, verdict: Verdict, chosen: TunedCap, points: int, reason: str
) -> str:
    assert verdict.time
    assert verdict.energy
    command, gpu = rig.run.meta.command, rig.gpus[0]
    advice = Recommendation(
        workload=encodable(" ".join(command)),
        device=gpu.model,
        origin=rig.node.origin,
        setting=verdict.setting,
        energy_saving_pct=chosen.energy_saving_pct,
        saving_interval_pct=verdict.energy.fall_pct,
        slowdown_pct=chosen.slowdown_pct,
        slowdown_interval_pct=verdict.time.rise_pct,
        points_measured=points,
        reason=reason,
    )
    result = Recommendations(
        headline=headline_of([advice]),
        origin=rig.node.origin,
        command=command,
        sources=(rig.run.id,),
        recommendations=(advice,),
        recording_id=rig.run.id,
        vendor=gpu.vendor,
    )
    return put_result(store, result, devices=rig.gpus).id
