"""One workload's measured and predicted trade of energy against time."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from comppow.allocate.pick import Outcome, outcomes
from comppow.allocate.recommend import goal_for, recommend
from comppow.allocate.subjects import subjects
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.core.setting import CAPS, Setting
from comppow.core.sweep import Changes, Choice
from comppow.models.pooling import Pool, pool
from comppow.models.response.fit import fit
from comppow.models.trend import with_trend
from comppow.store.item import Item
from comppow.store.recommendations import KINDS, read_advising
from comppow.store.sweeps import read_sweep

PREDICTIONS = 24


@dataclass(frozen=True)
class Prediction:
    """A fitted point, in fractions of the baseline."""

    setting: Setting
    slowdown: float
    saving: float


@dataclass(frozen=True)
class Frontier:
    """Measured and predicted points, by the knobs that were changed. The baseline's key is empty."""

    baseline: Choice
    measured: dict[Changes, list[Outcome]]
    predicted: dict[Changes, list[Prediction]]


def goal_of(item: Item) -> Goal:
    """The goal that an item was made for, or the default one."""
    stored = read_advising(item).goal if item.kind in KINDS else None
    return stored or Goal()


def advice_for(sweep: Item, goal: Goal) -> list[Recommendation]:
    """What `comppow recommend` would store."""
    return recommend(_sweep(sweep), goal)


def frontier_of(sweep: Item, index: int, goal: Goal) -> Frontier | None:
    """For the recommendation at `index` of `advice_for`. None where it has no usable measurement."""
    goal = goal_for(_sweep(sweep), goal)
    pooled = _pool(sweep, index)
    if pooled is None:
        return None
    measured: dict[Changes, list[Outcome]] = {}
    for choice, outcome in outcomes(pooled, goal).items():
        measured.setdefault(choice.changes(pooled.baseline), []).append(outcome)
    base = pooled.base
    predicted: dict[Changes, list[Prediction]] = {}
    for setting, time_s, energy_j in _predictions(sweep, index):
        saving = 1 - goal.energy_j(time_s, energy_j) / goal.energy_j(base.time_s, base.energy_j)
        knobs = Choice(setting, pooled.baseline.env).changes(pooled.baseline)
        predicted.setdefault(knobs, []).append(Prediction(setting, time_s / base.time_s - 1, saving))
    return Frontier(pooled.baseline, measured, predicted)


_sweep = lru_cache(maxsize=8)(read_sweep)


@lru_cache(maxsize=64)
def _pool(sweep: Item, index: int) -> Pool | None:
    readings = subjects(_sweep(sweep))[index].readings
    return with_trend(pool(readings)) if readings else None


@lru_cache(maxsize=64)
def _predictions(sweep: Item, index: int) -> list[tuple[Setting, float, float]]:
    """Along each cap, from the lowest that was measured up to where the cap stops binding."""
    pooled = _pool(sweep, index)
    assert pooled is not None
    base = pooled.baseline
    points = {choice.setting: each for choice, each in pooled.measurements.items() if choice.env == base.env}
    found = []
    for cap in CAPS:
        levels = {
            getattr(each, cap)
            for each in points
            if replace(each, **{cap: getattr(base.setting, cap)}) == base.setting
        }
        tried = sorted(level for level in levels if level)
        if len(tried) < 2:
            continue
        unbound = pooled.base.achieved_clock_mhz if cap == "clock_mhz" else pooled.base.power_w
        top = tried[-1] if getattr(base.setting, cap) else max(tried[-1], unbound or 0)
        try:
            model = fit(points)
            for level in np.linspace(tried[0], top, PREDICTIONS + 1)[:-1].round():
                setting = replace(base.setting, **{cap: level})
                expected = model.predict(setting)
                found.append((setting, expected.time_s, expected.energy_j))
        except InputError:
            continue
    return found
