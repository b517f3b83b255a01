"""A running job's work so far, from the best source that it has: marks, then its output, then its power."""

from collections.abc import Callable, Mapping, Sequence

from comppow.analysis.energy import Series
from comppow.collect.job.live_iterations import LiveIterations
from comppow.collect.job.marked_steps import MarkedSteps as MarkedSteps
from comppow.collect.job.output import JobOutput
from comppow.collect.job.tally import Tally
from comppow.collect.sampler.capture import Capture
from comppow.formats.job_output import STEPS
from comppow.store.spool.marks import Mark

MARKS, OUTPUT, POWER = "marks", "output", "power"

_LEAST_REPORTS = 3
_MARKS_TO_CHOOSE_FROM = 2000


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
