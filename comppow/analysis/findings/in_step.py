"""GPUs whose power swings in step."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from comppow.analysis.energy import Series, mean_between, power_w
from comppow.analysis.swings import Swing, even_edges_ns, range_cut_w, swing_of
from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.core.recording import Track

LEAST_RANGE_W = 1000.0
"""About a tenth of what a node of eight large GPUs draws. Less is no matter for a site."""
LEAST_RANGE_SHARE = 0.25
"""Of the peak."""
IN_STEP = 0.75
"""The sum's deviation over the sum of the GPUs' own: 1 in step, and one over the root of their number if not."""
LONGEST_PERIOD_S = 30.0
"""Steps of the largest training jobs take up to about this. Slower changes are jobs and their phases."""
TRIAL_CAP = 0.8
"""Of each GPU's peak: the cap whose effect on the range is given as an example."""
_TAKES_PART = 0.25
"""Of the largest deviation among the GPUs. One that moves less, such as an idle one, is not named."""


@dataclass(frozen=True, kw_only=True)
class JointSwing:
    """A swing of the summed power, and what a power cap of `cap_w` on each GPU would take off its range."""

    gpus: tuple[Gpu, ...]
    swing: Swing
    cap_w: float
    cut_w: float


@dataclass(frozen=True)
class _Part:
    gpu: Gpu
    deviation_w: float
    cap_w: float


class SummedPower:
    """Adds up tracks one at a time, on the times of the first. One seen for under half of those is left out."""

    def __init__(self) -> None:
        self._start_over(np.zeros(1, np.int64))

    def add(self, track: Track) -> None:
        """Take in one GPU."""
        if track.samples is None:
            return
        power = power_w(track.samples, signals.TOTAL)
        if len(power[0]) and np.ptp(power[0]) > 2 * np.ptp(self._edges_ns):
            edges_ns = even_edges_ns(power[0])
            if edges_ns is not None:
                self._start_over(edges_ns)
        watts = mean_between(power, self._edges_ns[:-1], self._edges_ns[1:])
        known_w = watts[np.isfinite(watts)]
        if len(known_w) > len(watts) / 2:
            cap_w = TRIAL_CAP * float(np.quantile(known_w, 0.99))
            self._parts.append(_Part(track.gpu, float(known_w.std()), cap_w))
            self._sum_w += watts
            self._capped_w += np.minimum(watts, cap_w)

    def swing(self) -> JointSwing | None:
        """None unless the GPUs move together, far and regularly."""
        known = np.isfinite(self._sum_w)
        if len(self._parts) < 2 or not known.any() or np.ptp(self._sum_w[known]) < LEAST_RANGE_W:
            return None
        deviations_w = [part.deviation_w for part in self._parts]
        swing = swing_of(self._series(self._sum_w))
        if swing is None or self._sum_w[known].std() < IN_STEP * sum(deviations_w):
            return None
        regular = swing.period_s is not None and swing.period_s <= LONGEST_PERIOD_S
        if not regular or swing.range_w < max(LEAST_RANGE_W, LEAST_RANGE_SHARE * swing.peak_w):
            return None
        least_w = _TAKES_PART * max(deviations_w)
        moving = [part for part in self._parts if part.deviation_w >= least_w]
        return JointSwing(
            gpus=tuple(part.gpu for part in moving),
            swing=swing,
            cap_w=fmean(part.cap_w for part in moving),
            cut_w=range_cut_w(swing, self._series(self._capped_w)),
        )

    def _start_over(self, edges_ns: NDArray[np.int64]) -> None:
        self._edges_ns = edges_ns
        self._parts: list[_Part] = []
        self._sum_w, self._capped_w = np.zeros((2, len(edges_ns) - 1))

    def _series(self, watts: NDArray[np.float64]) -> Series:
        known = np.isfinite(watts)
        return self._edges_ns[1:][known], watts[known]
