"""What `tune` settles on, and how soon, against the best static cap and against equal power caps.

All on the simulator.
"""

import sys
from functools import cache, partial

import numpy as np

from comppow.collect.tuning import USUAL_BLOCK_S
from tests.rigs.simulated_barrier import GEMMS, MIXED, SynchronousJob
from tests.rigs.simulated_loop import ALL_GATHER, GEMM, best_static_saving, effect, static_cost, tuned
from tests.rigs.simulation import random_chip, unlike_chips

LOOPS = {
    "GEMM, all-gather": [GEMM, GEMM, ALL_GATHER],
    "all-gather, a pause": [ALL_GATHER, ALL_GATHER, 0.05],
    "GEMM, all-gather, a pause": [GEMM, GEMM, GEMM, ALL_GATHER, 0.04],
}
MOST_ITERATIONS = 1000
EQUAL_W = 600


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


def balanced(chips, workloads, seed):
    """The true cut in a step's time and energy, whether caps were moved, their largest sum, and the steps spent."""
    job = SynchronousJob(chips, workloads, seed=seed, found_w=EQUAL_W)
    attempt = job.balanced(8 * EQUAL_W, block_s=USUAL_BLOCK_S).attempts[-1]
    cut = 1 - job.true_cost(attempt.caps_w) / job.true_cost([EQUAL_W] * 8)
    return *cut, attempt.cause == "faster", max(map(sum, job.written_w)), job.steps


def ceilings(nodes):
    print(f"Simulator, {nodes} nodes of 8 chips a row under {8 * EQUAL_W} W, own caps against equal ones:")
    for name, chips_of, workloads in (
        ("unlike chips, GEMMs", partial(unlike_chips, 8), GEMMS),
        ("unlike chips, GEMMs and an all-gather", partial(unlike_chips, 8), MIXED),
        ("like chips, GEMMs", lambda seed: [{}] * 8, GEMMS),
    ):
        time, energy, kept, sum_w, spent = np.array(
            [balanced(chips_of(seed), workloads, seed) for seed in range(nodes)]
        ).T
        print(
            f"{name}: {time.mean():.1%} less time ({time.min():.1%} to {time.max():.1%}) and {energy.mean():.1%} "
            f"less energy; kept on {kept.sum():.0f}; largest sum after any write {sum_w.max():.0f} W; "
            f"settled after {spent.mean():.0f} iterations",
            flush=True,
        )


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 5
    main(count)
    ceilings(4 * count)
