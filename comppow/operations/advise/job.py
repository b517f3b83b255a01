"""Advice from a job, or from a server under a load: launch it, measure what this node allows, and restore."""

from collections.abc import Callable
from contextlib import ExitStack

import pandas as pd

from comppow.collect.job.signal_relay import relay_signals
from comppow.collect.job.steps import OUTPUT
from comppow.collect.sweep.job.plan import Plan, parse_environments, plan_for
from comppow.collect.sweep.job.procedure import Bench, JobSweep
from comppow.collect.sweep.job.serving import LoadBench, LoadReport, cost_of_run
from comppow.collect.sweep.job.session import DEFAULT, FinishedError, Session
from comppow.collect.sweep.job.windows import StepBench
from comppow.control.lease import Lease, hold
from comppow.core.errors import ComppowError
from comppow.core.setting import Setting
from comppow.devices.factory import Node, open_node
from comppow.formats.job_output import DURATION, TOKENS, parse_metrics
from comppow.operations.advise.outcome import Measured, store_advice
from comppow.operations.advise.request import JobRequest, forewarning
from comppow.operations.record.recorder import Run, recording
from comppow.store.item import Item, Meta
from comppow.store.store import Store

Tell = Callable[[str], None]

_INTERRUPTED = 130


def advise_job(
    store: Store, request: JobRequest, *, tell: Tell, device: str | None = None, name: str | None = None
) -> tuple[Item, int]:
    """The advice, and the job's exit status: 0 where it was stopped as announced. `tell` hears of each stage."""
    request.check()
    environments = parse_environments(request.env)
    node = open_node(device)
    plan = plan_for(node, request.knobs, environments, relaunch=not request.keep_running)
    for line in forewarning(request, plan, node):
        tell(line)
    meta = Meta(kind="recording", command=tuple(request.subject))
    # The outer relay keeps a signal between two launches from losing what has been measured.
    with relay_signals() as relay, ExitStack() as processes:
        with recording(store, node, meta) as run, hold(node.devices, Setting()) as lease:
            session = Session(lease, relay, run.env, node.gpus[0].vendor, request.max_time_s)
            processes.callback(session.stop)
            measured = _measure(session, run, node, plan, request, tell)
            _let_go(session, lease, measured)
            if session.interrupted and not request.server:
                session.wait()  # It has had the signal, and may be saving a checkpoint.
            run.stop()
            if not request.keep_running:
                session.stop()
            _annotate(run, session)
        details = {"launches": session.launches, "exit_status": session.status, "restored": measured.restored}
        item = store_advice(store, node, request, plan, run, measured, name, details)
        if request.keep_running and session.status is None:
            tell(
                f"Advice {item.id}: {item.meta.headline}. The job runs on, and `comppow show {item.id}` has the rest."
            )
            session.wait()
    unfinished = _INTERRUPTED if session.interrupted and (request.server or session.status is None) else 0
    return item, session.status or unfinished or (0 if measured.restored else 2)


def _measure(session: Session, run: Run, node: Node, plan: Plan, request: JobRequest, tell: Tell) -> Measured:
    patterns = parse_metrics(request.metrics)
    bench: Bench
    if request.ready:
        bench = LoadBench(
            session, run, request.subject, request.ready, request.command, patterns, request.goal.limits
        )
    else:
        bench = StepBench(session, run, run.marks.poll, request.command, patterns, request.window_s)
    measured = Measured(JobSweep(session, bench, node, plan, request.goal, tell), bench)
    report, start_ns = LoadReport(request.command), node.clock.now_ns()
    try:
        try:
            measured.sweep.run(run)
        except FinishedError:
            # A benchmark that reports only at its end still says what its tokens cost.
            if isinstance(bench, StepBench) and not measured.sweep.readings:
                figures = report.figures(bench.output)
                if figures.get(TOKENS) and figures.get(DURATION):
                    cost = cost_of_run(run, figures, bench.output, start_ns, node.clock.now_ns())
                    measured.sweep.readings.append((DEFAULT, cost))
                    bench.sources = {TOKENS: OUTPUT}
            raise
    except ComppowError as error:
        measured.problem = str(error)
    return measured


def _let_go(session: Session, lease: Lease, measured: Measured) -> None:
    """Caps go back before anything waits for the job."""
    session.note_held()
    try:
        lease.release()
    except ComppowError as error:
        measured.warnings.append(str(error))
        measured.restored = False
    measured.warnings += lease.notes


def _annotate(run: Run, session: Session) -> None:
    run.details["exit_status"] = session.status
    if session.held:
        rows = [(str(choice), start, end, choice.setting.clock_mhz) for choice, start, end in session.held]
        marks = pd.DataFrame(rows, columns=["name", "start_ns", "end_ns", "clock_mhz"])
        run.own_marks = marks.astype({"clock_mhz": "float64"}).assign(lane="tuner")
