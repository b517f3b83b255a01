"""A job's steps, told apart from its pauses, from the times at which it reported its work."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import median_filter

from comppow.core.units import NS_PER_S

_NEIGHBOURS = 9
"""An interval is held against the median of this many around it, so four pauses in a row still show."""
_PAUSE_SIGMAS = 5.0
"""Normal noise passes this once in a million steps."""
_LEAST_PAUSE = 0.05
"""Of the usual step. Less is within what a busy host adds to a stamp."""
_STAMP_ERROR_S = 0.015
"""A log file is read every 10 ms. To leave out the intervals that this rounds up would make any cap look free."""
_RECENT = 1000
"""Intervals from which noise and rhythm are judged, so that a long job costs no more than a short one."""
_WARM_INTERVALS = 4
_WARM_GAIN = 0.02
"""Start-up is over once a group of intervals is no slower than the next by this, or by its noise."""
_BURST_NS = 2_000_000
"""Lines that arrive closer together than this were flushed from one buffer."""
_LONGEST_BURST_NS = NS_PER_S // 10
LONGEST_RHYTHM = 16
"""A long interval that recurs this often is part of the work: accumulation, or a data loader's workers."""
_LONG_BEAT = 0.2
_LEAST_BEATS = 4
_REGULAR_BEATS = 0.7


class Steps:
    """The intervals between a job's reports. At `time_ns[i]` it had done `done[i]` steps and `tokens[i]` tokens.

    Both counts rise. Where a job counts only tokens, `done` holds them too.
    """

    def __init__(
        self,
        time_ns: ArrayLike = (),
        done: ArrayLike = (),
        tokens: ArrayLike | None = None,
        noise: float | None = None,
    ) -> None:
        self.time_ns = np.asarray(time_ns, np.int64)
        self.done = np.asarray(done, np.float64)
        self.tokens = None if tokens is None else np.asarray(tokens, np.float64)
        self._noise = noise

    @classmethod
    def from_reports(cls, time_ns: ArrayLike, done: ArrayLike, tokens: ArrayLike | None = None) -> "Steps":
        """Steps from reports as they arrived, joining those that cannot be timed apart."""
        steps = cls(time_ns, done, tokens)
        if not len(steps):
            return steps
        steps = steps._take(np.diff(steps.done, prepend=-np.inf) > 0)
        # Of a burst, only the last line is prompt.
        last = np.diff(steps.time_ns) > _BURST_NS
        last |= np.diff(steps.time_ns // _LONGEST_BURST_NS) > 0
        steps = steps._take(np.append(last, True))
        return steps._take(slice(None, None, _rhythm(steps._log_pace[-_RECENT:])))

    def __len__(self) -> int:
        return max(len(self.time_ns) - 1, 0)

    @property
    def start_ns(self) -> NDArray[np.int64]:
        """When each interval began."""
        return self.time_ns[:-1]

    @property
    def end_ns(self) -> NDArray[np.int64]:
        """When each interval ended."""
        return self.time_ns[1:]

    @property
    def duration_s(self) -> NDArray[np.float64]:
        """How long each interval lasted."""
        return np.diff(self.time_ns) / NS_PER_S

    @property
    def count(self) -> NDArray[np.float64]:
        """The steps in each interval."""
        return np.diff(self.done)

    @property
    def token_count(self) -> NDArray[np.float64] | None:
        """The tokens in each interval, if the job counts them."""
        return None if self.tokens is None else np.diff(self.tokens)

    @cached_property
    def noise(self) -> float:
        """The standard deviation of an interval's pace, as a fraction. Pauses and changes of cap are not in it."""
        if self._noise is not None:
            return self._noise
        changes = np.abs(np.diff(self._log_pace[-_RECENT:]))
        # The median distance between two normal draws is 0.954 standard deviations.
        return float(np.median(changes)) / 0.954 if len(changes) else 0.0

    @cached_property
    def steady(self) -> NDArray[np.bool_]:
        """False for an interval that holds a pause, for the one after it, and for one that is too short.

        The one after is short if the report was merely late, or if the host had to fill the GPU's queue again.
        """
        excess = _excess(self._log_pace)
        excess = np.where(np.abs(self.duration_s * np.expm1(-excess)) > _STAMP_ERROR_S, excess, 0)
        tolerance = max(_PAUSE_SIGMAS * self.noise, _LEAST_PAUSE)
        steady = np.abs(excess) <= tolerance
        steady[1:] &= excess[:-1] <= tolerance
        return steady

    def between(self, start_ns: int, end_ns: int | None = None) -> "Steps":
        """The intervals that lie wholly within a span. Their pauses are judged by that span's own pace."""
        first = np.searchsorted(self.time_ns, start_ns)
        last = None if end_ns is None else np.searchsorted(self.time_ns, end_ns, "right")
        return self._take(slice(first, last), self.noise)

    @property
    def step_s(self) -> float | None:
        """The mean time of a step, without pauses."""
        return self._seconds_each(self.count)

    @property
    def token_s(self) -> float | None:
        """The mean time of a token, without pauses."""
        return None if self.token_count is None else self._seconds_each(self.token_count)

    @property
    def covered(self) -> float:
        """The share of the time from the first report to the last that steady intervals take."""
        total_s = self.duration_s.sum()
        return float(self.duration_s[self.steady].sum() / total_s) if total_s else 0.0

    @property
    def spans_ns(self) -> list[tuple[int, int]]:
        """The start and end of each run of steady intervals."""
        edges = np.flatnonzero(np.diff(self.steady, prepend=False, append=False))
        return [(start, end) for start, end in self.time_ns[edges].reshape(-1, 2).tolist()]

    @property
    def warm_ns(self) -> int | None:
        """When the steps stopped getting quicker. None while they still do, or are too few to tell."""
        whole = len(self) - len(self) % _WARM_INTERVALS
        paces = np.median(self._log_pace[:whole].reshape(-1, _WARM_INTERVALS), axis=1)
        settled = np.flatnonzero(-np.diff(paces) <= max(_WARM_GAIN, self.noise))
        if not len(settled):
            return None
        first = settled[0] * _WARM_INTERVALS
        return int(self.start_ns[first + np.argmax(self.steady[first:])])

    @cached_property
    def _log_pace(self) -> NDArray[np.float64]:
        return np.log(np.maximum(self.duration_s, 1 / NS_PER_S)) - np.log(np.maximum(self.count, 1e-300))

    def _seconds_each(self, work: NDArray[np.float64]) -> float | None:
        total = work[self.steady].sum()
        return float(self.duration_s[self.steady].sum() / total) if total > 0 else None

    def _take(self, reports: slice | NDArray[np.bool_], noise: float | None = None) -> "Steps":
        tokens = None if self.tokens is None else self.tokens[reports]
        return Steps(self.time_ns[reports], self.done[reports], tokens, noise)


def _excess(log_pace: NDArray[np.float64]) -> NDArray[np.float64]:
    """How much slower each interval is than its neighbours."""
    if len(log_pace) > _NEIGHBOURS:
        return np.asarray(log_pace - median_filter(log_pace, _NEIGHBOURS, mode="mirror"))
    return log_pace - np.median(log_pace) if len(log_pace) else log_pace


def _rhythm(log_pace: NDArray[np.float64]) -> int:
    """After how many intervals a long one recurs, or 1 if none does so often and regularly."""
    gaps = np.diff(np.flatnonzero(_excess(log_pace) > _LONG_BEAT))
    if len(gaps) < _LEAST_BEATS:
        return 1
    usual = int(np.bincount(gaps).argmax())
    return usual if usual <= LONGEST_RHYTHM and np.mean(gaps == usual) >= _REGULAR_BEATS else 1
