"""Measures jostling, from readings at the power limit and from the profile of two operators at once."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.energy import power_w
from comppow.core.jostling import Jostling, OverlapShift
from comppow.core.profile import KernelProfile
from comppow.core.signals import DIES, IOD, TOTAL, XCD
from comppow.core.units import NS_PER_S

_NEAR_LIMIT = 0.95
"""Of the power limit. A power manager that holds the limit hunts around it by a few percent."""
_MIN_READINGS = 30
_OPPOSED = -0.5
"""A correlation below this is well beyond chance in `_MIN_READINGS` readings."""


def at_limit(total_w: NDArray[np.float64], power_limit_w: float) -> NDArray[np.bool_]:
    """Which readings the limit holds. Overshoot from idle is above it, and is not under its budget yet."""
    return np.abs(total_w / power_limit_w - 1) <= 1 - _NEAR_LIMIT


def jostling(samples: pd.DataFrame, power_limit_w: float | None) -> Jostling | None:
    """Regress XCD power on IOD power at the limit. None without a limit, or without XCD and IOD readings."""
    if not power_limit_w:
        return None
    (time_ns, xcd_w), iod, total = (power_w(samples, component) for component in (XCD, IOD, TOTAL))
    if min(len(time_ns), len(iod[0]), len(total[0])) < _MIN_READINGS:
        return None
    iod_w, total_w = (np.interp(time_ns - time_ns[0], at - time_ns[0], values) for at, values in (iod, total))
    limited = at_limit(total_w, power_limit_w)
    limited_pct = 100 * float(np.mean(total_w >= _NEAR_LIMIT * power_limit_w))
    xcd_w, iod_w = xcd_w[limited], iod_w[limited]
    # Choosing readings by their sum makes its parts look opposed: passing through the limit is no evidence.
    stays = (limited[1:] & limited[:-1]).sum() >= max(_MIN_READINGS, limited.sum() / 2)
    if not stays or min(xcd_w.std(), iod_w.std()) < 1e-3 * power_limit_w:
        return Jostling(False, limited_pct)
    correlation = float(np.corrcoef(xcd_w, iod_w)[0, 1])
    slope = correlation * float(xcd_w.std() / iod_w.std())
    return Jostling(correlation < _OPPOSED, limited_pct, correlation, slope)


def overlap_shift(pair: KernelProfile, bins: pd.DataFrame, gemm: KernelProfile) -> OverlapShift | None:
    """How power moves while a pair overlaps, against its GEMM alone. None unless XCD loses and IOD gains.

    `bins` are the pair's rows of `Profile.bins` at steady state.
    """
    if len(pair.parts) < 2 or gemm.power_w is None:
        return None
    first_end_ns = min(part.end_s for part in pair.parts) * NS_PER_S
    overlap_ns = (bins["end_ns"].clip(upper=first_end_ns) - bins["start_ns"]).clip(lower=0)
    by_component = bins["component"]
    during_w = (bins["power_w"] * overlap_ns).groupby(by_component).sum() / overlap_ns.groupby(
        by_component
    ).sum()
    xcd_w, iod_w, hbm_w = (float(during_w[die] - gemm.power_w[die]) for die in DIES)
    if not xcd_w < 0 < iod_w:
        return None
    return OverlapShift(xcd_w=xcd_w, iod_w=iod_w, hbm_w=hbm_w)
