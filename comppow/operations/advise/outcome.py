"""What was measured on a job, stored as a sweep and the advice that follows from it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from comppow.allocate.recommend import per_gpu
from comppow.collect.sweep.job.experiment import JobExperiment
from comppow.collect.sweep.job.plan import Plan
from comppow.collect.sweep.job.serving import LoadBench
from comppow.collect.sweep.job.session import FinishedError, HaltError
from comppow.collect.sweep.job.step_bench import Coverage, StepBench
from comppow.core.errors import ComppowError, DeviceError
from comppow.core.finding import Finding
from comppow.core.goal import Goal
from comppow.core.results.advice import Advice, NextMeasurement
from comppow.core.results.sweep import SweepSummary, SweptJob
from comppow.core.sweep import Point, Sweep
from comppow.core.text import counted
from comppow.core.verdict import Verdict
from comppow.devices.factory import Node
from comppow.formats import vllm
from comppow.formats.job_output import TOKENS
from comppow.operations.advise import retries
from comppow.operations.advise.action import Evidence
from comppow.operations.advise.request import JobRequest
from comppow.operations.advise.rigging import Rig
from comppow.operations.advise.storing import JobEnding, findings_in, put_advice, with_sweep
from comppow.store.item import Item
from comppow.store.store import Store
from comppow.store.sweeps import put_sweep

_CLOSE_TO_LIMIT = 0.95
_WHOLLY_COVERED = 0.95
"""Of the time. Switches of setting pass for pauses, and can take the rest."""


@dataclass
class Tested:
    """A job's experiment, as far as it got."""

    experiment: JobExperiment
    bench: StepBench | LoadBench
    goal: Goal
    findings: Sequence[Finding] | None = None
    """Of the steady job at its default setting."""
    error: ComppowError | None = None
    """What ended it."""
    refusal: str | None = None
    """Why the very first cap failed, where nothing had foretold it."""
    verdict: Verdict | None = None
    coverage: Coverage | None = None

    def goal_per_gpu(self, node: Node) -> Goal:
        """The goal as it bears on one GPU of a node."""
        return per_gpu(self.goal, len(node.devices))

    def conclude(self) -> None:
        """Draw the verdict, while the GPUs can still be read."""
        self.verdict = self.experiment.verdict()
        if isinstance(self.bench, StepBench):
            with suppress(DeviceError):
                self.coverage = self.bench.coverage()


def store_advice(
    store: Store, rig: Rig, request: JobRequest, plan: Plan, tested: Tested, name: str | None
) -> Advice:
    """Store the readings as a sweep, and the advice that is drawn from it."""
    recording, session = rig.run.item, rig.session
    findings = tested.findings
    if findings is None:
        findings = findings_in(recording) if recording else ()
    blocked = () if plan.caps else plan.blocked
    if tested.refusal:
        blocked = (tested.refusal,)
    problem = _problem(tested, session.interrupted)
    evidence = Evidence(
        goal=request.goal,
        findings=() if rig.node.origin == "simulated" else findings,
        recording=recording,
        command=request.subject,
        blocked=bool(blocked),
        failed=bool(session.status) and not session.interrupted,
        retry=_retry(request, tested, rig) if plan.caps or plan.variants else None,
    )
    warnings = [*tested.experiment.warnings, *rig.warnings, *rig.run.warnings]
    if tested.experiment.readings:
        about = SweepSummary(
            command=tuple(request.subject),
            partial=bool(problem),
            job=_swept_job(tested, request),
            recording_id=recording.id if recording else None,
            findings=tuple(evidence.findings),
            blocked=blocked,
        )
        sweep = put_sweep(store, _as_sweep(tested, rig, request), about)
        try:
            evidence = with_sweep(evidence, sweep, evidence.goal)
        except ComppowError as error:
            # A limit on a metric that was never printed allows no advice, but loses no measurement.
            warnings.append(f"{error} The measurements are kept as sweep {sweep.id}.")
    warnings += _doubts(request, evidence)
    if problem:
        warnings.insert(0, f"{problem} {_what_is_left(tested, recording, rig.restored)}")
    ending = JobEnding(
        launches=session.launches,
        exit_status=session.status,
        restored=rig.restored,
        problem=problem,
        blocked=blocked,
    )
    return put_advice(store, evidence, name=name, origin=rig.node.origin, warnings=warnings, ending=ending)


def _problem(tested: Tested, interrupted: bool) -> str | None:
    """An end of the time or of the job is no problem where the answer was already in."""
    settled = tested.verdict is not None and tested.verdict.outcome != "inconclusive"
    harmless = settled and not interrupted and isinstance(tested.error, HaltError | FinishedError)
    return None if tested.error is None or harmless else str(tested.error)


def _retry(request: JobRequest, tested: Tested, rig: Rig) -> NextMeasurement | None:
    """A measurement that differs from this one in what left the answer open."""
    session, verdict, bench = rig.session, tested.verdict, tested.bench
    if session.interrupted:
        return retries.resumed(request)
    still_open = verdict.outcome == "inconclusive" if verdict else tested.error is not None
    if session.status or not still_open:
        return None
    needed_s = verdict.needed_s if verdict else None
    out_of_time = isinstance(tested.error, HaltError)
    if isinstance(bench, StepBench) and not out_of_time:
        if tested.experiment.impossible or not bench.heard:
            return retries.counted_otherwise(request)
        if isinstance(tested.error, FinishedError):
            return retries.on_a_longer_run(request, needed_s)
        if not bench.definition:
            return retries.with_longer_blocks(request)
    if out_of_time or (needed_s and not tested.error):
        return retries.with_more_time(request, needed_s)
    return NextMeasurement(purpose="Check what this node's GPUs allow.", command="comppow doctor")


def _swept_job(tested: Tested, request: JobRequest) -> SweptJob:
    bench, metrics = tested.bench, tuple(request.metrics)
    if isinstance(bench, LoadBench):
        return SweptJob(sources=dict.fromkeys(bench.units, "output"), metrics=metrics, served=True)
    steps = bench.definition
    if not steps:
        return SweptJob(sources={TOKENS: "output"}, metrics=metrics)
    return SweptJob(
        sources=dict.fromkeys(steps.units, steps.source),
        mark=steps.name if steps.source == "marks" else None,
        metrics=metrics,
        steps=steps,
    )


def _as_sweep(tested: Tested, rig: Rig, request: JobRequest) -> Sweep:
    verdicts: tuple[Verdict, ...] = ()
    if tested.verdict:
        verdicts = (replace(tested.verdict, notes=tuple(_notes(tested, tested.verdict))),)
    return Sweep(
        points=tuple(Point.of(request.workload, *reading) for reading in tested.experiment.readings),
        gpus=rig.gpus,
        origin=rig.node.origin,
        limits=tested.goal.limits,
        verdicts=verdicts,
    )


def _notes(tested: Tested, verdict: Verdict) -> Iterator[str]:
    experiment, coverage = tested.experiment, tested.coverage
    for choice in experiment.impossible:
        yield f"Under {choice} the steps ran faster than a cap allows, so they cannot be the same steps."
    if experiment.restarts:
        yield f"The job changed {counted(experiment.restarts, 'time')}. The figures are for its last phase."
    if coverage and coverage.time < _WHOLLY_COVERED and verdict.time and verdict.energy:
        saving, slowdown = (
            coverage.energy * (1 - verdict.energy.mean),
            coverage.time * (verdict.time.mean - 1),
        )
        yield (
            f"Steps took {coverage.time:.0%} of the time, and pauses such as evaluation the rest. If pauses "
            f"cost what they did, the whole job saves {saving:.1%} of its GPU energy for {slowdown:z.1%} more "
            "time. A cap may slow evaluation more than it slows training."
        )


def _what_is_left(tested: Tested, recording: Item | None, restored: bool) -> str:
    settings = len({choice for choice, _ in tested.experiment.readings})
    kept = [f"readings of {counted(settings, 'setting')}"] if settings else []
    kept += [f"recording {recording.id}"] if recording else []
    said = "Settings are as they were before. " if restored else ""
    return said + (f"Kept: {' and '.join(kept)}." if kept else "")


def _doubts(request: JobRequest, evidence: Evidence) -> Iterator[str]:
    if request.server and (cached := vllm.cache_warning(request.command, request.subject)):
        yield cached
    advised = evidence.work.advised if evidence.work else None
    if advised and request.server and not request.goal.limits:
        yield (
            "No --limit was given. At a fixed request rate the load's time hides a ruined latency, "
            "so check its metrics, or give one such as --limit p99_ttft_ms=500."
        )
    for name, limit in request.goal.limits.items():
        if advised and (advised.get(name) or 0) > _CLOSE_TO_LIMIT * limit:
            yield f"{name} reached {advised[name]:g} of its limit of {limit:g}, so a heavier load may pass it."
