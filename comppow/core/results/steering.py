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


class BalancedGpu(msgspec.Struct, frozen=True, kw_only=True):
    """One GPU's share of its node's ceiling. Clocks are those to which its cap held it."""

    gpu: str
    host: str
    start_w: float
    power_cap_w: float
    start_clock_mhz: float | None
    clock_mhz: float | None
    hot: bool


class BalanceTrial(msgspec.Struct, frozen=True, kw_only=True):
    """Iterations under the moved caps, against those under the caps at the start."""

    pairs: int
    slowdown_pct: float
    slowdown_interval_pct: Interval
    energy_saving_pct: float
    saving_interval_pct: Interval


BalanceCause = Literal[
    "faster", "not-faster", "alike", "unlimited", "hot", "at-most", "unsettled", "no-steps"
]


class BalanceReport(msgspec.Struct, frozen=True, kw_only=True):
    """How `comppow tune --power-ceiling` shared each node's watts."""

    ceiling_w: float
    outcome: Literal["gain", "no-gain", "inconclusive"]
    cause: BalanceCause
    source: str | None
    """What iterations were counted from."""
    iterations: int
    gpus: list[BalancedGpu]
    trial: BalanceTrial | None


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
