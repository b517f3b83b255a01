"""Whether measured ratios keep a promise."""

from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.core.results.apply import Achieved, Judgement
from comppow.core.verdict import Ratio

_BETWEEN_LAUNCHES_PCT = 0.5
"""Allowed for what differs between two launches, which the intervals of neither can see."""
_FAR_PCT = 3.0
"""A result that is this far outside the promised interval confirms nothing, however wide its own."""


def judged(advice: Recommendation, time: Ratio, energy: Ratio, *, per: str, paired: bool = False) -> Achieved:
    """The figures, and their judgement. Pairs within one run are of the same steps, so none is too good."""
    saving_pct, slowdown_pct = 100 * (1 - energy.mean), 100 * (time.mean - 1)
    savings = advice.saving_interval_pct or (advice.energy_saving_pct,) * 2
    slowdowns = advice.slowdown_interval_pct or (advice.slowdown_pct,) * 2
    worse_pct = max(savings[0] - energy.fall_pct[1], time.rise_pct[0] - slowdowns[1])
    better_pct = max(energy.fall_pct[0] - savings[1], slowdowns[0] - time.rise_pct[1])
    behind_pct = max(savings[0] - saving_pct, slowdown_pct - slowdowns[1])
    ahead_pct = 0 if paired else max(saving_pct - savings[1], slowdowns[0] - slowdown_pct)
    judgement: Judgement
    if worse_pct > _BETWEEN_LAUNCHES_PCT:
        judgement = "short"
    elif better_pct > _FAR_PCT and not paired:
        judgement = "too-good"
    elif max(behind_pct, ahead_pct) > _FAR_PCT or (energy.high >= 1 and advice.energy_saving_pct > 0):
        judgement = "noisy"
    else:
        judgement = "confirmed"
    return Achieved(
        energy_saving_pct=saving_pct,
        saving_interval_pct=energy.fall_pct,
        slowdown_pct=slowdown_pct,
        slowdown_interval_pct=time.rise_pct,
        per=per,
        judgement=judgement,
        confirmed=None if judgement == "noisy" else judgement == "confirmed",
    )


def with_host(energy: Ratio, time: Ratio, gpu_w: float, goal: Goal) -> Ratio:
    """The ratio of the energy that `goal` counts, from that of a GPU which draws `gpu_w` by default."""
    return Ratio(
        *(
            goal.energy_j(slower, gpu_w * more) / goal.energy_j(1.0, gpu_w)
            for slower, more in zip(time, energy, strict=True)
        )
    )
