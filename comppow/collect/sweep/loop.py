"""The experiment loop, which `advise`, `sweep`, `tune` and `apply --verify` share.

1. Search: read a few settings, each beside a reading of the default.
2. Confirm: put the most promising one on trial, in fresh pairs whose order is random.
3. After each trial, plan again from all readings. That gives a milder setting after a failure, and a bolder one
   after an easy pass. Stop when nothing worth having is left open, or at the end of the time.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from comppow.allocate.experiment.evidence import Evidence
from comppow.allocate.experiment.planning import WORTHWHILE, Confirmed, Plan, Prospects
from comppow.allocate.experiment.reach import just_under, unread_lower_cap, within_reach
from comppow.allocate.experiment.trial import LEAST_PAIRS, UNKNOWN_NOISE, Trial, final_margin, log_cost
from comppow.allocate.pick import Outcome, pick
from comppow.allocate.search.exploration import Search
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S
from comppow.core.verdict import Ratio, Verdict
from comppow.devices.interfaces import Clock
from comppow.models.binding import may_bind
from comppow.models.pooling import Reading, baseline_of, usable

SEARCH_SHARE = 0.25
"""Of the time. This and the next two were chosen on `benchmarks/experiment.py`."""
_SHORT_TRIAL = 6
"""In pairs. A longer trial is first aimed with more search, since a miss would cost too much."""
_AIMING_PAIRS = 3
_SPARE_TIME = 0.05
"""Kept back when a trial is planned, since readings vary in length."""
_RULED_OUT = 0.05
"""The chance of a worthwhile gain under which there is none."""
_LEAST_IMPROVEMENT, _LEAST_IMPROVEMENT_SHARE = 0.001, 0.02
"""What a further trial must be expected to add to a confirmed gain: in all, and as a share of that gain."""
_MOST_ROUNDS = 16
_MOST_SETTLING_PAIRS = 2000

_FASTEST, _FASTEST_AT_A_LIMIT = 0.99, 0.85
"""The time under a cap, over the default's. Only a GPU that throttles can gain speed, by running cooler."""
_NEAR_POWER_LIMIT, _UNDER_TOP_CLOCK = 0.9, 0.97
_MOST_IMPOSSIBLE = 2

_CHANGED, _CHANGED_IN_NOISES = 0.1, 4
"""How far the default's time or energy moves, twice in a row, when the job has become another."""

_MOST_RESTARTS = 3
"""A job that changes more often is one noisy job."""

Stage = Literal["baseline", "searching", "confirming"]


class JobChangedError(Exception):
    """Earlier readings are of other work than the job now does. A bench may raise it too."""


class Status(NamedTuple):
    """What is about to be read, and for what."""

    stage: Stage
    choice: Choice
    subject: Choice
    """The setting under test, of whose pair this reading is a half."""
    spent_s: float
    left_s: float | None
    """A forecast, from the readings so far."""


@dataclass(frozen=True, kw_only=True)
class Design:
    """What an experiment may try, and how much."""

    search: Search
    grid: bool = False
    """Whether to read every choice that can bind, in place of a search."""
    live: bool = False
    """Whether the work is a user's job. Caps then fall by steps, and a trial may take one that was not yet read."""
    most_pairs: int = 10_000
    """Of all trials together."""
    time_s: float = math.inf
    eager: bool = False
    """Whether to confirm something soon and improve on it later, as for a job that may end at any time."""
    relaunches: bool = False
    """Whether each choice takes a launch. The search then spends none on the default."""


class Experiment:
    """One workload's readings, and what they settle. However `run` ends, `verdict` holds for what was read.

    `measure` is the bench: it takes one reading, whose time is NaN if that choice cannot run. `known` are the
    readings of an earlier run. They guide the search, and confirm nothing.
    """

    def __init__(
        self,
        measure: Callable[[Choice], Measurement],
        clock: Clock,
        *,
        gpus: Sequence[Gpu] = (),
        known: Sequence[Reading] = (),
        on_status: Callable[[Status], None] = lambda status: None,
        on_reading: Callable[[Choice, Measurement], None] = lambda choice, measured: None,
    ) -> None:
        self.readings = list(known)
        self.confirmed: Confirmed | None = None
        self.impossible: list[Choice] = []
        """Caps under which the work ran faster than physics allows, so that it cannot be the same work."""
        self.restarts = 0
        """How often the job changed, so that all earlier readings were dropped."""
        self._measure, self._clock, self._gpus = measure, clock, gpus
        self._on_status, self._on_reading = on_status, on_reading
        self._start_ns = clock.now_ns()
        self._failures: list[Reading] = []
        self._durations_s: list[float] = []
        self._order = pair_order(clock)
        self._designs: list[Design] = []
        self._trials = 0
        self._until_s = math.inf
        self._baseline = Choice(Setting())

    def open(self, baseline: Choice) -> Measurement:
        """Take the first reading, of the default. `run` does so where the caller has not."""
        self._baseline = baseline
        return self._read(baseline, "baseline", baseline, 0)

    def run(self, design: Design) -> None:
        """Measure until the answer is settled or the time is spent. A second design builds on the first."""
        if not self._durations_s:
            self.open(baseline_of(design.search.choices))
        self._designs.append(design)
        self._until_s = self._spent_s + design.time_s
        if design.relaunches:
            del self._durations_s[1:]
        while True:
            try:
                self._search(design)
                self._confirm(design)
                return
            except JobChangedError:
                self.restarts += 1
                self.readings, self.confirmed = [], None

    def forget_designs(self) -> None:
        """Leave the designs so far out of the verdict, as when their caps were refused."""
        self._designs.clear()

    def fill(self, trial: Trial) -> None:
        """After `open`, take all pairs of a trial whose choice is given."""
        while trial.pairs < trial.planned:
            self._add_pair(trial, watch=False)

    def verdict(self) -> Verdict | None:
        """A gain that was confirmed; or that none is to be had; or that this is still open. None before `run`."""
        if not self._designs:
            return None
        search = self._designs[0].search
        verdict = Verdict(workload=search.workload, goal=search.goal, outcome="inconclusive")
        if self.confirmed:
            choice, (time, energy), pairs, _ = self.confirmed
            return replace(_for(choice, verdict), outcome="gain", time=time, energy=energy, pairs=pairs)
        if self.impossible or not self.readings:
            return verdict
        prospects = max(map(self._prospects, self._designs), key=Prospects.chance_of_gain)
        searched = all(self._tried(design) > 1 for design in self._designs)
        if not prospects.choices and (prospects.ignored or not searched):
            return verdict
        if searched and prospects.chance_of_gain() < _RULED_OUT:
            return replace(_for(self._baseline, verdict), outcome="no-gain")
        hope, pairs = prospects.settling_trial(_MOST_SETTLING_PAIRS)
        needed_s = self._spent_s + 2 * pairs * self._reading_s / (1 - SEARCH_SHARE)
        return replace(_for(hope, verdict), needed_s=needed_s)

    def evidence(self) -> Evidence:
        """What the readings say of each choice."""
        readings = [(choice, each) for choice, each in self.readings if choice not in self.impossible]
        return Evidence(
            [*readings, *self._failures], self._baseline, mixed=any(design.live for design in self._designs)
        )

    def _search(self, design: Design) -> None:
        search = design.search
        if not self.readings:
            self.open(self._baseline)
        until_s = self._spent_s + SEARCH_SHARE * self._left_s
        while choice := self._next_new_choice(design):
            untried = len(search.choices if design.grid else range(search.max_points)) - self._tried(design)
            self._read_beside_default(choice, design, 1.5 * untried + 2 * _SHORT_TRIAL)
            if self._spent_s > until_s and not design.grid:
                return
        if design.live:
            self._aim(design, until_s)

    def _aim(self, design: Design, until_s: float) -> None:
        """Before a long trial, read more at the edge of the budget."""
        aimed = 0
        while self._spent_s < until_s:
            prospects = self._prospects(design)
            plan = prospects.best_plan(self._pairs_left(design.most_pairs), None, eager=design.eager)
            if not plan or plan.pairs <= max(_SHORT_TRIAL, 2 * aimed):
                return
            for _ in range(_AIMING_PAIRS):
                self._read_beside_default(prospects.boldest(), design, 2 * plan.pairs)
            aimed += _AIMING_PAIRS

    def _next_new_choice(self, design: Design) -> Choice | None:
        tried = {choice for choice, _ in (*self.readings, *self._failures)}
        evidence = self.evidence()
        if design.grid:
            pool = evidence.pool()
            return next(
                (each for each in design.search.choices if each not in tried and may_bind(each, pool)), None
            )
        margin = final_margin(evidence.noise, max(self._pairs_left(design.most_pairs), LEAST_PAIRS))
        search = design.search
        if design.live:
            search = replace(search, choices=within_reach(search.choices, evidence.pool(), search.goal))
            first = just_under(self._straggler_clock_mhz(), search.choices)
            if first and self._tried(design) == 1 and first not in tried:
                return first
        choice = search.next_choice(evidence.as_readings(margin))
        return None if choice in tried else choice

    def _straggler_clock_mhz(self) -> float | None:
        """The clock of a GPU that the others wait for at the default, if the bench can tell."""
        return None

    def _tried(self, design: Design) -> int:
        return len({choice for choice, _ in self.readings}.intersection(design.search.choices))

    def _read_beside_default(self, choice: Choice, design: Design, readings_left: float) -> None:
        """One reading of the default serves the settings on both sides of it."""
        after_default = self.readings[-1][0] == self._baseline
        self._read(choice, "searching", choice, readings_left)
        if not after_default and not design.relaunches:
            self._read(self._baseline, "searching", choice, readings_left - 1)
            self._check_for_change()

    def _confirm(self, design: Design) -> None:
        most_pairs = design.most_pairs
        if len(self._durations_s) < 2 and design.live:
            self.open(self._baseline)  # A resumed job has yet to show how long a reading takes.
        for _ in range(_MOST_ROUNDS):
            if len(self.impossible) >= _MOST_IMPOSSIBLE:
                return
            prospects = self._prospects(design)
            plan = prospects.best_plan(self._pairs_left(most_pairs), self.confirmed, eager=design.eager)
            if plan and self._is_worth(plan, prospects):
                most_pairs -= self._try(plan, design)
            elif plan and design.live and (doubtful := self._doubtful_choice(prospects, design.search.goal)):
                self._read_beside_default(doubtful, design, 2)
            else:
                return

    def _doubtful_choice(self, prospects: Prospects, goal: Goal) -> Choice | None:
        """What to read before settling, since one outlying reading may have misplaced the edge of the budget."""
        if misses := self.evidence().narrow_misses(goal):
            return misses[0]
        if not self.confirmed:
            return None
        return unread_lower_cap(self.confirmed, prospects.choices, [each for each, _ in self.readings], goal)

    def _is_worth(self, plan: Plan, prospects: Prospects) -> bool:
        if self.confirmed:
            return plan.value > max(_LEAST_IMPROVEMENT, _LEAST_IMPROVEMENT_SHARE * self.confirmed.gain)
        return prospects.chance_of_gain() >= _RULED_OUT

    def _try(self, plan: Plan, design: Design) -> int:
        """Run a trial until it passes or cannot. Returns the pairs that it took."""
        # Noise within one launch says nothing of that between launches.
        noise, goal = UNKNOWN_NOISE if design.relaunches else self.evidence().noise, design.search.goal
        self._trials += 1
        looks = 1 if self.confirmed else self._trials
        trial = Trial(plan.choice, plan.pairs, noise, (1 if goal.objective == "energy" else looks, looks))
        while trial.pairs < trial.planned and self._left_s > self._reading_s:
            if not self._add_pair(trial, watch=True):
                return trial.pairs + 1
            if trial.pairs < LEAST_PAIRS:
                continue
            evidence, ratios = self.evidence(), trial.ratios()
            if self._is_impossible(trial.choice, ratios[0], evidence.base):
                self.impossible.append(trial.choice)
                break
            if passed := _passing(evidence, trial.choice, ratios, goal):
                # An environment comes on top of the confirmed caps, so it must surely add to them.
                gain = passed.sure_gain if design.relaunches else passed.gain
                if not self.confirmed or gain > self.confirmed.gain:
                    self.confirmed = Confirmed(trial.choice, ratios, trial.pairs, passed.gain)
                break
            if not _passing(evidence, trial.choice, trial.with_luck(), goal):
                break
        return trial.pairs

    def _add_pair(self, trial: Trial, *, watch: bool) -> bool:
        """False if either half could not run."""
        halves: dict[Choice, Measurement] = {}
        for choice in self._order.sample([self._baseline, trial.choice], 2):
            left = 2 * (trial.planned - trial.pairs) - len(halves)
            halves[choice] = self._read(choice, "confirming", trial.choice, left)
            if not usable(halves[choice]):
                return False
            if watch and choice == self._baseline:
                self._check_for_change()
        trial.add(halves[self._baseline], halves[trial.choice])
        return True

    def _read(self, choice: Choice, stage: Stage, subject: Choice, readings_left: float) -> Measurement:
        left_s = None
        if len(self._durations_s) > 1:
            left_s = min(readings_left * self._reading_s, self._left_s)
        self._on_status(Status(stage, choice, subject, self._spent_s, left_s))
        start_ns = self._clock.now_ns()
        measured = self._measure(choice)
        self._durations_s.append((self._clock.now_ns() - start_ns) / NS_PER_S)
        if usable(measured):
            self.readings.append((choice, measured))
            self._on_reading(choice, measured)
        else:
            self._failures.append((choice, measured))
        return measured

    def _check_for_change(self) -> None:
        """A job that has moved to another phase answers to a cap in another way."""
        costs = [log_cost(each) for choice, each in self.readings if choice == self._baseline]
        if len(costs) < 3 or self.restarts >= _MOST_RESTARTS:
            return
        earlier, latest = np.array(costs[:-2]), np.array(costs[-2:])
        noise = np.median(np.abs(np.diff([*earlier, latest[0]], axis=0)), axis=0) if len(earlier) > 2 else 0
        reach = np.maximum(_CHANGED, _CHANGED_IN_NOISES * noise)
        moved = (np.abs(latest - np.median(earlier, axis=0)) > reach).all(axis=0)
        if (moved & (np.abs(latest[1] - latest[0]) < reach / 2)).any():
            raise JobChangedError

    def _is_impossible(self, choice: Choice, time: Ratio, base: Measurement) -> bool:
        if choice.env != self._baseline.env or choice.setting.comm_cus != self._baseline.setting.comm_cus:
            return False
        return time.high < (_FASTEST_AT_A_LIMIT if _may_throttle(base, self._gpus) else _FASTEST)

    def _prospects(self, design: Design) -> Prospects:
        evidence, search = self.evidence(), design.search
        pool = evidence.pool()
        if design.live:
            choices = within_reach(search.choices, pool, search.goal)
        else:
            choices = [each for each in search.choices if each in pool.measurements]
        return Prospects(
            evidence, [each for each in choices if each not in self.impossible], search.goal, search.prior
        )

    def _pairs_left(self, most: int) -> int:
        return int(min(most, (1 - _SPARE_TIME) * self._left_s / (2 * self._reading_s)))

    @property
    def _spent_s(self) -> float:
        return (self._clock.now_ns() - self._start_ns) / NS_PER_S

    @property
    def _left_s(self) -> float:
        return self._until_s - self._spent_s

    @property
    def _reading_s(self) -> float:
        """The first reading holds the warm-up, so it stands for the others only until there are any."""
        return max(float(np.mean(self._durations_s[1:] or self._durations_s or [0])), 1e-9)


def _passing(evidence: Evidence, choice: Choice, ratios: tuple[Ratio, Ratio], goal: Goal) -> Outcome | None:
    """The outcome of a choice that the pick rule takes over the baseline, if it is worth having."""
    outcome, baseline = evidence.outcome(choice, ratios, goal)
    taken = pick([outcome], baseline) is outcome
    return outcome if taken and (outcome.gain >= WORTHWHILE or not baseline.allowed) else None


def _may_throttle(base: Measurement, gpus: Sequence[Gpu]) -> bool:
    """Whether the default may be at a power or thermal limit. What is not known may be."""
    if not (gpus and base.achieved_clock_mhz and gpus[0].max_clock_mhz and gpus[0].power_limit_w):
        return True
    return (
        base.achieved_clock_mhz < _UNDER_TOP_CLOCK * gpus[0].max_clock_mhz
        or base.power_w > _NEAR_POWER_LIMIT * gpus[0].power_limit_w
    )


def _for(choice: Choice, verdict: Verdict) -> Verdict:
    return replace(verdict, setting=choice.setting, env=dict(choice.env))


def pair_order(clock: Clock) -> random.Random:
    """Shuffles pairs anew for each real run. The simulator starts on a whole second, so its seeded runs repeat."""
    return random.Random(clock.now_ns() % NS_PER_S)
