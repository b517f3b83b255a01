"""What software can tell a power manager about an operation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Phase:
    """A stretch of a kernel, from the kernel's start, in which the shares of power hold steady."""

    start_s: float
    end_s: float
    component: str
    shares: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Affinity:
    """The component that an operation stresses."""

    component: str
    source: Literal["profiled", "intensity", "activity", "added"]
    """From shares of power, from FLOP per byte, from activity, or summed over a pair with no critical part."""
    shares: Mapping[str, float] | None = None
    """Each component's fraction of the power. Only a profiled affinity has them."""
    phases: tuple[Phase, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Criticality:
    """Which of two concurrent operations holds up progress."""

    operation: str
    source: Literal["measured", "hint"]
