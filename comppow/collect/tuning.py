"""Tuning a running job: its iterations go to the controller, and the controller's clock to a lease."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from comppow.allocate.tuner.controller import Pick, Tuner
from comppow.allocate.tuner.trials import Trials
from comppow.collect.job.live_iterations import LiveIterations, Seen
from comppow.collect.lane import Lane
from comppow.collect.sampler.capture import Capture
from comppow.control.lease import Lease, allowed_range
from comppow.control.verification import SETTLING_S, passes_cap
from comppow.core.errors import ControlError
from comppow.core.setting import Setting
from comppow.core.units import NS_PER_S
from comppow.devices.factory import Node
from comppow.store.spool.marks import Mark

RATE_HZ = 500.0
"""An iteration is timed to about a fifth of a sample."""
SWITCH_S = {"nvidia": 0.5}
"""How long after a write iterations are not yet counted. Recent NVIDIA parts take that long to switch."""
USUAL_SWITCH_S = 0.02
CLOCK_STEP_MHZ = 2


class Tuning:
    """Call `poll` a few times a second while the job runs."""

    def __init__(
        self,
        node: Node,
        capture: Capture,
        lease: Lease,
        max_slowdown: float,
        new_marks: Callable[[], Sequence[Mark]] = tuple,
    ) -> None:
        allowed = allowed_range(node.devices, "clock_mhz")
        clocks = allowed.steps or np.arange(allowed.high, allowed.low - 1e-9, -CLOCK_STEP_MHZ).tolist()
        self.tuner = Tuner(clocks, max_slowdown)
        self.iterations = 0
        self.trials: Trials | None = None
        self.pick: Pick | None = None
        """Both are of the workload that ran for the most iterations."""
        self._clock = node.clock
        self._lease = lease
        self._switch_ns = round(SWITCH_S.get(node.gpus[0].vendor or "", USUAL_SWITCH_S) * NS_PER_S)
        self._changed_ns = self._clock.now_ns() - self._switch_ns
        self._live = LiveIterations(capture, new_marks, self._clock.now_ns())
        self._source: str | None = None
        self._counted: tuple[Trials, int] = (self.tuner.trials, 0)
        self._longest = 0
        self._settled_after: int | None = None
        self._over_cap = 0
        self._lanes = Lane("tuner"), Lane("iteration")
        self._lanes[0].enter("searching", self._clock.now_ns(), None)

    def poll(self) -> None:
        restarts = self.tuner.restarts
        for seen in self._live.poll():
            self.iterations += 1
            self._source = self._live.source
            counts = self._counts(seen)
            self._lanes[1].add(
                "iteration", seen.start_ns, seen.end_ns, self._lease.setting.clock_mhz if counts else None
            )
            if counts:
                self.tuner.observe(seen.iteration)
            self._keep_trials()
        if self.tuner.restarts > restarts:
            self._live.search_again()
        if not self._live.periodic:
            self.tuner.restart()
        if self.tuner.clock_mhz != self._lease.setting.clock_mhz:
            self._lease.change(Setting(clock_mhz=self.tuner.clock_mhz))
            self._changed_ns = self._clock.now_ns()
        phase = self.tuner.phase if self._live.periodic else "searching"
        self._lanes[0].enter(phase, self._clock.now_ns(), self.tuner.clock_mhz)

    def finish(self) -> pd.DataFrame:
        """The lanes of the tuner and of the iterations."""
        self._lanes[0].close(self._clock.now_ns())
        return pd.concat([lane.marks() for lane in self._lanes], ignore_index=True)

    def progress(self) -> dict[str, Any]:
        return {
            "source": self._source,
            "iterations": self.iterations,
            "settled_after": self._settled_after,
            "restarts": self.tuner.restarts,
        }

    def _counts(self, seen: Seen) -> bool:
        """Whether an iteration ran wholly under the clock that the tuner wants."""
        cap_mhz, since_ns = self._lease.setting.clock_mhz, seen.start_ns - self._changed_ns
        if cap_mhz != self.tuner.clock_mhz or since_ns < self._switch_ns:
            return False
        reached_mhz = seen.iteration.peak_mhz
        if not (cap_mhz and reached_mhz and passes_cap(reached_mhz, cap_mhz)):
            self._over_cap = 0
            return True
        self._over_cap += 1
        if self._over_cap >= 3 and since_ns > SETTLING_S * NS_PER_S:
            raise ControlError(
                f"A cap of {cap_mhz:g} MHz was accepted, but the GPU still ran at {reached_mhz:.0f} MHz."
            )
        return False

    def _keep_trials(self) -> None:
        trials, count = self._counted
        trials, count = self._counted = (
            (trials, count + 1) if trials is self.tuner.trials else (self.tuner.trials, 1)
        )
        if count >= self._longest and len(trials):
            self.trials, self.pick, self._longest = trials, self.tuner.pick, count
        if self.tuner.phase == "holding" and self._settled_after is None:
            self._settled_after = self.iterations
