"""The share of the best possible saving that the search finds on public sweep tables."""

import random
from dataclasses import replace
from itertools import product

import numpy as np

from comppow.allocate.recommend import recommend
from comppow.allocate.search.interface import search
from comppow.core.goal import Goal
from comppow.core.sweep import Point, Sweep
from comppow.models.response import forms
from comppow.models.surrogate.posterior import Prior
from tests.rigs.public_sweeps import (
    CLOCK_SETS,
    POWER_CAP_SETS,
    best_saving,
    change,
    level,
    load,
    reference_folder,
)
from tests.rigs.search_scores import BUDGETS, shares, shares_with_history
from tests.rigs.table_scores import score

POINTS = dict.fromkeys(CLOCK_SETS, (6, 8)) | dict.fromkeys(POWER_CAP_SETS, (5,))
PRIORS = [
    Prior(trust=trust, roughness=roughness)
    for trust, roughness in product((0.25, 0.35, 0.5, 1.0), (0.005, 0.01))
]
NOISE, NOISY_RUNS = 0.01, 3


def plain_search(table, budget, count):
    """100%, 85% and 65% of the top, then the best point that fitted curves predict, over and over."""
    settings = list(table)
    knob = np.array([level(each) for each in settings]) / level(settings[-1])
    seen = {int(np.argmin(abs(knob - share))) for share in (1, 0.85, 0.65)}
    values = np.array([[table[each].time_s, table[each].power_w] for each in settings])
    time, power = (values / values[-1]).T
    while len(seen) < min(count, len(settings)):
        rows = sorted(seen)
        guess = forms.cycles_cubic(knob[rows], time[rows])(knob)
        score = np.where(
            guess <= 1 + budget, guess * forms.power_cubic(knob[rows], power[rows])(knob), 9 + guess
        )
        seen.add(next(int(row) for row in np.argsort(score) if row not in seen))
    return max(
        (settings[row] for row in seen if time[row] <= 1 + budget), key=lambda each: change(table, each)[0]
    )


def plain_shares(tables, counts):
    return np.array(
        [
            [
                100
                * sum(change(each, plain_search(each, budget, count))[0] for each in tables)
                / sum(best_saving(each, budget) for each in tables)
                for budget in BUDGETS
            ]
            for count in counts
        ]
    )


def report_shares(sets):
    results = {prior: {name: shares(sets[name], POINTS[name], prior) for name in sets} for prior in PRIORS}
    held_out = {}
    for name in sets:
        others = [other for other in sets if other != name]
        chosen = max(PRIORS, key=lambda prior: np.mean([results[prior][other].mean() for other in others]))
        held_out[name] = results[chosen][name]
        print(
            f"Without {name}, the best constants are trust {chosen.trust} and roughness {chosen.roughness}."
        )
    best = max(PRIORS, key=lambda prior: np.mean([each.mean() for each in results[prior].values()]))
    print(f"On all sets, they are trust {best.trust} and roughness {best.roughness}.")
    methods = {
        "constants chosen without the set": held_out,
        "constants as shipped": results[Prior()],
        "plain search": {name: plain_shares(sets[name], POINTS[name]) for name in sets},
    }
    for names in (CLOCK_SETS, POWER_CAP_SETS):
        print(
            f"\n{'Real data: % of the best saving, 2% / 5%':<46}{''.join(f'{name:>19}' for name in (*names, 'mean'))}"
        )
        for (row, count), (label, found) in product(enumerate(POINTS[names[0]]), methods.items()):
            cells = [found[name][row] for name in names]
            text = "".join(
                f"{f'{low:.1f} / {high:.1f}':>19}" for low, high in [*cells, np.mean(cells, axis=0)]
            )
            print(f"{f'{count} points, {label}':<46}{text}")


def report_history(sets):
    print("\nReal data: % of the best saving on the clock sets, at 2% / 5%, from 4 and from 6 points")
    counts = (4, 6)
    unlike = dict.fromkeys(CLOCK_SETS, "a100-hpc") | {"a100-hpc": "a40-llm-training"}
    methods = {
        "no history": lambda name: shares(sets[name], counts, None),
        "the other half of the set": lambda name: shares_with_history(sets[name], counts),
        "an unlike set": lambda name: shares_with_history(sets[name], counts, sets[unlike[name]]),
    }
    for label, method in methods.items():
        means = np.mean([method(name) for name in CLOCK_SETS], axis=0)
        print(f"  {label:<28}" + "".join(f"{f'{low:.1f} / {high:.1f}':>15}" for low, high in means))


def report_cold_tables():
    print("\nFormulas: 1,500 tables of 15 clocks at a 2% budget")
    for (repeats, cold), noise in product(((3, 0.12), (1, 0.12), (1, 0)), (0.002, 0.005, 0.01, 0.02)):
        found = score(1500, repeats=repeats, noise=noise, cold=cold)
        print(
            f"  {repeats} of each, the first {cold:.0%} slow, {noise:.1%} noise: {found.over_budget:.1%} over budget, "
            f"a cap advised for {found.advised:.1%}, {found.share_of_best:.0%} of the best saving"
        )


def noisy(table, rng):
    def measure(setting):
        true = table[setting]
        return replace(
            true, time_s=true.time_s * rng.gauss(1, NOISE), energy_j=true.energy_j * rng.gauss(1, NOISE)
        )

    return measure


def report_noise(tables):
    print(f"\nReal data, with {NOISE:.0%} of noise added to each reading; 6 points, on the clock sets")
    for budget in BUDGETS:
        rng = random.Random(0)
        runs = [table for table in tables for _ in range(NOISY_RUNS)]
        ours = [
            search(noisy(each, rng), list(each), max_slowdown=budget, max_points=6).setting for each in runs
        ]
        plain = [plain_search({key: noisy(each, rng)(key) for key in each}, budget, 6) for each in runs]
        for label, picks in (("comppow.search", ours), ("plain search", plain)):
            saving, slowdown = np.array(
                [change(each, setting) for each, setting in zip(runs, picks, strict=True)]
            ).T
            over = slowdown > budget
            print(
                f"  {budget:.0%} budget, {label:<15}{over.mean():6.1%} of {len(runs)} picks over budget, by at most "
                f"{max(slowdown.max() - budget, 0):.1%}; the others save "
                f"{saving[~over].sum() / sum(best_saving(each, budget) for each in runs):.0%} of the best"
            )


def report_full_table(tables):
    points = [
        Point(workload=str(index), setting=setting, measurement=measured)
        for index, table in enumerate(tables)
        for setting, measured in table.items()
    ]
    print("\nReal data: the mean saving that `recommend` finds in all of a100-llm-training, at a 5% budget")
    for host_w in (0, 235):
        found = recommend(Sweep(points=tuple(points)), Goal(max_slowdown=0.05, host_power_w=host_w))
        print(f"  {np.mean([each.energy_saving_pct for each in found]):.2f}% with {host_w} W for the host")


def main():
    report_cold_tables()
    folder = reference_folder()
    if folder is None:
        print("Skipped: set COMPPOW_REFERENCE_DATA.")
        return
    sets = {name: load(folder, name) for name in POINTS}
    report_shares(sets)
    report_history(sets)
    report_full_table(sets["a100-llm-training"])
    report_noise([table for name in CLOCK_SETS for table in sets[name]])


if __name__ == "__main__":
    main()
