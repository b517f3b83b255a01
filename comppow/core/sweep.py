"""Measurements of workloads under settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.origin import Origin
from comppow.core.setting import KNOBS, Knob, Setting
from comppow.core.verdict import Verdict

JOSTLING = "jostling"
"""The metric that holds how far XCD power falls as IOD power rises."""
OPERATOR_ENDS = ("first_end_s", "second_end_s")
"""The metrics that hold when each operator of a pair ends, from the pair's start."""

Changes = tuple[Knob | Literal["env"], ...]
"""What a choice changes: knobs in the order of `KNOBS`, and then the environment."""
_CHANGE_LABELS = {
    "clock_mhz": "clock cap",
    "power_cap_w": "power cap",
    "comm_cus": "CUs",
    "env": "environment",
}


def format_changes(changes: Changes) -> str:
    """Changes for people, such as `clock cap + power cap`."""
    return " + ".join(_CHANGE_LABELS[each] for each in changes)


class Choice(NamedTuple):
    """All that a search varies: a setting, and environment variables as sorted pairs."""

    setting: Setting
    env: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        setting = [] if self.env and self.setting == Setting() else [str(self.setting)]
        return ", ".join([*setting, *(f"{name}={value}" for name, value in self.env)])

    def changes(self, baseline: "Choice") -> Changes:
        """In what this choice differs from the baseline."""
        knobs = tuple(
            knob for knob in KNOBS if getattr(self.setting, knob) != getattr(baseline.setting, knob)
        )
        return knobs if self.env == baseline.env else (*knobs, "env")


@dataclass(frozen=True, kw_only=True)
class Point:
    """One row of a sweep. Rows may repeat a setting. For GPUs that work together, energy is their mean."""

    workload: str
    setting: Setting
    measurement: Measurement
    gpu: str | None = None
    """Set where a sweep holds several GPUs that must each be compared with their own baseline."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Environment variables that were swept beside the setting."""

    @classmethod
    def of(cls, workload: str, choice: Choice, measurement: Measurement) -> "Point":
        """The row of one reading."""
        return cls(workload=workload, setting=choice.setting, measurement=measurement, env=dict(choice.env))

    @property
    def choice(self) -> Choice:
        """The setting together with its environment."""
        return Choice(self.setting, tuple(sorted(self.env.items())))


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Rows in the order that they were measured, and the GPUs that they are of."""

    points: tuple[Point, ...]
    gpus: tuple[Gpu, ...] = ()
    origin: Origin = "measured"
    warnings: tuple[str, ...] = ()
    limits: Mapping[str, float] = field(default_factory=dict)
    """The ceilings on metrics under which it was measured. They bound every later pick, unless a goal restates them."""
    critical: str | None = None
    """The operator of a pair that the user said holds up progress."""
    verdicts: tuple[Verdict, ...] = ()
    """What a live experiment decided. Each stands in place of a pick from the rows, for its own goal."""
