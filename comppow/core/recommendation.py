"""A setting to use, and what it is expected to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from comppow.core.affinity import Affinity, Criticality
from comppow.core.origin import Origin
from comppow.core.setting import Setting
from comppow.core.sweep import Choice

Outcome = Literal["gain", "no-gain", "inconclusive"]
"""A setting is advised; a worthwhile saving is ruled out; or the measurements could not tell."""

WORTHWHILE_GAIN = 0.01
"""By judgement, a smaller gain does not repay holding a cap. So `no-gain` need not rule it out."""


@dataclass(frozen=True, kw_only=True)
class Alternative:
    """The best that was measured with one combination of knobs, or the nearest miss."""

    knobs: str
    setting: Setting
    env: Mapping[str, str] = field(default_factory=dict)
    energy_saving_pct: float
    slowdown_pct: float
    objection: str | None
    """Why it cannot be recommended, if it cannot."""


@dataclass(frozen=True, kw_only=True)
class PartitionGain:
    """The time that fewer CUs for the collective save, in percent, and its two causes."""

    comm_cus: int
    total_pct: float
    freed_cus_pct: float
    freed_power_pct: float
    unthrottled_clock_mhz: int | float


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """A setting and what it is expected to do, in percent of the default setting's energy and time."""

    workload: str = ""
    device: str | None = None
    origin: Origin = "measured"
    basis: Literal["tested", "predicted"] = "tested"
    setting: Setting
    energy_saving_pct: float
    saving_interval_pct: tuple[float, float] | None = None
    slowdown_pct: float
    slowdown_interval_pct: tuple[float, float] | None = None
    points_measured: int
    reason: str
    env: Mapping[str, str] = field(default_factory=dict)
    """Swept environment variables that go with the setting."""
    change: bool = True
    """False where the advice is to change nothing. `setting` is then the baseline's."""
    meets_goal: bool = True
    """False where nothing that was measured, the baseline included, is within the bounds."""
    gpu_saving_pct: float | None = None
    """The GPU's saving alone, where `energy_saving_pct` counts the host too."""
    cost_saving_pct: float | None = None
    money_saved_per_gpu_hour: float | None = None
    """For the work that one GPU does in an hour at the default setting, in the prices' currency."""
    affinity: Affinity | None = None
    jostling: float | None = None
    criticality: Criticality | None = None
    partition_gain: PartitionGain | None = None
    alternatives: tuple[Alternative, ...] = ()
    notes: tuple[str, ...] = ()
    """Settings that were left out, and doubts about the data."""
    outcome: Outcome = None  # type: ignore[assignment]  # Filled in below.
    """Left out, as in older items, it follows from what was measured and whether it changes anything."""
    would_settle: str | None = None
    """For an inconclusive outcome, a sentence on the measurement that would decide it."""

    def __post_init__(self) -> None:
        if self.outcome is None:
            object.__setattr__(self, "outcome", self._implied_outcome())

    def _implied_outcome(self) -> Outcome:
        if self.change:
            return "gain"
        lost_in_noise = any(
            not each.objection and each.energy_saving_pct >= 100 * WORTHWHILE_GAIN
            for each in self.alternatives
        )
        return "inconclusive" if lost_in_noise or self.points_measured < 2 else "no-gain"

    @property
    def explanation(self) -> str:
        """The reason, and then what would settle an inconclusive outcome."""
        return f"{self.reason} {self.would_settle}" if self.would_settle else self.reason

    @property
    def choice(self) -> Choice:
        """The setting together with its environment."""
        return Choice(self.setting, tuple(sorted(self.env.items())))
