"""Allows for a counter that is read without its own stamp, so that each value is of unknown age.

A value may be up to one update old. That blurs every kernel's edges alike, which the fit can undo. It also adds an
error to each reading that the next one takes back, so a few readings together are far better than one.
"""

import math
from dataclasses import replace

import numpy as np

from comppow.analysis.stitching.readings import Readings
from comppow.analysis.ticks import Floats

_SUMMED = 4
"""Readings. The ages at the ends of this many are unrelated, even if polls nearly keep step with the counter."""
_AGES_PER_READING = 2.5
"""How many times the greatest age a reading must span. Its error is then under a sixth of its value."""
_NEGLIGIBLE = 0.1
"""Of a reading's span."""


def greatest_age_s(readings: Readings, errors_w: Floats) -> float:
    """Estimate the counter's own update period, from the errors that a fit left in the leading component."""
    span_s, power_w = readings.end_s - readings.start_s, readings.power_w[:, 0]
    errors_j = np.convolve(errors_w * span_s, np.ones(_SUMMED), "valid")
    # The difference of two ages that are uniform over a period has a sixth of its square as variance.
    age_s = np.sqrt(6 * np.mean(errors_j**2) / np.mean((power_w - errors_w) ** 2))
    between_changes_s = span_s.sum() / np.count_nonzero(power_w)
    return float(min(age_s, between_changes_s))


def matters(readings: Readings, age_s: float) -> bool:
    """Whether ages of up to `age_s` are worth allowing for."""
    return age_s >= _NEGLIGIBLE * readings.period_s


def aged(readings: Readings, age_s: float) -> Readings:
    """Join neighbouring readings until an age of up to `age_s` matters little to each, and note that age."""
    count = math.ceil(_AGES_PER_READING * age_s / readings.period_s)
    follows_a_hole = np.append(True, readings.start_s[1:] != readings.end_s[:-1])
    first = np.flatnonzero(follows_a_hole | (np.arange(len(readings)) % count == 0))
    span_s = readings.end_s - readings.start_s
    joined_s = np.add.reduceat(span_s, first)
    return replace(
        readings,
        start_s=readings.start_s[first],
        end_s=readings.end_s[np.append(first[1:], len(readings)) - 1],
        power_w=np.add.reduceat(readings.power_w * span_s[:, None], first) / joined_s[:, None],
        age_s=age_s,
    )
