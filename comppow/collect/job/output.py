"""What a running job has printed: its steps, its tokens and its other metrics, each with its time."""

import re
import threading
import time
from array import array
from collections.abc import Mapping

import numpy as np

from comppow.analysis.energy import Series
from comppow.analysis.pace import between, running_total
from comppow.formats import vllm
from comppow.formats.job_output import STEPS, TOKENS, USUAL_STEP, read_line


class Tally:
    """Values in the order of their times. One thread may add while another reads."""

    def __init__(self) -> None:
        self._time_ns, self._values = array("q"), array("d")
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._values)

    @property
    def last(self) -> float:
        return self._values[-1] if self._values else 0.0

    def add(self, time_ns: int, value: float) -> None:
        with self._lock:
            self._time_ns.append(time_ns)
            self._values.append(value)

    def series(self) -> Series:
        with self._lock:
            return np.array(self._time_ns, np.int64), np.array(self._values, np.float64)


class JobOutput:
    def __init__(self, patterns: Mapping[str, re.Pattern[str]]) -> None:
        self.declared = STEPS in patterns or TOKENS in patterns
        """Whether the user said how the job reports its work. If not, the usual `step N` is looked for."""
        self.summary: dict[str, float] = {}
        """What a vLLM benchmark printed."""
        self.main_run_ns: int | None = None
        self.summary_ns: int | None = None
        self._patterns = dict(patterns) if self.declared else {STEPS: USUAL_STEP, **patterns}
        self._tallies = {name: Tally() for name in (*patterns, STEPS, TOKENS)}
        self._step_number: float | None = None
        self._stride = 1.0

    def add_line(self, line: str, time_ns: int | None = None) -> None:
        time_ns = time_ns or time.time_ns()
        for name, value in read_line(line, self._patterns).items():
            if name == STEPS:
                self._add_step(time_ns, value)
            elif value is not None:
                self._tallies[name].add(time_ns, value)
        if vllm.MAIN_RUN in line:
            self.main_run_ns = time_ns
        elif figures := vllm.read_line(line):
            self.summary = vllm.with_duration(self.summary | figures)
            self.summary_ns = self.summary_ns or time_ns

    def counts(self) -> dict[str, Series]:
        """The steps and the tokens so far, at each time that the job reported them."""
        time_ns, tokens = self._tallies[TOKENS].series()
        found = {STEPS: self._tallies[STEPS].series(), TOKENS: (time_ns, running_total(tokens))}
        return {unit: counts for unit, counts in found.items() if len(counts[0])}

    def highest(self, start_ns: int, end_ns: int | None = None) -> dict[str, float]:
        """Each other metric's highest value in a span, which is what a limit is held to."""
        others = {name: each for name, each in self._tallies.items() if name not in (STEPS, TOKENS)}
        spans = {name: between(each.series(), start_ns, end_ns)[1] for name, each in others.items()}
        return {name: float(values.max()) for name, values in spans.items() if len(values)}

    def _add_step(self, time_ns: int, number: float | None) -> None:
        """Every rank may print the same step, some of them late, and the numbers may restart with each epoch."""
        steps, highest = self._tallies[STEPS], self._step_number
        if number is None or highest is None:
            gained = 1.0 if number is None else number
        elif number > highest:
            gained = self._stride = number - highest
        elif number <= highest / 2 and highest - number > 2 * self._stride:
            gained = self._stride
        else:
            return
        self._step_number = number
        steps.add(time_ns, steps.last + gained)
