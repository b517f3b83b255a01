"""Scoring `comppow.fit` on the settings of a table that it has not seen."""

import numpy as np

from comppow.models.response.fit import fit


def split(table):
    """Four evenly spaced settings, and the rest."""
    settings = list(table)
    seen = [settings[round(index)] for index in np.linspace(0, len(settings) - 1, 4)]
    return seen, [each for each in settings if each not in seen]


def our_errors(tables):
    """Percent errors of time and of power, and whether each interval of time and of energy held the reading."""
    rows = []
    for table in tables:
        seen, unseen = split(table)
        model = fit({setting: table[setting] for setting in seen})
        for setting in unseen:
            guess, truth = model.predict(setting), table[setting]
            rows.append(
                (
                    100 * abs(guess.time_s / truth.time_s - 1),
                    100 * abs(guess.power_w / truth.power_w - 1),
                    guess.time_interval_s[0] <= truth.time_s <= guess.time_interval_s[1],
                    guess.energy_interval_j[0] <= truth.energy_j <= guess.energy_interval_j[1],
                )
            )
    return np.array(rows).T
