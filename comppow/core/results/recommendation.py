"""The result of `comppow recommend`, `sweep` and `predict`, and the cap that `tune` settles on."""

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.core.results.base import StoredResult
from comppow.core.results.schedule import FailedTask
from comppow.core.setting import Setting


class JobPrediction(msgspec.Struct, frozen=True, kw_only=True):
    """A whole job under one setting. Intervals span what the unswept kernels may do."""

    setting: Setting
    energy_saving_pct: float
    saving_interval_pct: tuple[float, float]
    slowdown_pct: float
    slowdown_interval_pct: tuple[float, float]


class Advising(StoredResult, frozen=True, kw_only=True):
    """What a recommendation and advice have in common."""

    recommendations: tuple[Recommendation, ...] = ()
    """One for each workload and model of GPU."""
    goal: Goal | UnsetType = UNSET
    vendor: str | None = None
    sweep_id: str | None = None
    """The sweep that was picked from. A prediction has none: an operator's sweep is not the job's."""
    recording_id: str | UnsetType | None = UNSET


class Recommendations(Advising, frozen=True, kw_only=True, tag="recommendation"):
    """The setting to use for each workload."""

    mean_saving_pct: float | UnsetType = UNSET
    kernel_time_pct: dict[str, float] | UnsetType = UNSET
    """Each swept workload's share of a traced job's kernel time."""
    job_id: str | UnsetType = UNSET
    """The recording whose largest kernels were swept."""
    predictions: tuple[JobPrediction, ...] | UnsetType = UNSET

    # Of a plan's run.
    plan: str | UnsetType = UNSET
    failed_tasks: tuple[FailedTask, ...] | UnsetType = UNSET
    flags: tuple[str, ...] | UnsetType = UNSET
