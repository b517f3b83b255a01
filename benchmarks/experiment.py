"""The experiment on seeded jobs in virtual time, whose true costs are the real clock sets.

python -m benchmarks.experiment [JOBS], with COMPPOW_REFERENCE_DATA set. Steps of 0.5 s have 2% noise and 1%
wander, with pauses, input stalls and a slow start. Each job gets 10 minutes, and a budget of 2%.
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from comppow.core.setting import Setting
from tests.rigs import public_sweeps
from tests.rigs.virtual_job import VirtualJob, best_saving, curve, effect, experiment_on, truth_of

BUDGET = 0.02
WORTHWHILE = 0.01
SETS = ("a100-llm-training", "a40-llm-training", "a100-llm-prefill")


class Answer(NamedTuple):
    outcome: str
    setting: Setting
    slowdowns: tuple[float, float] | None
    savings: tuple[float, float] | None


def answer(job):
    verdict = experiment_on(job).verdict()
    if verdict.outcome != "gain":
        return Answer(verdict.outcome, Setting(), None, None)
    time, energy = verdict.time, verdict.energy
    return Answer("gain", verdict.setting, (time.low - 1, time.high - 1), (1 - energy.high, 1 - energy.low))


def main(count, method=answer):
    folder = public_sweeps.reference_folder() or sys.exit(
        "Set COMPPOW_REFERENCE_DATA to the public sweeps' folder."
    )
    truths = [truth_of(table) for name in SETS for table in public_sweeps.load(folder, name)]
    rows, held, outcomes = [], [], Counter()
    for seed in range(count):
        truth = truths[seed % len(truths)]
        job = VirtualJob(truth, seed=seed)
        found = method(job)
        slowdown, saving = effect(truth, found.setting)
        outcomes[found.outcome] += 1
        rows.append((slowdown, saving, best_saving(truth, BUDGET), job.elapsed_s))
        if found.slowdowns and found.savings:
            held.append(
                [
                    low <= true <= high
                    for true, (low, high) in ((slowdown, found.slowdowns), (saving, found.savings))
                ]
            )
    slowdown, saving, best, elapsed_s = np.array(rows).T
    kept, worth = np.where(slowdown <= BUDGET, saving, 0), best >= WORTHWHILE
    print(
        f"{count} jobs on {len(truths)} real clock tables: {dict(outcomes)}, {elapsed_s.mean():.0f} s each."
    )
    print(f"Truly over budget: {np.sum(slowdown > BUDGET)} of {outcomes['gain']} picks.")
    print("Intervals that hold the truth: {:.1%} for time, {:.1%} for energy.".format(*np.mean(held, axis=0)))
    print(
        f"Of the best saving: {kept.sum() / best.sum():.1%} in total, and {np.mean(kept[worth] / best[worth]):.1%} "
        f"for the mean job of the {worth.sum()} that can save {WORTHWHILE:.0%}."
    )
    flat = curve(lambda share: 0, lambda share: 1)
    idle = Counter(method(VirtualJob(flat, seed=count + seed)).outcome for seed in range(count // 3))
    print(f"{count // 3} jobs on which caps have no effect: {dict(idle)}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 216)
