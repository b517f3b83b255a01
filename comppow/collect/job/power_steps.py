"""A running job's steps, from what repeats in its GPUs' power."""

import numpy as np

from comppow.analysis.energy import Series, power_w
from comppow.analysis.iterations.following import IterationFollower
from comppow.collect.job.tally import Tally
from comppow.collect.sampler.capture import Capture
from comppow.core import signals
from comppow.core.units import NS_PER_S
from comppow.formats.job_output import STEPS

_OVERLAP_NS = NS_PER_S // 2
"""Power comes from a counter's change, so each read goes back to before the counter last changed."""


class PowerSteps:
    """Follows the mean power of the GPUs, which are taken to work in step."""

    def __init__(self, capture: Capture, start_ns: int) -> None:
        self._capture = capture
        self._zero_ns = self._read_ns = start_ns
        self._follower = IterationFollower()
        self._steps = Tally()
        self._end_s = 0.0

    def counts(self) -> dict[str, Series]:
        """The steps so far, at the end of each."""
        for _, end_s in self._follower.add(*self._new_power()):
            if end_s > self._end_s:
                # Time in which no step was recognised joins the next interval, which then counts as a pause.
                self._steps.add(self._zero_ns + round(end_s * NS_PER_S), self._steps.last + 1)
                self._end_s = end_s
        return {STEPS: self._steps.series()} if len(self._steps) else {}

    def _new_power(self) -> tuple[np.ndarray, np.ndarray]:
        """Seconds since the start and watts, at the times of the busiest GPU's new readings."""
        tables = [track.samples for track in self._capture.tracks(self._read_ns - _OVERLAP_NS)]
        powers = [power_w(table, signals.TOTAL) for table in tables if table is not None]
        powers = [(time_ns - self._zero_ns, watts) for time_ns, watts in powers if len(watts)]
        if not powers:
            return np.empty(0), np.empty(0)
        since_ns, _ = max(powers, key=lambda power: power[1].mean())
        since_ns = since_ns[since_ns > self._read_ns - self._zero_ns]
        if len(since_ns):
            self._read_ns = self._zero_ns + int(since_ns[-1])
        return since_ns / NS_PER_S, np.mean([np.interp(since_ns, *power) for power in powers], axis=0)
