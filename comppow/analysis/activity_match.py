"""Finds where in a power log a kernel trace belongs, from how power follows activity.

A trace is usually a window within a job, so what the GPU did outside it is unknown. The log's rise and fall at the
trace's ends count as evidence only where the log rests on both sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft

from comppow.analysis import energy
from comppow.analysis.ticks import Floats
from comppow.core import signals

_MAX_CELLS = 2**19
_MIN_READINGS = 8
_MAX_SWING = 1.5
"""Of peak power. Work cannot add more than all of a GPU's power, though a slow sensor may miss the peak."""
_RESTING = 0.3
"""Of the way from the lowest power beside the trace to its peak. A GPU keeps its clock up for a while after work."""
_RESTING_SHARE = 0.9
"""Of the readings beside a trace. The rest allow for noise, and for a sensor's slow fall."""


@dataclass(frozen=True)
class Activity:
    """One GPU's fresh power readings, and the spans in which it was busy, each on its own clock."""

    time_s: Floats
    power_w: Floats
    period_s: float
    start_s: Floats
    end_s: Floats

    def busy_s(self, until_s: Floats) -> Floats:
        """The time spent busy up to each of `until_s`."""
        lengths = self.end_s - self.start_s
        done = np.cumsum(lengths)
        edges = np.column_stack([self.start_s, self.end_s]).ravel()
        return np.asarray(np.interp(until_s, edges, np.column_stack([done - lengths, done]).ravel()))


@dataclass(frozen=True)
class Match:
    """What to add to the readings' times, and how far away offsets that fit about as well reach."""

    offset_s: float
    uncertainty_s: float
    correlation: float
    readings: int
    """How many independent readings it rests on."""
    swing_w: float
    """Power when busy less power when idle, by regression."""
    whole: bool
    """Whether the GPU was taken to rest on both sides of the trace."""
    window_s: float
    """What the sensor was taken to average over."""

    @property
    def convincing(self) -> bool:
        """Whether the correlation is high, and six standard errors from none: very many offsets are tried."""
        return bool(self.correlation > 0.5 and np.arctanh(self.correlation) * np.sqrt(self.readings - 3) > 6)


def components_by_lead(samples: pd.DataFrame) -> list[str]:
    """The components, led by the one that follows the kernels best: the total, or the rail that swings most."""
    components = list(signals.components_in(samples.columns))
    if signals.TOTAL in components:
        return components
    swings_w = {each: energy.power_w(samples, each)[1] for each in components}
    return sorted(components, key=lambda each: -swings_w[each].std() if len(swings_w[each]) else 0)


def best_match(
    activities: Sequence[Activity], low_s: float, high_s: float, stated_s: float | None = None
) -> Match:
    """Find the offset in a range at which power best follows activity, over all GPUs.

    `stated_s` is the offset that the files' own stamps give. Work that the log shows there may be the trace's.
    """
    offsets, step_s = _grid(activities, low_s, high_s)
    matches = []
    for window_s in _windows_s(activities, step_s):
        matches.append(_match(activities, offsets, step_s, window_s, 0.0))
        whole = _match(activities, offsets, step_s, window_s, _margin_s(activities))
        if all(_stands_alone(each, whole, _margin_s(activities), stated_s) for each in activities):
            matches.append(whole)
    match = max(matches, key=_strength)
    narrowed_s = 2 * match.uncertainty_s
    coarse = step_s > min(each.period_s for each in activities)
    if coarse and match.convincing and 2 * narrowed_s + 2 * _span_s(activities) < (high_s - low_s) / 2:
        return best_match(activities, match.offset_s - narrowed_s, match.offset_s + narrowed_s, stated_s)
    return match


def support(activities: Sequence[Activity], stated_s: float, reach_s: float) -> Match:
    """The most that can be said for a stated offset, whether the GPU rested around the trace or ran on."""
    offsets, step_s = _grid(activities, stated_s - reach_s, stated_s + reach_s)
    matches = [
        _match(activities, offsets, step_s, window_s, margin_s)
        for window_s in _windows_s(activities, step_s)
        for margin_s in (0.0, _margin_s(activities))
    ]
    return max(matches, key=_strength)


def _span_s(activities: Sequence[Activity]) -> float:
    return float(max(each.end_s[-1] - each.start_s[0] for each in activities))


def _margin_s(activities: Sequence[Activity]) -> float:
    return max(_span_s(activities) / 4, 10 * min(each.period_s for each in activities))


def _grid(activities: Sequence[Activity], low_s: float, high_s: float) -> tuple[Floats, float]:
    period_s = min(each.period_s for each in activities)
    step_s = max(period_s / 20, (high_s - low_s + 2 * _span_s(activities)) / _MAX_CELLS)
    return low_s + step_s * np.arange(int((high_s - low_s) / step_s) + 1, dtype=np.float64), step_s


def _windows_s(activities: Sequence[Activity], step_s: float) -> set[float]:
    """NVIDIA's sensors average over a quarter of their period, all of it, or one second."""
    period_s = min(each.period_s for each in activities)
    return {max(step_s, each) for each in (period_s / 4, period_s, max(period_s, 1.0))}


def _strength(match: Match) -> tuple[bool, float]:
    return match.convincing, float(np.arctanh(match.correlation) * min(match.readings, 200) ** 0.5)


def _stands_alone(activity: Activity, match: Match, margin_s: float, stated_s: float | None) -> bool:
    """Whether the log rests before and after the matched trace, as far as where its own stamps put it."""
    opens_s, closes_s = (
        activity.start_s[0] - match.offset_s,
        activity.end_s[-1] - match.offset_s + match.window_s,
    )
    moved_s = 0.0 if stated_s is None else match.offset_s - stated_s
    bounds_s = [opens_s - max(margin_s, -moved_s), opens_s, closes_s, closes_s + max(margin_s, moved_s)]
    early, first, last, late = np.searchsorted(activity.time_s, bounds_s)
    sides_w = [side for side in (activity.power_w[early:first], activity.power_w[last:late]) if len(side)]
    if not sides_w or first == last:
        return False
    idle_w = min(np.median(side) for side in sides_w)
    resting_w = idle_w + _RESTING * (np.quantile(activity.power_w[first:last], 0.98) - idle_w)
    return all(np.mean(side < resting_w) >= _RESTING_SHARE for side in sides_w)


def _match(
    activities: Sequence[Activity], offsets: Floats, step_s: float, window_s: float, margin_s: float
) -> Match:
    count, cross, busy, power = sum(
        _moments(each, offsets, step_s, window_s, margin_s) for each in activities
    )  # type: ignore[misc]
    usable = (count >= max(_MIN_READINGS, count.max() / 2)) & (busy > 1e-6 * count) & (power > 1e-4 * count)
    swing_w = cross / np.where(usable, busy, 1)
    usable &= swing_w < _MAX_SWING * max(each.power_w.max() for each in activities)
    correlation = np.where(usable, cross / np.sqrt(np.where(usable, busy * power, 1)), 0).clip(0, 0.9999)
    best = int(np.argmax(correlation))
    unexplained = 1 - correlation**2
    rivals = offsets[unexplained <= unexplained[best] * (1 + max(0.1, 10 / max(count[best], 1)))]
    reach_s = float(np.abs(rivals - offsets[best]).max())
    # The sensor's own delay cannot be told from an offset here.
    blur_s = max(window_s, 2 * step_s, *(each.period_s for each in activities))
    readings = count[best]
    if not margin_s:
        readings *= min(1.0, min(each.period_s for each in activities) / window_s)
    return Match(
        offset_s=float(offsets[best]),
        uncertainty_s=reach_s + blur_s,
        correlation=float(correlation[best]),
        readings=max(3, int(readings)),
        swing_w=float(swing_w[best]),
        whole=margin_s > 0,
        window_s=window_s,
    )


def _moments(activity: Activity, offsets: Floats, step_s: float, window_s: float, margin_s: float) -> Floats:
    """For each offset: the readings beside the trace, their covariance with activity, and both variances.

    The GPU is taken to rest for `margin_s` on each side. With no margin, a window must lie wholly within the trace.
    """
    first_s = activity.start_s[0] - margin_s if margin_s else activity.start_s[0] + window_s
    cell_s = np.arange(first_s, activity.end_s[-1] + margin_s + step_s, step_s)
    if not len(cell_s):
        return np.zeros((4, len(offsets)))
    busy = (activity.busy_s(cell_s) - activity.busy_s(cell_s - window_s)) / window_s
    cells = len(cell_s) + len(offsets) - 1
    cell = np.round((activity.time_s + offsets[-1] - cell_s[0]) / step_s)
    inside = (cell >= 0) & (cell < cells)
    power_w = activity.power_w[inside] - activity.power_w.mean()
    size = fft.next_fast_len(cells, real=True)
    seen, first, second = (
        fft.rfft(np.bincount(cell[inside].astype(np.intp), power_w**order, cells), size) for order in range(3)
    )
    span, linear, square = (fft.rfft(busy**order, size).conj() for order in range(3))

    def slide(log: np.ndarray, trace: np.ndarray) -> Floats:
        return np.asarray(fft.irfft(log * trace, size)[: len(offsets)][::-1], np.float64)

    count = np.round(slide(seen, span))
    sum_busy, sum_power, divisor = slide(seen, linear), slide(first, span), np.maximum(count, 1)
    return np.array(
        [
            count,
            slide(first, linear) - sum_busy * sum_power / divisor,
            slide(seen, square) - sum_busy**2 / divisor,
            slide(second, span) - sum_power**2 / divisor,
        ]
    )
