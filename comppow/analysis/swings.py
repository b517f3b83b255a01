"""How the power of GPUs that step together rises and falls, which is what a site's supply sees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from comppow.analysis.energy import Series, mean_between
from comppow.core.units import NS_PER_S

BAND_HZ = (0.1, 20.0)
"""Utilities limit the load's spectrum in a band such as this, where turbines and the grid resonate."""

_FINEST_STEP_NS = round(NS_PER_S / BAND_HZ[1] / 2)
_MOST_STEPS = 200_000
_FEWEST_STEPS = 8
_FEWEST_CYCLES = 4
_LEAST_CORRELATION = 0.3
"""Of the power with itself a period later. Steps of a real job vary in length, which keeps it well under 1."""
_LEAST_RISE = 0.5
"""Of that correlation from the dip before it. A slow drift correlates at every lag, and has no dip."""
_NEARLY = 0.8
"""Multiples of a period correlate about as well as it does, so the first lag this near to the best is taken."""

Watts = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Swing:
    """A load's movement from when it first rises to when it last falls, as far as its sampling shows."""

    range_w: float
    """From peak to trough: in the median cycle, or from the 1st to the 99th percentile if none repeats."""
    peak_w: float
    period_s: float | None
    ramp_w_per_s: float
    """The steepest change over one `step_s`. The true ramp is at least this."""
    band_share_pct: float | None
    """Of the power's variance, within `BAND_HZ`. None where the samples are too slow to reach the band."""
    step_s: float
    """Nothing that lasts under two of these can show."""


def swing_of(power: Series) -> Swing | None:
    """The figures of a summed power. None for too few readings, or where it never moves."""
    edges_ns = even_edges_ns(power[0])
    if edges_ns is None:
        return None
    watts = _under_load(mean_between(power, edges_ns[:-1], edges_ns[1:]))
    known = np.isfinite(watts)
    if known.sum() < _FEWEST_STEPS or np.ptp(watts[known]) <= 1e-9 * np.abs(watts[known]).max():
        return None
    step_s = float(edges_ns[1] - edges_ns[0]) / NS_PER_S
    deviations = np.where(known, watts - watts[known].mean(), 0)
    period = _period_in_steps(deviations)
    low_w, high_w = np.quantile(watts[known], [0.01, 0.99])
    return Swing(
        range_w=_cycle_range_w(watts, period) or float(high_w - low_w),
        peak_w=float(high_w),
        period_s=period * step_s if period else None,
        ramp_w_per_s=float(np.nanmax(np.abs(np.diff(watts)), initial=0)) / step_s,
        band_share_pct=_band_share_pct(deviations, step_s),
        step_s=step_s,
    )


def range_cut_w(swing: Swing, capped: Series) -> float:
    """What caps would take off a swing's range. `capped` is the sum of each GPU's power, clipped at its cap."""
    under_caps = swing_of(capped)
    return max(swing.range_w - (under_caps.range_w if under_caps else 0), 0)


def even_edges_ns(time_ns: NDArray[np.int64]) -> NDArray[np.int64] | None:
    """Evenly spaced times over a log, as fine as its readings and the band call for. None for a short log."""
    steps_ns = np.diff(time_ns)
    steps_ns = steps_ns[steps_ns > 0]
    if len(steps_ns) < _FEWEST_STEPS:
        return None
    span_ns = int(time_ns[-1] - time_ns[0])
    step_ns = max(int(np.median(steps_ns)), _FINEST_STEP_NS, span_ns // _MOST_STEPS)
    if span_ns < _FEWEST_STEPS * step_ns:
        return None
    return np.asarray(time_ns[0] + step_ns * np.arange(span_ns // step_ns + 1), np.int64)


def _under_load(watts: Watts) -> Watts:
    """Leave out the quiet time before a job starts and after it ends."""
    if np.isnan(watts).all():
        return watts
    loaded = np.flatnonzero(watts >= (np.nanmin(watts) + np.nanquantile(watts, 0.99)) / 2)
    return watts[loaded[0] : loaded[-1] + 1]


def _period_in_steps(deviations: Watts) -> int | None:
    """The first clear peak of the autocorrelation."""
    count = len(deviations)
    size = 1 << (2 * count).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(deviations, size)) ** 2)[: count // _FEWEST_CYCLES + 2]
    correlation = products / products[0]
    rise = correlation - np.minimum.accumulate(correlation)
    inner = correlation[1:-1]
    peaks = 1 + np.flatnonzero((inner > correlation[:-2]) & (inner >= correlation[2:]))
    # By chance alone, noise correlates by about one over the root of its length.
    least = max(_LEAST_CORRELATION, 4 / np.sqrt(count))
    peaks = peaks[(correlation[peaks] >= least) & (rise[peaks] >= _LEAST_RISE)]
    if not len(peaks):
        return None
    return int(peaks[np.argmax(rise[peaks] >= _NEARLY * rise[peaks].max())])


def _cycle_range_w(watts: Watts, period: int | None) -> float | None:
    if period is None:
        return None
    ranges_w = np.ptp(watts[: len(watts) // period * period].reshape(-1, period), axis=1)
    return float(np.nanmedian(ranges_w)) if np.isfinite(ranges_w).any() else None


def _band_share_pct(deviations: Watts, step_s: float) -> float | None:
    if 1 / (2 * step_s) <= BAND_HZ[0]:
        return None
    spectrum = np.abs(np.fft.fft(deviations)) ** 2
    hertz = np.abs(np.fft.fftfreq(len(deviations), step_s))
    return float(100 * spectrum[(hertz >= BAND_HZ[0]) & (hertz <= BAND_HZ[1])].sum() / spectrum.sum())
