"""What a sweep without repeats says of its own noise: the scatter of its caps about a smooth curve.

The curve assumes only a shape. As a cap falls, time rises ever faster and power never rises. A knee fits that
shape exactly, so it is not taken for noise.
"""

import math
from dataclasses import replace
from heapq import nlargest
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from comppow.core.intervals import student_t
from comppow.core.setting import CAPS, Cap
from comppow.core.sweep import Choice
from comppow.models.binding import sound
from comppow.models.pooling import LEAST_DEGREES_OF_FREEDOM, Pool, Scatter, scaled

Array = NDArray[np.float64]

_LEAST_CAPS = 3
_MOST_KNOTS = 40
_SLOWEST = 1.3
"""Of the baseline's time. Deeper caps meet a device's floor and bend the other way, and no budget reaches them."""
_FREEDOM_PER_PARAMETER = 1.5
"""A shape-constrained fit chooses its knots, which costs more than one degree each (Meyer and Woodroofe, 2000)."""
_EXACT = 1e-6
_COLD = 0.03
"""A baseline so much slower than the mildest cap, and beyond the noise, was disturbed. No cap gains so much."""
_CUT_SHORT = 0.7
"""Of the usual time. In the public sweeps, noise makes no cap seem more than 24% faster."""
_THROTTLED = 0.97
"""A GPU under this share of the clock that it may reach is at a limit, where a cap can steady it."""


def with_trend(pool: Pool) -> Pool:
    """Add the noise that the curve shows, and mend a lone baseline that lies far above it.

    Runs that were cut short are left out first. That is all for a pool that knows its noise, or has too few caps
    along one knob.
    """
    if cut_short := tuple(each for each in pool.measurements if _was_cut_short(each, pool)):
        pool = replace(pool.only(pool.measurements.keys() - cut_short), cut_short=cut_short)
    if len(pool.measurements) <= _LEAST_CAPS or any(
        each.time_interval_s for each in pool.measurements.values()
    ):
        return pool
    cap, choices = _longest_series(sound(pool))
    if len(choices) < _LEAST_CAPS:
        return pool
    levels = np.array([getattr(each.setting, cap) for each in choices], float)
    time_s, power_w = np.array(
        [(pool.measurements[each].time_s, pool.measurements[each].power_w) for each in choices]
    ).T
    smooth_s, parameters = _convex_falling(levels, time_s)
    smooth_j = smooth_s * _rising(power_w)
    scatter = None
    if len(choices) - parameters > LEAST_DEGREES_OF_FREEDOM:
        freedom = max(len(choices) - _FREEDOM_PER_PARAMETER * parameters, LEAST_DEGREES_OF_FREEDOM)
        time_margin, energy_margin = (
            student_t(freedom) * math.sqrt(np.sum(np.log(ratios) ** 2) / freedom)
            for ratios in (time_s / smooth_s, time_s * power_w / smooth_j)
        )
        if max(time_margin, energy_margin) > _EXACT:
            curve = dict(zip(choices, zip(smooth_s.tolist(), smooth_j.tolist(), strict=True), strict=True))
            scatter = Scatter(time_margin, energy_margin, curve)
    pool = replace(pool, scatter=scatter)
    # With too few caps to size the noise, they must at least agree among themselves.
    doubt = scatter.time_margin if scatter else 2 * float(np.abs(np.log(time_s / smooth_s)).max())
    if pool.base.time_s > smooth_s[-1] * (1 + _COLD + doubt) and not _throttles(pool, cap, levels[-1]):
        return _with_baseline_on_curve(pool, cap, levels, smooth_s)
    return pool


def _was_cut_short(choice: Choice, pool: Pool) -> bool:
    """Whether a cap seems far faster than the baseline, which may be cold, and than the mildest other caps too."""
    time_s = pool.measurements[choice].time_s
    if time_s >= _CUT_SHORT * pool.base.time_s or not set(choice.changes(pool.baseline)) <= set(CAPS):
        return False
    others = [each for each in pool.measurements if each != choice]
    mildest = nlargest(3, others, key=lambda each: [getattr(each.setting, cap) or math.inf for cap in CAPS])
    return time_s < _CUT_SHORT * median_low(pool.measurements[each].time_s for each in mildest)


def _longest_series(pool: Pool) -> tuple[Cap, list[Choice]]:
    """The cap that was most often changed alone, and those choices from the lowest up."""
    near = [
        choice for choice, each in pool.measurements.items() if each.time_s <= _SLOWEST * pool.base.time_s
    ]
    series = {cap: [each for each in near if each.changes(pool.baseline) == (cap,)] for cap in CAPS}
    cap = max(series, key=lambda each: len(series[each]))
    capped = [each for each in series[cap] if getattr(each.setting, cap)]
    return cap, sorted(capped, key=lambda each: getattr(each.setting, cap))


def _convex_falling(levels: Array, values: Array) -> tuple[Array, int]:
    """The convex curve that never rises and has the least relative error, and its count of parameters."""
    from scipy.optimize import nnls

    knots = np.unique(np.quantile(levels[1:], np.linspace(0, 1, _MOST_KNOTS), method="nearest"))
    hinges = np.maximum(knots - levels[:, None], 0) / levels[-1]
    basis = np.column_stack([np.ones(len(levels)), hinges]) * values[-1]
    weights, _ = nnls(basis / values[:, None], np.ones(len(levels)), maxiter=100 * _MOST_KNOTS)
    return np.maximum(basis @ weights, values.min() / 2), int(np.count_nonzero(weights > _EXACT))


def _rising(values: Array) -> Array:
    from scipy.optimize import isotonic_regression

    return np.exp(isotonic_regression(np.log(values)).x)


def _throttles(pool: Pool, cap: Cap, mildest: float) -> bool:
    allowed_mhz = pool.baseline.setting.clock_mhz or (mildest if cap == "clock_mhz" else 0)
    return (pool.base.achieved_clock_mhz or math.inf) < _THROTTLED * allowed_mhz


def _with_baseline_on_curve(pool: Pool, cap: Cap, levels: Array, smooth_s: Array) -> Pool:
    """Carry the curve straight on to the baseline. A convex curve lies above that line, so no cap is flattered."""
    base = pool.base
    unbound = base.achieved_clock_mhz if cap == "clock_mhz" else base.power_w
    step = levels[-1] - levels[-2]
    level = getattr(pool.baseline.setting, cap) or unbound or levels[-1] + step
    expected_s = smooth_s[-1] - (smooth_s[-2] - smooth_s[-1]) / step * max(level - levels[-1], 0)
    # No job gains more from a higher cap than in proportion to it.
    factor = float(max(expected_s, smooth_s[-1] * min(levels[-1] / level, 1))) / base.time_s
    measurements = {**pool.measurements, pool.baseline: scaled(base, factor, factor)}
    return replace(pool, measurements=measurements, baseline_excess=1 / factor - 1)
