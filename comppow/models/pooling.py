"""From repeated readings to one measurement per setting, with its noise."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from comppow.core.intervals import student_t
from comppow.core.measurement import GAUGES, Measurement
from comppow.core.setting import KNOBS
from comppow.core.sweep import Choice
from comppow.models.outliers import outliers

Reading = tuple[Choice, Measurement]

LEAST_DEGREES_OF_FREEDOM = 3
"""With fewer, Student's t makes an interval too wide to say anything."""


@dataclass(frozen=True)
class Scatter:
    """The noise of single readings about a smooth curve. Margins are relative 95% half-widths."""

    time_margin: float
    energy_margin: float
    curve: Mapping[Choice, tuple[float, float]]
    """Seconds and joules, for the choices that it was fitted to."""


@dataclass(frozen=True)
class Pool:
    """One workload's usable measurements, each for the baseline's amount of work."""

    baseline: Choice
    measurements: Mapping[Choice, Measurement]
    worst_metrics: Mapping[Choice, Mapping[str, float]]
    """The highest reading of each metric, which is what a limit is held to."""
    outlying: tuple[Choice, ...] = ()
    """The choice of each reading that was left out as an outlier."""
    cut_short: tuple[Choice, ...] = ()
    """From `with_trend`: choices that were left out, since no cap makes work so much faster."""
    scatter: Scatter | None = None
    """From `with_trend`, where nothing was repeated."""
    baseline_excess: float | None = None
    """From `with_trend`: by what fraction the baseline's reading exceeded the estimate that stands for it."""

    @property
    def base(self) -> Measurement:
        """The baseline's measurement."""
        return self.measurements[self.baseline]

    def only(self, kept: Container[Choice]) -> "Pool":
        """The same pool with fewer choices."""
        return replace(
            self, measurements={choice: each for choice, each in self.measurements.items() if choice in kept}
        )


def usable(measurement: Measurement) -> bool:
    """Whether a run gave a positive time and energy."""
    return 0 < measurement.time_s < math.inf and 0 < measurement.energy_j < math.inf


def baseline_of(choices: Iterable[Choice]) -> Choice:
    """The default setting; without one, the highest clock and cap."""

    def height(choice: Choice) -> tuple[float, ...]:
        return (*[getattr(choice.setting, knob) or math.inf for knob in KNOBS], not choice.env)

    return max(choices, key=height)


def pool(readings: Sequence[Reading]) -> Pool:
    """Average each choice's readings, less outliers and drift. They are usable, not empty, and in order."""
    baseline = baseline_of(dict(readings))
    readings = _for_equal_work(_distinct(readings), baseline)
    far = outliers(readings, baseline)
    # A cold start goes at once, or it would pass for drift. Any other outlier must be one with drift removed too.
    first = 1 if readings[0][0] == baseline and 0 in far else 0
    steady = _without_drift(readings[first:], baseline)
    if far:
        far = {place for place in outliers(steady, baseline) if place + first in far}
    groups = _by_choice(reading for place, reading in enumerate(steady) if place not in far)
    repeated = [group for group in groups.values() if len(group) > 1]
    time_scatter = _scatter([[each.time_s for each in group] for group in repeated])
    energy_scatter = _scatter([[each.energy_j for each in group] for group in repeated])
    return Pool(
        baseline,
        {choice: _mean(group, time_scatter, energy_scatter) for choice, group in groups.items()},
        {choice: _worst_metrics(group) for choice, group in _by_choice(readings).items()},
        (baseline,) * first + tuple(steady[place][0] for place in sorted(far)),
    )


def half_widths(measurement: Measurement) -> tuple[float | None, float | None]:
    """Of the intervals of time and energy, as fractions of the values."""
    time_s, energy_j = measurement.time_interval_s, measurement.energy_interval_j
    return (
        (time_s[1] - time_s[0]) / 2 / measurement.time_s if time_s else None,
        (energy_j[1] - energy_j[0]) / 2 / measurement.energy_j if energy_j else None,
    )


def scaled(measurement: Measurement, time_factor: float, energy_factor: float) -> Measurement:
    """A measurement with its times and energies multiplied, intervals and components included."""

    def times(ends: tuple[float, float] | None, factor: float) -> tuple[float, float] | None:
        return None if ends is None else (ends[0] * factor, ends[1] * factor)

    return replace(
        measurement,
        time_s=measurement.time_s * time_factor,
        energy_j=measurement.energy_j * energy_factor,
        time_interval_s=times(measurement.time_interval_s, time_factor),
        energy_interval_j=times(measurement.energy_interval_j, energy_factor),
        component_energy_j={part: j * energy_factor for part, j in measurement.component_energy_j.items()},
    )


def _by_choice(readings: Iterable[Reading]) -> dict[Choice, list[Measurement]]:
    groups: dict[Choice, list[Measurement]] = {}
    for choice, measurement in readings:
        groups.setdefault(choice, []).append(measurement)
    return groups


def _distinct(readings: Sequence[Reading]) -> list[Reading]:
    """A row that is repeated to the last digit is a copy, and says nothing about noise."""
    found = {
        (choice, each.time_s, each.energy_j, each.work, *each.metrics.values()): (choice, each)
        for choice, each in readings
    }
    return list(found.values())


def _for_equal_work(readings: list[Reading], baseline: Choice) -> list[Reading]:
    works = [each.work for _, each in readings if each.work and 0 < each.work < math.inf]
    if len(works) < len(readings):
        return readings
    unit = fmean(work for (choice, _), work in zip(readings, works, strict=True) if choice == baseline)
    return [
        (choice, replace(scaled(each, unit / work, unit / work), work=unit))
        for (choice, each), work in zip(readings, works, strict=True)
    ]


def _without_drift(readings: list[Reading], baseline: Choice) -> list[Reading]:
    """Where the baseline was measured between settings and wandered, judge each row by its neighbours."""
    places = [index for index, (choice, _) in enumerate(readings) if choice == baseline]
    gaps = [after - before for before, after in pairwise([-1, *places, len(readings)])]
    # Pairs in random order put up to two settings between baselines.
    if len(places) <= LEAST_DEGREES_OF_FREEDOM or not 2 <= max(gaps) <= 3:
        return readings
    time_factors, energy_factors = (
        _drift_factors(places, [getattr(readings[place][1], name) for place in places], len(readings))
        for name in ("time_s", "energy_j")
    )
    return [
        (choice, scaled(each, time, energy))
        for (choice, each), time, energy in zip(readings, time_factors, energy_factors, strict=True)
    ]


def _drift_factors(places: list[int], values: list[float], count: int) -> list[float]:
    import numpy as np

    # Von Neumann's ratio: 2 for white noise, and near 0 for a trend or a step.
    if np.mean(np.diff(values) ** 2) >= np.var(values, ddof=1):
        return [1.0] * count
    level = np.interp(np.arange(count), places, values)
    # A baseline row is held to the other baseline rows, or its own noise would vanish.
    level[places] = [values[1], *((a + b) / 2 for a, b in zip(values, values[2:], strict=False)), values[-2]]
    return [float(factor) for factor in fmean(values) / level]


def _scatter(repeated: list[list[float]]) -> float | None:
    """The relative 95% half-width of one reading, from the repeats of all settings together."""
    freedom = sum(len(group) - 1 for group in repeated)
    if freedom < LEAST_DEGREES_OF_FREEDOM:
        return None
    logs = [list(map(math.log, group)) for group in repeated]
    squares = sum(
        (each - mean) ** 2 for group, mean in zip(logs, map(fmean, logs), strict=True) for each in group
    )
    return student_t(freedom) * math.sqrt(squares / freedom)


def _mean(group: list[Measurement], time_scatter: float | None, energy_scatter: float | None) -> Measurement:
    if len(group) == 1 and time_scatter is None:
        return group[0]
    time_s, energy_j = fmean(each.time_s for each in group), fmean(each.energy_j for each in group)
    time_halves, energy_halves = zip(*map(half_widths, group), strict=True)
    gauges = means([{name: getattr(each, name) for name in GAUGES} for each in group])
    return Measurement(
        time_s,
        energy_j,
        achieved_clock_mhz=gauges.get("achieved_clock_mhz"),
        temperature_c=gauges.get("temperature_c"),
        compute_activity_pct=gauges.get("compute_activity_pct"),
        memory_activity_pct=gauges.get("memory_activity_pct"),
        component_energy_j=means([each.component_energy_j for each in group]),
        repeats=sum(each.repeats for each in group),
        time_interval_s=_interval(time_s, time_halves, time_scatter),
        energy_interval_j=_interval(energy_j, energy_halves, energy_scatter),
        work=group[0].work,
        metrics=means([each.metrics for each in group]),
    )


def _interval(mean: float, own: Sequence[float | None], scatter: float | None) -> tuple[float, float] | None:
    """From the readings' own intervals or from the scatter between readings, whichever is wider."""
    declared = [half for half in own if half is not None]
    if not declared and scatter is None:
        return None
    typical = math.sqrt(fmean(half**2 for half in declared)) if declared else 0.0
    half = max(typical, scatter or 0.0) / math.sqrt(len(own))
    return mean * (1 - half), mean * (1 + half)


def means(rows: Sequence[Mapping[str, float | None]]) -> dict[str, float]:
    """The mean of each name, over the rows that have it."""
    return {name: fmean(values) for name, values in _columns(rows).items()}


def _worst_metrics(group: list[Measurement]) -> dict[str, float]:
    if len(group) == 1:
        return dict(group[0].metrics)
    return {name: max(values) for name, values in _columns([each.metrics for each in group]).items()}


def _columns(rows: Sequence[Mapping[str, float | None]]) -> dict[str, list[float]]:
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            if value is not None:
                columns.setdefault(name, []).append(value)
    return columns
