"""The result of `comppow budget`."""

from typing import Literal

import msgspec

from comppow.core.rack import Rack
from comppow.core.results.base import StoredResult
from comppow.core.units import Number

Objective = Literal["throughput", "worst-slowdown"]


class JobShare(msgspec.Struct, frozen=True):
    """One job's caps. Slowdowns are None without a sweep, and the worst GPU's if it is not synchronous."""

    name: str
    gpus: int
    caps_w: tuple[Number, Number]
    """The lowest and the highest among its GPUs."""
    slowdown_pct: float | None
    equal_slowdown_pct: float | None
    basis: Literal["tested", "predicted", "default"]


class NodeBudget(msgspec.Struct, frozen=True):
    """One node's caps, by GPU."""

    name: str
    power_caps_w: tuple[Number, ...]
    ceiling_w: Number
    """Of its GPUs and its host together."""


class FurtherCut(msgspec.Struct, frozen=True, kw_only=True):
    """What a slightly smaller budget would leave."""

    budget_w: Number
    throughput_pct: float | None


class LoadSwing(msgspec.Struct, frozen=True, kw_only=True):
    """How the summed power of a job, or of all jobs, rises and falls, as far as the sampling shows."""

    job: str | None
    range_w: float
    period_s: float | None
    ramp_w_per_s: float
    band_share_pct: float | None
    """Of the power's variance, from 0.1 to 20 Hz."""
    step_s: float
    """The time between the readings that these figures rest on."""
    range_cut_w: float | None = None
    """What the job's highest cap would take off the range, if it only clipped each GPU's power."""


class RackLoad(msgspec.Struct, frozen=True, kw_only=True):
    """What the rack drew without caps."""

    peak_w: float
    p99_w: float
    coincident: bool
    """Whether the jobs were recorded at the same time. If not, the peak is the sum of theirs."""
    unrecorded_w: float
    """The limits of GPUs without a recording, which the figures include."""
    headroom_w: float = 0.0
    more_nodes: int | None = None
    swings: tuple[LoadSwing, ...] = ()


class BudgetPlan(StoredResult, frozen=True, kw_only=True, tag="budget"):
    """A power cap for each GPU of a rack. Throughputs are None where no job has a sweep."""

    budget_w: Number
    objective: Objective
    budgeted_w: Number
    """The most that the rack can draw under these caps."""
    least_feasible_w: Number
    uncapped_w: Number
    throughput_pct: float | None
    equal_cap_w: Number
    equal_throughput_pct: float | None
    gain_pct: float | None
    further_cut: FurtherCut | None
    jobs: list[JobShare]
    nodes: list[NodeBudget]
    load: RackLoad | None = None
    rack: Rack
