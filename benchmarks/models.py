"""`comppow.fit` against the published forms: fit four evenly spaced clocks, and predict the others."""

from collections import defaultdict
from functools import partial

import numpy as np

from comppow.models.response import forms
from comppow.models.response.curves import warming_curve
from tests.rigs.fit_scores import our_errors, split
from tests.rigs.public_sweeps import CLOCK_SETS, POWER_CAP_SETS, level, load, reference_folder

OURS = "comppow.fit"


def form_errors(tables):
    """By quantity and form, against the requested clock, as the forms were published."""
    errors = defaultdict(list)
    for table in tables:
        seen, unseen = split(table)
        known, asked = (np.array([level(each) for each in part]) / level(seen[-1]) for part in (seen, unseen))
        temperatures = [table[each].temperature_c for each in seen]
        warming = warming_curve(known, np.array(temperatures)) if all(temperatures) else None
        families = {
            "time_s": {"a/f": forms.inverse, **forms.TIME_AGAINST_CLOCK},
            "power_w": {
                **forms.POWER_AGAINST_CLOCK,
                "knee with temperature": partial(forms.voltage_knee, warming=warming),
            },
        }
        for quantity, family in families.items():
            given, truth = (
                np.array([getattr(table[each], quantity) for each in part]) for part in (seen, unseen)
            )
            for name, form in family.items():
                guess = form(known, given / given[-1])(asked) * given[-1]
                errors[quantity, name] += list(100 * np.abs(guess / truth - 1))
    return errors


def show(name, by_set):
    means = [np.mean(errors) for errors in by_set]
    p90 = np.mean([np.percentile(errors, 90) for errors in by_set])
    print(f"  {name:<32}{''.join(f'{mean:>19.2f}' for mean in means)}{np.mean(means):>8.2f}{p90:>8.2f}")


def main():
    folder = reference_folder()
    if folder is None:
        print("Skipped: set COMPPOW_REFERENCE_DATA.")
        return
    for names in (CLOCK_SETS, POWER_CAP_SETS):
        sets = [load(folder, name) for name in names]
        ours = [our_errors(tables) for tables in sets]
        theirs = [form_errors(tables) for tables in sets] if names == CLOCK_SETS else [{}]
        print(f"{'Real data: % error':<34}{''.join(f'{name:>19}' for name in names)}{'mean':>8}{'p90':>8}")
        for row, quantity in enumerate(("time_s", "power_w")):
            print(quantity)
            show(OURS, [errors[row] for errors in ours])
            for key in [key for key in theirs[0] if key[0] == quantity]:
                show(key[1], [errors[key] for errors in theirs])
        time, energy = (np.mean([errors[row].mean() for errors in ours]) for row in (2, 3))
        print(f"95% intervals hold {time:.1%} of times and {energy:.1%} of energies.\n")


if __name__ == "__main__":
    main()
