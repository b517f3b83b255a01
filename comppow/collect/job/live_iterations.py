"""A running job's iterations and their energy: from its marks where it makes any, else from its power."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from comppow.allocate.tuner.controller import Iteration
from comppow.analysis.energy import power_w, series
from comppow.analysis.iterations.following import LOST_AFTER, WINDOWS, IterationFollower
from comppow.analysis.iterations.marked import loop_name
from comppow.collect.sampler.capture import Capture
from comppow.core import signals
from comppow.core.units import NS_PER_S
from comppow.store.spool.marks import Mark

OVERLAP_NS = NS_PER_S // 2
"""Power comes from a counter's change, so each read goes back to before the counter last changed."""
LEAST_PAUSE_S = 1.0
MARKS_KEPT = 2000


class Seen(NamedTuple):
    start_ns: int
    end_ns: int
    iteration: Iteration


class LiveIterations:
    """Power and energy are the mean over the GPUs, which are taken to work in step."""

    def __init__(self, capture: Capture, new_marks: Callable[[], Sequence[Mark]], start_ns: int) -> None:
        self._capture = capture
        self._new_marks = new_marks
        self._zero_ns = self._read_ns = start_ns
        self._history = np.empty((3, 0))
        """Seconds since the start, watts, and the busiest GPU's clock."""
        self._follower = IterationFollower()
        self._marks: deque[Mark] = deque(maxlen=MARKS_KEPT)
        self._loop: tuple[str, int | None] | None = None
        self._marked_period_s = 0.0

    @property
    def source(self) -> str:
        return "marks" if self._loop else "power"

    @property
    def periodic(self) -> bool:
        return bool(self._loop or self._follower.period_s)

    def poll(self) -> list[Seen]:
        """The iterations that have finished since the last call."""
        time_s, watts = self._read()
        spans = self._marked()
        if not self._loop:
            spans = [(*span, 1.0) for span in self._follower.add(time_s, watts)]
        return [seen for span in spans if (seen := self._measure(*span))]

    def search_again(self) -> None:
        """The old workload's shape can go on matching the new one's power, in the wrong places."""
        self._follower = IterationFollower()

    def _read(self) -> np.ndarray:
        tracks = self._capture.tracks(self._read_ns - OVERLAP_NS)
        tables = [track.samples for track in tracks if track.samples is not None]
        readable = [(table, power) for table in tables if len((power := power_w(table, signals.TOTAL))[0])]
        if not readable:
            return np.empty((2, 0))
        busiest, (time_ns, _) = max(readable, key=lambda each: each[1][1].mean())
        time_ns = time_ns[time_ns > self._read_ns]
        self._read_ns = int(time_ns.max(initial=self._read_ns))

        def at_those_times(stamps_ns: np.ndarray, values: np.ndarray) -> np.ndarray:
            if not len(values):
                return np.full(len(time_ns), np.nan)
            return np.asarray(np.interp(time_ns - self._zero_ns, stamps_ns - self._zero_ns, values))

        watts = np.mean([at_those_times(*power) for _, power in readable], axis=0)
        new = np.array(
            [(time_ns - self._zero_ns) / NS_PER_S, watts, at_those_times(*series(busiest, signals.CLOCK))]
        )
        self._history = np.hstack([self._history, new])[:, -WINDOWS[-1] :]
        return new[:2]

    def _marked(self) -> list[tuple[float, float, float]]:
        """Each marked iteration runs up to the next one's start, so that no time is left out."""
        opened = [mark for mark in self._new_marks() if mark.end_ns is None]
        self._marks.extend(mark for mark in opened if self._loop in (None, (mark.name, mark.rank)))
        if not self._loop and opened:
            self._choose_loop()
        if not self._loop:
            return []
        spans = []
        while len(self._marks) > 1 and self._marks[1].start_ns <= self._read_ns:
            mark = self._marks.popleft()
            start_s, end_s = ((each.start_ns - self._zero_ns) / NS_PER_S for each in (mark, self._marks[0]))
            spans.append((start_s, end_s, mark.work or 1.0))
            self._marked_period_s += (end_s - start_s - self._marked_period_s) / 4
        if (
            self._read_ns - self._marks[-1].start_ns
        ) / NS_PER_S > LOST_AFTER * self._marked_period_s + LEAST_PAUSE_S:
            self._loop, self._follower = None, IterationFollower()
            self._marks.clear()
        return spans

    def _choose_loop(self) -> None:
        own = [mark for mark in self._marks if mark.rank == self._marks[0].rank]
        starts_ns = np.array([mark.start_ns for mark in own])
        if name := loop_name([mark.name for mark in own], starts_ns):
            self._loop = name, own[0].rank
            self._marks = deque((mark for mark in own if mark.name == name), maxlen=100 * MARKS_KEPT)
            self._marked_period_s = (
                float(np.median(np.diff([mark.start_ns for mark in self._marks]))) / NS_PER_S
            )

    def _measure(self, start_s: float, end_s: float, work: float) -> Seen | None:
        time_s = self._history[0]
        first, last = np.searchsorted(time_s, [start_s, end_s])
        if end_s <= start_s or first >= len(time_s):
            return None
        # A reading is the mean power since the one before.
        stamps_s, watts, clocks = self._history[:, first : last + 1]
        energy_j = float(watts @ np.diff(np.concatenate([[start_s], stamps_s[:-1], [end_s]])))
        peak_mhz = loaded_mhz = None
        if np.isfinite(clocks).all():
            loaded = watts >= 0.85 * np.quantile(watts, 0.85)
            peak_mhz, loaded_mhz = float(clocks.max()), float(np.quantile(clocks[loaded], 0.35))
        start_ns, end_ns = (self._zero_ns + round(each * NS_PER_S) for each in (start_s, end_s))
        iteration = Iteration(end_s - start_s, energy_j, peak_mhz, loaded_mhz, work)
        return Seen(start_ns, end_ns, iteration) if energy_j > 0 else None
