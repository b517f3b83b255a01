"""The best setting within a budget: a bound must hold at the bad end of a setting's interval.

`pick` chooses among measured settings for a whole `Goal`. `best_within` chooses among a model's predictions.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.sweep import Choice
from comppow.core.verdict import Verdict
from comppow.models.binding import Fault, faults
from comppow.models.pooling import Pool, half_widths

LEAST_MODELLED_GAIN = 0.005
"""A smaller predicted gain is within the error of the fits."""
_ROUNDING = 1e-9

_Cost = tuple[float, float]
"""Seconds, and one GPU's joules."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One measured choice. Changes are fractions of the baseline's value."""

    choice: Choice
    measurement: Measurement
    slowdown: float
    slowdown_interval: tuple[float, float] | None
    saving: float
    saving_interval: tuple[float, float] | None
    gain: float
    """By how much the objective falls."""
    sure_gain: float
    """The same, at the bad end of the intervals."""
    hoped_gain: float
    """The same at the good end, or zero where even that end breaks a bound."""
    fault: Fault | None
    breach: str | None
    """The bound that it breaks, or may break given the noise."""
    plausible: bool
    """Whether it would be allowed if its mean were exact."""

    @property
    def allowed(self) -> bool:
        """Whether it took effect, and keeps to every bound at the bad end of its own interval."""
        return self.fault is None and self.breach is None


def within(worst: float, bound: float | None) -> bool:
    """Whether the bad end of a time, slowdown or energy keeps to a bound. None is no bound."""
    return bound is None or worst <= bound + _ROUNDING * abs(bound)


def best_within(
    gains: Sequence[float],
    worst_costs: Sequence[float],
    bound: float | None,
    *,
    least_gain: float = LEAST_MODELLED_GAIN,
) -> int | None:
    """The place of the greatest gain whose cost, such as a slowdown at its bad end, keeps to the bound.

    Of equal gains the cheapest wins. None where no such gain reaches `least_gain`.
    """
    allowed = [
        place
        for place, (gain, cost) in enumerate(zip(gains, worst_costs, strict=True))
        if gain >= least_gain and within(cost, bound)
    ]
    return max(allowed, key=lambda place: (gains[place], -worst_costs[place]), default=None)


def outcomes(pool: Pool, goal: Goal) -> dict[Choice, Outcome]:
    """Each measured choice against the baseline and the goal."""
    flaws = faults(pool)
    return {choice: _outcome(choice, flaws.get(choice), pool, goal) for choice in pool.measurements}


def pick(judged: Iterable[Outcome], baseline: Outcome) -> Outcome:
    """The best allowed outcome that beats the baseline by more than the noise, else the baseline."""
    better = [
        each for each in judged if each.allowed and (each.sure_gain > _ROUNDING or not baseline.allowed)
    ]
    return max(better, key=lambda each: (each.gain, each.saving, -each.slowdown), default=baseline)


def confirmed(verdict: Verdict, pool: Pool) -> Outcome:
    """The setting that an experiment confirmed, by the figures of its fresh pairs alone."""
    assert verdict.time
    assert verdict.energy
    base = pool.base
    mean, best, worst = (
        (base.time_s * time, base.energy_j * energy)
        for time, energy in zip(verdict.time, verdict.energy, strict=True)
    )
    choice = Choice(verdict.setting, tuple(sorted(verdict.env.items())))
    return replace(_compared(choice, mean, best, worst, pool, verdict.goal), breach=None, plausible=True)


def margins(measurement: Measurement, base: Measurement) -> tuple[float | None, float | None]:
    """The relative 95% half-widths of the ratios of time and of energy to the baseline's."""
    (time, energy), (base_time, base_energy) = half_widths(measurement), half_widths(base)
    return _combined(time, base_time), _combined(energy, base_energy)


def _combined(one: float | None, other: float | None) -> float | None:
    return None if one is None and other is None else math.hypot(one or 0, other or 0)


def _outcome(choice: Choice, flaw: Fault | None, pool: Pool, goal: Goal) -> Outcome:
    measured = pool.measurements[choice]
    time_margin, energy_margin = (None, None) if choice == pool.baseline else margins(measured, pool.base)
    scatter = None if choice == pool.baseline else pool.scatter
    if scatter:  # The baseline is a single reading too.
        time_margin, energy_margin = math.sqrt(2) * scatter.time_margin, math.sqrt(2) * scatter.energy_margin
    mean = time_s, energy_j = measured.time_s, measured.energy_j
    doubt_s, doubt_j = time_s * (time_margin or 0), energy_j * (energy_margin or 0)
    best, worst = (time_s - doubt_s, energy_j - doubt_j), (time_s + doubt_s, energy_j + doubt_j)
    found = _compared(choice, mean, best, worst, pool, goal)
    if scatter:
        # The best of many readings is a lucky one, so its gain must show on the curve too.
        curve_s, curve_j = scatter.curve.get(choice, mean)
        base_score = goal.score(pool.base.time_s, pool.base.energy_j)
        curve_gain = 1 - goal.score(curve_s + doubt_s, curve_j + doubt_j) / base_score
        # Scatter is weaker evidence than repeats. It does not overrule a reading that is within the bounds,
        # unless the baseline is itself drawn from the curve.
        breach = None if found.plausible and not pool.baseline_excess else found.breach
        found = replace(found, sure_gain=min(found.sure_gain, curve_gain), breach=breach)
    return replace(
        found,
        measurement=measured,
        slowdown_interval=None if time_margin is None else found.slowdown_interval,
        saving_interval=None if energy_margin is None else found.saving_interval,
        fault=flaw,
        plausible=found.plausible and not flaw,
    )


def _compared(choice: Choice, mean: _Cost, best: _Cost, worst: _Cost, pool: Pool, goal: Goal) -> Outcome:
    """A choice against the baseline, from its mean cost and the ends of that cost's interval."""
    base = pool.base
    base_j, base_score = goal.energy_j(base.time_s, base.energy_j), goal.score(base.time_s, base.energy_j)
    slowdowns = [time_s / base.time_s - 1 for time_s, _ in (best, mean, worst)]
    savings = [1 - goal.energy_j(*each) / base_j for each in (worst, mean, best)]
    certain, likely, possible = (_breach(*each, choice, pool, goal) for each in (best, mean, worst))
    return Outcome(
        choice=choice,
        measurement=Measurement(*mean),
        slowdown=slowdowns[1],
        slowdown_interval=(slowdowns[0], slowdowns[2]),
        saving=savings[1],
        saving_interval=(savings[0], savings[2]),
        gain=1 - goal.score(*mean) / base_score,
        sure_gain=1 - goal.score(*worst) / base_score,
        hoped_gain=0.0 if certain else 1 - goal.score(*best) / base_score,
        fault=None,
        plausible=not likely,
        breach=likely or (possible and f"possibly {possible}, given the noise"),
    )


def _breach(time_s: float, gpu_j: float, choice: Choice, pool: Pool, goal: Goal) -> str | None:
    slowest = None if goal.max_slowdown is None else pool.base.time_s * (1 + goal.max_slowdown)
    checks = [
        ("over the slowdown budget", time_s, slowest),
        ("past the deadline", time_s, goal.deadline_s),
        ("over the energy limit", goal.energy_j(time_s, gpu_j), goal.max_energy_j),
    ]
    metrics = pool.worst_metrics[choice]
    for name, limit in goal.limits.items():
        if name not in metrics:
            return f"without a reading of {name}"
        checks.append((f"over the limit on {name}", metrics[name], limit))
    return next((text for text, value, most in checks if not within(value, most)), None)
