"""Measuring a job in blocks of steady steps, while it runs on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from comppow.analysis.iterations.steps import Steps
from comppow.analysis.pace import Load, cost_of_work
from comppow.collect.job.counter import StepCounter
from comppow.collect.sweep.gpus import Meter
from comppow.collect.sweep.job.session import (
    FinishedError,
    HaltError,
    LaunchError,
    Session,
    launch_of,
)
from comppow.collect.sweep.loop import JobChangedError
from comppow.core.errors import DeviceError
from comppow.core.measurement import Measurement
from comppow.core.results.steps import StepDefinition
from comppow.core.signals import TOTAL
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.job_output import STEPS
from comppow.models.binding import passes_cap

_SWITCH_S = {"nvidia": 0.5}
"""How long a new clock takes to hold. Recent NVIDIA parts take that long."""
_USUAL_SWITCH_S = 0.02
_SETTLING_SHARE = 0.2
"""Of the shortest block. A power cap needs that to settle, and a queue of short steps to drain."""
_LEAST_INTERVALS, _MOST_INTERVALS = 3, 12
_BLOCK_ERROR = 0.005
"""Noisy steps lengthen a block until its mean is this exact, so that less time goes on switching."""
_STEADY_TIME, _STEADY_POWER = 0.05, 0.10
_MOST_UNSTEADY_BLOCKS = 12
_GROWTH = 1.25
"""A job whose steps vary is steady over longer blocks."""
_ATTEMPTS = 3
_MISREAD = 0.7
"""No cap speeds a job up by a third: the follower of its power has taken part of a step for a whole."""
_PAUSED_INTERVALS, _PAUSED_S = 4.5, 1.0
"""A job that is silent for so many of its intervals, and this long, has paused. Its cap is lifted meanwhile."""
_PATIENCE_BLOCKS, _LEAST_PATIENCE_S = 40, 60
"""For how long busy GPUs may go without a first step. Loading may take any time, and leaves them idle."""
_BUSY_PCT = 30
_ENDED_S = 600
"""An attached job that has made no step for so long has ended."""
_POLL_S = (0.02, 1.5)
"""The shortest and the longest wait between looks at the job."""

Start = Callable[[Choice, StepDefinition | None], StepCounter]
"""Launches the job in a choice's environment, or finds it running, and counts its steps in the given way."""


@dataclass(frozen=True)
class Pacing:
    """How long blocks are."""

    block_s: float
    """The shortest."""
    vendor: str | None = None
    attached: bool = False
    """Whether something else started the job, so that its end shows only as silence."""

    @property
    def switch_s(self) -> float:
        return _SWITCH_S.get(self.vendor or "", _USUAL_SWITCH_S)


class Coverage(NamedTuple):
    """The shares of a job's time and of its GPUs' energy that went on steps, and not on pauses."""

    time: float
    energy: float


class StepBench:
    """Each reading is one block of steps, without those that a pause or a change of setting disturbed."""

    def __init__(self, session: Session, meter: Meter, start: Start, pacing: Pacing) -> None:
        self.counter: StepCounter | None = None
        self.definition: StepDefinition | None = None
        """What is counted, once the job has been steady."""
        self.steady_since_ns = 0
        self.last_steps = 0.0
        """The steps behind the latest reading."""
        self.last_loads: Sequence[Load] = ()
        """What each GPU did in it."""
        self._session, self._clock, self._meter, self._start = session, session.clock, meter, start
        self._pacing, self._block_s = pacing, pacing.block_s
        self._default_s = self._interval_s = 0.0
        self._steps = Steps()
        self._block_start_ns = 0
        self._settled_ns = self._heard_ns = self._launched_ns = self._looked_ns = 0

    @property
    def heard(self) -> bool:
        """Whether the present launch has shown any step."""
        return bool(self._heard_ns)

    @property
    def steps(self) -> Steps:
        """All of the present launch's, as last polled."""
        return self._steps

    def coverage(self) -> Coverage | None:
        """Since the present launch became steady."""
        steps = self._steps.between(self.steady_since_ns)
        if not (self.definition and steps.spans_ns):
            return None
        steps_w, whole_w = (
            sum(load.power_w[TOTAL] for load in self._meter.loads(spans))
            for spans in (steps.spans_ns, [(int(steps.time_ns[0]), int(steps.time_ns[-1]))])
        )
        return Coverage(steps.covered, min(steps.covered * steps_w / whole_w, 1))

    def rest(self, duration_s: float) -> None:
        """Let the job run on under its present setting, unmeasured."""
        end_ns = self._clock.now_ns() + round(duration_s * NS_PER_S)
        while self._clock.now_ns() < end_ns:
            self._pause()
        self._settled_ns = max(self._settled_ns, end_ns)

    def settle(self) -> None:
        """Leave out the steps that a change of caps just now has yet to reach.

        A host runs a step ahead of its GPU, so what it prints or marks next still ran as before.
        """
        by_the_host = self.definition is not None and self.definition.source in ("marks", "output")
        ahead_s = self._default_s if by_the_host else 0
        settling_s = max(self._pacing.switch_s + ahead_s, _SETTLING_SHARE * self._pacing.block_s)
        self._settled_ns = self._clock.now_ns() + round(settling_s * NS_PER_S)

    def launch(self, choice: Choice) -> Measurement:
        """Start the job, and pass over its loading and compilation. Returns its first steady block."""
        self.counter = self._start(choice, self.definition)
        self._launched_ns = self._looked_ns = self._clock.now_ns()
        self._settled_ns, self._heard_ns = self._launched_ns, 0
        self._interval_s, self._block_s = 0.0, self._pacing.block_s
        return self._steady_block(choice)

    def measure(self, choice: Choice) -> Measurement:
        """The next block under `choice`. One that its setting had not yet reached is taken again."""
        for _ in range(_ATTEMPTS):
            measured = self._block(choice)
            self._check_definition()
            cap_mhz, clock_mhz = choice.setting.clock_mhz, measured.achieved_clock_mhz
            if not self._misread(measured) and not (cap_mhz and clock_mhz and passes_cap(clock_mhz, cap_mhz)):
                break
        if self._misread(measured):
            raise LaunchError(f"Under {choice}, the job's steps no longer show in its power.")
        return measured

    def _steady_block(self, choice: Choice) -> Measurement:
        seen: list[Measurement] = []
        try:
            while len(seen) < _MOST_UNSTEADY_BLOCKS:
                measured = self._block(choice)
                seen.append(measured)
                if len(seen) > 1 and _agree(*seen[-2:]):
                    self._keep(measured)
                    return measured
                self._block_s *= _GROWTH if len(seen) > _ATTEMPTS else 1
            raise LaunchError("")
        except (LaunchError, HaltError) as error:
            if self._session.status or self._session.interrupted:
                raise
            raise type(error)(f"{error} {self._why_unsteady(seen, error)}".strip()) from error

    def _keep(self, measured: Measurement) -> None:
        """Lines and power may be those of loading, so they still give way to marks or an optimizer."""
        assert self.counter
        self.definition, self._default_s = self.counter.definition, measured.time_s
        self.steady_since_ns = self._block_start_ns
        if self.definition and self.definition.source in ("marks", "optimizer"):
            self.counter.keep()

    def _check_definition(self) -> None:
        assert self.counter
        if self.counter.definition != self.definition:
            self._steady_block(launch_of(self._session.choice))
            raise JobChangedError

    def _misread(self, measured: Measurement) -> bool:
        from_power = self.definition is not None and self.definition.source == "power"
        return from_power and measured.time_s < _MISREAD * self._default_s

    def _block(self, choice: Choice) -> Measurement:
        assert self.counter
        self._hold(choice)
        steps = self._wait_for_block(choice)
        spans = steps.spans_ns
        self._block_start_ns, self._settled_ns = spans[0][0], int(steps.time_ns[-1])
        self.last_steps = float(steps.count[steps.steady].sum())
        by_step = self.counter.definition is not None and STEPS in self.counter.definition.units
        metrics = self.counter.output.highest(spans[0][0], spans[-1][1])
        loads = self.last_loads = self._meter.loads(spans)
        measured = cost_of_work(loads, steps.step_s if by_step else None, steps.token_s, metrics)
        half = 2 * steps.noise / math.sqrt(steps.steady.sum())
        return replace(
            measured,
            time_interval_s=(measured.time_s * (1 - half), measured.time_s * (1 + half)),
            energy_interval_j=(measured.energy_j * (1 - half), measured.energy_j * (1 + half)),
        )

    def _hold(self, choice: Choice) -> None:
        if choice != self._session.choice:
            self._session.hold(choice)
            self.settle()

    def _wait_for_block(self, choice: Choice) -> Steps:
        assert self.counter
        missing = 0.0
        while True:
            self._pause(missing)
            missing = 0.0
            steps = self._steps = self.counter.poll()
            if len(steps.time_ns) and steps.time_ns[-1] > self._heard_ns:
                self._heard_ns = int(steps.time_ns[-1])
                self._interval_s = float(np.median(steps.duration_s[-_MOST_INTERVALS:])) if len(steps) else 0
                self._hold(choice)
                block = steps.between(self._settled_ns)
                missing = self._missing_intervals(block)
                if missing <= 0:
                    return block
            elif not self._heard_ns:
                self._check_patience()
            elif self._silent_s > _PAUSED_INTERVALS * self._interval_s + _PAUSED_S:
                self._session.hold(launch_of(choice))
                if self._pacing.attached and self._silent_s > max(_ENDED_S, 10 * self._interval_s):
                    raise FinishedError(f"No step was seen for {format_seconds(round(self._silent_s))}.")

    def _pause(self, intervals: float = 0) -> None:
        """Wait for all but the last of so many intervals, and at least for a quarter of one."""
        try:
            self._session.pause(float(np.clip(self._interval_s * max(intervals - 1, 0.25), *_POLL_S)))
        except HaltError as error:
            hung = self._heard_ns and self._silent_s > max(
                _PAUSED_INTERVALS * self._interval_s, self._block_s
            )
            if hung and not self._session.interrupted:
                silence = f"No step was seen for the last {format_seconds(round(self._silent_s))}."
                raise LaunchError(f"{error} {silence}") from error
            raise

    def _missing_intervals(self, block: Steps) -> float:
        """How many more a block needs. It is whole at zero or less."""
        if len(block) < _LEAST_INTERVALS:
            return _LEAST_INTERVALS - len(block)
        wanted = np.clip((block.noise / _BLOCK_ERROR) ** 2, _LEAST_INTERVALS, _MOST_INTERVALS)
        missing_s = self._block_s - block.duration_s[block.steady].sum()
        return float(max(wanted - block.steady.sum(), missing_s / self._interval_s))

    @property
    def _silent_s(self) -> float:
        return (self._clock.now_ns() - self._heard_ns) / NS_PER_S

    def _check_patience(self) -> None:
        patience_s = max(_PATIENCE_BLOCKS * self._pacing.block_s, _LEAST_PATIENCE_S)
        now_ns, patience_ns = self._clock.now_ns(), round(patience_s * NS_PER_S)
        if now_ns - self._launched_ns < patience_ns or now_ns - self._looked_ns < patience_ns // 4:
            return
        self._looked_ns = now_ns
        try:
            loads = self._meter.loads([(now_ns - patience_ns, now_ns - 3 * patience_ns // 4)])
        except DeviceError:
            return
        if self._pacing.attached or any((load.compute_activity_pct or 0) > _BUSY_PCT for load in loads):
            raise LaunchError(f"No step was seen for {format_seconds(patience_s)}.")

    def _why_unsteady(self, seen: list[Measurement], error: Exception) -> str:
        assert self.counter
        if not self._heard_ns:
            return self.counter.why_none()
        if len(seen) < _ATTEMPTS:
            more = "Give it more steps" if isinstance(error, FinishedError) else "Raise --max-time"
            return f"It ran too briefly to be found steady. {more}, or shorten the blocks with --duration."
        times_s = [each.time_s for each in seen[-_ATTEMPTS:]]
        return (
            f"The job never became steady: in its last {_ATTEMPTS} blocks, a step took from "
            f"{format_seconds(min(times_s))} to {format_seconds(max(times_s))}. A longer --duration evens out "
            "steps that vary, and --metric tokens=REGEX allows for steps of unequal size."
        )


def _agree(earlier: Measurement, later: Measurement) -> bool:
    """Whether two blocks in a row differ by no more than drift, or than their steps' own noise explains."""
    low_s, high_s = later.time_interval_s or (0, 0)
    noise = (high_s - low_s) / later.time_s
    slower = later.time_s / (later.work or 1) / (earlier.time_s / (earlier.work or 1))
    return (
        abs(math.log(slower)) <= max(_STEADY_TIME, noise)
        and abs(math.log(later.power_w / earlier.power_w)) <= _STEADY_POWER
    )
