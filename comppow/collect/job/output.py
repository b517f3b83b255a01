"""What a running job has printed: its steps, its tokens and its other metrics, each with its time."""

import re
import time
from collections.abc import Mapping

import numpy as np

from comppow.analysis.energy import Series
from comppow.analysis.pace import between, running_total
from comppow.collect.job.tally import Tally
from comppow.core.units import NS_PER_S
from comppow.formats import vllm
from comppow.formats.job_output import STEPS, TOKENS, Place, read_line, read_place

_MOST_LOOPS = 64
"""Loops that are told apart in one job's output. The oldest that is not the main one makes room."""
_LATE_STRIDES = 2
"""How many reports a rank may lag behind the others."""


class _Loop:
    """The steps of one loop. Every rank may print each, some of them late, and epochs may number them afresh."""

    def __init__(self) -> None:
        self.steps = Tally()
        self._place: Place | None = None
        self._stride = 1.0
        self._epochs_end = -np.inf

    def add(self, time_ns: int, place: Place) -> None:
        gained = self._gained(place)
        if gained is not None:
            self._place = place
            self.steps.add(time_ns, self.steps.last + gained)

    @property
    def running_ns(self) -> float:
        """How long it has run, without the gaps between its runs."""
        gaps_ns = np.diff(self.steps.series()[0])
        return float(np.minimum(gaps_ns, 2 * np.quantile(gaps_ns, 0.75)).sum()) if len(gaps_ns) else 0.0

    def _gained(self, place: Place) -> float | None:
        """The steps since the last report, or None if this one is no news."""
        last = self._place
        if last is None:
            return place.number
        lag = _LATE_STRIDES * self._stride
        epochs = 0 if place.epoch is None or last.epoch is None else place.epoch - last.epoch
        rise = place.number - last.number
        if rise > 0:
            of_last_epoch = rise > lag and abs(place.number - self._epochs_end) <= lag
            if epochs < 0 or (of_last_epoch and place.epoch is None):
                return None
            self._stride = rise
            return rise
        finished = last.total is not None and last.number + self._stride >= last.total
        if epochs > 0 or (place.number <= last.number / 2 and rise < 0 and (-rise > lag or finished)):
            self._epochs_end = last.number
            return self._stride
        return None


class JobOutput:
    """Reads a job's lines by the user's `patterns`. With `form`, only lines of that form can be its steps."""

    def __init__(self, patterns: Mapping[str, re.Pattern[str]], form: str | None = None) -> None:
        self.declared = STEPS in patterns or TOKENS in patterns
        """Whether the user said how the job reports its work. If not, the usual lines and bars are looked for."""
        self.summary: dict[str, float] = {}
        """What a vLLM benchmark printed."""
        self.main_run_ns: int | None = None
        self.summary_ns: int | None = None
        self._patterns = patterns
        self._wanted_form = form
        self._tallies = {name: Tally() for name in (*patterns, TOKENS) if name != STEPS}
        self._loops: dict[tuple[str | None, str], _Loop] = {}
        self._kept: tuple[str | None, str] | None = None

    def declares(self, unit: str) -> bool:
        """Whether the user gave a pattern for `unit`."""
        return unit in self._patterns

    def add_line(self, line: str, time_ns: int | None = None) -> None:
        """Take a line that arrived at `time_ns`, or just now."""
        time_ns = time_ns or time.time_ns()
        for name, value in read_line(line, self._patterns).items():
            if name == STEPS:
                self._add_declared_step(time_ns, value)
            elif value is not None:
                self._tallies[name].add(time_ns, value)
        place = None if self.declared else read_place(line)
        if place and self._wanted_form in (None, place.form):
            self._loop(place).add(time_ns, place)
        delay_s = vllm.main_run_delay_s(line)
        if delay_s is not None:
            self.main_run_ns = time_ns + round(delay_s * NS_PER_S)
        elif figures := vllm.read_line(line):
            self.summary = vllm.with_duration(self.summary | figures)
            self.summary_ns = self.summary_ns or time_ns

    @property
    def form(self) -> str | None:
        """The form of the lines that count as steps, such as `iteration N`. None for the user's own pattern."""
        main = self._main()
        return main and main[0]

    def keep(self) -> None:
        """Stop choosing the main loop afresh with each line."""
        self._kept = self._main()

    def counts(self) -> dict[str, Series]:
        """The steps and the tokens so far, at each time that the job reported them."""
        time_ns, tokens = self._tallies[TOKENS].series()
        steps = self._loops.get(self._main() or (None, ""), _Loop()).steps
        found = {STEPS: steps.series(), TOKENS: (time_ns, running_total(tokens))}
        return {unit: counts for unit, counts in found.items() if len(counts[0])}

    def highest(self, start_ns: int, end_ns: int | None = None) -> dict[str, float]:
        """Each other metric's highest value in a span, which is what a limit is held to."""
        others = {name: each for name, each in self._tallies.items() if name != TOKENS}
        spans = {name: between(each.series(), start_ns, end_ns)[1] for name, each in others.items()}
        return {name: float(values.max()) for name, values in spans.items() if len(values)}

    def _add_declared_step(self, time_ns: int, number: float | None) -> None:
        if number is None:
            steps = self._loop(Place(0)).steps
            steps.add(time_ns, steps.last + 1)
        else:
            self._loop(Place(number)).add(time_ns, Place(number))

    def _loop(self, place: Place) -> _Loop:
        key = place.form, place.label
        if key not in self._loops:
            if len(self._loops) >= _MOST_LOOPS:
                main = self._main()
                del self._loops[next(each for each in self._loops if each != main)]
            self._loops[key] = _Loop()
        return self._loops[key]

    def _main(self) -> tuple[str | None, str] | None:
        """The first loop to appear, of those that have run for at least half as long as the longest."""
        loops = self._loops.copy()  # Another thread adds to it.
        if self._kept or len(loops) < 2:
            return self._kept or next(iter(loops), None)
        running_ns = {key: loop.running_ns for key, loop in loops.items()}
        longest_ns = max(running_ns.values())
        return next(key for key, each_ns in running_ns.items() if each_ns >= longest_ns / 2)
