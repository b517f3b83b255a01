"""Which setting to put on trial, and for how many pairs: the one with the most gain to expect from it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from comppow.allocate.experiment.evidence import Z_95, Evidence
from comppow.allocate.experiment.trial import LEAST_PAIRS, final_margin
from comppow.allocate.pick import outcomes
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.setting import CAPS
from comppow.core.sweep import Choice
from comppow.core.verdict import Ratio
from comppow.models.binding import faults, may_bind, sound
from comppow.models.pooling import Pool, half_widths
from comppow.models.surrogate.posterior import Belief, Guess, Prior, nearby
from comppow.models.surrogate.prior import Array

WORTHWHILE = 0.01
"""The least gain that an experiment looks for, as a fraction. Two launches of one job differ by half as much."""

_ROUGHNESS = 0.002
"""How far one setting stands off the smooth curve of all, as in the public clock sweeps of LLM training."""
_MISFIT = 0.04
"""Of a setting's slowdown: one that is far over the budget says less about those near it."""
_ENOUGH, _ENOUGH_IF_EAGER = 0.97, 0.85
"""The shortest trial is taken that promises this share of what the best length does."""
_SETTLING = 0.75
"""Of the best chance. A new experiment also searches for longer, which makes up the rest."""
_BOLDNESS = 0.3
"""The power to which a chance is raised when aiming. Under 1, a choice at the edge of the bounds wins."""
_DARING = 0.5
"""A first trial that fails is given up early and followed by a milder one, so its risk counts for only half."""
_IGNORED_CAPS_AS_PROOF = 2


class Confirmed(NamedTuple):
    """A trial that passed."""

    choice: Choice
    ratios: tuple[Ratio, Ratio]
    pairs: int
    gain: float


class Plan(NamedTuple):
    """A trial that could be run."""

    choice: Choice
    pairs: int
    value: float
    """The gain to expect from it beyond what is already confirmed, as a fraction."""


class Prospects:
    """What the surrogate expects of each choice, given the evidence. Arrays are [plausible chip, choice]."""

    def __init__(
        self, evidence: Evidence, choices: Sequence[Choice], goal: Goal, prior: Prior | None = None
    ) -> None:
        pool = evidence.pool()
        self.choices = _open_choices(choices, pool, evidence.failed)
        self.ignored = [choice for choice, fault in faults(pool).items() if not fault.applied]
        """Choices that the device took and did not obey."""
        self._noise, self._goal, base = evidence.noise, goal, evidence.base
        self._base_score = goal.score(base.time_s, base.energy_j)
        self._slowest_s = min(
            math.inf if goal.max_slowdown is None else base.time_s * (1 + goal.max_slowdown),
            math.inf if goal.deadline_s is None else goal.deadline_s,
        )
        self._must_change = not outcomes(pool.only({pool.baseline}), goal)[pool.baseline].allowed
        if not self.choices:
            return
        trusted = sound(pool)
        best = min(trusted.measurements, key=lambda each: self._rank(trusted.measurements[each]))
        belief = Belief(_roughened(nearby(trusted, best), evidence.modelled_base), choices, prior=prior)
        self._weights = belief.weights
        self._time = _with_own_readings(belief.time(self.choices, noise=False), self.choices, pool, 0)
        self._power = _with_own_readings(belief.power(self.choices, noise=False), self.choices, pool, 1)
        self._time_s, self._energy_j = np.exp(self._time.mean), np.exp(self._time.mean + self._power.mean)
        self._gain = self._gain_at(0.0, 0.0)
        self._within_limits = self._chance_of_limits(belief, pool)

    def chance_of_gain(self) -> float:
        """That any choice is within the bounds and gains enough to be worth having."""
        if not self.choices:
            return 0.0
        return float(self._weights @ self._chance(np.zeros(2), np.zeros(2)).max(axis=1))

    def best_plan(self, most_pairs: int, confirmed: Confirmed | None, *, eager: bool) -> Plan | None:
        """None where no choice is open, or no trial fits."""
        if not self.choices or most_pairs < LEAST_PAIRS:
            return None
        plans = [self._plan(pairs, confirmed) for pairs in _lengths(most_pairs)]
        most = max(plan.value for plan in plans)
        return next(plan for plan in plans if plan.value >= (_ENOUGH_IF_EAGER if eager else _ENOUGH) * most)

    def settling_trial(self, most_pairs: int) -> tuple[Choice, int]:
        """The choice and the pairs of the shortest trial that is nearly as likely to pass as any."""
        chances = {pairs: self._weights @ self._chance_in(pairs) for pairs in _lengths(most_pairs)}
        enough = _SETTLING * chances[most_pairs].max()
        pairs = next(pairs for pairs, chance in chances.items() if chance.max() >= enough)
        return self.choices[int(chances[pairs].argmax())], pairs

    def _chance_in(self, pairs: int) -> Array:
        return self._chance(final_margin(self._noise, pairs), self._noise.deviation / math.sqrt(pairs))

    def boldest(self) -> Choice:
        """The choice to take if trials had no noise. It lies at the edge of the bounds, where aim matters."""
        chance = self._chance(np.zeros(2), np.zeros(2))
        return self.choices[int((self._weights @ (chance**_BOLDNESS * self._gain)).argmax())]

    def _plan(self, pairs: int, confirmed: Confirmed | None) -> Plan:
        chance = self._chance_in(pairs)
        if confirmed is None:
            # Where the default breaks a bound, any setting that keeps it is a gain.
            prize = self._gain + self._must_change
        else:
            # Both gains are the surrogate's, so the luck of the trial that passed is no part of the bar.
            held = (
                self._gain[:, [self.choices.index(confirmed.choice)]]
                if confirmed.choice in self.choices
                else confirmed.gain
            )
            prize = self._gain - held
        passing = self._weights @ chance
        values = self._weights @ (chance * np.maximum(prize, 0))
        daring = _DARING if confirmed is None else 0
        best = int((values / np.maximum(passing, 1e-9) ** daring).argmax())
        return Plan(self.choices[best], pairs, float(values.max()))

    def _chance(self, margin: Array, error: Array) -> Array:
        """That a trial passes, if it ends with these half-widths and standard errors of time and energy."""
        time_sd = np.hypot(self._time.sd, error[0])
        energy_sd = np.hypot(np.hypot(self._time.sd, self._power.sd), error[1])
        chance = self._within_limits * ndtr((np.log(self._slowest_s) - margin[0] - self._time.mean) / time_sd)
        if (most_j := self._goal.max_energy_j) is not None:
            room = np.log(max(most_j, 1e-300) / self._goal.energy_j(self._time_s, self._energy_j))
            chance = chance * ndtr((room - margin[1]) / energy_sd)
        if not self._must_change:
            spare = np.minimum(self._gain - WORTHWHILE, self._gain_at(*margin))
            chance = chance * ndtr(spare / (self._gain - self._gain_at(time_sd, energy_sd)))
        return np.asarray(chance)

    def _gain_at(self, more_time: Array | float, more_energy: Array | float) -> Array:
        score = self._goal.score(self._time_s * (1 + more_time), self._energy_j * (1 + more_energy))
        return 1 - score / self._base_score

    def _chance_of_limits(self, belief: Belief, pool: Pool) -> Array:
        """A limit holds every reading, so one reading past it rules its choice out."""
        chance = np.ones_like(self._gain)
        for name, limit in self._goal.limits.items():
            if guess := belief.metric(name, self.choices):
                chance = chance * ndtr((math.log(max(limit, 1e-300)) - guess.mean) / guess.sd)
        for column, choice in enumerate(self.choices):
            if choice in pool.worst_metrics:
                chance[:, column] = _within_limits(self._goal, pool, choice)
        return chance

    def _rank(self, measured: Measurement) -> tuple[bool, float]:
        return measured.time_s > self._slowest_s, self._goal.score(measured.time_s, measured.energy_j)


def _lengths(most_pairs: int) -> list[int]:
    return sorted({round(pairs) for pairs in np.geomspace(LEAST_PAIRS, most_pairs, 8).tolist()})


def _within_limits(goal: Goal, pool: Pool, choice: Choice) -> bool:
    return all(pool.worst_metrics[choice].get(name, math.inf) <= most for name, most in goal.limits.items())


def _open_choices(choices: Sequence[Choice], pool: Pool, failed: Sequence[Choice]) -> list[Choice]:
    """Without those that failed or cannot bind, and without caps of a kind that the device ignores."""
    flaws = faults(pool)
    left = [
        each
        for each in choices
        if each != pool.baseline and each not in failed and each not in flaws and may_bind(each, pool)
    ]
    for cap in CAPS:
        tried = [each for each in pool.measurements if getattr(each.setting, cap) and each != pool.baseline]
        ignored = [each for each in tried if each in flaws and not flaws[each].applied]
        if len(ignored) == len(tried) >= _IGNORED_CAPS_AS_PROOF:
            left = [each for each in left if not getattr(each.setting, cap)]
    return left


def _roughened(pool: Pool, base: Measurement) -> Pool:
    """To the curve, a setting's own roughness is so much more noise. The baseline is what all are held to."""

    def widened(value: float, half: float | None, measured: Measurement) -> tuple[float, float]:
        misfit = _MISFIT * math.log(measured.time_s / base.time_s)
        wider = math.hypot(half or 0, Z_95 * _ROUGHNESS, Z_95 * misfit)
        return value * (1 - wider), value * (1 + wider)

    measurements = {
        choice: replace(
            each,
            time_interval_s=widened(each.time_s, half_widths(each)[0], each),
            energy_interval_j=widened(each.energy_j, (half_widths(each)[1] or 0) / 2, each),
        )
        for choice, each in {**pool.measurements, pool.baseline: base}.items()
    }
    return Pool(pool.baseline, measurements, pool.worst_metrics)


def _with_own_readings(curve: Guess, choices: Sequence[Choice], pool: Pool, which: int) -> Guess:
    """A choice that was measured stands between the curve and its own readings, by their precision."""
    mean, sd = curve.mean.copy(), np.hypot(curve.sd, _ROUGHNESS)
    for column, choice in enumerate(choices):
        if measured := pool.measurements.get(choice):
            error = (half_widths(measured)[which] or 0) / Z_95
            own = _ROUGHNESS**2 / (_ROUGHNESS**2 + error**2)
            value = math.log((measured.time_s, measured.power_w)[which])
            mean[:, column] += own * (value - mean[:, column])
            sd[:, column] = np.hypot((1 - own) * curve.sd[:, column], math.sqrt(own) * error)
    return Guess(mean, sd)
