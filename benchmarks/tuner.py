"""What `tune` settles on, and how soon, against the best static cap. All on the simulator."""

import sys
from functools import cache

import numpy as np

from tests.rigs.simulated_loop import ALL_GATHER, GEMM, best_static_saving, effect, static_cost, tuned
from tests.rigs.simulation import random_chip

LOOPS = {
    "GEMM, all-gather": [GEMM, GEMM, ALL_GATHER],
    "all-gather, a pause": [ALL_GATHER, ALL_GATHER, 0.05],
    "GEMM, all-gather, a pause": [GEMM, GEMM, GEMM, ALL_GATHER, 0.04],
}
MOST_ITERATIONS = 1000


@cache
def best_saving(seed, workloads, budget):
    return best_static_saving(random_chip(seed), workloads, budget)


def trial(workloads, budget, seed, marks):
    """The true slowdown of the cap that is kept, its true saving as a share of the best, and the iterations spent."""
    chip = random_chip(seed)
    tuning, _, caps = tuned(
        chip, [workloads] * MOST_ITERATIONS, budget, seed=seed, marks=marks, until_settled=True
    )
    confirmed = tuning.phases[-1].experiment.confirmed
    kept_mhz = confirmed.choice.setting.clock_mhz if confirmed else None
    slowdown, saving = effect(static_cost(chip, workloads, kept_mhz), static_cost(chip, workloads, None))
    return slowdown, saving / best_saving(seed, tuple(workloads), budget), len(caps)


def main(chips):
    print(f"Simulator, {chips} random chips a row, the cap that is kept:")
    for name, workloads in LOOPS.items():
        for budget, marks in ((0.02, False), (0.05, False), (0.02, True)):
            slowdown, share, spent = np.array(
                [trial(workloads, budget, seed, marks) for seed in range(chips)]
            ).T
            print(
                f"{name}, {budget:.0%}, from {'marks' if marks else 'power'}: {share.mean():.0%} of the best saving "
                f"(least {share.min():.0%}, {np.sum(share >= 0.9)} reach 90%); {np.sum(slowdown > budget)} over "
                f"budget (most {slowdown.max():.2%}); settled after {spent.mean():.0f} iterations",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
