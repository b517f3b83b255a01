"""Answers questions about mean power, over every sensor response that the readings allow."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from comppow.analysis.stitching.executions import Executions, Indices
from comppow.analysis.stitching.least_squares import ROUGHNESS, IdleGaps, Prior, Problem, Solution
from comppow.analysis.stitching.offset_search import plausible_offsets
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.response import Response, weights
from comppow.analysis.stitching.timeline import Timeline
from comppow.analysis.stitching.window_search import plausible_windows
from comppow.analysis.ticks import Floats

TRACED_UPDATES = 5.95
"""With this many updates in each execution, a sensor shows a kernel's outline even if it keeps step with it."""

_LEAST_ROUGHNESS = 0.03**2
_RIVAL_READINGS = 20_000
_PROBED_READINGS = 1000
_BLOCKS = 30
_RESTING = 0.3
"""Of the way from idle to peak power."""
_STEADY = 0.02
"""Of the mean, as a standard deviation: a sensor's noise, and not the job's phases."""
_FEW_READINGS = 20
_GAP_ALLOWANCE_W, _GAP_ALLOWANCE = 30.0, 0.3
"""A GPU keeps its clock up between kernels: an RTX 3090 draws 30 W over idle for 2 s after one."""
_BELOW_IDLE = 0.005
"""Of peak power: how far under idle power the gaps may seem to be."""
_COUNTER_ERROR, _AVERAGED_ERROR = 0.0025, 0.01
"""Of the value: power does not move in steps, and no sensor's window is quite a box behind a lag."""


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
        self._idle_w = _idle_w(timeline, readings)
        self.readings = readings = _around(timeline, readings, self._idle_w, slack_s)
        self._run_start_s = executions.run_start_s
        prior = Prior.of(timeline)
        self._gap_floor_w = np.zeros(len(readings.components))
        if readings.counter:
            responses = plausible_offsets(timeline, prior, readings, slack_s)
        else:
            if self._idle_w is not None:
                self._gap_floor_w = np.maximum(self._idle_w - _BELOW_IDLE * readings.power_w.max(axis=0), 0)
            responses = plausible_windows(
                timeline, executions, readings, float(self._gap_floor_w[0]), slack_s
            )
        self.response = responses[0]
        if not readings.counter:
            probed = readings.telling(_PROBED_READINGS)
            responses += _overlooked(timeline, prior, probed, self.response)
            prior = _as_rough_as_seen(timeline, executions, prior, probed, self.response)

        def pose(some: Readings, response: Response) -> tuple[Problem, Indices]:
            return Problem(weights(timeline, some, response), some, prior).reweighted(), self._block(some)

        few = readings.telling(_RIVAL_READINGS)
        self._problems = [pose(few, response) for response in responses]
        self._whole = None if few is readings else pose(readings, self.response)
        self._solutions: dict[bool, tuple[Solution, list[Solution]]] = {}

    @cached_property
    def idle_gaps(self) -> IdleGaps | None:
        """The assumption to fall back on, where the log shows the GPU at rest."""
        if self._idle_w is None:
            return None
        share = max(_GAP_ALLOWANCE, _GAP_ALLOWANCE_W / max(self._idle_w[0], _GAP_ALLOWANCE_W))
        return IdleGaps(self._idle_w, share * self._idle_w)

    @property
    def hides_gaps(self) -> bool:
        return bool(self._timeline.hidden_s.any())

    def mean(self, time_s: Floats, *, assume_idle_gaps: bool = False) -> Estimate:
        """Mean power over each row of `time_s`, which holds a time for every level."""
        shares = self._timeline.as_fitted(time_s) / np.maximum(time_s.sum(axis=1, keepdims=True), 1e-300)
        whole, rivals = self._solved(assume_idle_gaps)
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

    def _solved(self, assume_idle_gaps: bool) -> tuple[Solution, list[Solution]]:
        if assume_idle_gaps not in self._solutions:
            idle = self.idle_gaps if assume_idle_gaps else None
            rivals = [problem.solve(block, self._gap_floor_w, idle) for problem, block in self._problems]
            whole = rivals[0]
            if self._whole is not None:
                problem, block = self._whole
                whole = problem.solve(block, self._gap_floor_w, idle)
            self._solutions[assume_idle_gaps] = whole, rivals
        return self._solutions[assume_idle_gaps]

    def _block(self, readings: Readings) -> Indices:
        if self._run_start_s is not None and len(self._run_start_s) >= 8:
            return np.searchsorted(self._run_start_s[1:], readings.end_s)
        return np.arange(len(readings)) * min(_BLOCKS, len(readings)) // len(readings)


def _around(timeline: Timeline, readings: Readings, idle_w: Floats | None, slack_s: float) -> Readings:
    """The readings during the trace, and for a while on each side where one level of power explains them."""
    margin_s = slack_s + max(1.5 * (not readings.counter), 10 * readings.period_s)
    bounds_s = timeline.edges_s[[0, 0, -1, -1]] + [-margin_s, 0, readings.period_s, 2 * margin_s]
    early, first, last, late = np.searchsorted(readings.end_s, bounds_s)
    power_w = readings.power_w[:, 0]
    if last - first < _FEW_READINGS:
        return readings.take(slice(early, late))
    resting_w = 0.0 if idle_w is None else idle_w[0] + _RESTING * (power_w[first:last].max() - idle_w[0])
    # A long window takes its time to fall, so only the later half of the tail shows whether the GPU rests.
    sides = power_w[early:first], power_w[(last + late) // 2 : late]
    before, after = (_is_one_level(side, resting_w) for side in sides)
    return readings.take(slice(early if before else first, late if after else last))


def _is_one_level(power_w: Floats, resting_w: float) -> bool:
    """Whether the GPU rests, or the job runs on untraced at a steady power."""
    if np.count_nonzero(power_w < resting_w) >= 0.9 * len(power_w):
        return True
    return bool(power_w.std() < _STEADY * power_w.mean())


def _overlooked(timeline: Timeline, prior: Prior, readings: Readings, best: Response) -> list[Response]:
    """The window search knows a kernel's shape only roughly. A response that suits the whole shape is a rival."""

    def misfit(response: Response) -> float:
        return Problem(weights(timeline, readings, response), readings, prior).misfit

    blur_s = best.window_s + best.lag_s
    delays_s = {0.0, best.delay_s / 2, best.delay_s, best.delay_s + blur_s / 2}
    rival = min(
        (Response(each, blur_s / parts) for each in sorted(delays_s) for parts in (1, 2, 4)), key=misfit
    )
    return [rival] if misfit(rival) < misfit(best) / 2 else []


def _as_rough_as_seen(
    timeline: Timeline, executions: Executions, prior: Prior, readings: Readings, best: Response
) -> Prior:
    """A kernel that is flat wherever a quick sensor reads it is about as flat between those places."""
    traced = executions.duration_s >= TRACED_UPDATES * max(readings.period_s, best.window_s + best.lag_s)
    binned = np.bincount(timeline.groups[timeline.groups >= 0]) > 1
    if not (traced & binned).any():
        return prior
    levels = Problem(weights(timeline, readings, best), readings, prior).rough_levels
    roughness = np.full(len(levels), ROUGHNESS)
    for group in np.flatnonzero(traced & binned):
        own = timeline.groups == group
        roughness[own] = np.clip(np.ptp(levels[own]) ** 2, _LEAST_ROUGHNESS, ROUGHNESS)
    return Prior.of(timeline, roughness)


def _idle_w(timeline: Timeline, readings: Readings) -> Floats | None:
    """Power at rest. A trace often covers only a few steps of a job, and then the log may never show it."""
    first, last = np.searchsorted(readings.end_s, timeline.edges_s[[0, -1]])
    during_w = readings.power_w[first : last + 1, 0]
    sides = [side for side in (readings.power_w[:first], readings.power_w[last + 1 :]) if len(side) >= 3]
    if not sides or not len(during_w):
        return None
    idle_w = min((np.median(side, axis=0) for side in sides), key=lambda each: each[0])
    low_w, high_w = np.quantile(during_w, [0.1, 0.98])
    return np.asarray(idle_w) if idle_w[0] < min(low_w + 0.03 * high_w, 0.85 * high_w) else None
