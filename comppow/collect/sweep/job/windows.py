"""Measuring a job in windows of steady steps, while it runs on."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from comppow.analysis.energy import Series, mean_of
from comppow.analysis.pace import between, cost_of_work, load_of, seconds_each, unevenness
from comppow.collect.job.output import JobOutput
from comppow.collect.job.steps import POWER, StepFeed
from comppow.collect.sampler.capture import Capture
from comppow.collect.sweep.job.session import FinishedError, HaltError, LaunchError, Session
from comppow.core.measurement import Measurement
from comppow.core.signals import COMPUTE_ACTIVITY
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.job_output import STEPS, TOKENS
from comppow.store.spool.marks import Mark

STEADY_WINDOWS = 3
SETTLING_SHARE = 0.3
"""Of a window. After a change the clock must move, and the work that was queued before it must drain."""

_STEADY_TIME, _STEADY_POWER = 0.05, 0.10
_MOST_WINDOWS = 12
_GROWTH = 1.25
"""A job whose steps vary is steady over longer windows."""
_LEAST_REPORTS = 5
_UNEVEN = 0.15
_ATTEMPTS = 3
_PATIENCE = 40
"""Windows, and no less than `_LEAST_PATIENCE_S`, for which busy GPUs may go without a step."""
_LEAST_PATIENCE_S = 60
_BUSY_PCT = 30
_HOW_TO_COUNT = (
    "Say how it prints its progress, as in --metric 'steps=step (\\d+)', "
    'or put `with comppow_marks.mark("step"):` around its step.'
)


class _Window(NamedTuple):
    start_ns: int
    end_ns: int
    measured: Measurement
    even: bool


class StepBench:
    interleaved = True

    def __init__(
        self,
        session: Session,
        capture: Capture,
        new_marks: Callable[[], Sequence[Mark]],
        command: Sequence[str],
        patterns: Mapping[str, re.Pattern[str]],
        window_s: float,
    ) -> None:
        self.sources: Mapping[str, str] = {}
        self.mark: str | None = None
        self.steady_since_ns = 0
        self.reading_s = window_s * (1 + SETTLING_SHARE)
        self.output = JobOutput(patterns)
        self._session, self._capture, self._new_marks = session, capture, new_marks
        self._command, self._patterns, self._window_s = command, patterns, window_s
        self._patience_s = max(_PATIENCE * window_s, _LEAST_PATIENCE_S)
        self._reports = 0
        self._free_s = 0.0

    def launch(self, choice: Choice) -> list[Measurement]:
        """Start the job, and pass over its loading and compilation. Returns its first steady windows."""
        self.output, self._reports = JobOutput(self._patterns), 0
        self._session.launch(self._command, choice, "job", self.output.add_line)
        self._feed = StepFeed(self.output, self._new_marks, self._capture, time.time_ns(), self.mark)
        if self.sources:
            self._feed.keep(self.sources)
        windows: list[_Window] = []
        try:
            while not _agree(windows[-STEADY_WINDOWS:]):
                if len(windows) == _MOST_WINDOWS:
                    raise LaunchError("")
                self._window_s *= _GROWTH if len(windows) > STEADY_WINDOWS else 1
                windows.append(self._window(windows[-1].end_ns if windows else 0))
        except (LaunchError, HaltError) as error:
            if self._session.status or self._session.interrupted:
                raise
            raise type(error)(f"{error} {self._why_unsteady(windows, error)}".strip()) from error
        steady = windows[-STEADY_WINDOWS:]
        self.sources, self.steady_since_ns = self._feed.sources, steady[0].start_ns
        self._feed.keep(self.sources)
        self.mark = self._feed.marked.name
        self._free_s = steady[-1].measured.time_s
        self.reading_s = (steady[-1].end_ns - steady[-1].start_ns) / NS_PER_S * (1 + SETTLING_SHARE)
        return [each.measured for each in steady]

    def measure(self, choice: Choice) -> Measurement:
        """A window that a checkpoint or an evaluation disturbed is taken again."""
        settling_s = self._window_s * SETTLING_SHARE if choice != self._session.choice else 0
        self._session.hold(choice)
        since_ns = time.time_ns() + round(settling_s * NS_PER_S)
        for _ in range(_ATTEMPTS):
            window = self._window(since_ns)
            if window.even and not self._misread(window.measured):
                return window.measured
            since_ns = window.end_ns
        if self._misread(window.measured):
            raise LaunchError(f"Under {choice}, the job's steps no longer show in its power. {_HOW_TO_COUNT}")
        return window.measured

    def _misread(self, measured: Measurement) -> bool:
        """A cap does not speed a job up by a third: the power's follower has taken part of a step for a whole."""
        return POWER in self.sources.values() and measured.time_s < 0.7 * self._free_s

    def _window(self, since_ns: int) -> _Window:
        counts, own = self._wait_for_steps(since_ns)
        start_ns, end_ns = int(own[0][0]), int(own[0][-1])
        step_s, token_s = (
            seconds_each(between(counts[unit], start_ns, end_ns)) if unit in counts else None
            for unit in (STEPS, TOKENS)
        )
        tracks = self._capture.tracks(start_ns - NS_PER_S)
        metrics = self.output.highest(start_ns, end_ns)
        measured = cost_of_work(
            [load_of(each, [(start_ns, end_ns)]) for each in tracks], step_s, token_s, metrics
        )
        return _Window(start_ns, end_ns, measured, unevenness(own) <= _UNEVEN)

    def _wait_for_steps(self, since_ns: int) -> tuple[dict[str, Series], Series]:
        """All counts, and those of the leading unit that fill a window."""
        heard_s = time.monotonic()
        while True:
            self._session.pause()
            counts = self._feed.poll()
            if leading := counts.get(STEPS if STEPS in self._feed.sources else TOKENS):
                own = between(leading, since_ns)
                long_enough = (
                    len(own[0]) >= _LEAST_REPORTS and own[0][-1] - own[0][0] >= self._window_s * NS_PER_S
                )
                if long_enough and seconds_each(own):
                    return counts, own
                if len(leading[0]) != self._reports:
                    self._reports, heard_s = len(leading[0]), time.monotonic()
            silent_s = time.monotonic() - heard_s
            if silent_s > max(self._patience_s, 3 * self.reading_s):
                # Loading may take any time. A cap must not wait on a job that has hung.
                if (self._feed.fixed and self._reports) or self._busy_throughout(silent_s):
                    raise LaunchError(f"No step was seen for {format_seconds(silent_s)}.")
                heard_s += silent_s / 4

    def _busy_throughout(self, span_s: float) -> bool:
        start_ns = time.time_ns() - round(span_s * NS_PER_S)
        tables = [track.samples for track in self._capture.tracks(start_ns) if track.samples is not None]
        early = (start_ns, start_ns + round(span_s / 4 * NS_PER_S))
        return any((mean_of(table, COMPUTE_ACTIVITY, *early) or 0) > _BUSY_PCT for table in tables)

    def _why_unsteady(self, windows: Sequence[_Window], error: Exception) -> str:
        if not self._reports and self.output.declared:
            names = " or ".join(name for name in (STEPS, TOKENS) if name in self._patterns)
            return f"The job printed no rising count that matches --metric {names}. Check the pattern."
        if not self._reports:
            return f"The job made no marks, printed no step metric, and nothing repeats in its power. {_HOW_TO_COUNT}"
        if len(windows) < STEADY_WINDOWS and type(error) is LaunchError:
            return f"Its steps stopped. If they are very long, raise --duration. {_HOW_TO_COUNT}"
        if len(windows) < STEADY_WINDOWS:
            more = "Give it more steps" if isinstance(error, FinishedError) else "Raise --max-time"
            return f"It ran too briefly to be found steady. {more}, or shorten the windows with --duration."
        times_s = [each.measured.time_s for each in windows[-STEADY_WINDOWS:]]
        return (
            f"The job never became steady: in its last {STEADY_WINDOWS} windows, a step took from "
            f"{format_seconds(min(times_s))} to {format_seconds(max(times_s))}. A longer --duration evens out "
            "steps that vary, and --metric tokens=REGEX allows for steps of unequal size."
        )


def _agree(windows: Sequence[_Window]) -> bool:
    if len(windows) < STEADY_WINDOWS:
        return False
    times_s = [each.measured.time_s / (each.measured.work or 1) for each in windows]
    powers_w = [each.measured.power_w for each in windows]
    return max(times_s) <= min(times_s) * (1 + _STEADY_TIME) and max(powers_w) <= min(powers_w) * (
        1 + _STEADY_POWER
    )
