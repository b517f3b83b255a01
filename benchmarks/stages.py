"""Stage clocks: the searches against brute force and each other, their speed, and a loop on the simulator."""

import sys
import tempfile
import time

import numpy as np

from comppow.allocate.stages.exact import solve
from comppow.allocate.stages.genetic import evolve
from comppow.allocate.stages.planning import plan_stages
from comppow.allocate.stages.thermal import Warming
from comppow.operations.stages.planning import plan_stage_clocks
from comppow.store.store import Store
from tests.rigs import simulated_loop as sim
from tests.rigs.simulation import random_chip
from tests.rigs.stage_problems import brute_force_j, limit_of, random_operators, random_problem

BUDGETS = (0.02, 0.05)
WAYS = ("1 ms switches", "500 ms switches", "1 ms, from sweeps alone")


def searches():
    small = [(each, limit_of(each, 0.05)) for each in (random_problem(seed, 5, 4) for seed in range(50))]
    same = sum(
        np.isclose(each.cost(solve(each, limit_s).plan)[1], brute_force_j(each, limit_s), 1e-9)
        for each, limit_s in small
    )
    print(f"Made-up problems of 5 stages: {same} of {len(small)} equal brute force")
    for stages in (10, 50, 200):
        excess = []
        for problem in (random_problem(seed, stages, 12) for seed in range(3)):
            limit_s = limit_of(problem, 0.02)
            plans = np.array([evolve(problem, limit_s, problem.static_plans()), solve(problem, limit_s).plan])
            excess.append(np.divide(*problem.cost(plans)[1]) - 1)
        print(f"{stages} stages: the genetic search alone uses at most {max(excess):.2%} more energy")


def speed():
    for warming in (None, Warming(30, 0.06, 0.75)):
        start = time.process_time()
        staging = plan_stages(random_operators(0, 5000, 20), 0.001, 0.02, warming)
        spent_s = time.process_time() - start
        gap = "" if staging.gap_pct is None else f", within {staging.gap_pct:.4f}% of the optimum"
        print(f"5,000 operators, {len(staging.plan):,} stages, {staging.method}: {spent_s:.1f} s of CPU{gap}")


def loop(store, name, seed):
    """Rows of budget, the best static and staged savings, and the slowdown and saving of each way to plan."""
    workloads, chip = sim.STAGED_LOOPS[name], random_chip(seed)
    base = sim.static_cost(chip, workloads, None)
    trace, sweep = sim.stored_trace(store, chip, workloads), sim.stored_sweep(store, chip, workloads)
    # Without a trace, a workload can come only once.
    ways = [([trace, sweep], 0.001), ([trace, sweep], 0.5), ([sweep], 0.001)][
        : 3 if len(workloads) == 2 else 2
    ]
    for budget, best in zip(BUDGETS, sim.best_staged_savings(chip, workloads, BUDGETS), strict=True):
        effects = np.full((3, 2), np.nan)
        for at, (sources, switch_s) in enumerate(ways):
            plan = plan_stage_clocks(
                store, [each.id for each in sources], switch_s=switch_s, max_slowdown=budget
            )
            assert switch_s < 0.5 or not plan.switching
            effects[at] = sim.effect(sim.staged_cost(chip, workloads, store.get(plan.id)), base)
        static = sim.best_static_saving(chip, workloads, budget)
        yield [static, max(static, best), *effects.ravel()]


def loops(chips):
    print(f"Simulator, means over {chips} random chips. Gains are points of saving over the best static cap.")
    for name in sim.STAGED_LOOPS:
        with tempfile.TemporaryDirectory() as folder:
            rows = 100 * np.array([list(loop(Store(folder), name, seed)) for seed in range(chips)])
        for budget, (static, best, *effects) in zip(BUDGETS, rows.transpose(1, 2, 0), strict=True):
            print(
                f"{name}, {budget:.0%}: static saves {static.mean():.2f}%, brute force {(best - static).mean():+.2f}"
            )
            for way, slowdown, saving in zip(WAYS, effects[::2], effects[1::2], strict=True):
                if np.isfinite(saving).all():
                    print(
                        f"  {way}: {(saving - static).mean():+.2f}, {np.sum(saving > static)} win; "
                        f"{np.sum(slowdown > 100 * budget)} over budget (most {slowdown.max():.2f}%)",
                        flush=True,
                    )


if __name__ == "__main__":
    loops(int(sys.argv[1]) if sys.argv[1:] else 5)
    speed()
    searches()
