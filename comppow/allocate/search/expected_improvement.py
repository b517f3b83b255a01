"""How much measuring a choice is expected to improve on the best so far."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from comppow.allocate.pick import Outcome, margins
from comppow.core.goal import Goal
from comppow.core.sweep import Choice
from comppow.models.pooling import Pool
from comppow.models.surrogate.posterior import Belief, Guess
from comppow.models.surrogate.prior import Array

_DRAWS = 12
"""Per chip. The belief keeps up to a hundred chips."""
_POWER_DRAWS = np.array([-1.0, 1.0])[:, None, None]


def expected_gains(belief: Belief, choices: Sequence[Choice], best: Outcome, pool: Pool, goal: Goal) -> Array:
    """As a fraction of the baseline's score. While nothing meets the goal, the chance of meeting it."""
    base = pool.base
    time, power = belief.time(choices), belief.power(choices)
    slowest_s = min(
        np.inf if goal.max_slowdown is None else base.time_s * (1 + goal.max_slowdown),
        np.inf if goal.deadline_s is None else goal.deadline_s,
    ) / (1 + (margins(base, base)[0] or 0))
    # Draw time from the part of its distribution that is within bounds, so that a slim chance still counts.
    chance = _below(time, slowest_s)
    time_s = np.exp(time.mean + time.sd * _normal_quantile(chance * _shares()))
    time_s = np.minimum(np.maximum(time_s, np.exp(time.mean - 3 * time.sd)), slowest_s)
    energy_j = time_s * np.exp(power.mean + power.sd * _POWER_DRAWS[np.arange(_DRAWS) % 2])
    best_score = goal.score(best.measurement.time_s, best.measurement.energy_j)
    gain = (best_score - goal.score(time_s, energy_j)) / goal.score(base.time_s, base.energy_j)
    gain = np.maximum(gain, 0) if best.allowed else 1 + np.maximum(gain, -0.9)
    if goal.max_energy_j is not None:
        gain *= goal.energy_j(time_s, energy_j) <= goal.max_energy_j
    for name, limit in goal.limits.items():
        if guess := belief.metric(name, choices):
            chance = chance * _below(guess, limit)
    return np.asarray(belief.weights @ (chance * gain.mean(axis=0)))


@cache
def _shares() -> Array:
    return ((np.arange(_DRAWS) + 0.5) / _DRAWS)[:, None, None]


# The logistic curve stands in for the normal one: it needs no SciPy, and its heavier tails suit real readings.
_LOGISTIC_SCALE = 1.702


def _below(guess: Guess, limit: float) -> Array:
    distance = (np.log(max(limit, 1e-300)) - guess.mean) / guess.sd
    return np.asarray(1 / (1 + np.exp(-_LOGISTIC_SCALE * np.clip(distance, -200, 20))))


def _normal_quantile(share: Array) -> Array:
    return np.asarray(np.log(share / (1 - share)) / _LOGISTIC_SCALE)
