"""Sweeps of simulated GPUs with random hidden parameters: a check of the method, not of hardware."""

import tempfile
from dataclasses import replace
from functools import cache

import numpy as np

from comppow.allocate.recommend import recommend
from comppow.allocate.search.exploration import Search
from comppow.core.goal import Goal
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.core.workload import parse_workload
from comppow.operations.sweep.live import Method, measure_sweep
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep
from tests.rigs.simulation import node_of, random_chip, simulated_device, true_measurement

GATHER = "all-gather:4GB"
GEMM = "gemm:8192x8192x10240"
GEMM_BOUND = "gemm:18432x16384x16384+all-gather:1.5GB"
COMM_BOUND = "gemm:8192x8192x10240+all-gather:4GB"
WORKLOADS = (GATHER, GEMM, GEMM_BOUND, COMM_BOUND)
CHIPS, BLIND_CHIPS = 12, 6
MOST_POINTS, ENOUGH = 12, 0.9


@cache
def truth(seed, workload, setting):
    return true_measurement(random_chip(seed), workload, setting)


def advice(store, seed, workload, budget):
    goal = Goal(max_slowdown=budget)
    item = measure_sweep(
        store, node_of(simulated_device(seed)), [parse_workload(workload)], Method(goal=goal)
    )
    return recommend(read_sweep(item), goal)[0]


def best_allowed(found, knobs):
    return max(
        [
            0.0,
            *(
                each.energy_saving_pct
                for each in found.alternatives
                if each.knobs == knobs and not each.objection
            ),
        ]
    )


def report_budgets(store):
    found, over, covered = {name: [] for name in WORKLOADS}, [], []
    for seed in range(CHIPS):
        budget = (0.02, 0.05)[seed % 2]
        for workload in WORKLOADS:
            one = advice(store, seed, workload, budget)
            found[workload].append(one)
            slowdown = truth(seed, workload, one.setting).time_s / truth(seed, workload, Setting()).time_s - 1
            over.append(slowdown > budget)
            if one.change:
                covered.append(one.slowdown_interval_pct[0] <= 100 * slowdown <= one.slowdown_interval_pct[1])
    print(f"Simulator: {sum(over)} of {len(over)} recommendations truly exceed their budget (2% or 5%).")
    print(f"  {len(covered)} advise a change, and {sum(covered)} of their slowdown intervals hold the truth.")
    clock, power = np.array(
        [[best_allowed(each, knobs) for knobs in ("clock cap", "power cap")] for each in found[GATHER]]
    ).T
    print(
        f"  {GATHER}: a clock cap beats a power cap on {sum(clock > power)} of {CHIPS} chips, "
        f"saving {clock.mean():.1f}% against {power.mean():.1f}%."
    )
    for workload in (GEMM_BOUND, COMM_BOUND):
        fewer = [each for each in found[workload] if each.setting.comm_cus]
        print(f"  {workload}: fewer CUs are advised on {len(fewer)} of {CHIPS} chips.")
        if gains := [each.partition_gain for each in fewer if each.partition_gain]:
            cus, power = np.mean([(each.freed_cus_pct, each.freed_power_pct) for each in gains], axis=0)
            print(
                f"    Split on {len(gains)}: freed CUs save {cus:.1f}% of time, and freed power {power:.1f}%."
            )


def points_needed(seed, workload, blind):
    """Until the search holds 90% of the best saving within 5%, on noiseless readings. Past the most, one more."""
    clocks = range(600, 2100, 50)
    settings = [
        Setting(),
        *(Setting(clock_mhz=each) for each in clocks),
        *(Setting(power_cap_w=each) for each in range(300, 750, 25)),
    ]
    if "+" in workload:
        settings += [
            Setting(clock_mhz=clock, comm_cus=cus)
            for cus in (16, 32)
            for clock in (None, *range(800, 1400, 50))
        ]
    table = {Choice(each): truth(seed, workload, each) for each in settings}
    base = table[Choice(Setting())]
    saving = {
        key: (1 - each.energy_j / base.energy_j) * (each.time_s <= 1.05 * base.time_s)
        for key, each in table.items()
    }
    if blind:
        table = {key: replace(each, component_energy_j={}) for key, each in table.items()}
    plan = Search(choices=list(table), goal=Goal(max_slowdown=0.05), max_points=MOST_POINTS)
    tried = list(dict.fromkeys(choice for choice, _ in plan.run(table.get)))
    enough = (
        count for count, choice in enumerate(tried, 1) if saving[choice] >= ENOUGH * max(saving.values())
    )
    return next(enough, MOST_POINTS + 1)


def report_components():
    print(
        f"Simulator: mean points until {ENOUGH:.0%} of the best saving, with component energy / blind to it"
    )
    rows = {
        workload: np.mean(
            [
                [points_needed(seed, workload, blind) for blind in (False, True)]
                for seed in range(BLIND_CHIPS)
            ],
            axis=0,
        )
        for workload in WORKLOADS
    }
    for name, (seeing, blind) in [*rows.items(), ("mean", np.mean(list(rows.values()), axis=0))]:
        print(f"  {name:<42}{seeing:5.1f} / {blind:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report_budgets(Store(folder))
    report_components()
