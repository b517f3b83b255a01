"""A running job's steps, from its own marks or its optimizer's."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from comppow.analysis.energy import Series
from comppow.analysis.iterations.marked import is_optimizer_step, loop_name
from comppow.collect.job.tally import Tally
from comppow.formats.job_output import STEPS, TOKENS
from comppow.store.spool.marks import Mark

_MARKS_TO_CHOOSE_FROM = 2000


class MarkedSteps:
    """The regions of one rank's loop. Each lasts until the next starts, so that no time is left out.

    `name` fixes the loop. With `optimizer`, only an optimizer's steps can be the loop.
    """

    def __init__(self, name: str | None = None, *, optimizer: bool = False) -> None:
        self.name = name
        self._fixed = name is not None
        self._optimizer = optimizer
        self._recent: deque[Mark] = deque(maxlen=_MARKS_TO_CHOOSE_FROM)
        self._restart()

    def keep(self) -> None:
        """Stop choosing the loop afresh with each mark."""
        self._fixed = True

    def add(self, marks: Sequence[Mark]) -> None:
        """Take new marks, as `MarkReader.poll` gives them."""
        opened = [each for each in map(self._opening, marks) if each]
        if opened and not self._fixed:
            self._recent += opened
            name = self._loop_name()
            if name != self.name:
                self.name, opened = name, list(self._recent)
                self._restart()
        for mark in opened:
            if mark.name == self.name:
                self._count(mark)

    def counts(self) -> dict[str, Series]:
        """The steps and the tokens so far, at the start of each region."""
        return {unit: tally.series() for unit, tally in self._tallies.items() if len(tally)}

    def _opening(self, mark: Mark) -> Mark | None:
        """An optimizer's regions are written as they end, which is when the next one opens."""
        if is_optimizer_step(mark.name):
            return mark._replace(start_ns=mark.end_ns or mark.start_ns)
        return mark if mark.end_ns is None and not self._optimizer else None

    def _loop_name(self) -> str | None:
        ranks = {mark.name: mark.rank for mark in reversed(self._recent)}
        own = [mark for mark in self._recent if mark.rank == ranks[mark.name]]
        name = loop_name([mark.name for mark in own], np.array([mark.start_ns for mark in own]))
        # An optimizer is known for a loop from its first step.
        return name or next(filter(is_optimizer_step, ranks), None)

    def _restart(self) -> None:
        self._last: Mark | None = None
        self._tallies = {STEPS: Tally(), TOKENS: Tally()}
        self._tokens = 0.0

    def _count(self, mark: Mark) -> None:
        if self._last and (mark.rank != self._last.rank or mark.start_ns <= self._last.start_ns):
            return
        self._last = mark
        self._tallies[STEPS].add(mark.start_ns, len(self._tallies[STEPS]))
        if mark.work:
            self._tallies[TOKENS].add(mark.start_ns, self._tokens)
            self._tokens += mark.work
