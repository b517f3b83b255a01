"""The best setting within a budget: a bound must hold at the bad end of a setting's interval.

`pick` chooses among measured settings for a whole `Goal`. `best_within` chooses among a model's predictions.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.sweep import Choice
from comppow.models.binding import Fault, faults
from comppow.models.pooling import Pool, half_widths

LEAST_MODELLED_GAIN = 0.005
"""A smaller predicted gain is within the error of the fits."""
_ROUNDING = 1e-9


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
    fault: Fault | None
    breach: str | None
    """The bound that it breaks, or may break given the noise."""
    plausible: bool
    """Whether it would be allowed if its mean were exact."""

    @property
    def allowed(self) -> bool:
        """Whether it took effect, and keeps to every bound whatever the noise."""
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


def margins(measurement: Measurement, base: Measurement) -> tuple[float | None, float | None]:
    """The relative 95% half-widths of the ratios of time and of energy to the baseline's."""
    (time, energy), (base_time, base_energy) = half_widths(measurement), half_widths(base)
    return _combined(time, base_time), _combined(energy, base_energy)


def _combined(one: float | None, other: float | None) -> float | None:
    return None if one is None and other is None else math.hypot(one or 0, other or 0)


def _outcome(choice: Choice, flaw: Fault | None, pool: Pool, goal: Goal) -> Outcome:
    measured, base = pool.measurements[choice], pool.base
    time_margin, energy_margin = (None, None) if choice == pool.baseline else margins(measured, base)
    mean = time_s, energy_j = measured.time_s, measured.energy_j
    doubt_s, doubt_j = time_s * (time_margin or 0), energy_j * (energy_margin or 0)
    best, worst = (time_s - doubt_s, energy_j - doubt_j), (time_s + doubt_s, energy_j + doubt_j)
    base_j, base_score = goal.energy_j(base.time_s, base.energy_j), goal.score(base.time_s, base.energy_j)
    slowdowns = [time_s / base.time_s - 1 for time_s, _ in (best, mean, worst)]
    savings = [1 - goal.energy_j(*each) / base_j for each in (worst, mean, best)]
    breach = _breach(*mean, choice, pool, goal)
    plausible = not breach
    if plausible and worst != mean and (possible := _breach(*worst, choice, pool, goal)):
        breach = f"possibly {possible}, given the noise"
    return Outcome(
        choice=choice,
        measurement=measured,
        slowdown=slowdowns[1],
        slowdown_interval=None if time_margin is None else (slowdowns[0], slowdowns[2]),
        saving=savings[1],
        saving_interval=None if energy_margin is None else (savings[0], savings[2]),
        gain=1 - goal.score(*mean) / base_score,
        sure_gain=1 - goal.score(*worst) / base_score,
        fault=flaw,
        plausible=plausible and not flaw,
        breach=breach,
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
