"""What a recording holds when `tune`, `stages` or `apply` set its clocks."""

from typing import Literal

import msgspec

from comppow.core.origin import Origin

Interval = tuple[float | None, float | None]


class TuningTrial(msgspec.Struct, frozen=True, kw_only=True):
    """The iterations that ran under one clock cap, against those at the default."""

    clock_mhz: int | float | None
    iterations: int
    energy_saving_pct: float | None
    slowdown_pct: float | None


class TunedCap(msgspec.Struct, frozen=True, kw_only=True):
    """The cap that the tuner settled on, with figures from the pairs that confirmed it."""

    clock_mhz: int | float
    energy_saving_pct: float
    slowdown_pct: float
    slowdown_interval_pct: Interval


class TuningReport(msgspec.Struct, frozen=True, kw_only=True):
    """What `comppow tune` tried and chose."""

    source: str | None
    """What iterations were counted from."""
    iterations: int
    settled_after: int | None
    restarts: int
    max_slowdown_pct: float
    trials: list[TuningTrial]
    chosen: TunedCap | None
    reason: str
    recommendation_id: str | None
    outcome: Literal["gain", "no-gain", "inconclusive"] | msgspec.UnsetType = msgspec.UNSET


class StageClockRun(msgspec.Struct, frozen=True, kw_only=True):
    """How a stage plan's clocks were written during a job."""

    id: str
    """The plan's."""
    marks: int
    writes: int
    delay_s: float | None
    """From a mark to its write, on average."""


class Promised(msgspec.Struct, frozen=True, kw_only=True):
    """What the advice that `comppow apply` held was expected to do."""

    energy_saving_pct: float | None
    saving_interval_pct: Interval | None
    slowdown_pct: float | None
    slowdown_interval_pct: Interval | None
    basis: str
    origin: Origin
