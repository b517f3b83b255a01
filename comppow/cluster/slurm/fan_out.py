"""A plan as Slurm arrays: one for each setting, then the baselines of the GPUs that those were given."""

import sys
import time
from collections.abc import Callable, Hashable, Iterable

from comppow.cluster.schedule.plan import Plan, SlurmOptions
from comppow.cluster.slurm.queue import Queue
from comppow.cluster.slurm.tasks import Manifest, Task, Workspace
from comppow.control.site import Site
from comppow.core.progress import Progress
from comppow.core.results.schedule import FailedTask
from comppow.core.setting import Setting
from comppow.core.sweep import Sweep
from comppow.core.text import counted
from comppow.export.slurm import sbatch_flags
from comppow.store.ledger import write_record
from comppow.store.location import new_id

_FILE_LAG_S = 60
"""NFS can hide another node's new file for this long."""


class FanOut:
    def __init__(self, plan: Plan, options: SlurmOptions, workspace: Workspace, progress: Progress) -> None:
        self._plan, self._options, self._workspace, self._progress = plan, options, workspace, progress
        self._queue = Queue(f"comppow-{workspace.folder.name}", workspace.folder)
        self._template = options.template or Site.load().slurm.flags
        self._submitted: dict[Task, str] = {}
        self._overdue: set[Task] = set()

    def run(self) -> tuple[Sweep, list[FailedTask]]:
        """Do whatever the workspace has no result for."""
        plan = self._plan
        tasks = [
            Task(workload=str(workload), setting=setting, repeat=repeat, duration_s=plan.duration_s)
            for setting in plan.settings
            for workload in plan.workloads
            for repeat in range(self._options.repeats)
        ]
        requests = {setting: sbatch_flags(setting, self._template) for setting in plan.settings}
        if self._queue.unfinished():
            self._wait("Waiting for the tasks of the earlier attempt", tasks)
        for group in _grouped(self._missing(tasks), lambda task: task.setting):
            self._submit([[task] for task in group], requests[group[0].setting])
        self._wait("Measuring under caps", tasks)
        baselines = list(self._workspace.baselines_for(tasks))
        # Slurm cannot be asked for one particular GPU, only for all of a node.
        for group in _grouped(self._missing(baselines), lambda task: task.place and task.place.node):
            assert group[0].place is not None
            whole_node = [f"--nodelist={group[0].place.node}", "--exclusive"]
            self._submit([group], [*sbatch_flags(Setting(), self._template), *whole_node])
        self._wait("Measuring baselines", baselines)
        self._workspace.discard_across_drivers(tasks)
        failed = [self._failure(task) for task in self._missing([*tasks, *baselines])]
        return self._workspace.sweep(tasks), failed

    def _missing(self, tasks: Iterable[Task]) -> list[Task]:
        return [task for task in tasks if not self._workspace.result(task)]

    def _submit(self, jobs: list[list[Task]], flags: list[str]) -> None:
        path = self._workspace.folder / f"{new_id()}.manifest.json"
        write_record(path, Manifest(jobs=jobs, python=self._plan.python))
        for task in (task for job in jobs for task in job):
            self._workspace.forget_error(task)
        command = [sys.executable, "-m", "comppow.cluster.task_job", str(path)]
        flags = [*self._options.flags, f"--gres=gpu:{self._options.gpus}", *flags]
        names = self._queue.submit(command, len(jobs), flags)
        self._submitted |= {task: name for job, name in zip(jobs, names, strict=True) for task in job}

    def _wait(self, activity: str, tasks: list[Task]) -> None:
        def report(left: int) -> None:
            self._progress(f"{activity}: {counted(left, 'job')} left", max(1 - left / max(len(tasks), 1), 0))

        if not self._queue.wait(self._options.wait_s, report):
            self._overdue |= {task for task in tasks if self._state(task) in ("PENDING", "RUNNING")}
            self._queue.cancel()
        deadline_s = time.monotonic() + _FILE_LAG_S
        while time.monotonic() < deadline_s and "COMPLETED" in map(self._state, self._missing(tasks)):
            time.sleep(1)

    def _state(self, task: Task) -> str | None:
        return self._queue.states.get(self._submitted.get(task, ""))

    def _failure(self, task: Task) -> FailedTask:
        name, state = self._submitted.get(task), self._state(task)
        log = self._queue.log_of(name or "")
        if own := self._workspace.error(task):
            error = own
        elif task in self._overdue:
            error = "It had not ended within `slurm.wait`, and was cancelled."
        elif state in (None, "PENDING", "CANCELLED"):
            # Slurm forgets an array's task at once if it is cancelled before it starts.
            error = "It was cancelled."
        else:
            where = (
                f" Its log is {log}."
                if log.exists()
                else " It left no log, so check that the store is shared."
            )
            error = f"It ended as {state} without a result.{where}"
        setting = f"baseline on {task.place.node}" if task.place else str(task.setting)
        return FailedTask(task=name, workload=task.workload, setting=setting, error=error)


def _grouped(tasks: Iterable[Task], key: Callable[[Task], Hashable]) -> list[list[Task]]:
    groups: dict[Hashable, list[Task]] = {}
    for task in tasks:
        groups.setdefault(key(task), []).append(task)
    return list(groups.values())
