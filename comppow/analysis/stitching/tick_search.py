"""Finds a counter's own ticks in the errors that they leave, where it is polled too seldom to show them directly.

A value is as old as the time since the last tick. If the ticks are regular, that age is a sawtooth in time, and it
stands out in the spectrum of a first fit's errors. Each stamp can then be moved back to its tick.
"""

from dataclasses import replace

import numpy as np
from scipy import fft

from comppow.analysis.stitching.readings import Readings
from comppow.analysis.ticks import Floats

_STRETCH = 1500
"""Readings. Two quartz clocks keep in step to a small part of a tick for far longer than this."""
_FEWEST = 100
_QUICKEST = 4
"""How many times shorter than the estimated age a tick may be. That estimate has the fit's other errors in it."""
_MAX_CELLS = 2**18
_EXPLAINED = 0.25
"""Of the squared error: what the ticks must account for. Chance accounts for under a sixth, in the fewest readings."""


def on_ticks(readings: Readings, errors_w: Floats, age_s: float) -> Readings:
    """The readings with their stamps at the counter's ticks, or as they were unless ticks show in most of them."""
    if len(readings) < _FEWEST:
        return readings
    stamps_s = np.array([readings.start_s, readings.end_s])
    span_s = readings.end_s - readings.start_s
    fitted_w, errors_j = readings.power_w[:, 0] - errors_w, errors_w * span_s
    stretches = np.array_split(np.arange(len(readings)), -(-len(readings) // _STRETCH))
    ages_s = [_ages_s(stamps_s[:, rows], fitted_w[rows], errors_j[rows], age_s) for rows in stretches]
    if np.mean([each.any() for each in ages_s]) < 0.5:
        return readings
    start_s, end_s = stamps_s - np.hstack(ages_s)
    follows = np.append(False, readings.start_s[1:] == readings.end_s[:-1])
    # Only a row that shows a new value is at a tick of its own. The others join the reading that comes next.
    ticked = (readings.power_w[:, 0] > 0) & (end_s - start_s > 0.01 * age_s)
    first = np.flatnonzero(~follows | np.roll(ticked, 1))
    last = np.append(first[1:], len(readings)) - 1
    start_s = np.where(follows[first], end_s[first - 1], start_s[first])
    end_s, sound = end_s[last], ticked[last] & (end_s[last] > start_s)
    energy_j = np.add.reduceat(readings.power_w * span_s[:, None], first)
    power_w = energy_j[sound] / (end_s - start_s)[sound, None]
    return replace(readings, start_s=start_s[sound], end_s=end_s[sound], power_w=power_w)


def _ages_s(stamps_s: Floats, fitted_w: Floats, errors_j: Floats, age_s: float) -> Floats:
    """How much older than average the value at each reading's start and end is. Zeros if that cannot be told."""
    middle_s, length_s = stamps_s.mean(), np.ptp(stamps_s)
    time_s = stamps_s - middle_s

    def ages(rate_hz: float, phase: Floats) -> Floats:
        turns = time_s * rate_hz - phase[:, None, None]
        return np.asarray((turns - np.floor(turns) - 0.5) / rate_hz)

    def left(rate_hz: float, phase: Floats) -> Floats:
        at_start, at_end = ages(rate_hz, phase).swapaxes(0, 1)
        return np.asarray(np.sum((errors_j + fitted_w * (at_end - at_start)) ** 2, axis=1))

    def best_near(rate_hz: float, phase: float, reach: float, phases: int) -> tuple[float, float, float]:
        """The least error within `reach` turns of a phase, at the stretch's middle and at its ends."""
        tried = phase + np.linspace(-reach, reach, phases)
        rates_hz = rate_hz + np.linspace(-1, 1, 7) * min(2 * reach, 0.2) / length_s
        errors = np.array([left(each_hz, tried) for each_hz in rates_hz])
        row, column = np.unravel_index(np.argmin(errors), errors.shape)
        return float(errors[row, column]), float(rates_hz[row]), float(tried[column])

    # Where the polls nearly keep step with the ticks, a sawtooth's harmonics stand out as much as it does.
    peak_hz = _strongest_hz(time_s, fitted_w * errors_j, age_s)
    rates_hz = [
        peak_hz / harmonic for harmonic in range(1, 2 * _QUICKEST) if peak_hz / harmonic >= 1 / (2 * age_s)
    ]
    least, rate_hz, phase = min(best_near(each_hz, 0.0, 0.5, 33) for each_hz in rates_hz or [peak_hz])
    for reach in (0.05, 0.015, 0.004):
        least, rate_hz, phase = best_near(rate_hz, phase, reach, 9)
    if least > (1 - _EXPLAINED) * (errors_j @ errors_j):
        return np.zeros_like(stamps_s)
    return np.asarray(ages(rate_hz, np.array([phase]))[0])


def _strongest_hz(time_s: Floats, weights: Floats, age_s: float) -> float:
    """The frequency at which a wave's rise over each reading best follows that reading's weight."""
    since_s = time_s - time_s.min()
    cell_s = max(age_s / _QUICKEST / 4, since_s.max() / _MAX_CELLS)
    cell = np.round(since_s / cell_s).astype(np.intp)
    pulses = np.bincount(cell.ravel(), np.concatenate([-weights, weights]))
    size = fft.next_fast_len(4 * len(pulses), real=True)
    rates_hz = fft.rfftfreq(size, cell_s)
    possible = (rates_hz > 1 / (2 * age_s)) & (rates_hz < _QUICKEST / age_s)
    return float(max(rates_hz[np.argmax(np.abs(fft.rfft(pulses, size)) * possible)], 1 / (2 * age_s)))
