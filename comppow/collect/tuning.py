"""Tuning a running job: test clock caps on it, hold the one that is confirmed, and test again when it changes."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from comppow.allocate.search.exploration import Search
from comppow.collect.lane import Lane
from comppow.collect.sweep.job.experiment import JobExperiment
from comppow.collect.sweep.job.session import DEFAULT, FinishedError, HaltError, LaunchError, Session
from comppow.collect.sweep.job.step_bench import StepBench
from comppow.collect.sweep.loop import Design, JobChangedError, Status
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S

RATE_HZ = 500.0
"""A step that shows only in power is timed to about a fifth of a sample."""
BLOCK_S = {"nvidia": 2.0}
"""The shortest block. NVML updates about ten times a second."""
USUAL_BLOCK_S = 1.0

_TEST_S = 1800.0
"""The longest that one phase of a job is tested for."""
_MAX_POINTS = 6
_MOST_PAIRS = 60
"""Half of each pair runs at the default, so a longer test would cost more than it could add."""
_CHANGED_TIME, _CHANGED_POWER = 0.05, 0.08
"""How far two blocks in a row must stand off the first held one, beyond their noise, for a new test."""
_REST_SHARE, _LONGEST_REST_S = 0.1, 10.0
"""Of the time for which a cap has been held, between two looks at the job."""


@dataclass
class Phase:
    """A stretch of the job with one kind of step, and the experiment on it."""

    experiment: JobExperiment
    start_ns: int
    end_ns: int = 0
    steps: Counter[Choice] = field(default_factory=Counter)
    """Those that were measured under each choice."""


class Steering(ABC):
    """Tests settings on a job and holds one, phase after phase. `bench` must find the job running."""

    def __init__(self, session: Session, bench: StepBench) -> None:
        self.settled_ns: int | None = None
        """When the first test ended."""
        self._session, self._clock, self._bench = session, session.clock, bench
        self._lane = Lane("tuner")

    def run(self) -> None:
        """Return when the job has ended, or the user has asked to stop."""
        try:
            while self._session.status is None:
                try:
                    self._tune_phase()
                except FinishedError:
                    return
                except (LaunchError, JobChangedError):
                    pass  # Its steps are lost or unsteady for now. The next phase waits for them.
        except HaltError:
            return
        finally:
            self._lane.close(self._clock.now_ns())

    def marks(self) -> pd.DataFrame:
        """The lanes of the tuner and of the iterations."""
        iterations = Lane("iteration")
        steps = self._bench.steps
        for start_ns, end_ns in zip(steps.start_ns.tolist(), steps.end_ns.tolist(), strict=True):
            iterations.add("iteration", start_ns, end_ns, None)
        return pd.concat([self._lane.marks(), iterations.marks()], ignore_index=True)

    @abstractmethod
    def _tune_phase(self) -> None:
        """Test from the start, and then `_hold` the result."""

    def _hold(self, read: Callable[[], Measurement], clock_mhz: float | None) -> None:
        """Take a reading now and then, until the job has changed."""
        start_ns = self._clock.now_ns()
        self._lane.enter("holding", start_ns, clock_mhz)
        first, strays = read(), 0
        while strays < 2:
            held_s = (self._clock.now_ns() - start_ns) / NS_PER_S
            if not strays:
                self._bench.rest(min(_REST_SHARE * held_s, _LONGEST_REST_S))
            strays = strays + 1 if _differs(first, read()) else 0


class Tuning(Steering):
    """Looks for the clock cap that saves most. `caps` start with the default."""

    def __init__(
        self, session: Session, bench: StepBench, gpus: Sequence[Gpu], caps: Sequence[Setting], goal: Goal
    ) -> None:
        super().__init__(session, bench)
        self.phases: list[Phase] = []
        self._gpus = gpus
        search = Search(choices=[Choice(each) for each in caps], goal=goal, max_points=_MAX_POINTS)
        self._design = Design(search=search, live=True, eager=True, most_pairs=_MOST_PAIRS, time_s=_TEST_S)

    def _tune_phase(self) -> None:
        self._session.hold(DEFAULT)
        self._lane.enter("searching", self._clock.now_ns(), None)
        experiment = JobExperiment(
            self._session, self._bench, self._gpus, on_status=self._note, on_reading=self._count
        )
        phase = Phase(experiment, self._clock.now_ns())
        self.phases.append(phase)
        try:
            experiment.run(self._design)
            self.settled_ns = self.settled_ns or self._clock.now_ns()
            choice = experiment.confirmed.choice if experiment.confirmed else DEFAULT
            self._hold(lambda: self._bench.measure(choice), choice.setting.clock_mhz)
        finally:
            phase.end_ns = self._clock.now_ns()
            if not experiment.readings:
                self.phases.pop()

    def _note(self, status: Status) -> None:
        if status.stage != "baseline":
            name = "baseline" if status.choice == DEFAULT else "trying"
            self._lane.enter(name, self._clock.now_ns(), status.choice.setting.clock_mhz)

    def _count(self, choice: Choice, measured: Measurement) -> None:
        self.phases[-1].steps[choice] += round(self._bench.last_steps)


def _differs(first: Measurement, later: Measurement) -> bool:
    low_s, high_s = later.time_interval_s or (0, 0)
    slower = later.time_s / (later.work or 1) / (first.time_s / (first.work or 1))
    return (
        abs(slower - 1) > _CHANGED_TIME + (high_s - low_s) / later.time_s
        or abs(later.power_w / first.power_w - 1) > _CHANGED_POWER
    )
