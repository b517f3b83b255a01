"""The result of `comppow jobs`."""

from typing import Literal

import msgspec

from comppow.core.origin import Origin
from comppow.core.results.base import Result

Grouping = Literal["job", "user", "account"]
Ranking = Literal["waste", "energy"]


class Consumption(msgspec.Struct, frozen=True, kw_only=True):
    """What a job, or a set of jobs, used."""

    energy_j: dict[str, float | None]
    wasted_j: float | None
    """The energy of GPUs that were held and did no work."""
    cost: float | None
    co2_kg: float | None
    possible_saving_j: float | None
    """What applying the tested advice of like jobs would have saved. It is always an estimate."""
    saved_j: float | None
    """What running under that advice's caps did save, by the same estimate."""
    origin: Origin


class JobEntry(Consumption, frozen=True, kw_only=True):
    """One job, over all its nodes and, if it was requeued, all its runs."""

    job: str
    job_id: str | None
    """Slurm's own number for it, which differs from `job` in an array. A history does not tell it."""
    name: str | None
    user: str | None
    account: str | None
    partition: str | None
    model: str | None
    gpus: int
    nodes: int
    runs: int
    start: str | None
    end: str | None
    """Like `start`, in ISO 8601."""
    duration_s: float | None
    activity_pct: float | None
    limited_s: float | None
    clock_mhz: float | None
    power_cap_w: float | None
    """Like `clock_mhz`, the cap that the Prolog held for it."""
    standing_cap_w: float | None
    advice_id: str | None
    note: str | None
    """Why a figure is missing, or estimated."""


class JobGroup(Consumption, frozen=True, kw_only=True):
    """The sums over a user's jobs, an account's, or all. They leave out jobs whose energy is unknown."""

    name: str | None
    jobs: int
    jobs_unknown: int
    gpu_hours: float


class WorthTesting(msgspec.Struct, frozen=True, kw_only=True):
    """Jobs of one user and name that have no advice, and whose IOD and HBM drew more than their XCDs."""

    name: str | None
    user: str | None
    jobs: int
    latest_job: str
    energy_j: float
    iod_and_hbm_pct: float


class EnergyOverTime(msgspec.Struct, frozen=True, kw_only=True):
    """Energy in even steps of time, with each job's spread evenly from its start to its end."""

    start_s: float
    step_s: float
    energy_j: dict[str, list[float]]
    """By component. `other` is what no component accounts for."""


class JobAccounts(Result, frozen=True, kw_only=True, tag="jobs"):
    """The GPU jobs that ended in a period, ranked."""

    since: str | None
    until: str | None
    by: Grouping
    rank: Ranking
    total: JobGroup
    jobs: list[JobEntry]
    groups: list[JobGroup]
    """Users or accounts, if `by` asks for them."""
    worth_testing: list[WorthTesting]
    over_time: EnergyOverTime | None
    unmatched: int | None = None
    """Where no job matches the period and the filters, how many there are without them."""
