"""Plausible responses of a GPU to caps, before anything but the baseline is known.

Both caps act through one quantity, the depth: the logarithm of the factor by which the clock falls.
A power cap lowers the clock until power fits under it, and of two caps the deeper one rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from comppow.models.surrogate.history import DEPTHS, Response

Array = NDArray[np.float64]

COUNT = 512
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
_DEEPEST = 2.5
_USUAL_XCD_SHARE = 0.75
_RECALLED = 0.5
"""The share of hypotheses that follow an earlier workload. The rest take over where those prove wrong."""
_TIME_STRETCH, _POWER_STRETCH = 0.5, 0.25
"""How far a new workload's response may be from an earlier one's, as logarithms of a factor."""


@dataclass(frozen=True, kw_only=True)
class Start:
    """What the baseline shows."""

    top_mhz: float
    top_is_default: bool
    """False where the baseline has no clock cap, so that it may run above every cap on offer."""
    achieved_mhz: float | None
    power_w: float
    xcd_share: float | None
    """Of the power. A lower clock saves nothing of the rest."""
    clock_bound: bool | None
    """Whether time should follow the clock, by the workload's affinity. None where that is unknown."""


@dataclass(frozen=True, kw_only=True)
class Chips:
    """One row per hypothesis. Every array is a column, to broadcast against settings."""

    free_mhz: Array
    """The clock that the power manager allows without a cap."""
    clock_blur: Array
    peak_w: Array
    """The power at which a cap starts to bite: above the mean, where the load comes in bursts."""
    power_blur: Array
    capped_share: Array
    sensitivity: Array
    """The share of time that scales with the clock period."""
    roofline_depth: Array
    """Where the rest of the time starts to scale too."""
    knee_depth: Array
    """Where voltage reaches its floor."""
    slope_above_knee: Array
    slope_below_knee: Array
    time_noise: Array
    power_noise: Array
    recalled_time: Array | None = None
    """At each of `DEPTHS`, for a hypothesis that follows an earlier workload. NaN for the others."""
    recalled_power: Array | None = None

    def take(self, rows: NDArray[np.intp]) -> "Chips":
        """Some of the hypotheses."""
        return replace(
            self, **{name: column[rows] for name, column in vars(self).items() if column is not None}
        )

    def clock_depth(self, clock_mhz: Array) -> Array:
        return _hinge(np.log(self.free_mhz) - np.log(clock_mhz), self.clock_blur)

    def cap_depth(self, cap_w: Array, base_cap_w: float) -> Array:
        here, base = (
            _hinge(np.log(self.peak_w) - np.log(cap), self.power_blur) for cap in (cap_w, base_cap_w)
        )
        fall = self.capped_share * np.maximum(here - base, 0)
        to_knee = self.slope_above_knee * self.knee_depth
        depth = (
            np.minimum(fall, to_knee) / self.slope_above_knee
            + np.maximum(fall - to_knee, 0) / self.slope_below_knee
        )
        return np.asarray(np.minimum(depth, _DEEPEST))

    def log_time(self, depth: Array) -> Array:
        rest = np.exp(np.maximum(depth - self.roofline_depth, 0))
        assumed = np.log(self.sensitivity * np.exp(depth) + (1 - self.sensitivity) * rest)
        return _recalled_or(assumed, self.recalled_time, depth)

    def log_power(self, depth: Array) -> Array:
        below = np.maximum(depth - self.knee_depth, 0)
        assumed = -self.slope_above_knee * (depth - below) - self.slope_below_knee * below
        return _recalled_or(assumed, self.recalled_power, depth)


def plausible_chips(start: Start, most_noise: float) -> Chips:
    """An even spread over the ranges that GPUs show. It is the same on every call."""
    throttle, blur, peak, burst, share, time, roofline, knee, above, below, noise, power_noise = _spread()
    if start.achieved_mhz:
        free_mhz = start.achieved_mhz * np.exp(
            0.02 * (throttle - 0.5) * (start.achieved_mhz < 0.99 * start.top_mhz)
        )
    else:
        # A third of all workloads reach the top clock. A large GEMM on an MI300X reaches 57% of it.
        free_mhz = start.top_mhz * np.exp(-0.6 * np.maximum((throttle - 0.35) / 0.65, 0) ** 2.5)
        if not start.top_is_default:
            free_mhz = free_mhz * np.exp(np.maximum(0.3 - throttle, 0))
    throttled = free_mhz < 0.99 * start.top_mhz
    at_limit = bool(start.achieved_mhz and start.achieved_mhz < 0.95 * start.top_mhz)
    skew = {None: time, True: 1 - 0.6 * time**1.5, False: 0.5 * time**2.5}[start.clock_bound]
    reach = 1.0 if start.xcd_share is None else start.xcd_share / _USUAL_XCD_SHARE
    return Chips(
        free_mhz=free_mhz,
        clock_blur=np.where(throttled, 0.003 + (0.04 * blur**2 if start.achieved_mhz else 0.06 * blur), 1e-4),
        peak_w=start.power_w * np.exp((0.05 if at_limit else 0.35) * peak**2),
        power_blur=0.005 * (4 if at_limit else 40) ** burst,
        capped_share=1 - (0.1 if at_limit else 0.5) * share**2,
        sensitivity=np.maximum(1.1 * skew - 0.1, 0) if start.clock_bound is None else skew,
        roofline_depth=1.2 * roofline + (0.3 if start.clock_bound is False else 0.0),
        knee_depth=0.05 + 0.45 * knee,
        slope_above_knee=(0.5 + 2.7 * above) * reach,
        slope_below_knee=(0.25 + 0.75 * below) * reach,
        time_noise=most_noise / 80**noise,
        power_noise=most_noise / 2.5 / 10**power_noise,
    )


def with_history(chips: Chips, start: Start, history: Sequence[Response]) -> Chips:
    """Let some hypotheses follow an earlier workload's response, each stretched by its own amount.

    Where the affinity is known, only workloads of the same kind count.
    """
    history = [each for each in history if start.clock_bound in (None, each.clock_bound)]
    if not history:
        return chips
    rows = np.arange(COUNT)
    recalled = rows[:, None] < _RECALLED * COUNT
    log_time, log_power = np.array(history)[rows % len(history)].transpose(1, 0, 2)
    time_stretch, power_stretch = 2 * _spread()[5:7] - 1
    return replace(
        chips,
        free_mhz=np.where(recalled, start.achieved_mhz or start.top_mhz, chips.free_mhz),
        clock_blur=np.where(recalled, 1e-4, chips.clock_blur),
        recalled_time=np.where(recalled, log_time * np.exp(_TIME_STRETCH * time_stretch), np.nan),
        recalled_power=np.where(recalled, log_power * np.exp(_POWER_STRETCH * power_stretch), np.nan),
    )


def _recalled_or(assumed: Array, recalled: Array | None, depth: Array) -> Array:
    if recalled is None:
        return assumed
    place = np.minimum(depth / DEPTHS[1], len(DEPTHS) - 1)
    below = np.minimum(place.astype(np.intp), len(DEPTHS) - 2)
    low, high = (np.take_along_axis(recalled, each, axis=1) for each in (below, below + 1))
    return np.where(np.isnan(low), assumed, low + (high - low) * (place - below))


@cache
def _spread() -> Array:
    """Kronecker's low-discrepancy sequence: [dimension, hypothesis, 1], between 0 and 1."""
    steps = np.sqrt(_PRIMES)[:, None] * np.arange(1, COUNT + 1)
    return np.asarray((steps % 1)[:, :, None])


def _hinge(value: Array, blur: Array) -> Array:
    """max(value, 0), rounded off."""
    return np.asarray(np.maximum(value, 0) + blur * np.log1p(np.exp(-np.minimum(np.abs(value) / blur, 40))))
