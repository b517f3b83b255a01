"""Fits an averaging sensor's window, delay and lag, and finds the rivals that fit about as well.

On a periodic load a longer window and a larger swing give the same readings, so one best fit proves little.
"""

from typing import NamedTuple

import numpy as np

from comppow.analysis.stitching.executions import Executions, Indices
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.response import Response
from comppow.analysis.stitching.sketch import Sketch
from comppow.analysis.stitching.timeline import Timeline
from comppow.analysis.ticks import Floats

_MAX_WINDOW_S = 1.2
_MAX_DELAY_S = 0.25
_MAX_SKEW_S = 0.8
"""Clocks that differ by more than this are aligned on import."""
_POOR_FIT = 0.04
"""Of the readings' swing, as a root mean square."""
_MAX_LAG_S = 1.5
_QUERY_S = 0.02
_KERNEL_PARTS = 4
_CLEARLY = 0.7
"""Of a misfit: how far another model must bring it down to be preferred."""
_BLIND = 0.25
"""Of the readings' swing."""
_STEP = 0.06
"""Between the shifts of the first grid: of the shift itself, or of half the update period if that is more."""
_LAG_STEP = 1.0
_MAX_SHIFTS = 110
_MAX_STRIDES = 8
_NEAR_CHI_SQUARE = 12
_MAX_INDEPENDENT = 100
_MAX_MAGNIFIED = 30
_MISMATCH = 0.003
"""Of peak power: how far real readings stray from any such model."""


class _Tried(NamedTuple):
    delay_s: Floats
    window_s: Floats
    lag_s: Floats
    misfit: Floats
    low_w: Floats
    high_w: Floats

    def response(self, index: int) -> Response:
        return Response(float(self.delay_s[index]), float(self.window_s[index]), float(self.lag_s[index]))


def plausible_windows(
    timeline: Timeline, executions: Executions, readings: Readings, gap_floor_w: float, slack_s: float
) -> list[Response]:
    """The response that fits best, then those near it that lead to the most different answers."""
    starts_s = executions.start_s[executions.members[0]]
    earliest_s = -_earliest_s(readings) - slack_s
    latest_s = max(_MAX_DELAY_S, 2 * readings.period_s) + slack_s

    def attempt(parts: int, delays_s: tuple[float, float]) -> _Search:
        return _Search(timeline, readings, gap_floor_w, delays_s, parts, starts_s)

    def flat_or_shaped(flat: _Search) -> _Search:
        """A kernel is taken to be flat only if the sensor was sharp enough to have shown otherwise."""
        if timeline.bins(0) == 1:
            return flat
        shaped = attempt(_KERNEL_PARTS, flat.delays_s)
        _, window_s, lag_s = flat.best
        blurred = window_s + lag_s > 1.25 * executions.duration_s[0]
        return shaped if blurred or shaped.misfit < _CLEARLY * flat.misfit else flat

    flat = attempt(1, (earliest_s, latest_s))
    searches = [flat_or_shaped(flat)]
    if min(each.best.delay_s for each in (flat, *searches)) < earliest_s / 2:
        # The readings seem to come before the load: the log's clock is behind, or the kernel starts strong.
        early = attempt(1, (earliest_s - _MAX_DELAY_S, earliest_s / 2))
        if early.misfit < _CLEARLY * searches[0].misfit:
            searches = [flat_or_shaped(early)]
        elif _CLEARLY * early.misfit < searches[0].misfit and searches[0] is not flat:
            searches = sorted([*searches, early], key=lambda each: each.misfit)
    if searches[0].fits_poorly:
        # The clocks may be further apart, and a fit a few cycles off takes the kernel for its gaps.
        reaches_s = (earliest_s - _MAX_SKEW_S, earliest_s / 2), (latest_s / 2, latest_s + _MAX_SKEW_S)
        far = min((attempt(1, each) for each in reaches_s), key=lambda each: each.misfit)
        if far.misfit < _CLEARLY**2 * searches[0].misfit:
            searches = [flat_or_shaped(far)]
        elif far.misfit < _CLEARLY * searches[0].misfit:
            searches = [flat_or_shaped(far), *searches]
    searches[0].follow_valleys()
    return [*searches[0].extremes(), *(each.best for each in searches[1:])]


def _earliest_s(readings: Readings) -> float:
    """A reading cannot know the future, but its stamp may be cut to whole seconds or precede its query."""
    poll_s = readings.stamp_error_s
    if poll_s > 0.4:
        return poll_s
    placed_between_rows = readings.period_s > poll_s
    return max(min(poll_s, _QUERY_S), poll_s / 2 * placed_between_rows)


class _Search:
    """Each try is a set of shifts back in time, and every pair of them is a window."""

    def __init__(
        self,
        timeline: Timeline,
        readings: Readings,
        gap_floor_w: float,
        delays_s: tuple[float, float],
        parts: int,
        starts_s: Floats,
    ) -> None:
        period_s = readings.period_s
        during = (readings.end_s > timeline.edges_s[0]) & (readings.end_s < timeline.edges_s[-1] + period_s)
        self._sketch = Sketch(timeline, readings, gap_floor_w, parts)
        self._swing_w = float(np.ptp(readings.power_w[:, 0]))
        self._sees_an_end = np.count_nonzero(~during) > 2
        self._independent = int(np.clip(during.sum() - 6, 2, _MAX_INDEPENDENT))
        mismatch_w = _MISMATCH * readings.power_w[:, 0].max()
        self._least_misfit = min(during.sum(), len(self._sketch)) * mismatch_w**2
        self._knee_s, self._lag_knee_s = period_s / 2, period_s / 16
        self.delays_s = delays_s
        self._windows_s = (period_s / 50, max(_MAX_WINDOW_S, 1.2 * period_s))
        low, high = np.arcsinh(
            np.array([self.delays_s[0], self.delays_s[1] + self._windows_s[1]]) / self._knee_s
        )
        shifts_s = self._knee_s * np.sinh(np.linspace(low, high, min(int((high - low) / _STEP), _MAX_SHIFTS)))
        self._tried = _Tried(*np.empty((6, 0)))
        for rung in np.arange(0, np.arcsinh(_MAX_LAG_S / self._lag_knee_s), _LAG_STEP):
            self._try(shifts_s, self._lag_knee_s * np.sinh(rung))

        for scale, count in ((1.0, 10), (0.5, 6), (0.25, 3)):
            for response in self._leaders()[:count]:
                self._refine(response, scale)
        if len(starts_s) > 2:
            cycle_s = float(starts_s[-1] - starts_s[0]) / (len(starts_s) - 1)
            self._try_aliases(cycle_s)
            self._try_blind_windows(cycle_s)

    @property
    def misfit(self) -> float:
        return float(self._tried.misfit.min() + self._least_misfit)

    @property
    def fits_poorly(self) -> bool:
        return self.misfit > len(self._sketch) * (_POOR_FIT * self._swing_w) ** 2

    @property
    def best(self) -> Response:
        return self._tried.response(int(np.argmin(self._tried.misfit)))

    def follow_valleys(self) -> None:
        """Good fits lie along narrow valleys, so each end of the best one is followed until it stops moving."""
        followed: set[Response] = set()
        for _ in range(_MAX_STRIDES):
            for response in sorted(set(self.extremes()[:3]) - followed):
                followed.add(response)
                for scale in (0.4, 0.1):
                    self._refine(response, scale)

    def _try_aliases(self, cycle_s: float) -> None:
        """Windows that differ by a cycle, or add up to one, show a periodic load with the same outline."""
        delay_s, window_s, lag_s = self.best
        rest_s = window_s % cycle_s
        for alias_s in (rest_s, cycle_s - rest_s, cycle_s + rest_s, 2 * cycle_s - rest_s):
            # Past a whole cycle the outline is upside down, unless the window moves by half of one.
            turned_s = cycle_s / 2 * (alias_s // cycle_s - window_s // cycle_s)
            moved_s = delay_s + (window_s - alias_s) / 2 + turned_s
            moved_s = self.delays_s[0] + (moved_s - self.delays_s[0]) % cycle_s
            for scale in (0.25, 0.05):
                self._refine(Response(moved_s, alias_s, lag_s), scale)

    def _try_blind_windows(self, cycle_s: float) -> None:
        """A window of whole cycles sees no swing at all. Such a minimum is too narrow for any grid to find."""
        best = self.best
        cycles = max(1, round((best.window_s + 2 * best.lag_s) / cycle_s))
        delays_s = np.linspace(*self.delays_s, 40)
        for count in {1, max(1, cycles - 1), cycles, cycles + 1}:
            if count * cycle_s <= self._windows_s[1]:
                shifts_s = np.append(delays_s, delays_s + count * cycle_s)
                for lag_s in {0.0, best.lag_s}:
                    self._fit(
                        shifts_s, np.arange(len(delays_s)), len(delays_s) + np.arange(len(delays_s)), lag_s
                    )

    def _leaders(self) -> list[Response]:
        """The best fit in each band of window and lag, so that no narrow minimum is lost to a broad one."""
        tried = self._tried
        order = np.argsort(tried.misfit)
        window = np.round(np.arcsinh(tried.window_s[order] / self._knee_s) / (3 * _STEP))
        lagging = tried.lag_s[order] > tried.window_s[order] / 4
        firsts = np.sort(np.unique(2 * window + lagging, return_index=True)[1])
        return [tried.response(index) for index in order[firsts]]

    def extremes(self) -> list[Response]:
        tried = self._tried
        best = int(np.argmin(tried.misfit))
        # A sensor that would be blind to the answer must be ruled out by more than the few readings at the ends.
        blind = tried.high_w - tried.low_w > _BLIND * self._swing_w
        allowed = self.misfit * _NEAR_CHI_SQUARE / self._independent + blind * (_BLIND * self._swing_w) ** 2
        # A much larger swing magnifies whatever the model gets wrong about the load, which is no evidence against it.
        swing_w = np.abs(tried.low_w + tried.high_w)
        magnified = np.clip((swing_w / max(swing_w[best], 1e-9)) ** 2 - 2, 0, _MAX_MAGNIFIED)
        allowed += magnified * (
            min(tried.misfit[best], self._least_misfit) if self._sees_an_end else self.misfit
        )
        near = np.flatnonzero(tried.misfit <= tried.misfit[best] + allowed)
        centre_s = tried.delay_s + tried.window_s / 2 + tried.lag_s
        figures = (-tried.low_w, tried.high_w, tried.window_s + tried.lag_s, centre_s, -centre_s)
        chosen = dict.fromkeys([best, *(near[np.argmax(figure[near])] for figure in figures)])
        return [tried.response(index) for index in chosen]

    def _refine(self, around: Response, scale: float) -> None:
        ends_s = np.array([[around.delay_s], [around.delay_s + around.window_s]])
        shifts_s = ends_s + scale * _STEP * np.hypot(ends_s, self._knee_s) * np.linspace(-2, 2, 9)
        rungs = np.arcsinh(around.lag_s / self._lag_knee_s) + scale * _LAG_STEP / 2 * np.array([-1, 0, 1])
        for lag_s in np.unique(np.clip(self._lag_knee_s * np.sinh(rungs), 0, _MAX_LAG_S)):
            # A longer lag delays the readings too, unless it is long beside the load's own changes.
            moved_s = (around.lag_s - lag_s) * np.array([0, 1])[:, None, None]
            self._try(np.unique(np.maximum(shifts_s + moved_s, self.delays_s[0])), lag_s)

    def _try(self, shifts_s: Floats, lag_s: float) -> None:
        near, far = np.triu_indices(len(shifts_s), 1)
        window_s = shifts_s[far] - shifts_s[near]
        allowed = (shifts_s[near] <= self.delays_s[1]) & (window_s >= self._windows_s[0])
        allowed &= window_s <= self._windows_s[1]
        if allowed.any():
            self._fit(shifts_s, near[allowed], far[allowed], lag_s)

    def _fit(self, shifts_s: Floats, near: Indices, far: Indices, lag_s: float) -> None:
        responses = (shifts_s[near], shifts_s[far] - shifts_s[near], np.full(len(near), lag_s))
        self._tried = _Tried(
            *map(np.append, self._tried, (*responses, *self._sketch.fit(shifts_s, near, far, lag_s)))
        )
