"""The result of `comppow stages`."""

from typing import Literal

import msgspec

from comppow.core.results.base import StoredResult
from comppow.core.units import Number


class Stage(msgspec.Struct, frozen=True, kw_only=True):
    """Consecutive operators that share a clock. Its times are at the default clock."""

    name: str
    start_s: float
    time_s: float
    operators: int
    sensitive: bool
    """Whether most of its time follows the clock."""
    mostly: str
    """The operator that takes most of its time."""
    clock_mhz: Number | None


class Switch(msgspec.Struct, frozen=True):
    """The stage that comes into force at the `start` or `end` of a marked region."""

    region: str
    at: str
    stage: str
    clock_mhz: Number | None


class StaticCap(msgspec.Struct, frozen=True, kw_only=True):
    """The best single cap, which stage clocks must beat."""

    clock_mhz: Number | None
    energy_saving_pct: float
    slowdown_pct: float


class Thermal(msgspec.Struct, frozen=True, kw_only=True):
    """The line of temperature against power, and the leakage that each degree adds at the top clock."""

    ambient_c: float
    c_per_w: float
    leakage_w_per_c: float


class StagePlan(StoredResult, frozen=True, kw_only=True, tag="stages"):
    """A clock for each stage of an iteration, or one throughout where switching does not pay."""

    basis: Literal["predicted"] = "predicted"
    max_slowdown_pct: float
    margin_pct: float
    """The part of `max_slowdown_pct` that is left unspent, for the prediction's error."""
    switch_s: float
    switch_origin: str
    """`given`, or the origin of the GPU that it was timed on."""
    operators: int
    iteration_s: float
    method: Literal["exact", "bounded", "genetic"]
    gap_pct: float | None
    """How far above the least energy the plan can be, where that is known."""
    thermal: Thermal | None
    energy_saving_pct: float
    slowdown_pct: float
    static: StaticCap
    gain_pct: float
    """Points of saving beyond the static cap's."""
    switching: bool
    reason: str
    stages: list[Stage]
    switches: list[Switch]
