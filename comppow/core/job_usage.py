"""What one run of a Slurm job used on one node: a row of the accounts."""

import msgspec

from comppow.core.origin import Origin, weakest
from comppow.core.signals import DIES, TOTAL

IDLE_ACTIVITY_PCT = 1.0
"""A GPU whose mean compute activity is lower did no work. Drivers report whole percents."""


class JobUsage(msgspec.Struct, frozen=True, kw_only=True):
    """Sums are over the job's GPUs on the node. What is not known for all of them is None."""

    cluster: str = ""
    job_id: int
    job: str | None = None
    """What users call it, where that is not `job_id`: `12_3` for a task of an array."""
    restarts: int = 0
    node: str
    nodes: int = 1
    nodes_in_row: int = 1
    """Of the run's `nodes`. The hooks give a row for each, and a history one for all."""
    user: str | None = None
    account: str | None = None
    partition: str | None = None
    name: str | None = None
    model: str | None = None
    gpus: int
    start_ns: int | None = None
    end_ns: int | None = None
    total_j: float | None = None
    xcd_j: float | None = None
    iod_j: float | None = None
    hbm_j: float | None = None
    wasted_j: float | None = None
    """The energy of the GPUs that did no work."""
    activity_pct: float | None = None
    limited_s: float | None = None
    """Time at the power limit. Like `activity_pct`, it is the mean over the GPUs."""
    clock_mhz: float | None = None
    power_cap_w: float | None = None
    """Like `clock_mhz`, the cap that the Prolog held for the job."""
    standing_cap_w: float | None = None
    origin: Origin = "measured"
    note: str | None = None
    """Why a figure is missing, or estimated."""


class GpuUse(msgspec.Struct, frozen=True, kw_only=True):
    """What one GPU used while a job had it."""

    energy_j: dict[str, float]
    """By component. It always has the total."""
    activity_pct: float | None = None
    limited_s: float | None = None
    low_power: bool | None = None
    """Whether it drew no more than an idle GPU does."""

    @property
    def idle(self) -> bool | None:
        """Whether the GPU did no work; None if nothing tells."""
        if self.activity_pct is not None:
            return self.activity_pct < IDLE_ACTIVITY_PCT
        return self.low_power


def with_use(usage: JobUsage, uses: list[GpuUse]) -> JobUsage:
    """Fill in a row's figures from those of its GPUs."""
    totals_j = {f"{part}_j": _sum([use.energy_j.get(part) for use in uses]) for part in (TOTAL, *DIES)}
    wasted_j = _sum([None if use.idle is None else use.idle * use.energy_j[TOTAL] for use in uses])
    usage = msgspec.structs.replace(
        usage,
        **totals_j,
        wasted_j=wasted_j,
        activity_pct=_mean([use.activity_pct for use in uses]),
        limited_s=_mean([use.limited_s for use in uses]),
    )
    if any(use.idle and use.activity_pct is None for use in uses):
        return estimated(usage, "Activity is unknown, so idle GPUs are told by their low power.")
    return usage


def estimated(usage: JobUsage, reason: str) -> JobUsage:
    """Mark a row as resting on an assumption."""
    note = f"{usage.note} {reason}" if usage.note else reason
    return msgspec.structs.replace(usage, origin=weakest([usage.origin, "estimated"]), note=note)


def _sum(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if len(known) == len(values) else None


def _mean(values: list[float | None]) -> float | None:
    total = _sum(values)
    return None if total is None else total / len(values)
