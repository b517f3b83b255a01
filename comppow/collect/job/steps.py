"""A running job's work so far, from the best source that it has: marks, then its output, then its power."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from comppow.analysis.energy import Series
from comppow.analysis.iterations.marked import loop_name
from comppow.collect.job.live_iterations import LiveIterations
from comppow.collect.job.output import JobOutput, Tally
from comppow.collect.sampler.capture import Capture
from comppow.formats.job_output import STEPS, TOKENS
from comppow.store.spool.marks import Mark

MARKS, OUTPUT, POWER = "marks", "output", "power"

_LEAST_REPORTS = 3
_MARKS_TO_CHOOSE_FROM = 2000


class MarkedSteps:
    """The regions of one rank's loop. Each lasts until the next starts, so that no time is left out."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        self._fixed = name is not None
        self._recent: deque[Mark] = deque(maxlen=_MARKS_TO_CHOOSE_FROM)
        self._first: Mark | None = None
        self._restart()

    def keep(self) -> None:
        """Until now the loop was chosen afresh with each mark, since loading may have loops of its own."""
        self._fixed = True

    def add(self, marks: Sequence[Mark]) -> None:
        opened = [mark for mark in marks if mark.end_ns is None]
        if opened and not self._fixed:
            self._recent += opened
            own = [mark for mark in self._recent if mark.rank == self._recent[0].rank]
            name = loop_name([mark.name for mark in own], np.array([mark.start_ns for mark in own]))
            if name != self.name:
                self.name, opened = name, own
                self._restart()
        for mark in (each for each in opened if each.name == self.name):
            self._first = self._first or mark
            if mark.rank == self._first.rank:
                self._count(mark)

    def _restart(self) -> None:
        self._first = None
        self._tallies = {STEPS: Tally(), TOKENS: Tally()}
        self._tokens = 0.0

    def _count(self, mark: Mark) -> None:
        self._tallies[STEPS].add(mark.start_ns, len(self._tallies[STEPS]))
        if mark.work:
            self._tallies[TOKENS].add(mark.start_ns, self._tokens)
            self._tokens += mark.work

    def counts(self) -> dict[str, Series]:
        return {unit: tally.series() for unit, tally in self._tallies.items() if len(tally)}


class StepFeed:
    """`sources` says where each unit is counted. It follows the best on offer, until `keep` fixes it."""

    def __init__(
        self,
        output: JobOutput,
        new_marks: Callable[[], Sequence[Mark]],
        capture: Capture,
        start_ns: int,
        mark: str | None,
    ) -> None:
        self.output = output
        self.sources: Mapping[str, str] = {}
        self._new_marks, self._start_ns = new_marks, start_ns
        self.marked = MarkedSteps(mark)
        self._iterations = LiveIterations(capture, tuple, start_ns)
        self._waves = Tally()
        self._wave_end_ns: int | None = None
        self.fixed = False

    def keep(self, sources: Mapping[str, str]) -> None:
        self.sources, self.fixed = sources, True
        self.marked.keep()

    def poll(self) -> dict[str, Series]:
        self.marked.add([mark for mark in self._new_marks() if mark.start_ns >= self._start_ns])
        offers = {MARKS: self.marked.counts(), OUTPUT: self.output.counts()}
        if not self.fixed:
            order = (MARKS, OUTPUT) if self.output.declared else (OUTPUT, MARKS)
            self.sources = {
                unit: source
                for source in order  # The later wins.
                for unit, counts in offers[source].items()
                if len(counts[0]) >= _LEAST_REPORTS
            } or ({} if self.output.declared else {STEPS: POWER})
        if POWER in self.sources.values():
            offers[POWER] = self._in_power()
        return {unit: offers[source][unit] for unit, source in self.sources.items() if unit in offers[source]}

    def _in_power(self) -> dict[str, Series]:
        for start_ns, end_ns, _ in self._iterations.poll():
            # Iterations that the follower lost were still run.
            missed = round((start_ns - (self._wave_end_ns or start_ns)) / (end_ns - start_ns))
            if end_ns > (self._wave_end_ns or 0):
                self._waves.add(end_ns, self._waves.last + 1 + max(missed, 0))
                self._wave_end_ns = end_ns
        return {STEPS: self._waves.series()} if len(self._waves) else {}
