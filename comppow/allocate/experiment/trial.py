"""A sequential test of one setting against the default, on pairs of readings taken for that purpose."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from comppow.core.intervals import CONFIDENCE, student_t
from comppow.core.measurement import Measurement
from comppow.core.sweep import Choice
from comppow.core.verdict import Ratio
from comppow.models.surrogate.prior import Array

LEAST_PAIRS = 3
"""Fewer say nothing of their own scatter."""

_TRIMMED = 0.1
"""Of the pairs, at each end. Their order is random, so a disturbance is as likely to fall on either side."""
_MOST_BORROWED_FREEDOM = 4
"""A trial's own pairs must soon outweigh the search's, since a setting can bring noise of its own."""
_HOPE = 1.0
"""A trial is given up once it would fail with this many standard deviations of luck: a chance of one in six."""


class Noise(NamedTuple):
    """The standard deviations of one pair's log ratios, of time and of energy."""

    deviation: Array
    freedom: int


UNKNOWN_NOISE = Noise(np.zeros(2), 0)


def log_cost(measured: Measurement) -> Array:
    """The logarithms of time and energy, per unit of work where that is counted."""
    return np.asarray(np.log([measured.time_s, measured.energy_j]) - math.log(measured.work or 1))


def trimmed(values: Array) -> tuple[Array, Array]:
    """Each column's trimmed mean, and the sum of squares that gives its error (Tukey and McLaughlin)."""
    count = len(values)
    cut = int(_TRIMMED * count)
    ordered = np.sort(values, axis=0)
    winsorized = np.clip(ordered, ordered[cut], ordered[count - 1 - cut])
    squares = count * winsorized.var(axis=0) / (1 - 2 * cut / count) ** 2
    return ordered[cut : count - cut].mean(axis=0), squares


def final_margin(noise: Noise, pairs: int) -> Array:
    """The half-widths that a trial of so many pairs can expect to end with."""
    freedom = pairs - 1 + min(noise.freedom, _MOST_BORROWED_FREEDOM)
    return student_t(freedom) * noise.deviation / math.sqrt(pairs)


@dataclass
class Trial:
    """Up to `planned` pairs, whose intervals may be looked at after every pair.

    The bound is O'Brien and Fleming's: constant on the sum of the differences. By the reflection principle, a
    sum that is watched all the way passes it at most twice as often as the last sum alone. So each end of an
    interval is wrong in about 5% of trials, wherever they stop.
    """

    choice: Choice
    planned: int
    borrowed: Noise = UNKNOWN_NOISE
    """What earlier readings showed of the noise. They never count towards the effect."""
    looks: tuple[int, int] = (1, 1)
    """For time and energy, how many trials have looked for a gain in it, this one included.

    The chance of error is divided by that. Otherwise a cap that does nothing would pass by being tried often enough.
    """
    differences: list[Array] = field(default_factory=list)

    def add(self, default: Measurement, changed: Measurement) -> None:
        self.differences.append(log_cost(changed) - log_cost(default))

    @property
    def pairs(self) -> int:
        return len(self.differences)

    def ratios(self) -> tuple[Ratio, Ratio]:
        """Time and energy over the default's. It takes two pairs."""
        mean, deviation, t = self._summary()
        return as_ratios(mean, t * deviation * math.sqrt(self.planned) / self.pairs)

    def with_luck(self) -> tuple[Ratio, Ratio]:
        """The ratios that it would end with if the remaining pairs went well."""
        mean, deviation, _ = self._summary()
        luck = _HOPE * deviation * math.sqrt(max(1 / self.pairs - 1 / self.planned, 0))
        return as_ratios(mean - luck, final_margin(Noise(deviation, self.borrowed.freedom), self.planned))

    def _summary(self) -> tuple[Array, Array, Array]:
        mean, squares = trimmed(np.array(self.differences))
        borrowed = min(self.borrowed.freedom, _MOST_BORROWED_FREEDOM)
        freedom = self.pairs - 1 + borrowed
        deviation = np.sqrt((squares + borrowed * self.borrowed.deviation**2) / freedom)
        freedom -= 2 * int(_TRIMMED * self.pairs)
        return mean, deviation, np.array([student_t(freedom, 1 - (1 - CONFIDENCE) / n) for n in self.looks])


def as_ratios(mean: Array, half: Array) -> tuple[Ratio, Ratio]:
    """Time and energy, from the means and half-widths of their logarithms."""
    time, energy = np.exp([mean, mean - half, mean + half]).T.tolist()
    return Ratio(*time), Ratio(*energy)
