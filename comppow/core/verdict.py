"""How an experiment ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from comppow.core.goal import Goal
from comppow.core.setting import Setting


class Ratio(NamedTuple):
    """A setting's time or energy over the default's, with its interval: 1.02 is 2% more."""

    mean: float
    low: float
    high: float

    @property
    def rise_pct(self) -> tuple[float, float]:
        """The interval, as a slowdown is given."""
        return 100 * (self.low - 1), 100 * (self.high - 1)

    @property
    def fall_pct(self) -> tuple[float, float]:
        """The interval, as a saving is given."""
        return 100 * (1 - self.high), 100 * (1 - self.low)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What pairs of readings decided for one workload. It holds for `goal` alone, as that bears on one GPU."""

    workload: str = ""
    goal: Goal
    outcome: Literal["gain", "no-gain", "inconclusive"]
    setting: Setting = field(default_factory=Setting)
    """With `gain`, the confirmed setting. With `inconclusive`, the best hope, which is not to be advised."""
    env: Mapping[str, str] = field(default_factory=dict)
    time: Ratio | None = None
    energy: Ratio | None = None
    """Of the GPUs alone. Both ratios come from the fresh pairs that confirmed the setting, and only with `gain`."""
    pairs: int = 0
    needed_s: float | None = None
    """With `inconclusive`, how long a new experiment would have to be to settle it, where that can be told."""
    notes: tuple[str, ...] = ()
    """What else the experiment saw that bears on the advice."""
