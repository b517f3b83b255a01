"""The result of `comppow schedule`. Its times are in ISO 8601."""

from typing import Literal

import msgspec

from comppow.core.origin import Origin
from comppow.core.results.base import Result


class ScheduledPlan(msgspec.Struct, frozen=True, kw_only=True):
    """A plan on the schedule."""

    name: str
    path: str
    host: str
    cron: str
    time_zone: str
    executor: Literal["local", "slurm"]
    running: bool
    """Whether its scheduler is."""
    next_runs: list[str]
    error: str | None


class FailedTask(msgspec.Struct, frozen=True, kw_only=True):
    """One of a plan's Slurm jobs that gave no result."""

    task: str | None
    """Slurm's name for it, if it was submitted."""
    workload: str
    setting: str
    error: str


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    """A try at a run that did not complete it, and from which a later one went on."""

    number: int
    status: Literal["interrupted", "incomplete", "failed"]
    error: str | None
    failed_tasks: list[FailedTask]


class PastRun(msgspec.Struct, frozen=True, kw_only=True):
    """One run of a plan, over all its attempts."""

    plan: str
    host: str
    started: str
    finished: str | None
    status: Literal["running", "interrupted", "done", "incomplete", "skipped", "failed"]
    attempts: int
    error: str | None
    failed_tasks: list[FailedTask]
    item_id: str | None
    sweep_id: str | None
    flags: list[str]
    earlier_attempts: list[Attempt]


class BaselinePoint(msgspec.Struct, frozen=True, kw_only=True):
    """One run's result at the default setting."""

    started: str
    time_s: float
    energy_j: float
    driver: str | None
    drifted: bool


class BaselineTrend(msgspec.Struct, frozen=True, kw_only=True):
    """One workload on one GPU, from run to run."""

    plan: str
    workload: str
    gpu: str
    origin: Origin
    points: list[BaselinePoint]


class ScheduleStatus(Result, frozen=True, kw_only=True, tag="schedule"):
    """What the schedule will do, and what it has done, newest first."""

    store: str
    running: bool
    plans: list[ScheduledPlan]
    history: list[PastRun]
    drift: list[BaselineTrend]
