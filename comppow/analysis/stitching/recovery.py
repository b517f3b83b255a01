"""Answers questions about mean power, over every sensor response that the readings allow."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from comppow.analysis.stitching.executions import Executions, Indices
from comppow.analysis.stitching.least_squares import ROUGHNESS, Prior, Problem, Solution
from comppow.analysis.stitching.offset_search import plausible_offsets
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.response import Response, weights
from comppow.analysis.stitching.shape_search import with_shape_known
from comppow.analysis.stitching.stamp_age import aged, greatest_age_s, matters
from comppow.analysis.stitching.surroundings import around, find_rest
from comppow.analysis.stitching.tick_search import on_ticks
from comppow.analysis.stitching.timeline import CLASSES, IDLE, LEAD, TAIL, Timeline
from comppow.analysis.stitching.window_search import plausible_windows
from comppow.analysis.ticks import Floats

TRACED_UPDATES = 5.95
"""With this many updates in each execution, a sensor shows a kernel's outline even if it keeps step with it."""

_LEAST_ROUGHNESS = 0.03**2
_RIVAL_READINGS = 20_000
_PROBED_READINGS = 1000
_BLOCKS = 30
_PART = 250_000
"""Readings that are worked on together, which bounds the memory for a long log."""
_TICKED_READINGS = 500_000
"""The search for ticks takes about 15 s for this many. So long a log loses little by having its readings joined."""
_AGED_READINGS = range(20, 20_000)
"""How many readings the age of a counter's values is judged from."""
_BELOW_IDLE = 0.005
"""Of peak power: how far under idle power the gaps may seem to be."""
_COUNTER_ERROR, _AVERAGED_ERROR = 0.0025, 0.01
"""Of the value: power does not move in steps, and no sensor's window is quite a box behind a lag."""


class Assumption(Enum):
    """What may be taken for granted, where the readings alone do not settle a question."""

    IDLE_GAPS = auto()
    """The gaps between kernels draw the power that the log shows at rest."""
    LIKE_KERNELS = auto()
    """All the kernels of a class draw the same power, and so do all gaps."""


@dataclass(frozen=True)
class Estimate:
    """Questions by components, with 95% intervals."""

    power_w: Floats
    low_w: Floats
    high_w: Floats

    @property
    def half_w(self) -> Floats:
        return (self.high_w - self.low_w) / 2


class Recovery:
    """One set of readings, fitted to a timeline."""

    def __init__(
        self, timeline: Timeline, executions: Executions, readings: Readings, slack_s: float
    ) -> None:
        self._timeline = timeline
        rest = find_rest(timeline, readings)
        self.idle_gaps = rest.assumed if rest else None
        """The assumption to fall back on, where the log shows the GPU at rest."""
        readings = around(timeline, readings, rest, slack_s)
        self._run_start_s = executions.run_start_s
        prior = Prior.of(timeline)
        self._gap_floor_w = np.zeros(len(readings.components))
        if readings.counter:
            readings, responses = _counter_timing(timeline, prior, readings, slack_s)
        else:
            if rest:
                self._gap_floor_w = np.maximum(rest.lowest_w - _BELOW_IDLE * readings.power_w.max(axis=0), 0)
            responses = plausible_windows(
                timeline, executions, readings, float(self._gap_floor_w[0]), slack_s
            )
            probed = readings.telling(_PROBED_READINGS)
            responses = with_shape_known(timeline, executions, prior, probed, responses)
            prior = _as_rough_as_seen(timeline, executions, prior, probed, responses[0])
        self.readings, self.response = readings, responses[0]

        def pose(some: Readings, response: Response) -> Problem:
            parts = [some.take(slice(row, row + _PART)) for row in range(0, len(some), _PART)]
            design = [weights(timeline, part, response) for part in parts]
            return Problem(design, some, prior).reweighted()

        few = readings.telling(_RIVAL_READINGS)
        self._problems = [pose(few, response) for response in responses]
        self._whole = None if few is readings else pose(readings, self.response)
        self._solutions: dict[Assumption | None, tuple[Solution, list[Solution]]] = {}

    @property
    def hides_gaps(self) -> bool:
        return bool(self._timeline.hidden_s.any())

    def mean(self, time_s: Floats, assuming: Assumption | None = None) -> Estimate:
        """Mean power over each row of `time_s`, which holds a time for every level."""
        shares = self._timeline.as_fitted(time_s) / np.maximum(time_s.sum(axis=1, keepdims=True), 1e-300)
        if assuming is Assumption.LIKE_KERNELS:
            shares = shares @ self._by_class
        whole, rivals = self._solved(assuming)
        power_w, half_w = whole.mean(shares)
        values_w, halves_w = np.array([each.mean(shares) for each in rivals]).swapaxes(0, 1)
        # Rivals may be fitted to fewer readings, so only their differences from the best one carry over.
        values_w, halves_w = (
            power_w + values_w - values_w[0],
            half_w * halves_w / np.maximum(halves_w[0], 1e-12),
        )
        halves_w = np.hypot(
            halves_w, (_COUNTER_ERROR if self.readings.counter else _AVERAGED_ERROR) * power_w
        )
        return Estimate(power_w, (values_w - halves_w).min(axis=0), (values_w + halves_w).max(axis=0))

    @cached_property
    def _by_class(self) -> Floats:
        """Levels by class, with the time before and after the trace as two more."""
        kinds = self._timeline.kinds
        own = np.arange(len(kinds))
        return np.column_stack([*(kinds == name for name in CLASSES), own == LEAD, own == TAIL]).astype(
            np.float64
        )

    def _solved(self, assuming: Assumption | None) -> tuple[Solution, list[Solution]]:
        if assuming not in self._solutions:
            rivals = [self._solve(problem, assuming) for problem in self._problems]
            whole = rivals[0] if self._whole is None else self._solve(self._whole, assuming)
            self._solutions[assuming] = whole, rivals
        return self._solutions[assuming]

    def _solve(self, problem: Problem, assuming: Assumption | None) -> Solution:
        if assuming is Assumption.LIKE_KERNELS:
            gaps = (self._timeline.kinds == IDLE) @ self._by_class > 0
            problem = problem.merged(self._by_class, Prior.unrelated(gaps))
        return problem.solve(
            self._block(problem.readings),
            self._gap_floor_w,
            self.idle_gaps if assuming is Assumption.IDLE_GAPS else None,
        )

    def _block(self, readings: Readings) -> Indices:
        if self._run_start_s is not None and len(self._run_start_s) >= 8:
            return np.searchsorted(self._run_start_s[1:], readings.end_s)
        block = np.arange(len(readings))
        block *= min(_BLOCKS, len(readings))
        block //= len(readings)
        return block


def _counter_timing(
    timeline: Timeline, prior: Prior, readings: Readings, slack_s: float
) -> tuple[Readings, list[Response]]:
    """A counter's readings as they are best fitted, and its plausible clock offsets."""
    responses = plausible_offsets(timeline, prior, readings, slack_s)
    if not readings.stamp_error_s or len(readings) < _AGED_READINGS.start:
        return readings, responses

    def errors_w(some: Readings) -> Floats:
        return Problem(weights(timeline, some, responses[0]), some, prior).errors_w

    some = readings.take(slice(_AGED_READINGS.stop))
    mended, greatest_s = readings, greatest_age_s(some, errors_w(some))
    if not matters(readings, greatest_s):
        return readings, responses
    if len(readings) <= _TICKED_READINGS:
        mended = on_ticks(readings, errors_w(readings), greatest_s)
    if mended is readings:
        mended = aged(readings, greatest_s)
    return mended, plausible_offsets(timeline, prior, mended, slack_s)


def _as_rough_as_seen(
    timeline: Timeline, executions: Executions, prior: Prior, readings: Readings, best: Response
) -> Prior:
    """A kernel that is flat wherever a quick sensor reads it is about as flat between those places."""
    traced = executions.duration_s >= TRACED_UPDATES * max(readings.period_s, best.window_s + best.lag_s)
    binned = np.array([timeline.bins(group) > 1 for group in range(len(traced))])
    if not (traced & binned).any():
        return prior
    levels = Problem(weights(timeline, readings, best), readings, prior).rough_levels
    roughness = np.full(len(levels), ROUGHNESS)
    for group in np.flatnonzero(traced & binned):
        own = timeline.groups == group
        roughness[own] = np.clip(np.ptp(levels[own]) ** 2, _LEAST_ROUGHNESS, ROUGHNESS)
    return Prior.of(timeline, roughness)
