"""A recommendation as the writers see it, and the words about it that every export starts with."""

import re
from dataclasses import dataclass

from comppow.core.errors import InputError
from comppow.core.gpu import Gpu
from comppow.core.partition import comm_environment
from comppow.core.recommendation import Recommendation
from comppow.core.setting import CAPS, Cap
from comppow.core.sweep import Choice

SIMULATED = "SIMULATED: this comes from simulated data. No real GPU was measured."


@dataclass(frozen=True, kw_only=True)
class Handover:
    item_id: str
    name: str | None = None
    chosen: Recommendation
    recommendations: tuple[Recommendation, ...]
    """All that the item holds, `chosen` included."""
    vendor: str | None = None
    gpu: Gpu | None = None
    """A GPU that the advice was measured on."""

    @property
    def simulated(self) -> bool:
        return self.chosen.origin == "simulated"

    @property
    def caps(self) -> dict[Cap, float]:
        return {cap: value for cap in CAPS if (value := getattr(self.chosen.setting, cap))}

    @property
    def env(self) -> dict[str, str]:
        return job_environment(self.chosen, self.vendor)

    def preamble(self) -> list[str]:
        advice = self.chosen
        source = self.item_id + (f" ({self.name})" if self.name else "")
        subject = advice.workload + (f" on {advice.device}" if advice.device else "")
        return [
            *([SIMULATED] if self.simulated else []),
            f"comppow {source}: {Choice(advice.setting, tuple(advice.env.items()))}",
            f"For {subject}: {effect(advice)} ({advice.basis}, {advice.origin}).",
        ]


def job_environment(advice: Recommendation, vendor: str | None) -> dict[str, str]:
    """The part of a recommendation that needs no privilege."""
    for name, value in advice.env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise InputError(f"{name!r} cannot be set as an environment variable. Rename it in the sweep.")
    return comm_environment(advice.setting.comm_cus, vendor) | dict(advice.env)


def effect(advice: Recommendation) -> str:
    """What a recommendation is expected to do, in a few words."""
    if advice.outcome == "inconclusive":
        return "inconclusive, so keep the default for now"
    if not advice.change:
        return "change nothing"
    saving, slowdown = advice.energy_saving_pct, advice.slowdown_pct
    return (
        f"{abs(saving):.1f}% {'less' if saving >= 0 else 'more'} energy, "
        f"{abs(slowdown):.1f}% {'slower' if slowdown >= 0 else 'faster'}"
    )
