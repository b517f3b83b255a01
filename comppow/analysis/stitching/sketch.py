"""A timeline reduced to a few levels, against which thousands of sensor windows are fitted at once."""

import numpy as np

from comppow.analysis.stitching.executions import Indices
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.timeline import HIDDEN, IDLE, LEAD, TAIL, Timeline
from comppow.analysis.ticks import Floats

_GAPS, _OTHER_GAPS, _OTHER_KERNELS, _SECOND_KERNEL, _FIRST_KERNEL = range(2, 7)
_MAX_SEGMENTS = 10_000
_STRETCH_UPDATES = 2500
_CELLS_PER_UPDATE = 16
_READINGS = 800


class Sketch:
    """Levels: before, after, the usual gaps, other gaps, `parts` of the longest kernel, the next, and the rest."""

    def __init__(self, timeline: Timeline, readings: Readings, gap_floor_w: float, parts: int) -> None:
        by_segment = _roles(timeline, parts)[timeline.level]
        changes = np.flatnonzero(np.diff(by_segment))
        roles, column = np.unique(by_segment[np.append(0, changes + 1)], return_inverse=True)
        edges_s = timeline.edges_s[changes]
        kept, readings = _simplified(edges_s, readings)
        self._edges_s = edges_s[kept]
        self._opens_s = np.append(self._edges_s[0], self._edges_s)
        cell = np.searchsorted(kept, np.arange(len(edges_s) - 1), "right")
        lengths_s = np.bincount(
            cell * len(roles) + column[1:-1], np.diff(edges_s), (len(kept) + 1) * len(roles)
        )
        lengths_s = lengths_s.reshape(-1, len(roles))
        # Levels by segments: with the few levels on the last axis, NumPy's loops would be several times slower.
        self._before_s = (np.cumsum(lengths_s, axis=0) - lengths_s).T.copy()
        self._present = (lengths_s / np.maximum(lengths_s.sum(axis=1, keepdims=True), 1e-300)).T.copy()
        self._present[LEAD, 0] = self._present[TAIL, -1] = 1

        readings = readings.telling(_READINGS)
        self._at_s = readings.end_s
        power_w = readings.power_w[:, 0]
        self._peak_w, centre_w = float(power_w.max()), float(power_w.mean())
        self._values = power_w - centre_w
        busy_s = lengths_s.sum(axis=0) * (roles >= _OTHER_KERNELS)
        self._busy = busy_s / busy_s.sum()
        # Gaps draw no less than idle and no more than the kernels do.
        gap = (roles == _GAPS).astype(np.float64)
        bounds = [(gap, gap_floor_w - centre_w), (self._busy - gap, -0.02 * self._peak_w)]
        self._bounds = bounds if gap.any() else []

    def __len__(self) -> int:
        """The readings that it is fitted to."""
        return len(self._at_s)

    def fit(
        self, shifts_s: Floats, near: Indices, far: Indices, lag_s: float
    ) -> tuple[Floats, Floats, Floats]:
        """For each window, from one shift back to another: the squared error, and bounds on busy power."""
        at_s = self._at_s - shifts_s[:, None]
        totals = self._integral(at_s, lag_s)
        totals -= totals[:, :1].copy()
        levels, shifts, count = totals.shape
        flat = totals.reshape(levels * shifts, count)
        products = (flat @ flat.T).reshape(levels, shifts, levels, shifts).transpose(1, 3, 0, 2)
        sums = (flat @ self._values).reshape(levels, shifts).T
        window_s = (shifts_s[far] - shifts_s[near])[:, None]
        gram = products[near, near] - products[near, far] - products[far, near] + products[far, far]
        moments = (sums[near] - sums[far]) / window_s
        inverse = np.linalg.inv(gram / window_s[:, None] ** 2 + 1e-4 * np.eye(levels))
        power_w = np.einsum("cij,cj->ci", inverse, moments)
        misfit = np.maximum(self._values @ self._values - np.einsum("ci,ci->c", power_w, moments), 0)
        for bounded, least_w in self._bounds:
            direction = inverse @ bounded
            push = np.maximum(least_w - power_w @ bounded, 0) / (direction @ bounded)
            power_w += push[:, None] * direction
            misfit += push**2 * (direction @ bounded)
        noise_w = np.maximum(np.sqrt(misfit / count), 0.005 * self._peak_w)
        half_w = 2 * noise_w * np.sqrt(np.abs(inverse @ self._busy @ self._busy))
        return misfit, power_w @ self._busy - half_w, power_w @ self._busy + half_w

    def _integral(self, at_s: Floats, lag_s: float) -> Floats:
        """For each level, the integral up to each time of its presence as seen through the lag."""
        segment = np.searchsorted(self._edges_s, at_s)
        age_s = at_s - self._opens_s[segment]
        terms = [(self._present, age_s)]
        if lag_s:
            kept_s = lag_s * np.exp(-np.maximum(age_s, 0) / lag_s)
            terms = [(self._present, age_s - lag_s + kept_s), (self._on_entry(lag_s), -kept_s)]
        totals = self._before_s.take(segment, axis=1)
        for table, weight_s in terms:
            for total, row in zip(totals, table, strict=True):
                total += row.take(segment) * weight_s
        return np.asarray(totals)

    def _on_entry(self, lag_s: float) -> Floats:
        """The lag's output as each segment starts: a linear recurrence, solved by doubling its reach."""
        kept = np.append([0.0, 0.0], np.exp(-np.diff(self._edges_s) / lag_s))
        state = (1 - kept) * np.hstack([self._present[:, :1], self._present[:, :-1]])
        reach = 1
        while kept.max() > 1e-5:
            state[:, reach:] += kept[reach:] * state[:, :-reach]
            kept[reach:] = kept[reach:] * kept[:-reach]
            reach *= 2
        return np.asarray(state)


def _roles(timeline: Timeline, parts: int) -> Indices:
    part = (timeline.positions * parts).astype(np.intp)
    role = np.select(
        [timeline.groups == 0, timeline.groups == 1], [_FIRST_KERNEL + part, _SECOND_KERNEL], _OTHER_KERNELS
    )
    gaps = np.setdiff1d(np.flatnonzero(timeline.kinds == IDLE), HIDDEN)
    role[gaps], role[gaps[:1]], role[LEAD], role[TAIL] = _OTHER_GAPS, _GAPS, LEAD, TAIL
    return role


def _simplified(edges_s: Floats, readings: Readings) -> tuple[Indices, Readings]:
    """The edges to keep of a long timeline, and their readings: its two ends, in cells finer than an update."""
    if len(edges_s) <= _MAX_SEGMENTS:
        return np.arange(len(edges_s)), readings
    stretch_s = _STRETCH_UPDATES * readings.period_s
    head_s, tail_s = edges_s[0] + stretch_s, edges_s[-1] - stretch_s
    cell = (edges_s - edges_s[0]) // (readings.period_s / _CELLS_PER_UPDATE)
    cell[(edges_s > head_s) & (edges_s < tail_s - stretch_s)] = -1
    steps = np.diff(cell, prepend=-2, append=-2) != 0
    ends = (readings.end_s < head_s) | (readings.end_s > tail_s)
    return np.flatnonzero(steps[:-1] | steps[1:]), readings.take(ends)
