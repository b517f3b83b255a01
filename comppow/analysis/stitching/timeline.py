"""Cuts time into segments, each at one of a few levels of unknown power."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comppow.analysis.stitching.executions import POOLED, Executions, Indices
from comppow.analysis.ticks import Floats

IDLE = "idle"
OUTSIDE = "outside"
CLASSES = ("gemm", "comm", "overlap", "other", IDLE)
LEAD, TAIL = 0, 1
"""The levels before the first kernel and after the last. The GPU need not be idle then."""

HIDDEN = 2
"""The level of gaps that no reading can tell from the end of the kernel before them."""

Levels = NDArray[np.signedinteger[Any]]
"""Indices of levels, in half the memory where there are millions."""

_MAX_MIXES, _SIZED_MIXES = 200, 8
_SEGMENTS_AT_ONCE = 1_000_000
_GAP_RATIO = 8.0
_HIDDEN_GAP = 0.1
"""Of the sensor's update period."""


class Level(NamedTuple):
    """A part of a group's executions, a mix of concurrent kernels, or the gaps of about one length."""

    kind: str
    """One of `CLASSES`, or `OUTSIDE`."""
    group: int | None = None
    position: float = 0.0
    """How far through the group's executions its middle is."""
    pooled: bool = False
    """Whether it stands for unlike kernels."""
    split: int | None = None
    """Where a group or a mix has a level for each size of execution, the first of all those levels."""
    size: int = 0


@dataclass(frozen=True)
class Timeline:
    """Segment `i` lasts from `edges_s[i - 1]` to `edges_s[i]`; the first and the last have no end."""

    edges_s: Floats
    level: Levels
    levels: tuple[Level, ...]
    hidden_s: Floats
    """For each level, the time of the hidden gaps that are counted among its segments."""
    shared_s: Floats
    """Groups by levels: the time that each group spends in each mix of concurrent kernels."""

    @cached_property
    def group_time_s(self) -> Floats:
        """Groups by levels: all of the time that each group spends at each level."""
        return np.asarray(
            self.shared_s + (self.groups == np.arange(len(self.shared_s))[:, None]) * self.time_s
        )

    @cached_property
    def time_s(self) -> Floats:
        """The time that is truly spent at each level."""
        time_s = -self.hidden_s
        for first in range(0, len(self.edges_s) - 1, _SEGMENTS_AT_ONCE):
            spans_s = np.diff(self.edges_s[first : first + _SEGMENTS_AT_ONCE + 1])
            time_s += np.bincount(self.level[first + 1 :][: len(spans_s)], spans_s, len(self.levels))
        time_s[HIDDEN] = self.hidden_s.sum()
        return np.asarray(time_s, np.float64)

    def as_fitted(self, time_s: Floats) -> Floats:
        """Restate rows of true time by level in terms of the fitted levels, which have hidden gaps in them."""
        surplus_s = time_s * self.hidden_s / np.maximum(self.time_s, 1e-300)
        fitted_s = time_s + surplus_s
        fitted_s[:, HIDDEN] -= surplus_s.sum(axis=1)
        return fitted_s

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([level.kind for level in self.levels])

    @cached_property
    def positions(self) -> Floats:
        """How far through its group's executions each level's middle is."""
        return np.array([level.position for level in self.levels])

    def bins(self, group: int) -> int:
        """The number of bins that a group's executions are cut into."""
        return len(np.unique(self.positions[self.groups == group]))

    @cached_property
    def groups(self) -> Indices:
        """Each level's group, or -1."""
        return np.array([-1 if level.group is None else level.group for level in self.levels])


def build(executions: Executions, bins: Sequence[int], period_s: float) -> Timeline:
    """Each group is cut into its number of `bins`. `period_s` is the time between the sensor's updates."""
    levels = [Level(OUTSIDE), Level(OUTSIDE), Level(IDLE)]
    first_level = np.zeros(len(bins), np.intp)
    for index, (group, count) in enumerate(zip(executions.groups, bins, strict=True)):
        first_level[index] = len(levels)
        sizes = int(executions.size[executions.members[index]].max()) + 1
        whole = Level(
            group.kernel_class, index, pooled=group.state == POOLED, split=len(levels) if sizes > 1 else None
        )
        levels += [
            whole._replace(position=(at + 0.5) / count, size=size)
            for size in range(sizes)
            for at in range(count)
        ]

    sweep = _Sweep(executions)
    running = sweep.total(np.ones(len(executions.group), np.intp))
    level = np.zeros(len(running), np.intp)
    gaps_s = np.diff(sweep.edges_s)[running == 0]
    level[running == 0] = _add_gaps(levels, gaps_s, _hidden(executions, gaps_s, period_s))
    first_mix = len(levels)
    level[running > 1] = _add_mixes(levels, executions, sweep, running > 1)
    shared_s = _shared_time_s(executions, sweep.edges_s, level, range(first_mix, len(levels)))

    alone = running == 1
    execution = sweep.total(np.arange(len(executions.group)))[alone]
    level[alone] = (first_level[executions.group] + executions.size * np.asarray(bins)[executions.group])[
        execution
    ]
    edges_s, level = _split(sweep.edges_s, level, alone, executions, execution, np.asarray(bins))
    hidden = np.flatnonzero(level == HIDDEN)
    level[hidden] = level[hidden - 1]
    hidden_s = np.bincount(level[hidden], edges_s[hidden + 1] - edges_s[hidden], len(levels)).astype(
        np.float64
    )
    shared_s = np.pad(shared_s, ((0, 0), (first_mix, 0)))
    return Timeline(
        edges_s, np.pad(level, 1, constant_values=(LEAD, TAIL)), tuple(levels), hidden_s, shared_s
    )


class _Sweep:
    """The stretches in which no kernel starts or ends."""

    def __init__(self, executions: Executions) -> None:
        events_s = np.concatenate([executions.start_s, executions.end_s])
        self._order = np.argsort(events_s, kind="stable")
        events_s = events_s[self._order]
        self._last = np.flatnonzero(np.diff(events_s) > 0)
        self.edges_s: Floats = np.append(events_s[self._last], events_s[-1])

    def total(self, values: Indices) -> Indices:
        """In each stretch, the sum of a value over the executions in progress."""
        return np.cumsum(np.concatenate([values, -values])[self._order])[self._last]


def _hidden(executions: Executions, gaps_s: Floats, period_s: float) -> np.ndarray:
    """Short, even gaps between repeats of one kernel: fitted on their own, they take on that kernel's shape."""
    short = gaps_s < _HIDDEN_GAP * period_s
    if executions.run_start_s is not None or not short.any():
        return short
    low_s, high_s = np.quantile(gaps_s[short], [0.1, 0.9])
    even = high_s - low_s < 0.1 * executions.duration_s[0]
    return np.asarray(short & even & (np.mean(executions.group == 0) > 0.9))


def _add_gaps(levels: list[Level], gaps_s: Floats, hidden: np.ndarray) -> Indices:
    """A GPU rests more deeply in a long gap, so what it draws there says little about a short one."""
    level = np.full(len(gaps_s), HIDDEN)
    if not hidden.all():
        octave = np.log(gaps_s[~hidden] / np.median(gaps_s[~hidden])) / np.log(_GAP_RATIO)
        sizes = np.maximum(np.round(octave), 0).astype(np.intp)
        level[~hidden] = len(levels) + sizes
        levels += [Level(IDLE)] * (int(sizes.max()) + 1)
    return level


def _add_mixes(levels: list[Level], executions: Executions, sweep: _Sweep, mixed: np.ndarray) -> Indices:
    """Power does not add up under a limit, so each common set of concurrent kernels has its own level."""
    if not mixed.any():
        return np.empty(0, np.intp)
    classes = np.array([group.kernel_class for group in executions.groups])
    gemm, comm = (
        sweep.total((classes == each).astype(np.intp)[executions.group])[mixed] > 0 for each in CLASSES[:2]
    )
    kind = np.select([gemm & comm, gemm, comm], [2, 0, 1], 3)
    tokens = np.random.default_rng(0).integers(2**40, size=len(classes))
    _, example, mix = np.unique(
        sweep.total(tokens[executions.group])[mixed], return_index=True, return_inverse=True
    )
    common = np.argsort(-np.bincount(mix, np.diff(sweep.edges_s)[mixed]))[:_MAX_MIXES]
    first_mix = len(levels)
    level = first_mix + len(common) + kind[example]
    level[common] = first_mix + np.arange(len(common))
    levels += [Level(CLASSES[each]) for each in kind[example[common]]]
    levels += [Level(each, pooled=True) for each in CLASSES[:4]]
    level = level[mix]
    size = sweep.total(executions.size)[mixed]
    for longest in range(first_mix, first_mix + min(len(common), _SIZED_MIXES)):
        _split_by_size(levels, level, longest, size)
    return np.asarray(level)


def _split_by_size(levels: list[Level], level: Indices, mix: int, size: Indices) -> None:
    """Give a mix a level for each summed size of its kernels. The smallest keeps the mix's own."""
    own = np.flatnonzero(level == mix)
    sizes, rank = np.unique(size[own], return_inverse=True)
    if len(sizes) > 1:
        levels[mix] = levels[mix]._replace(split=mix)
        level[own] = np.where(rank == 0, mix, len(levels) + rank - 1)
        levels += [levels[mix]._replace(size=each) for each in range(1, len(sizes))]


def _shared_time_s(executions: Executions, edges_s: Floats, level: Indices, mixes: range) -> Floats:
    time_s = np.zeros((len(executions.groups), len(mixes)))
    if not mixes:
        return time_s
    first, last = (np.searchsorted(edges_s, at_s) for at_s in (executions.start_s, executions.end_s))
    mixed = level >= mixes.start
    before = np.append(0, np.cumsum(mixed))
    shares = before[last] > before[first]
    first, last, group = before[first[shares]], before[last[shares]], executions.group[shares]
    lengths_s, level = np.diff(edges_s)[mixed], level[mixed]
    for column, mix in enumerate(mixes):
        so_far_s = np.append(0, np.cumsum(lengths_s * (level == mix)))
        time_s[:, column] = np.bincount(group, so_far_s[last] - so_far_s[first], len(time_s))
    return time_s


def _split(
    edges_s: Floats,
    level: Indices,
    alone: np.ndarray,
    executions: Executions,
    execution: Indices,
    bins: Indices,
) -> tuple[Floats, Levels]:
    """Cut the stretches in which one execution runs alone at the edges of its bins."""
    origin_s, width_s = edges_s[:-1].copy(), np.diff(edges_s)
    origin_s[alone] = executions.start_s[execution]
    width_s[alone] = (executions.end_s - executions.start_s)[execution] / bins[executions.group[execution]]
    last_bin = np.zeros(len(level), np.intp)
    last_bin[alone] = bins[executions.group[execution]] - 1
    first, last = (
        np.minimum((at_s - origin_s) // width_s, last_bin).astype(np.intp)
        for at_s in (edges_s[:-1], edges_s[1:])
    )
    pieces = last - first + 1
    opens = np.cumsum(pieces) - pieces
    # There may be 20 million pieces, so their arrays are worked on in place.
    index = np.arange(pieces.sum(), dtype=np.int32)
    index -= np.repeat((opens - first).astype(np.int32), pieces)
    with_end = np.append(pieces, 1)
    split_s = np.repeat(np.append(width_s, 0), with_end)
    split_s[:-1] *= index
    split_s += np.repeat(np.append(origin_s, edges_s[-1]), with_end)
    split_s[opens] = edges_s[:-1]
    index += np.repeat(level.astype(np.int32), pieces)
    return np.maximum.accumulate(split_s, out=split_s), index
