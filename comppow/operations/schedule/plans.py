"""Running a plan once, and entering the run in its history."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from comppow.cluster.schedule.busy import busy_gpus
from comppow.cluster.schedule.drift import trends
from comppow.cluster.schedule.plan import Plan, SlurmOptions
from comppow.cluster.schedule.timetable import ledger_of
from comppow.cluster.slurm.fan_out import FanOut
from comppow.cluster.slurm.tasks import Workspace
from comppow.core.errors import ComppowError, DeviceError
from comppow.core.progress import Progress, quiet
from comppow.core.results.recommendation import Recommendations
from comppow.core.results.schedule import Attempt
from comppow.core.results.sweep import SweepSummary
from comppow.core.setting import Setting
from comppow.core.sweep import Choice, Point, Sweep
from comppow.core.text import counted
from comppow.core.units import NS_PER_S
from comppow.core.workload import Workload
from comppow.devices.factory import Node, open_node
from comppow.models.pooling import usable
from comppow.operations.recommend.from_sweep import recommend_sweep
from comppow.operations.sweep.live import Method, measure_sweep
from comppow.store.item import Item
from comppow.store.ledger import Baseline, Ledger, Run
from comppow.store.results import get_result
from comppow.store.store import Store
from comppow.store.sweeps import put_sweep, read_sweep

_RESUMABLE_NS = 7 * 86400 * NS_PER_S
"""Older readings are not mixed with new ones."""
_KEPT_WORKSPACES = 7


class _BusyError(DeviceError):
    """No GPU is free."""


@dataclass(frozen=True, kw_only=True)
class _RunMethod(Method):
    run_id: str
    """A checkpoint is found by its method, so this keeps one night's readings out of the next night's sweep."""


def run_plan(
    store: Store, plan: Plan, *, scheduled: bool = False, progress: Progress = quiet
) -> Recommendations:
    """Sweep a plan, and return the advice, which is partial if some of Slurm's tasks failed.

    A run that was interrupted goes on. So does one that failed in whole or part, unless `scheduled`.
    """
    ledger = ledger_of(store.path, plan)
    with ledger.lock("run", f"The plan {plan.name!r} is already running. `comppow schedule` shows it."):
        runs = ledger.runs()
        run = Run(plan=plan.name)
        if runs and _goes_on(runs[-1], scheduled):
            run = runs.pop()
            run.earlier_attempts.append(_last_attempt(run))
        run.status, run.finished_ns, run.error, run.drift = "running", None, None, plan.drift
        run.attempts += 1
        ledger.save(run)
        try:
            advice = _advise(store, plan, ledger, runs, run, progress)
        except Exception as error:
            run.status = "skipped" if isinstance(error, _BusyError) else "failed"
            run.error = str(error) if isinstance(error, ComppowError) else repr(error)
            _end(ledger, run)
            raise
        run.status, run.item_id = "incomplete" if run.failed_tasks else "done", advice.id
        _end(ledger, run)
    return advice


def _goes_on(last: Run, scheduled: bool) -> bool:
    unfinished = ("running",) if scheduled else ("running", "incomplete", "failed")
    return last.status in unfinished and time.time_ns() - last.started_ns < _RESUMABLE_NS


def _last_attempt(run: Run) -> Attempt:
    """How an unfinished run ended. One that was killed is still marked as running."""
    return Attempt(
        number=run.attempts,
        status=run.status if run.status in ("failed", "incomplete") else "interrupted",
        error=run.error,
        failed_tasks=run.failed_tasks,
    )


def _end(ledger: Ledger, run: Run) -> None:
    run.finished_ns = time.time_ns()
    ledger.save(run)


def _advise(
    store: Store, plan: Plan, ledger: Ledger, earlier: list[Run], run: Run, progress: Progress
) -> Recommendations:
    # A kill can fall between storing an item and noting it.
    whole = (
        each for each in store.items("sweep") if each.meta.labels == _labels(run) and not each.meta.partial
    )
    run.failed_tasks = []
    if not (stored := next(whole, None)):
        if plan.slurm:
            stored = _on_slurm(store, plan, plan.slurm, ledger, run, progress)
        else:
            stored = _here(store, plan, run, progress)
    sweep = read_sweep(stored)
    run.sweep_id, run.gpus, run.baselines = stored.id, list(sweep.gpus), _baselines(sweep)
    drifted = [steps[-1].flag for steps in trends([*earlier, run]).values() if steps[-1].run is run]
    for advice in store.items("recommendation"):
        if advice.meta.sources == (stored.id,) and (found := get_result(advice, Recommendations)).plan:
            return found
    about = Recommendations(
        name=plan.name,
        plan=plan.name,
        failed_tasks=tuple(run.failed_tasks),
        flags=(*run.notes, *filter(None, drifted)),
    )
    return recommend_sweep(store, stored.id, plan.goal, about=about)


def _labels(run: Run) -> dict[str, str]:
    return {"plan_run": run.id}


def _here(store: Store, plan: Plan, run: Run, progress: Progress) -> Item:
    progress("Checking that the GPUs are free", None)
    node, workloads = _free_part(plan, run)
    method = _RunMethod(
        run_id=run.id,
        goal=plan.goal,
        knobs=plan.knobs,
        choices=[Choice(each) for each in (Setting(), *plan.settings)] if plan.settings else None,
        grid=bool(plan.settings),
        max_points=plan.max_points,
        duration_s=plan.duration_s,
    )
    about = SweepSummary(name=plan.name, plan=plan.name)
    return measure_sweep(store, node, workloads, method, about=about, labels=_labels(run), progress=progress)


def _free_part(plan: Plan, run: Run) -> tuple[Node, Sequence[Workload]]:
    """The plan's GPUs that nobody is using, and the workloads that those can run."""
    node = open_node(plan.devices, python=plan.python)
    run.gpus, workloads = list(node.gpus), plan.workloads
    if node.origin == "simulated":
        return node, workloads
    busy = busy_gpus(node)
    free = [device.spec for device in node.devices if device.spec not in busy]
    causes = "; ".join(f"{spec} ({reason})" for spec, reason in busy.items())
    run.notes = [f"Skipped as busy: {causes}."] if busy and free else []
    if busy and len(free) < 2:
        workloads = tuple(each for each in workloads if free and not each.communicates)
        if not workloads:
            raise _BusyError(f"Too few GPUs are free. Busy: {causes}. Run the plan again when they are idle.")
        if left_out := len(plan.workloads) - len(workloads):
            run.notes.append(f"Left out {counted(left_out, 'workload')} that one GPU cannot run.")
    if ":" not in (plan.devices or "") and not any(each.communicates for each in workloads):
        free = free[:1]
    indices = ",".join(spec.partition(":")[2] for spec in free)
    return open_node(f"{free[0].partition(':')[0]}:{indices}", python=plan.python), workloads


def _on_slurm(
    store: Store, plan: Plan, options: SlurmOptions, ledger: Ledger, run: Run, progress: Progress
) -> Item:
    for old in ledger.runs()[:-_KEPT_WORKSPACES]:
        shutil.rmtree(ledger.folder / "tasks" / old.id, ignore_errors=True)
    workspace = Workspace(ledger.folder / "tasks" / run.id)
    sweep, run.failed_tasks = FanOut(plan, options, workspace, progress).run()
    if failed := run.failed_tasks:
        summary = (
            f"{counted(len(failed), 'task')} gave no result, and `comppow sweep {plan.path}` does only those."
        )
        if not sweep.points:
            raise DeviceError(f"{summary} The first was {failed[0].task}. {failed[0].error}")
        sweep = replace(sweep, warnings=(*sweep.warnings, summary))
    about = SweepSummary(name=plan.name, plan=plan.name, partial=bool(failed))
    return put_sweep(store, sweep, about, labels=_labels(run))


def _baselines(sweep: Sweep) -> list[Baseline]:
    host = sweep.gpus[0].host or os.uname().nodename
    together = f"{host}:{','.join(gpu.id for gpu in sweep.gpus)}"
    drivers = {gpu.host or host: gpu.driver for gpu in sweep.gpus}
    groups: dict[tuple[str, str], list[Point]] = {}
    for point in sweep.points:
        if point.choice == Choice(Setting()) and usable(point.measurement):
            groups.setdefault((point.workload, point.gpu or together), []).append(point)
    return [
        Baseline(
            workload=workload,
            gpu=gpu,
            time_s=median(each.measurement.time_s for each in points),
            energy_j=median(each.measurement.energy_j for each in points),
            origin=sweep.origin,
            driver=drivers.get(gpu.rpartition(":")[0]),
        )
        for (workload, gpu), points in groups.items()
    ]
