"""Advice from a job, or from a server under a load: test what this node allows on it, and restore."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from comppow.collect.job.passthrough import between_lines
from comppow.collect.nodes.leader import Allocation
from comppow.collect.sweep.candidates import candidates
from comppow.collect.sweep.job.experiment import JobExperiment
from comppow.collect.sweep.job.plan import Plan, parse_environments, plan_for
from comppow.collect.sweep.job.serving import LoadBench, LoadReport, cost_of_run
from comppow.collect.sweep.job.session import DEFAULT, FinishedError, Held
from comppow.collect.sweep.job.step_bench import StepBench
from comppow.core.errors import ComppowError, ControlError
from comppow.core.results.advice import Advice
from comppow.core.sweep import Point
from comppow.core.text import counted
from comppow.devices.factory import open_node
from comppow.formats.job_output import DURATION, TOKENS, parse_metrics
from comppow.formats.vllm import FAILED
from comppow.operations.advise.narration import Narrator, forewarning
from comppow.operations.advise.outcome import Tested, store_advice
from comppow.operations.advise.request import JobRequest
from comppow.operations.advise.rigging import Rig, rigged
from comppow.operations.record.nodes import allocation
from comppow.store.item import Meta
from comppow.store.store import Store
from comppow.store.sweep_checkpoints import Checkpoint, checkpoint

Tell = Callable[[str], None]

_INTERRUPTED = 130


def advise_job(
    store: Store, request: JobRequest, *, tell: Tell, device: str | None = None, name: str | None = None
) -> tuple[Advice, int]:
    """The advice, and the job's exit status: 0 where it was stopped as announced. `tell` hears of each stage."""
    request.check()
    environments = parse_environments(request.env)
    with allocation(store, open_node(device), request.subject, device) as nodes:
        relaunch = not (request.keep_running or request.attach)
        plan = plan_for(nodes, request.knobs, environments, relaunch=relaunch)
        for line in forewarning(request, plan, nodes.gpus):
            tell(line)
        return _advise(store, nodes, request, plan, between_lines(tell), name)


def _advise(
    store: Store, nodes: Allocation, request: JobRequest, plan: Plan, tell: Tell, name: str | None
) -> tuple[Advice, int]:
    meta = Meta(kind="recording", command=tuple(request.subject))
    identity = [os.uname().nodename, nodes.gpus, os.getcwd(), request.identity]
    with (
        checkpoint(store, identity) as kept,
        rigged(store, nodes, meta, max_time_s=request.max_time_s) as rig,
    ):
        session = rig.session
        tested = _test(rig, plan, request, kept, tell)
        rig.release()
        if session.interrupted and not request.server:
            session.wait()  # It has had the signal, and may be saving a checkpoint.
        rig.run.stop()
        if not request.keep_running:
            session.stop()
        rig.run.own_marks = _lane_of(session.held)
        rig.save()
        advice = store_advice(store, rig, request, plan, tested, name)
        if not session.interrupted:
            kept.remove()
        if request.keep_running and session.status is None:
            tell(
                f"Advice {advice.id}: {advice.headline}. The job runs on, and `comppow show {advice.id}` has the rest."
            )
            session.wait()
    unfinished = _INTERRUPTED if session.interrupted and (request.server or session.status is None) else 0
    return advice, session.status or unfinished or (0 if rig.restored else 2)


def _test(rig: Rig, plan: Plan, request: JobRequest, kept: Checkpoint, tell: Tell) -> Tested:
    """Run the experiment. Whatever ends it, the result holds all that was measured until then."""
    bench, clock = _bench_for(rig, request), rig.session.clock
    if kept.points:
        tell(f"Going on from an interrupted experiment, with {counted(len(kept.points), 'reading')} in hand.")
    experiment = JobExperiment(
        rig.session,
        bench,
        rig.gpus,
        known=[(each.choice, each.measurement) for each in kept.points],
        on_status=Narrator(tell),
        on_reading=lambda choice, measured: kept.add(Point.of(request.workload, choice, measured)),
    )
    tested = Tested(experiment, bench, request.goal)
    report, start_ns = LoadReport(request.command), clock.now_ns()
    try:
        _open_and_test(rig, plan, request, tested)
    except ComppowError as error:
        tested.error = error
    if isinstance(tested.error, FinishedError) and isinstance(bench, StepBench) and not experiment.readings:
        # A benchmark that reports only at its end still says what its tokens cost.
        assert bench.counter
        figures = report.figures(bench.counter.output)
        if figures.get(TOKENS) and figures.get(DURATION):
            cost = cost_of_run(rig.meter, figures, bench.counter.output, start_ns, clock.now_ns())
            experiment.readings.append((DEFAULT, cost))
    tested.conclude()
    return tested


def _bench_for(rig: Rig, request: JobRequest) -> StepBench | LoadBench:
    if request.attach:
        return rig.attached(request.log, request.metrics, request.window_s)
    if not request.ready:
        return rig.launching(request.command, request.metrics, request.window_s)
    patterns = parse_metrics(request.metrics)
    return LoadBench(
        rig.session, rig.meter, request.subject, request.ready, request.command, patterns, request.goal.limits
    )


def _open_and_test(rig: Rig, plan: Plan, request: JobRequest, tested: Tested) -> None:
    """What is worth testing shows only once the job is steady."""
    experiment = tested.experiment
    first = experiment.open(DEFAULT)
    tested.findings = rig.nodes.findings(tested.bench.steady_since_ns)
    idle = sum(len(each.gpus) for each in tested.findings if each.kind == "idle-gpu")
    if (failed := first.metrics.get(FAILED)) is not None:
        # A request that fails has no latency, so failures would pass any limit on it.
        tested.goal = replace(tested.goal, limits={FAILED: failed, **tested.goal.limits})
    variants = () if plan.partitions_offered and len(rig.gpus) - idle < 2 else plan.variants
    # Beside idle GPUs, the mean power says nothing of where a power cap binds.
    caps = candidates(
        rig.node.devices, plan.caps[:1] if idle else plan.caps, range_of=rig.nodes.allowed_range
    )
    goal = tested.goal_per_gpu(rig.node)
    try:
        experiment.test(goal, caps, variants, request.workload)
    except ControlError as error:
        if rig.session.held or rig.nodes.lost:
            raise
        tested.refusal = str(error)
        experiment.warnings.append(f"{error} No cap was tested.")
        experiment.forget_designs()
        experiment.test(goal, caps[:1], variants, request.workload)


def _lane_of(held: Sequence[Held]) -> pd.DataFrame | None:
    if not held:
        return None
    rows = [(str(choice), start, end, choice.setting.clock_mhz) for choice, start, end in held]
    marks = pd.DataFrame(rows, columns=["name", "start_ns", "end_ns", "clock_mhz"])
    return marks.astype({"clock_mhz": "float64"}).assign(lane="tuner")
