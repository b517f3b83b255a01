"""A job's experiment: caps within the first launch, then environments, which take a launch for each reading."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from comppow.allocate.experiment.trial import LEAST_PAIRS
from comppow.allocate.search.exploration import Search
from comppow.analysis.held_back import straggler_clock_mhz
from comppow.analysis.pace import Load
from comppow.collect.sweep.job.session import DEFAULT, FinishedError, LaunchError, Session, launch_of
from comppow.collect.sweep.loop import Design, Experiment, Status
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.models.pooling import Reading

MAX_POINTS = 6
"""Settings that the search reads, the default included. Trials may then take others between them."""


class Bench(Protocol):
    """Takes readings of a job or a server."""

    @property
    def steady_since_ns(self) -> int:
        """When the first reading began."""

    @property
    def last_loads(self) -> Sequence[Load]:
        """What each GPU did in the latest reading."""

    def launch(self, choice: Choice) -> Measurement:
        """Start it in a choice's environment, wait until it is steady, and take a reading."""

    def measure(self, choice: Choice) -> Measurement:
        """Take a reading of the present launch, under a choice's caps."""


class JobExperiment(Experiment):
    """The loop on a job's bench, which it launches when a reading calls for that."""

    def __init__(
        self,
        session: Session,
        bench: Bench,
        gpus: Sequence[Gpu],
        *,
        known: Sequence[Reading] = (),
        on_status: Callable[[Status], None] = lambda status: None,
        on_reading: Callable[[Choice, Measurement], None] = lambda choice, measured: None,
    ) -> None:
        super().__init__(
            self._reading_of,
            session.clock,
            gpus=gpus,
            known=known,
            on_status=on_status,
            on_reading=on_reading,
        )
        self.warnings: list[str] = []
        self._session, self._bench = session, bench
        self._must_launch, self._relaunching = True, False

    def test(
        self, goal: Goal, caps: Sequence[Setting], variants: Sequence[Choice] = (), workload: str = ""
    ) -> None:
        """Test the caps, of which the first is the default, and then each environment with the best of them."""
        search = Search(
            choices=[Choice(each) for each in caps], goal=goal, max_points=MAX_POINTS, workload=workload
        )
        try:
            if len(caps) > 1:
                self.run(
                    Design(search=search, live=True, time_s=self._session.left_s / (2 if variants else 1))
                )
        except FinishedError:
            if not variants:
                raise
            self.warnings.append("The first launch ended before its measurements did.")
        if variants:
            best = self.confirmed.choice.setting if self.confirmed else Setting()
            choices = [Choice(replace(best, comm_cus=each.setting.comm_cus), each.env) for each in variants]
            self._relaunching = True
            search = replace(search, choices=[DEFAULT, *choices])
            self.run(
                Design(
                    search=search,
                    grid=True,
                    relaunches=True,
                    most_pairs=LEAST_PAIRS,
                    time_s=self._session.left_s,
                )
            )

    def _straggler_clock_mhz(self) -> float | None:
        at_default = self._session.choice == DEFAULT
        return straggler_clock_mhz(self._bench.last_loads) if at_default else None

    def _reading_of(self, choice: Choice) -> Measurement:
        if not (self._must_launch or self._relaunching):
            return self._bench.measure(choice)
        # One launch differs from the next, so no two readings of an environment share one.
        self._must_launch, launch = False, launch_of(choice)
        try:
            first = self._bench.launch(launch)
            return first if choice == launch else self._bench.measure(choice)
        except LaunchError as error:
            if launch == DEFAULT:
                raise
            self.warnings.append(f"{choice} was not measured. {error}")
            return Measurement(math.nan, math.nan)
