"""Scoring the search against the best setting of a whole table."""

import numpy as np

from comppow.allocate.pick import outcomes, pick
from comppow.allocate.search.exploration import Search
from comppow.core.goal import Goal
from comppow.core.sweep import Choice
from comppow.models.pooling import pool
from comppow.models.surrogate.history import responses
from comppow.models.surrogate.posterior import Prior
from tests.rigs.public_sweeps import (
    best_saving,
)

BUDGETS = (0.02, 0.05)


def savings(table, budget, counts, prior):
    """After each count of points. A shorter search is the start of a longer one."""
    goal = Goal(max_slowdown=budget)
    plan = Search(choices=[Choice(each) for each in table], goal=goal, max_points=max(counts), prior=prior)
    readings = list(dict(plan.run(lambda choice: table[choice.setting])).items())
    for count in counts:
        pooled = pool(readings[:count])
        judged = outcomes(pooled, goal)
        yield pick(judged.values(), judged[pooled.baseline]).saving


def shares(tables, counts, prior):
    """[count, budget], in percent."""
    found = [
        np.sum([list(savings(each, budget, counts, prior)) for each in tables], axis=0) for budget in BUDGETS
    ]
    return 100 * np.array(found).T / [sum(best_saving(each, budget) for each in tables) for budget in BUDGETS]


def history_of(tables):
    return responses(pool([(Choice(setting), each) for setting, each in table.items()]) for table in tables)


def shares_with_history(tables, counts, others=None):
    """As `shares`. Each half of the tables is searched with the other half, or with `others`, as its history."""
    halves = (tables[::2], tables[1::2])
    priors = [Prior(history=history_of(others or half)) for half in reversed(halves)]
    found = [
        np.sum(
            [
                list(savings(each, budget, counts, prior))
                for half, prior in zip(halves, priors, strict=True)
                for each in half
            ],
            axis=0,
        )
        for budget in BUDGETS
    ]
    return 100 * np.array(found).T / [sum(best_saving(each, budget) for each in tables) for budget in BUDGETS]
