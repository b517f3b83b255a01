"""Turns a table of samples into fresh readings of mean power."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.activity_match import components_by_lead
from comppow.analysis.stitching.firmware_clock import host_time_s
from comppow.analysis.ticks import Floats, Updates, find_updates
from comppow.core import signals
from comppow.core.units import NS_PER_S

MIN_READINGS = 4
_NO_EDGES = np.empty(0)
_LONGEST_HOLD = 3
"""Rows. A counter that usually holds its value for longer has ticks that can be placed."""
_STRAY_STAMPS = 0.02
"""Of the rows: a firmware table's own stamp moves without its counter only in a rare stall."""
_PROMPT = 0.2
"""Of the period at which the sensor seems to update."""


@dataclass(frozen=True)
class Readings:
    """Components that are read together. The first leads: it decides the sensor's timing.

    A counter's reading is the exact mean from `start_s` to `end_s`. An averaged reading has only its
    stamp, in both, and a window that must be fitted.
    """

    components: tuple[str, ...]
    counter: bool
    start_s: Floats
    end_s: Floats
    power_w: Floats
    period_s: float
    stamp_error_s: float
    age_s: float = 0.0
    """A counter's value may be older than its stamp by up to this much."""

    def __len__(self) -> int:
        return len(self.end_s)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return replace(self, start_s=self.start_s[rows], end_s=self.end_s[rows], power_w=self.power_w[rows])

    def telling(self, count: int) -> Self:
        """At most `count` readings: around the sharpest changes and both ends, and the rest at random."""
        if len(self) <= count:
            return self
        change_w = np.abs(np.gradient(self.power_w[:, 0]))
        sharpest = np.argpartition(change_w, -count // 4)[-count // 4 :]
        ends = np.arange(-(count // 8), count // 8) % len(self)
        spread = np.random.default_rng(0).choice(len(self), count // 2, replace=False)
        return self.take(np.unique(np.concatenate([sharpest, ends, spread])))


def read(samples: pd.DataFrame, zero_ns: int, edges_s: Floats = _NO_EDGES) -> list[Readings]:
    """Each component from its counter, or else its power column, in seconds from `zero_ns`.

    `edges_s` are the sorted times at which kernels start or end.
    """
    together: dict[tuple[bool, bytes], tuple[NDArray[np.bool_], list[str]]] = {}
    for component in components_by_lead(samples):
        counted, averaged = (_known(samples, name(component)) for name in (signals.energy, signals.power))
        counter = bool(counted.sum() > max(MIN_READINGS, averaged.sum() / 2))
        counter = counter and np.ptp(samples[signals.energy(component)].to_numpy()[counted]) > 0
        known = counted if counter else averaged
        if known.sum() >= MIN_READINGS:
            together.setdefault((counter, np.packbits(known).tobytes()), (known, []))[1].append(component)
    found = []
    for (counter, _), (known, components) in together.items():
        rows = samples if known.all() else samples[known]
        time_s = (rows[signals.TIME].to_numpy(np.int64) - zero_ns) / NS_PER_S
        if time_s[-1] > time_s[0]:
            names = tuple(components)
            found.append(
                _counted(rows, time_s, names) if counter else _averaged(rows, time_s, names, edges_s)
            )
    return [each for each in found if len(each) >= MIN_READINGS and each.power_w[:, 0].max() > 0]


def _known(samples: pd.DataFrame, signal: str) -> NDArray[np.bool_]:
    if signal not in samples:
        return np.zeros(len(samples), np.bool_)
    return np.asarray(np.isfinite(samples[signal].to_numpy(np.float64)))


def _counted(rows: pd.DataFrame, time_s: Floats, components: tuple[str, ...]) -> Readings:
    energies_j = [rows[signals.energy(component)].to_numpy(np.float64) for component in components]
    fresh, at_s, error_s = _latched(rows, time_s, energies_j)
    # Each component stays contiguous: with the few components on the last axis, NumPy is several times slower.
    power_w, span_s = np.empty((len(components), len(at_s) - 1)), np.diff(at_s)
    sound = span_s > 0
    for energy_j, its_w in zip(energies_j, power_w, strict=True):
        fresh_j = energy_j[fresh]
        np.subtract(fresh_j[1:], fresh_j[:-1], out=its_w)
        sound &= its_w >= 0
        np.divide(its_w, span_s, out=its_w, where=sound)
    start_s, end_s = at_s[:-1], at_s[1:]
    if not sound.all():
        start_s, end_s, span_s = start_s[sound], end_s[sound], span_s[sound]
        power_w = power_w.compress(sound, axis=1)
    period_s = float(np.median(span_s, overwrite_input=True)) if len(span_s) else 0.0
    return Readings(components, True, start_s, end_s, power_w.T, period_s, error_s)


def _latched(
    rows: pd.DataFrame, time_s: Floats, energies_j: list[Floats]
) -> tuple[NDArray[Any], Floats, float]:
    """The rows that hold a new value of the counters, when each was latched, and how far off that time may be."""
    changed = np.append(True, energies_j[0][1:] != energies_j[0][:-1])
    if signals.DEVICE_TIME in rows and not rows[signals.DEVICE_TIME].hasnans:
        device_ns = rows[signals.DEVICE_TIME].to_numpy(np.int64)
        # A stamp that moves on while the counter holds is the time of the read, as amdsmi gives it.
        if np.mean(~changed[1:] & (device_ns[1:] != device_ns[:-1])) < _STRAY_STAMPS:
            stamped_s = host_time_s(time_s, device_ns)
            if stamped_s is not None:
                return changed, stamped_s[changed], 0.0
    updates = find_updates(time_s, np.array(energies_j).T, counter=True)
    if updates.period_s != updates.poll_s:
        return updates.row, updates.time_s, updates.poll_s
    fresh = _unstalled(energies_j[0])
    return fresh, time_s[fresh], updates.poll_s


def _unstalled(energy_j: Floats) -> NDArray[np.intp]:
    """The rows of a counter whose ticks cannot be placed, less those of any stall.

    A row that merely came before the next tick is kept. Dropping it would pick rows by their error.
    """
    changed = np.flatnonzero(np.diff(energy_j, prepend=np.nan) != 0)
    held = np.diff(changed, append=len(energy_j))
    kept = np.repeat(held <= _LONGEST_HOLD, held)
    kept[changed] = True
    return np.flatnonzero(kept)


def _averaged(rows: pd.DataFrame, time_s: Floats, components: tuple[str, ...], edges_s: Floats) -> Readings:
    power_w = rows[[signals.power(component) for component in components]].to_numpy(np.float64)
    updates = find_updates(time_s, power_w)
    if _steps_with_the_load(time_s, power_w, edges_s, updates) or _plateaus(power_w, updates):
        updates = Updates(time_s, np.arange(len(time_s)), updates.poll_s, updates.poll_s)
    at_s = updates.time_s
    return Readings(components, False, at_s, at_s, power_w[updates.row], updates.period_s, updates.poll_s)


def _plateaus(power_w: Floats, updates: Updates) -> bool:
    """Rows that repeat now and then, among a few values that keep coming back, are a steady load and no slow sensor."""
    nearly_every_row = updates.poll_s < updates.period_s < 2 * updates.poll_s
    return nearly_every_row and 10 * len(np.unique(power_w[:, 0])) < len(updates.row)


def _steps_with_the_load(time_s: Floats, power_w: Floats, edges_s: Floats, updates: Updates) -> bool:
    """A value that steps as kernels start and end, and at no other time, is held by the load and not by the sensor."""
    steps_s = time_s[1:][(power_w[1:] != power_w[:-1]).any(axis=1)]
    edges_s = edges_s[(edges_s > time_s[0]) & (edges_s < time_s[-1])]
    if not (len(steps_s) and len(edges_s)):
        return False
    reach_s = max(_PROMPT * updates.period_s, 1.01 * updates.poll_s)
    return all(
        np.mean(np.searchsorted(others_s, these_s + reach_s) > np.searchsorted(others_s, these_s - reach_s))
        > 0.95
        for these_s, others_s in ((steps_s, edges_s), (edges_s, steps_s))
    )
