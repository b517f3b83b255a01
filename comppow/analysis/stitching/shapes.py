"""Power against time within a kernel, as finely as the readings support."""

import numpy as np
from numpy.typing import ArrayLike

from comppow.analysis.stitching.executions import POOLED, UNSTEADY, Executions
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.recovery import Recovery
from comppow.analysis.stitching.timeline import Timeline
from comppow.analysis.stitching.verdicts import Verdict
from comppow.core.units import NS_PER_S

Rows = dict[str, ArrayLike]
"""Columns of a table, each an array or one value for all rows."""

BIN_COUNTS = (80, 40, 20, 10, 5, 2, 1)
SHAPED_GROUPS = 8
SHAPE_TOLERANCE = 0.06
"""Of the kernel's peak power: the most that its bins' half-intervals may be, as a root mean square."""

_COARSE_BINS, _FINE_TOLERANCE = 10, 0.015
"""More bins must be known more closely: the window cannot see a ripple of its own length, so noise takes that form."""
_MAX_POINTS = 1500
_MAX_SEGMENTS_PER_READING = 2
_SEGMENTS = 500_000


def choose_bins(executions: Executions, readings: Readings) -> list[int]:
    """How many bins to fit in each group. Fewer may be reported."""
    exact = readings.counter and not readings.stamp_error_s
    finest_s = readings.period_s / (40 if exact else 10)
    segments = max(_SEGMENTS, _MAX_SEGMENTS_PER_READING * len(readings))
    shaped = sum(len(rows) for rows in executions.members[:SHAPED_GROUPS])
    counts = []
    for index, group in enumerate(executions.groups):
        duration_s = executions.duration_s[index]
        most = min(duration_s / finest_s, executions.time_s[index] / readings.period_s / 4, segments / shaped)
        most = min(most, 80 if exact and duration_s > 10 * readings.period_s else 40)
        if group.state == UNSTEADY or (index and executions.run_start_s is None):
            most = min(most, 20)
        sizes = executions.size[executions.members[index]].max() + 1
        if sizes > 1:
            most = min(most, 40 / sizes)
        if index >= SHAPED_GROUPS or group.state == POOLED:
            most = 1
        counts.append(next(count for count in BIN_COUNTS if count <= max(most, 1)))
    return counts


def shape(recovery: Recovery, timeline: Timeline, group: int, duration_s: float, verdict: Verdict) -> Rows:
    """The finest bins that are known well enough. One bin is the kernel's mean."""
    own = np.flatnonzero(timeline.groups == group)
    components = recovery.readings.components
    power_w = np.array([[verdict.power_w[each] for each in components]])
    low_w, high_w = np.array([[verdict.interval_w[each] for each in components]]).transpose(2, 0, 1)
    for count in (each for each in BIN_COUNTS[:-1] if timeline.bins(group) % each == 0):
        time_s = np.zeros((count, len(timeline.levels)))
        time_s[(timeline.positions[own] * count).astype(np.intp), own] = timeline.time_s[own]
        found = recovery.mean(time_s, verdict.assuming)
        doubt_w = np.sqrt(np.mean(found.half_w[:, 0] ** 2))
        tolerance = SHAPE_TOLERANCE if count <= _COARSE_BINS else _FINE_TOLERANCE
        if time_s.any(axis=1).all() and doubt_w <= tolerance * found.power_w[:, 0].max():
            power_w, low_w, high_w = found.power_w, np.maximum(found.low_w, 0), found.high_w
            break
    edges_ns = np.round(np.linspace(0, duration_s * NS_PER_S, len(power_w) + 1)).astype(np.int64)
    return {
        "component": np.repeat(components, len(power_w)),
        "start_ns": np.tile(edges_ns[:-1], len(components)),
        "end_ns": np.tile(edges_ns[1:], len(components)),
        "power_w": power_w.T.ravel(),
        "low_w": low_w.T.ravel(),
        "high_w": high_w.T.ravel(),
    }


def points(recovery: Recovery, executions: Executions, group: int) -> Rows:
    """FinGraV's profile: the readings whose window is centred within an execution, at their time in it."""
    readings, rows = recovery.readings, executions.members[group]
    start_s, end_s = executions.start_s[rows], executions.end_s[rows]
    delay_s, window_s, lag_s = recovery.response
    centre_s = readings.start_s / 2
    centre_s += readings.end_s / 2
    centre_s -= delay_s + window_s / 2 + lag_s
    # Number the readings within each execution in turn, and draw among those numbers.
    first, last = np.searchsorted(centre_s, [start_s, end_s])
    so_far = np.cumsum(last - first)
    drawn = np.sort(np.random.default_rng(0).choice(so_far[-1], min(so_far[-1], _MAX_POINTS), replace=False))
    execution = np.searchsorted(so_far, drawn, "right")
    inside = last[execution] - (so_far[execution] - drawn)
    within = (centre_s[inside] - start_s[execution]) / (end_s - start_s)[execution]
    time_ns = np.round(within * executions.duration_s[group] * NS_PER_S).astype(np.int64)
    return {
        "component": np.repeat(readings.components, len(inside)),
        "time_ns": np.tile(time_ns, len(readings.components)),
        "power_w": readings.power_w[inside].T.ravel(),
    }
