"""What the log shows on either side of the trace, where the GPU may rest or the job may run on."""

from dataclasses import dataclass

import numpy as np

from comppow.analysis.stitching.least_squares import IdleGaps
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.timeline import Timeline
from comppow.analysis.ticks import Floats

_RESTING = 0.3
"""Of the way from idle to peak power."""
_STEADY = 0.02
"""Of the mean, as a standard deviation: a sensor's noise, and not the job's phases."""
_FEW_READINGS = 20
_GAP_ALLOWANCE_W, _GAP_ALLOWANCE = 30.0, 0.3
"""A GPU keeps its clock up between kernels: an RTX 3090 draws 30 W over idle for 2 s after one."""
_LASTING_S, _LASTING_READINGS = 1.0, 10
"""A level that lasts this long is a state of the GPU, and no gap between kernels."""
_STILL_FALLING = 0.005
"""Of peak power, from each third of the readings at rest to the next."""
_FALLS_TO_COME = 3
"""Times the last such fall. That covers a lag as long as the readings last."""


@dataclass(frozen=True)
class Rest:
    """Each component's power on the trace's quieter side, and the lowest that lasts there."""

    usual_w: Floats
    lowest_w: Floats

    @property
    def assumed(self) -> IdleGaps:
        """Gaps at idle power. Where the log shows a lower level than the usual one, either may be idle."""
        share = max(_GAP_ALLOWANCE, _GAP_ALLOWANCE_W / max(self.usual_w[0], _GAP_ALLOWANCE_W))
        if self.lowest_w[0] >= (1 - share) * self.usual_w[0]:
            return IdleGaps(self.usual_w, share * self.usual_w)
        doubt_w = np.abs(self.usual_w - self.lowest_w) / 2
        return IdleGaps((self.usual_w + self.lowest_w) / 2, doubt_w + share * self.lowest_w)


def find_rest(timeline: Timeline, readings: Readings) -> Rest | None:
    """Power at rest. A trace often covers only a few steps of a job, and then the log may never show it."""
    first, last = np.searchsorted(readings.end_s, timeline.edges_s[[0, -1]])
    during_w = readings.power_w[first : last + 1, 0]
    sides = [side for side in (readings.power_w[:first], readings.power_w[last + 1 :]) if len(side) >= 3]
    if not sides or not len(during_w):
        return None
    side = min(sides, key=lambda each: np.median(each[:, 0]))
    usual_w = np.median(side, axis=0)
    low_w, high_w = np.quantile(during_w, [0.1, 0.98])
    if usual_w[0] >= min(low_w + 0.03 * high_w, 0.85 * high_w):
        return None
    length = min(len(side), max(_LASTING_READINGS, round(_LASTING_S / readings.period_s)))
    stretches = side[: len(side) // length * length].reshape(-1, length, side.shape[1])
    lowest_w = np.minimum(usual_w, np.median(stretches, axis=1).min(axis=0))
    early_w, middle_w, late_w = (np.median(third, axis=0) for third in np.array_split(side, 3))
    if min(early_w[0] - middle_w[0], middle_w[0] - late_w[0]) > _STILL_FALLING * high_w:
        # The log ends before a lagging sensor has come down.
        return Rest(late_w, np.clip(late_w - _FALLS_TO_COME * (middle_w - late_w), 0, lowest_w))
    return Rest(usual_w, lowest_w)


def around(timeline: Timeline, readings: Readings, rest: Rest | None, slack_s: float) -> Readings:
    """The readings during the trace, and for a while on each side where one level of power explains them."""
    margin_s = slack_s + max(1.5 * (not readings.counter), 10 * readings.period_s)
    bounds_s = timeline.edges_s[[0, 0, -1, -1]] + [-margin_s, 0, readings.period_s, 2 * margin_s]
    early, first, last, late = np.searchsorted(readings.end_s, bounds_s)
    power_w = readings.power_w[:, 0]
    if last - first < _FEW_READINGS:
        return readings.take(slice(early, late))
    resting_w = 0.0
    if rest:
        resting_w = rest.usual_w[0] + _RESTING * (power_w[first:last].max() - rest.usual_w[0])
    # A long window takes its time to fall, so only the later half of the tail shows whether the GPU rests.
    sides = power_w[early:first], power_w[(last + late) // 2 : late]
    before, after = (_is_one_level(side, resting_w) for side in sides)
    return readings.take(slice(early if before else first, late if after else last))


def _is_one_level(power_w: Floats, resting_w: float) -> bool:
    """Whether the GPU rests, or the job runs on untraced at a steady power."""
    if np.count_nonzero(power_w < resting_w) >= 0.9 * len(power_w):
        return True
    return bool(power_w.std() < _STEADY * power_w.mean())
