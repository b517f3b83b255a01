"""A rack as the budget sees it: nodes, jobs, and how each job's GPUs answer a power cap."""

from dataclasses import dataclass

from comppow.core.units import Number


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One GPU under rising power caps. Time never rises along it, and the last cap is the default."""

    caps_w: tuple[float, ...]
    budgeted_w: tuple[float, ...]
    """The larger of each cap and the power measured under it."""
    times_s: tuple[float, ...]
    tested: bool = True
    """False where the caps are the powers seen in a clock sweep."""


@dataclass(frozen=True, kw_only=True)
class RackNode:
    name: str
    gpus: int
    host_w: float
    min_cap_w: float
    max_cap_w: float


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    slots: tuple[tuple[int, int], ...]
    """Its GPUs, each as a node's place in the rack and a GPU's index on that node."""
    curves: tuple[Curve, ...] = ()
    """Dealt to the slots in turn. Empty for a job with no sweep."""
    synchronous: bool = True
    weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Rack:
    nodes: tuple[RackNode, ...]
    jobs: tuple[Job, ...]
    other_w: Number = 0.0
    margin: float = 0.0
    """The fraction of the budget that is kept back."""

    @property
    def non_gpu_w(self) -> float:
        return self.other_w + sum(node.host_w for node in self.nodes)
