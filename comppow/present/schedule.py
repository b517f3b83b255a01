"""Plans with their next runs, and their history."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from comppow.core.results.schedule import Attempt, FailedTask, PastRun, ScheduledPlan, ScheduleStatus
from comppow.core.text import counted
from comppow.present.blocks import Block, Cell, Command, ItemLink, Note, Section, Table, Text

_LATEST_RUNS = 15
_LISTED_REMARKS = 5


def present(status: ScheduleStatus) -> Iterator[Block]:
    """The plans, then their latest runs."""
    yield from plans(status)
    if status.history:
        yield history(status.history[:_LATEST_RUNS])
    if len(status.history) > _LATEST_RUNS:
        yield Note(f"--json also gives {counted(len(status.history) - _LATEST_RUNS, 'earlier run')}.")


def plans(status: ScheduleStatus) -> Iterator[Block]:
    """Each plan's next runs, and whether its own scheduler is there to start them."""
    if status.plans:
        columns = ["Plan", "Runs on", "Cron", "Time zone", "Next runs", "Scheduler"]
        yield Section("Schedule", [Table(columns, [_plan(plan) for plan in status.plans])])
    else:
        yield Text(f"No plan is scheduled in {status.store}.")
    if not status.plans or not all(plan.running for plan in status.plans):
        yield Command("To run a plan on its cron line", "comppow schedule PLAN.toml")


def history(runs: Sequence[PastRun]) -> Section:
    """A row for each run, with what went wrong or drifted."""
    return Section("History", [Table(["Started", "Plan", "Status", "Result", "Remarks"], [*map(_run, runs)])])


def failure(task: FailedTask) -> str:
    """Which task failed, and why."""
    return f"Task {task.task} ({task.workload}, {task.setting}): {task.error}"


def _plan(plan: ScheduledPlan) -> list[Cell]:
    next_runs = "\n".join(f"{datetime.fromisoformat(each):%a %F %H:%M}" for each in plan.next_runs)
    return [
        plan.name,
        "Slurm" if plan.executor == "slurm" else plan.host,
        plan.cron,
        plan.time_zone,
        plan.error or next_runs,
        "running" if plan.running else "not running",
    ]


def _attempt(attempt: Attempt) -> str:
    if attempt.status == "failed":
        return f"Attempt {attempt.number} failed: {attempt.error}"
    if attempt.failed_tasks:
        tasks = counted(len(attempt.failed_tasks), "task")
        return f"In attempt {attempt.number}, {tasks} gave no result. {failure(attempt.failed_tasks[0])}"
    return f"Attempt {attempt.number} was {attempt.status}."


def _run(run: PastRun) -> list[Cell]:
    remarks = [*filter(None, [run.error]), *map(failure, run.failed_tasks), *run.flags]
    remarks += map(_attempt, reversed(run.earlier_attempts))
    if len(remarks) > _LISTED_REMARKS:
        remarks[_LISTED_REMARKS:] = [
            f"`comppow schedule --json` gives {len(remarks) - _LISTED_REMARKS} more."
        ]
    started = datetime.fromisoformat(run.started).astimezone()
    result = ItemLink(run.item_id, run.item_id) if run.item_id else None
    return [f"{started:%F %H:%M %Z}", run.plan, run.status, result, "\n".join(remarks)]
