"""How far a sensor's power readings trail its energy counter."""

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

from comppow.analysis.energy import series
from comppow.core import signals
from comppow.core.units import NS_PER_S

_WINDOW_S = 0.5
"""Several lags long, so that a counter's rounding in time matters little."""
_LEAST_SWING = 0.1
"""Of mean power. A steady load shows no lag."""


def spot_lag_s(samples: pd.DataFrame) -> float | None:
    """The time constant of the readings' lag, or their mean delay if it has another form.

    Through a first-order lag, true power is `spot + lag * d(spot)/dt`. So over any window the counter rises by the
    readings' integral plus `lag` times their change, and a regression over windows gives the lag whatever the gain.
    """
    spot_ns, spot_w = series(samples, signals.power(signals.TOTAL))
    counter_ns, counter_j = series(samples, signals.energy(signals.TOTAL))
    if len(spot_ns) < 2 or len(counter_ns) < 2:
        return None
    spot_s = (spot_ns - spot_ns[0]) / NS_PER_S
    # A counter's value is true when it is first seen, and stale after that.
    fresh = np.diff(counter_j, prepend=counter_j[0]) != 0
    time_s = (counter_ns[fresh] - spot_ns[0]) / NS_PER_S
    ends = np.searchsorted(time_s, time_s + _WINDOW_S)
    starts = np.flatnonzero(ends < len(time_s))
    summed_j = np.interp(time_s, spot_s, cumulative_trapezoid(spot_w, spot_s, initial=0))
    levels = np.column_stack([summed_j, np.interp(time_s, spot_s, spot_w), counter_j[fresh]])
    rises = levels[ends[starts]] - levels[starts]
    if len(rises) < 2 or np.abs(rises[:, 1]).max() <= _LEAST_SWING * spot_w.mean():
        return None
    (gain, scaled_lag_s), *_ = np.linalg.lstsq(rises[:, :2], rises[:, 2], rcond=None)
    return max(float(scaled_lag_s / gain), 0.0) if gain > 0 else None
