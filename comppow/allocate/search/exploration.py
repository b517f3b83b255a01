"""Choosing what to measure next, until the budget of settings is spent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real

import numpy as np

from comppow.allocate import pairs
from comppow.allocate.affinity import affinity_of
from comppow.allocate.pick import Outcome, outcomes, pick
from comppow.allocate.search.expected_improvement import expected_gains
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.setting import CAPS
from comppow.core.signals import XCD
from comppow.core.sweep import Changes, Choice
from comppow.models.binding import may_bind, sound
from comppow.models.pooling import Pool, Reading, baseline_of, pool, usable
from comppow.models.surrogate.posterior import Belief, Prior, nearby
from comppow.models.surrogate.prior import Array

Judged = dict[Choice, Outcome]
Measure = Callable[[Choice], Measurement | None]
"""Takes one reading. None ends the search, as when time has run out."""

# More candidates than this are thinned at random on each step, so that a step's cost is bounded.
_MOST_WEIGHED = 600
_CLOCK: Changes = ("clock_mhz",)
_POWER: Changes = ("power_cap_w",)
_CUS: Changes = ("comm_cus",)
_BOTH_CAPS = _CLOCK + _POWER
# Where the XCDs have slack, a clock cap takes from them alone. A power cap or a partition also hurts the rest.
_FOR_SLACK = (_CLOCK, ("env",), ("clock_mhz", "env"))
_SECOND_KNOB = 0.1
_LEAST_POINTS_TO_COMPARE = 8
_NOISE_READINGS = 4
"""Of a baseline that states no interval. The search must know its margin before it aims at the budget."""


@dataclass(frozen=True, kw_only=True)
class Search:
    """One workload's search. It keeps no state, so readings from an earlier run resume it."""

    choices: Sequence[Choice]
    goal: Goal
    max_points: int
    """Distinct choices, the baseline included."""
    workload: str = ""
    critical: str | None = None
    prior: Prior | None = None

    def __post_init__(self) -> None:
        if not self.choices:
            raise InputError("There is no candidate setting to search.")
        if not (isinstance(self.max_points, Real) and self.max_points >= 1 and self.max_points % 1 == 0):
            raise InputError(
                f"max_points must be a whole number, at least 1 for the baseline, not {self.max_points!r}."
            )

    def run(self, measure: Measure, known: Sequence[Reading] = ()) -> list[Reading]:
        """Measure until nothing is left to learn. Returns `known` and the new readings, in order."""
        readings = list(known)
        while (choice := self.next_choice(readings)) and (measured := measure(choice)):
            readings.append((choice, measured))
        return readings

    def next_choice(self, readings: Sequence[Reading]) -> Choice | None:
        """The baseline, then new choices, then repeats that confirm the pick; None at the end."""
        baseline = baseline_of(self.choices)
        tried = {choice for choice, _ in readings}
        if baseline not in tried:
            return baseline
        good = [(choice, measured) for choice, measured in readings if usable(measured)]
        if all(choice != baseline for choice, _ in good):
            raise InputError(
                f"The baseline ({baseline}) has no positive time and energy, so nothing can be compared with it."
            )
        pooled = pool(good)
        noise_unknown = pooled.base.time_interval_s is None and not _exact(readings)
        compares = min(len(self.choices), self.max_points) > 1
        if noise_unknown and compares and len(tried) == 1 and len(readings) < _NOISE_READINGS:
            return baseline
        judged = outcomes(pooled, self.goal)
        best = pick(judged.values(), judged[baseline])
        left = self.max_points - len(tried)
        fresh = self._fresh(pooled, judged, best, left, tried) if left > 0 else None
        return fresh or _confirmation(readings, judged, best, baseline, self.max_points)

    def _fresh(
        self, pooled: Pool, judged: Judged, best: Outcome, left: int, tried: set[Choice]
    ) -> Choice | None:
        critical = pairs.criticality(self.workload, pooled.base, self.critical)
        affinity = affinity_of(self.workload, pooled.base, critical.operation if critical else None)
        clock_bound = None if affinity is None else affinity.component == XCD
        if critical:
            clock_bound = not pairs.communication_bound(critical)
        open_choices = [each for each in self.choices if each not in tried and may_bind(each, pooled)]
        open_choices = _short_of_failures(open_choices, tried - set(pooled.measurements), pooled.baseline)
        if pairs.communication_bound(critical):
            open_choices = [
                each for each in open_choices if each.setting.comm_cus == pooled.baseline.setting.comm_cus
            ]
        owed = self._owed(pooled, judged, best, open_choices)
        if len(owed) >= left:
            # For a comparison, the aim is the best of this knob, however far behind the pick that is.
            open_choices, best = owed[0], judged[pooled.baseline]
        elif len(tried) == 1 and clock_bound is not None:
            open_choices = _first_knob(open_choices, pooled.baseline, clock_bound)
        if not open_choices:
            return None
        if len(open_choices) > _MOST_WEIGHED:
            kept = np.random.default_rng(len(tried)).choice(len(open_choices), _MOST_WEIGHED, replace=False)
            open_choices = [open_choices[index] for index in sorted(kept)]
        trusted = nearby(sound(pooled), best.choice)
        belief = Belief(trusted, self.choices, clock_bound=clock_bound, prior=self.prior)
        gains = expected_gains(belief, open_choices, best, trusted, self.goal)
        gains = (gains + 1e-300) * _simplicity(belief, open_choices, pooled.baseline)
        if clock_bound is False:
            gains *= [
                1.0 if each.changes(pooled.baseline) in _FOR_SLACK else _SECOND_KNOB for each in open_choices
            ]
        return open_choices[int(np.argmax(gains))]

    def _owed(
        self, pooled: Pool, judged: Judged, best: Outcome, open_choices: list[Choice]
    ) -> list[list[Choice]]:
        """What the report needs beyond the best setting: one choice out of each of these lists."""
        if self.max_points < _LEAST_POINTS_TO_COMPARE:
            return []
        baseline = pooled.baseline
        families: dict[Changes, list[Choice]] = {}
        for choice in open_choices:
            families.setdefault(choice.changes(baseline), []).append(choice)
        ranked = sorted((each for each in judged.values() if each.plausible), key=lambda each: -each.gain)
        partitions = [cus for each in (best, *ranked) if (cus := each.choice.setting.comm_cus)]
        repartitioned = best.choice.setting.comm_cus not in (None, baseline.setting.comm_cus)
        split = pairs.split_to_measure(pooled, self.choices, partitions) if repartitioned else []
        owed = [[each] for each in split if each in open_choices]
        for knobs in (knobs for knobs in (_CLOCK, _POWER, _BOTH_CAPS) if knobs in families):
            seen = [
                each for key, each in judged.items() if key.changes(baseline) == knobs and key not in split
            ]
            # A power cap gets a second try, since time rises steeply under it and the first often overshoots.
            tries = 2 if knobs == _POWER and self.max_points > _LEAST_POINTS_TO_COMPARE else 1
            owed += [] if any(each.allowed for each in seen) else [families[knobs]] * (tries - len(seen))
        return owed


def _short_of_failures(choices: list[Choice], failed: set[Choice], baseline: Choice) -> list[Choice]:
    """A cap that failed teaches the belief nothing, so it would try the cap's neighbours one by one.

    Keep to the milder half of the way to it, for as long as any choice is left there.
    """
    for failure, cap in product(failed, CAPS):
        level = getattr(failure.setting, cap)
        if level not in (None, getattr(baseline.setting, cap)):
            top = max((getattr(each.setting, cap) or level for each in choices), default=level)
            milder = [each for each in choices if (getattr(each.setting, cap) or np.inf) >= (level + top) / 2]
            choices = milder or choices
    return choices


def _first_knob(choices: list[Choice], baseline: Choice, clock_bound: bool) -> list[Choice]:
    """Work that the XCDs hold up first gets more of them; any other work first gives up XCD clock."""
    for knobs in (_CUS, _CLOCK) if clock_bound else (_CLOCK,):
        if found := [choice for choice in choices if choice.changes(baseline) == knobs]:
            return found
    return choices


def _simplicity(belief: Belief, choices: Sequence[Choice], baseline: Choice) -> Array:
    """Weight down candidates that set both caps, since usually only one of them binds."""
    both = np.array([set(_BOTH_CAPS) <= set(choice.changes(baseline)) for choice in choices])
    weights = np.ones(len(choices))
    if both.any():
        paired = [choice for choice, flag in zip(choices, both, strict=True) if flag]
        lifted = [
            Choice(replace(each.setting, power_cap_w=baseline.setting.power_cap_w), each.env)
            for each in paired
        ]
        free_w = np.exp(belief.weights @ belief.power(lifted).mean)
        apart = np.log([each.setting.power_cap_w or 1 for each in paired] / free_w)
        weights[both] = 0.5 * np.exp(-np.minimum((apart / 0.04) ** 2, 10))
    return weights


def _exact(readings: Sequence[Reading]) -> bool:
    """Whether a repeat came back the same to the last digit, as from a table."""
    return len({(choice, each.time_s, each.energy_j) for choice, each in readings}) < len(readings)


def _confirmation(
    readings: Sequence[Reading], judged: Judged, best: Outcome, baseline: Choice, most: int
) -> Choice | None:
    """The best of several noisy readings is likely a lucky one, so read it again, and the baseline too."""
    counts: dict[Choice, int] = {}
    for choice, _ in readings:
        counts[choice] = counts.get(choice, 0) + 1
    repeats = sum(count - 1 for choice, count in counts.items() if choice != baseline)
    if _exact(readings) or repeats >= most:
        return None
    doubtful = [each for each in judged.values() if each.plausible and each.gain > best.gain + 0.005]
    leader = max(
        doubtful,
        key=lambda each: each.gain * (each.slowdown_interval is not None) / counts[each.choice] ** 0.25,
        default=best,
    )
    if best.choice != baseline and (counts[best.choice] < 2 or best.slowdown_interval is None):
        leader = best
    elif leader is best:
        return None
    return baseline if counts[baseline] < counts[leader.choice] else leader.choice
