"""The result of `comppow profile PLAN.toml`."""

import msgspec

from comppow.core.profile import KernelProfile
from comppow.core.results.base import StoredResult
from comppow.core.setting import Cap


class StudiedWorkload(msgspec.Struct, frozen=True, kw_only=True):
    """One workload at the default setting."""

    workload: str
    kind: str
    """What it is made of, such as `gemm`, `all-gather` or `gemm+all-gather`."""
    profile_id: str
    kernel: KernelProfile


class CapEffect(msgspec.Struct, frozen=True, kw_only=True):
    """What some caps do for the workloads of one kind, each at its best setting within the plan's budget.

    A workload for which they were tried, and gained nothing within it, counts with no saving and no slowdown.
    """

    kind: str
    caps: tuple[Cap, ...]
    workloads: int
    mean_saving_pct: float
    mean_slowdown_pct: float
    best_saving_pct: float
    best_slowdown_pct: float
    """Of the workload that saves most."""


class PartitionPoint(msgspec.Struct, frozen=True, kw_only=True):
    """When each operator of a pair ends, in the order of its name. None is the library's own number of CUs."""

    comm_cus: int | None
    ends_s: tuple[float, float]


class Partition(msgspec.Struct, frozen=True, kw_only=True):
    """A pair of operators, as CUs move to its collective."""

    workload: str
    operators: tuple[str, ...]
    points: list[PartitionPoint]


class Study(StoredResult, frozen=True, kw_only=True, tag="study"):
    """Every workload of a plan: where its power goes, and what caps and CU partitions do to it."""

    plan: str
    workloads: list[StudiedWorkload]
    reference: str
    """The workload that component power is set against: the first GEMM, else the first of all."""
    recommendation_id: str | None
    cap_effects: list[CapEffect]
    partitions: list[Partition]
