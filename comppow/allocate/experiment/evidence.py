"""What all readings so far say of each setting, each judged against the default readings beside it."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comppow.allocate.experiment.trial import Noise, as_ratios, log_cost, trimmed
from comppow.allocate.pick import Outcome, outcomes
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.sweep import Choice
from comppow.core.verdict import Ratio
from comppow.models.pooling import Pool, Reading, half_widths, scaled, usable
from comppow.models.surrogate.prior import Array

Z_95 = 1.96

_LEAST_NOISE = 1e-4
_ASSUMED_NOISE = 0.005
"""Of a pair, until the default has been read twice, where a reading states no interval of its own."""
_SMALL_STALL = 0.01
"""What a stall too small to pass for a pause adds to one block of a job, before its repeats can show that."""
_LARGEST_STALL = 0.03
_READINGS_TO_TRUST = 3
_MOST_DEFAULTS_FREEDOM = 4
_BETWEEN_TWO = 0.78
"""The variance of a reading held to two of the default, weighted 2 to 1, over that of one held to one."""
_OUTLYING = 4.5
"""In median sizes of a difference, which makes three standard deviations."""


class Evidence:
    """`readings` are in the order taken, and hold a usable one of the baseline.

    `mixed` work is a whole job. It has parts that throttle and parts that do not, so its
    clock and its components say nothing of where a cap starts to cost time. Models are then not told them.
    """

    def __init__(self, readings: Sequence[Reading], baseline: Choice, *, mixed: bool = False) -> None:
        self.baseline, self._mixed = baseline, mixed
        self.failed = [choice for choice, each in readings if not usable(each)]
        good = [(choice, each) for choice, each in readings if usable(each)]
        self._groups: dict[Choice, list[Measurement]] = {}
        for choice, each in good:
            self._groups.setdefault(choice, []).append(each)
        defaults = sorted(self._groups[baseline], key=lambda each: log_cost(each)[0])
        self.base = replace(defaults[len(defaults) // 2], time_interval_s=None, energy_interval_j=None)
        """The median reading of the default, which all ratios multiply."""
        self._differences = _differences(good, baseline)
        self.noise = self._noise()

    @property
    def modelled_base(self) -> Measurement:
        """The default, as a model is to see it."""
        if not self._mixed:
            return self.base
        base = self.base
        return Measurement(base.time_s, base.energy_j, work=base.work, metrics=base.metrics)

    def ratios(self, choice: Choice) -> tuple[Ratio, Ratio]:
        """Time and energy over the default's, with plain 95% intervals. They guide, and prove nothing."""
        differences = self._differences[choice]
        count = len(differences)
        error = np.hypot(self.noise.deviation / math.sqrt(count), _SMALL_STALL / count if self._mixed else 0)
        return as_ratios(trimmed(differences)[0], Z_95 * error)

    def narrow_misses(self, goal: Goal) -> list[Choice]:
        """Choices that are over the budget by no more than a stall in their few readings could explain."""
        if goal.max_slowdown is None:
            return []
        return [
            choice
            for choice, rows in self._differences.items()
            if len(rows) < _READINGS_TO_TRUST
            and 0 < rows[:, 0].mean() - math.log1p(goal.max_slowdown) < _LARGEST_STALL / len(rows)
        ]

    def pool(self) -> Pool:
        """Every choice that was measured, for the default's amount of work."""
        return self._pool({choice: self.ratios(choice) for choice in self._differences})

    def as_readings(self, margin: Array) -> list[Reading]:
        """One reading for each choice. The baseline's interval leaves a search the `margin` that a trial needs."""
        half_s, half_j = (margin / math.sqrt(2) * [self.base.time_s, self.base.energy_j]).tolist()
        base = replace(
            self.modelled_base,
            time_interval_s=(self.base.time_s - half_s, self.base.time_s + half_s),
            energy_interval_j=(self.base.energy_j - half_j, self.base.energy_j + half_j),
        )
        failures = dict.fromkeys(self.failed, Measurement(math.nan, math.nan))
        return list({**self.pool().measurements, **failures, self.baseline: base}.items())

    def outcome(self, choice: Choice, ratios: tuple[Ratio, Ratio], goal: Goal) -> tuple[Outcome, Outcome]:
        """How the pick rule judges a choice with these ratios, and how it judges the baseline."""
        judged = outcomes(self._pool({choice: ratios}), goal)
        return judged[choice], judged[self.baseline]

    def _pool(self, ratios: dict[Choice, tuple[Ratio, Ratio]]) -> Pool:
        measurements = {self.baseline: self.base}
        for choice, (time, energy) in ratios.items():
            last, base_s, base_j = self._groups[choice][-1], self.base.time_s, self.base.energy_j
            measurements[choice] = replace(
                scaled(last, base_s * time.mean / last.time_s, base_j * energy.mean / last.energy_j),
                time_interval_s=(base_s * time.low, base_s * time.high),
                energy_interval_j=(base_j * energy.low, base_j * energy.high),
                work=self.base.work,
            )
        return Pool(self.baseline, measurements, {each: self._worst_metrics(each) for each in measurements})

    def _worst_metrics(self, choice: Choice) -> dict[str, float]:
        worst: dict[str, float] = {}
        for each in self._groups[choice]:
            worst |= {name: max(value, worst.get(name, value)) for name, value in each.metrics.items()}
        return worst

    def _noise(self) -> Noise:
        """From the scatter of each choice's repeats, and from successive readings of the default.

        Those are a pair whose true difference is zero, but they lie further apart, so they give way to repeats.
        """
        defaults = self._groups[self.baseline]
        steps = np.abs(np.diff([log_cost(each) for each in defaults], axis=0))
        if len(steps):
            steps = np.minimum(steps, _OUTLYING * np.median(steps, axis=0))
        stated = [
            _ASSUMED_NOISE if half is None else math.sqrt(2) * half / Z_95
            for half in half_widths(defaults[0])
        ]
        variance = np.mean(np.vstack([steps, stated]) ** 2, axis=0)
        # Successive differences share their readings, which leaves them two thirds of their freedom.
        freedom = min(2 * len(steps) // 3, _MOST_DEFAULTS_FREEDOM)
        repeats = sum(len(each) - 1 for each in self._differences.values())
        squares = sum(trimmed(each)[1] for each in self._differences.values()) / _BETWEEN_TWO
        variance = (max(freedom, 1) * variance + squares) / (max(freedom, 1) + repeats)
        return Noise(np.maximum(np.sqrt(variance), _LEAST_NOISE), freedom + repeats)


def _differences(readings: Sequence[Reading], baseline: Choice) -> dict[Choice, Array]:
    """Each reading's log cost, less that of the default as drawn between its readings on either side."""
    costs = np.array([log_cost(each) for _, each in readings])
    places = [place for place, (choice, _) in enumerate(readings) if choice == baseline]
    found: dict[Choice, list[Array]] = {}
    for place, (choice, _) in enumerate(readings):
        if choice != baseline:
            after = bisect(places, place)
            beside = places[max(after - 1, 0) : after + 1]
            nearness = [1 / abs(place - each) for each in beside]
            default = np.average(costs[beside], axis=0, weights=nearness)
            found.setdefault(choice, []).append(costs[place] - default)
    return {choice: np.array(rows) for choice, rows in found.items()}
