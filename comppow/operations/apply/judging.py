"""Whether measured ratios keep a promise."""

from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.core.results.apply import Achieved, Judgement
from comppow.core.verdict import Ratio

_BETWEEN_LAUNCHES_PCT = 0.5
"""Allowed for what differs between two launches, which the intervals of neither can see."""
_FAR_PCT = 3.0
"""A result that is this far outside the promised interval confirms nothing, however wide its own."""


def judged(
    advice: Recommendation,
    time: Ratio,
    energy: Ratio,
    *,
    per: str,
    paired: bool = False,
    same_command: bool = True,
) -> Achieved:
    """The figures, and their judgement. Pairs within one run are always of the same steps.

    Steps that are evidently not the tested ones get no figures: those would measure the work, and not the setting.
    """
    saving_pct, slowdown_pct = 100 * (1 - energy.mean), 100 * (time.mean - 1)
    savings = advice.saving_interval_pct or (advice.energy_saving_pct,) * 2
    slowdowns = _promised_slowdowns_pct(advice)
    worse_pct = max(savings[0] - energy.fall_pct[1], time.rise_pct[0] - slowdowns[1])
    better_pct = max(energy.fall_pct[0] - savings[1], slowdowns[0] - time.rise_pct[1])
    behind_pct = max(savings[0] - saving_pct, slowdown_pct - slowdowns[1])
    ahead_pct = 0 if paired else max(saving_pct - savings[1], slowdowns[0] - slowdown_pct)
    judgement: Judgement
    if better_pct > _FAR_PCT and not paired and (worse_pct <= _BETWEEN_LAUNCHES_PCT or not same_command):
        return Achieved(judgement="too-good", confirmed=False, per=per)
    if worse_pct > _FAR_PCT and not same_command:
        return Achieved(judgement="other-steps", confirmed=False, per=per)
    if worse_pct > _BETWEEN_LAUNCHES_PCT:
        judgement = "short"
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


def plainly_too_slow(advice: Recommendation, time: Ratio, budget: float | None) -> bool:
    """Whether even the low end of the slowdown is over the advice's budget or, without one, far over its promise."""
    promised_pct = _promised_slowdowns_pct(advice)[1]
    if budget is None:
        return time.rise_pct[0] > promised_pct + _FAR_PCT
    return time.rise_pct[0] > max(100 * budget, promised_pct) + _BETWEEN_LAUNCHES_PCT


def _promised_slowdowns_pct(advice: Recommendation) -> tuple[float, float]:
    return advice.slowdown_interval_pct or (advice.slowdown_pct, advice.slowdown_pct)


def with_host(energy: Ratio, time: Ratio, gpu_w: float, goal: Goal) -> Ratio:
    """The ratio of the energy that `goal` counts, from that of a GPU which draws `gpu_w` by default."""
    return Ratio(
        *(
            goal.energy_j(slower, gpu_w * more) / goal.energy_j(1.0, gpu_w)
            for slower, more in zip(time, energy, strict=True)
        )
    )
