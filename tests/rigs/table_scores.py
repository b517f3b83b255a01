"""How often advice from a noisy table is truly over its budget, and how much of the best saving it keeps."""

import random
from typing import NamedTuple

from comppow.allocate.recommend import recommend
from comppow.core.goal import Goal
from comppow.core.setting import Setting
from tests.rigs.sweep_tables import best_setting, clock_table, row, sweep_of

CLOCKS = range(2000, 900, -75)
BUDGET = 0.02


class Score(NamedTuple):
    over_budget: float
    advised: float
    share_of_best: float


def noisy_rows(table, rng, *, repeats, noise, cold=0.0, every_setting=False):
    """`cold` slows the table's first run, or the first run of every setting."""
    for place, (setting, true) in enumerate(table.items()):
        for repeat in range(repeats):
            slow = rng.gauss(1, noise) * (1 + cold * (repeat == 0 and (every_setting or place == 0)))
            yield row(setting, true.time_s * slow, true.energy_j * slow * rng.gauss(1, noise / 2))


def score(tables, **how):
    rng = random.Random(0)
    over = advised = saved = best = 0
    for _ in range(tables):
        table = clock_table(CLOCKS, scaling=rng.uniform(0.05, 0.3))
        base = table[Setting(clock_mhz=2000)]
        (found,) = recommend(sweep_of(*noisy_rows(table, rng, **how)), Goal(max_slowdown=BUDGET))
        true = table[found.setting]
        too_slow = true.time_s > base.time_s * (1 + BUDGET)
        over += too_slow
        advised += found.change
        saved += 0 if too_slow else base.energy_j - true.energy_j
        best += base.energy_j - table[best_setting(table, BUDGET)].energy_j
    return Score(over / tables, advised / tables, saved / best)
