"""The one step counter: a running job's steps, from the best source that it has.

Best first: the user's `--metric` or marks, the optimizer, the usual output, and power.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from comppow.analysis.energy import Series
from comppow.analysis.iterations.marked import is_optimizer_step
from comppow.analysis.iterations.steps import Steps
from comppow.collect.job.marked_steps import MarkedSteps
from comppow.collect.job.output import JobOutput
from comppow.collect.job.power_steps import PowerSteps
from comppow.collect.sampler.capture import Capture
from comppow.core.results.steps import StepDefinition, StepSource
from comppow.core.units import NS_PER_S
from comppow.devices.interfaces import Clock
from comppow.formats.job_output import STEPS, TOKENS, parse_metrics
from comppow.store.spool.marks import Mark

_ABANDONED_S = 60.0
_ABANDONED_SPANS = 3
"""A source gives way once it has been silent for a minute, and for this many times as long as it was heard.

An optimizer steps a few times and then goes silent when the job captures its step in a graph.
"""
_HOW_TO_COUNT = (
    "Say how it prints its progress, as in --metric 'steps=step (\\d+)', "
    'or put `with comppow_marks.mark("step"):` around its step.'
)


class _Offer(NamedTuple):
    source: StepSource
    name: str | None
    counts: dict[str, Series]


class StepCounter:
    """Counts the steps of one launch of a job. Give it the job's lines, and poll it.

    With `like`, it counts only from that source and by those metrics. Without `capture`, never from power.
    """

    def __init__(
        self,
        clock: Clock,
        capture: Capture | None,
        new_marks: Callable[[], Sequence[Mark]] = tuple,
        metrics: Sequence[str] = (),
        like: StepDefinition | None = None,
    ) -> None:
        self._metrics = like.metrics if like else tuple(metrics)
        self.output = JobOutput(parse_metrics(self._metrics), like.name if like else None)
        self.definition: StepDefinition | None = None
        """What `poll` last counted."""
        self._clock, self._new_marks = clock, new_marks
        self._start_ns = clock.now_ns()
        self._source = like.source if like else None
        self._marked = MarkedSteps(
            like.name if like and like.source == "marks" else None, optimizer=self._source == "optimizer"
        )
        self._power = capture and PowerSteps(capture, self._start_ns)
        self._steps = Steps()
        self._counted: object = None

    def on_line(self, line: str) -> None:
        """Take a line of the job's output as it arrives. Another thread may call this."""
        self.output.add_line(line, self._clock.now_ns())

    def poll(self) -> Steps:
        """All steps so far. Until `keep`, a better source may replace them: loading has loops of its own."""
        self._marked.add([mark for mark in self._new_marks() if mark.start_ns >= self._start_ns])
        offer = self._best_offer()
        if offer is None:
            return self._steps
        counts = offer.counts
        if self.output.declared:  # Steps may be marked while tokens are printed.
            counts = counts | self.output.counts()
        units = tuple(unit for unit in (STEPS, TOKENS) if unit in counts)
        self.definition = StepDefinition(
            source=offer.source, name=offer.name, metrics=self._metrics, units=units
        )
        counted = self.definition, [(len(time_ns), time_ns[-1]) for time_ns, _ in counts.values()]
        if counted != self._counted:
            self._counted, self._steps = counted, _steps_of(counts)
        return self._steps

    def keep(self) -> None:
        """Go on counting what `poll` last counted, whatever else the job starts to report."""
        if self.definition:
            self._source = self.definition.source
            self._marked.keep()
            self.output.keep()

    def why_none(self) -> str:
        """Why no steps may have been seen, and what to do about it."""
        if self.output.declared:
            return "The job printed no rising count that matches --metric. Check the pattern."
        if self._source:
            return f"The job showed no steps in its {self._source}, where they were counted before."
        return (
            "The job stepped no PyTorch optimizer, made no marks and printed no steps, "
            f"and nothing repeats in its power. {_HOW_TO_COUNT}"
        )

    def _best_offer(self) -> _Offer | None:
        abandoned = None
        for offer in self._offers():
            if offer.counts and self._source in (None, offer.source):
                if self._source or not self._abandoned(offer):
                    return offer
                abandoned = abandoned or offer
        return abandoned

    def _offers(self) -> Iterator[_Offer]:
        """Best first. Power is read only if it comes to that."""
        declared = self.output.counts() if self.output.declared else {}
        if self.output.declares(STEPS):
            yield _Offer("output", None, declared)
            return
        name = self._marked.name
        yield _Offer(
            "optimizer" if name and is_optimizer_step(name) else "marks", name, self._marked.counts()
        )
        yield _Offer("output", self.output.form, self.output.counts())
        if self._power and not self.output.declared and self._source in (None, "power"):
            yield _Offer("power", None, self._power.counts())

    def _abandoned(self, offer: _Offer) -> bool:
        time_ns = next(iter(offer.counts.values()))[0]
        patience_ns = max(_ABANDONED_S * NS_PER_S, _ABANDONED_SPANS * (time_ns[-1] - time_ns[0]))
        return bool(self._clock.now_ns() - time_ns[-1] > patience_ns)


def _steps_of(counts: dict[str, Series]) -> Steps:
    if TOKENS not in counts:
        return Steps.from_reports(*counts[STEPS])
    token_ns, tokens = counts[TOKENS]
    time_ns, done = counts.get(STEPS, counts[TOKENS])
    # Tokens may be printed on lines of their own, a moment after the step or less often.
    known = (time_ns >= token_ns[0]) & (time_ns <= token_ns[-1])
    at_steps = np.interp(time_ns[known] - token_ns[0], token_ns - token_ns[0], tokens)
    return Steps.from_reports(time_ns[known], done[known], at_steps)
