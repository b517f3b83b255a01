"""Decides which answers the data supports, and says why not."""

from dataclasses import dataclass

import numpy as np

from comppow.analysis.stitching.recovery import TRACED_UPDATES, Assumption, Estimate, Recovery
from comppow.analysis.ticks import Floats
from comppow.core.units import format_seconds, format_watts

TOLERANCE = 0.08
"""An answer stands only if its interval reaches no further than this share either side of its middle.

Beside an external meter, every wrong fit of an A100's readings had rivals further apart than this.
"""
MIN_COVERAGE = 0.75
MIN_SIGHTINGS = 3
PROFILE_IT = "`comppow profile` resolves a kernel by running it alone."

_FINE_TOLERANCE = 0.01
_LEAST_WINDOW = 0.1
"""Of the update period. A steady load leaves the window unknown, and an A100's is a quarter of its period."""
_PHASES = 20
_PROBED_EXECUTIONS = 500
_LIKE_KERNELS = 0.05
"""Of power: how far a class's mean may be from that of its visible kernels. It is about this in HPL on an MI250X."""
_ROUGHLY = 0.4
"""The widest that an interval may be, either side of its middle, for that assumption to narrow it."""
_UNLIKE_KERNELS = 0.4
"""Of power: how far one of the kernels in a pool may be from the pool's mean."""


@dataclass(frozen=True)
class Verdict:
    """Power and its interval for each component, or the reason that there is none."""

    power_w: dict[str, float]
    interval_w: dict[str, tuple[float, float]]
    reason: str | None = None
    assumption: str | None = None
    """What was taken for granted, in words."""
    assuming: Assumption | None = None


def refusal(reason: str) -> Verdict:
    return Verdict({}, {}, reason)


def judge(
    recovery: Recovery, time_s: Floats, pooled_share: Floats, *, designed: bool = False
) -> list[Verdict]:
    """A verdict on the mean over each row of `time_s`. `designed` runs are held to a finer tolerance."""
    free = _widened(recovery.mean(time_s), pooled_share)
    wanting = _spread(free) > (_FINE_TOLERANCE if designed else TOLERANCE)
    if not (recovery.hides_gaps or wanting.any()) or recovery.idle_gaps is None:
        return [_verdict(recovery, free, row) for row in range(len(time_s))]
    assumed = _widened(recovery.mean(time_s, Assumption.IDLE_GAPS), pooled_share)
    helps = wanting & (_spread(assumed) <= np.minimum(TOLERANCE, 0.8 * _spread(free)))
    if recovery.hides_gaps:
        # Launch gaps too short to matter are still best taken as idle. The interval does not rest on that.
        likeliest_w = assumed.power_w
        free = Estimate(
            likeliest_w, np.minimum(free.low_w, assumed.low_w), np.maximum(free.high_w, assumed.high_w)
        )
    return [
        _verdict(recovery, assumed, row, Assumption.IDLE_GAPS)
        if helps[row]
        else _verdict(recovery, free, row)
        for row in range(len(time_s))
    ]


def judge_classes(recovery: Recovery, time_s: Floats) -> list[Verdict]:
    """A verdict on each class's row of `time_s`. If need be, the kernels of each class are taken to be alike."""
    verdicts = judge(recovery, time_s, np.zeros(len(time_s)))
    if not any(each.reason for each in verdicts):
        return verdicts
    free, alike = recovery.mean(time_s), recovery.mean(time_s, Assumption.LIKE_KERNELS)
    allowance_w = _LIKE_KERNELS * alike.power_w
    alike = Estimate(
        alike.power_w,
        alike.power_w - np.hypot(alike.power_w - alike.low_w, allowance_w),
        alike.power_w + np.hypot(alike.high_w - alike.power_w, allowance_w),
    )
    # The assumption only narrows down what the readings roughly show. It never stands in for them.
    agrees = (free.low_w[:, 0] <= alike.power_w[:, 0]) & (alike.power_w[:, 0] <= free.high_w[:, 0])
    helps = agrees & (_spread(free) <= _ROUGHLY) & (_spread(alike) <= TOLERANCE)
    return [
        _verdict(recovery, alike, row, Assumption.LIKE_KERNELS) if verdict.reason and helps[row] else verdict
        for row, verdict in enumerate(verdicts)
    ]


def unseen(recovery: Recovery, start_s: Floats, end_s: Floats) -> str | None:
    """Why the readings miss too much of a kernel with these executions, if they do."""
    readings, (delay_s, window_s, lag_s) = recovery.readings, recovery.response
    if not readings.counter:
        window_s = max(window_s, _LEAST_WINDOW * readings.period_s)
    some = np.sort(np.random.default_rng(0).permutation(len(start_s))[:_PROBED_EXECUTIONS])
    edges_s = np.linspace(start_s[some], end_s[some], _PHASES + 1, axis=1) + delay_s
    reading = np.searchsorted(readings.end_s, edges_s[:, :-1])
    opens_s = readings.start_s.take(reading, mode="clip") - window_s - lag_s
    seen = (reading < len(readings)) & (opens_s <= edges_s[:, 1:])
    period = _period(recovery)
    if len(np.unique(reading[seen])) < MIN_SIGHTINGS:
        return f"Too few readings fall on it: the sensor updates every {period}. {PROFILE_IT}"
    coverage = seen.any(axis=0).mean()
    if coverage < MIN_COVERAGE and np.median(end_s - start_s) < TRACED_UPDATES * readings.period_s:
        return f"The sensor's updates, one every {period}, fall on only {coverage:.0%} of its length. {PROFILE_IT}"
    return None


def _period(recovery: Recovery) -> str:
    return format_seconds(float(f"{recovery.readings.period_s:.3g}"))


def _slowness(recovery: Recovery) -> str:
    """What blurs the readings most."""
    blur_s = recovery.response.window_s + recovery.response.lag_s
    if blur_s > 2 * recovery.readings.period_s:
        return f"averages over about {format_seconds(float(f'{blur_s:.2g}'))}"
    return f"updates every {_period(recovery)}"


def _widened(estimate: Estimate, pooled_share: Floats) -> Estimate:
    extra_w = _UNLIKE_KERNELS * pooled_share[:, None] * estimate.power_w
    return Estimate(estimate.power_w, estimate.low_w - extra_w, estimate.high_w + extra_w)


def _spread(estimate: Estimate) -> Floats:
    """Half of the leading component's interval, as a share of its middle."""
    return np.asarray(estimate.half_w[:, 0] / np.maximum(estimate.low_w[:, 0] + estimate.half_w[:, 0], 1e-9))


def _verdict(recovery: Recovery, estimate: Estimate, row: int, assuming: Assumption | None = None) -> Verdict:
    power_w, low_w, high_w = estimate.power_w[row], np.maximum(estimate.low_w[row], 0), estimate.high_w[row]
    readings = recovery.readings
    if not _spread(estimate)[row] <= TOLERANCE:
        return refusal(
            f"Anything from {low_w[0]:,.0f} to {high_w[0]:,.0f} W fits: the sensor {_slowness(recovery)}. {PROFILE_IT}"
        )
    return Verdict(
        dict(zip(readings.components, power_w.tolist(), strict=True)),
        dict(zip(readings.components, zip(low_w.tolist(), high_w.tolist(), strict=True), strict=True)),
        assumption=_worded(recovery, assuming),
        assuming=assuming,
    )


def _worded(recovery: Recovery, assuming: Assumption | None) -> str | None:
    if assuming is Assumption.LIKE_KERNELS:
        return (
            f"The kernels of a class are assumed to draw the same power, give or take {_LIKE_KERNELS:.0%}, and so are "
            "the gaps: the sensor cannot see the short ones alone."
        )
    if assuming is Assumption.IDLE_GAPS and recovery.idle_gaps:
        idle = recovery.idle_gaps
        return (
            f"The gaps between kernels are assumed to draw idle power, {format_watts(idle.power_w[0])} "
            f"give or take {format_watts(idle.allowance_w[0])}: the sensor cannot see them alone."
        )
    return None
