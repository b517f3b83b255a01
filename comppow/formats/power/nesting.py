"""Energy over time from windows that lie within one another, as steps do in an epoch."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from comppow.core.units import NS_PER_S
from comppow.formats.power.plausibility import MOST_GPU_W
from comppow.formats.tables.dates import Times
from comppow.formats.tables.numbers import Floats

SAME_MOMENT_NS = 1000
"""A float holds a Unix time to a quarter of a microsecond."""
_DEEPEST = 16
"""Windows further in take their share of the one around them, by time."""


class _Level(NamedTuple):
    """Windows in order of time, none of which overlap."""

    start_ns: Times
    end_ns: Times
    energy_j: Floats


def energy_steps(start_ns: Times, end_ns: Times, energy_j: Floats) -> tuple[Times, Floats]:
    """The windows' edges, and the energy from each to the next, or NaN outside all windows.

    The outermost windows give the total, and those within them say when it was used.
    """
    levels = list(islice(_levels(start_ns, end_ns, energy_j), _DEEPEST))
    time_ns = np.unique(np.concatenate([edge for level in levels for edge in (level.start_ns, level.end_ns)]))
    steps_j = np.full(len(time_ns) - 1, np.nan)
    for level in reversed(levels):
        steps_j = _shared_out(level, time_ns, steps_j)
    return time_ns, steps_j


def _levels(start_ns: Times, end_ns: Times, energy_j: Floats) -> Iterator[_Level]:
    """From the outside in. A window that begins in another and outlasts it keeps its later part, by time."""
    rows = np.lexsort((-end_ns, start_ns))
    while len(rows):
        start, end = start_ns[rows], end_ns[rows]
        uncovered_from = np.maximum(start, np.append(start[0], np.maximum.accumulate(end)[:-1]))
        outer = end - uncovered_from > SAME_MOMENT_NS
        share = (end - uncovered_from) / (end - start)
        yield _Level(uncovered_from[outer], end[outer], (energy_j[rows] * share)[outer])
        rows = rows[~outer]


def _shared_out(level: _Level, time_ns: Times, inner_j: Floats) -> Floats:
    """Each window's energy over its steps: what inner windows measured, and the rest evenly between them."""
    window = np.searchsorted(level.start_ns, time_ns[:-1], "right") - 1
    inside = (window >= 0) & (time_ns[1:] <= level.end_ns[window])
    window, seconds, inner_j = window[inside], np.diff(time_ns)[inside] / NS_PER_S, inner_j[inside]
    between = np.isnan(inner_j)

    def over_its_window(values: Floats) -> Floats:
        return np.asarray(np.bincount(window, values)[window], np.float64)

    whole_j = level.energy_j[window]
    mean_w = whole_j / over_its_window(seconds)
    with np.errstate(divide="ignore", invalid="ignore"):
        rest_w = (whole_j - over_its_window(np.nan_to_num(inner_j))) / over_its_window(seconds * between)
        # A counter moves in steps, so short windows may leave too much for the moments between them, or too little.
        rest_w = np.where((rest_w >= 0) & (rest_w <= MOST_GPU_W), rest_w, mean_w)
        parts_j = np.where(between, rest_w * seconds, inner_j)
        sum_j = over_its_window(parts_j)
        steps_j = np.full(len(inside), np.nan)
        steps_j[inside] = np.where(sum_j > 0, parts_j * whole_j / sum_j, mean_w * seconds)
    return steps_j
