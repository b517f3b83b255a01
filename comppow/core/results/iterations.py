"""The result of `comppow iterations`."""

import msgspec

from comppow.core.origin import Origin
from comppow.core.results.base import Result


class LearnedAffinity(msgspec.Struct, frozen=True, kw_only=True):
    """The component that does most of an iteration's work."""

    component: str
    shares: dict[str, float]
    learned_after: int
    """The iterations after which a running estimate stayed near these shares."""


class GpuIterations(msgspec.Struct, frozen=True, kw_only=True):
    """One GPU's iterations. Energy is NaN, and null in JSON, for one that the samples do not span."""

    gpu: str
    host: str | None
    update_period_s: float | None
    source: str | None = None
    period_s: float | None = None
    iterations: int = 0
    start_ns: int | None = None
    starts_s: list[float] = []
    time_s: list[float] = []
    mean_energy_j: dict[str, float] | None = None
    energy_j: list[float] | None = None
    """Each iteration's, where the sensor is quick enough to show it."""
    affinity: LearnedAffinity | None = None


class RecordingIterations(Result, frozen=True, kw_only=True, tag="iterations"):
    """A recording's iterations, by GPU."""

    recording_id: str
    origin: Origin
    gpus: list[GpuIterations]
