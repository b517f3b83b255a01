"""Iterations in a trace, where each launches the same kernels as the last."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.iterations.detection import find_iterations
from comppow.core.spans import union

Stamps = NDArray[np.int64]

MAX_ANCHORS = 60
ALIKE = 0.05
"""The share of their kernels in which two iterations may differ."""
BUSY_CELLS = 200_000


def kernel_starts_ns(kernels: pd.DataFrame) -> Stamps:
    """The first kernel of each iteration; none where nothing repeats. Kernels are in order of their starts."""
    codes = pd.Categorical(kernels["name"]).codes.astype(np.intp) + 1
    start_ns, end_ns = kernels["start_ns"].to_numpy(np.int64), kernels["end_ns"].to_numpy(np.int64)
    counts = np.bincount(codes)
    names = np.flatnonzero(counts >= 2)
    firsts = np.unique(codes, return_index=True)[1]
    # A layer's kernels recur too. The loop is the rarest recurrence that a fair number of names share.
    rarest = np.unique(counts[names])[:MAX_ANCHORS]
    for count in sorted(rarest, key=lambda each: not _is_shared(counts[names], each)):
        for name in codes[np.sort(firsts[counts[codes[firsts]] == count])[:3]]:
            anchors = np.flatnonzero(codes == name)
            if _repeats(codes, start_ns, anchors):
                return start_ns[_openers(anchors, start_ns, end_ns)]
    return _from_activity(start_ns, end_ns)


def _is_shared(counts: NDArray[np.intp], count: int) -> bool:
    return bool(np.sum(np.abs(counts - count) <= 1) >= min(3, 0.2 * len(counts)))


def _repeats(codes: NDArray[np.intp], start_ns: Stamps, anchors: NDArray[np.intp]) -> bool:
    """Whether the stretches between anchors hold the same kernels, keep time, and fill the trace."""
    if len(anchors) == 2:
        # One whole stretch: all else, before it and after, must make up a second.
        size = codes.max() + 1
        inside = np.bincount(codes[anchors[0] : anchors[1]], minlength=size)
        return bool(np.abs(np.bincount(codes) - 2 * inside).sum() <= ALIKE * inside.sum())
    lengths_ns, sizes = np.diff(start_ns[anchors]), np.diff(anchors)
    usual = int(np.argsort(sizes, kind="stable")[len(sizes) // 2])
    model = np.bincount(codes[anchors[usual] : anchors[usual + 1]], minlength=codes.max() + 1)
    some = np.unique(np.linspace(0, len(sizes) - 1, 200).astype(np.intp))
    differences = [
        np.abs(np.bincount(codes[anchors[at] : anchors[at + 1]], minlength=len(model)) - model).sum()
        for at in some
    ]
    alike = np.array(differences) <= ALIKE * sizes[usual]
    steady = np.abs(lengths_ns / max(np.median(lengths_ns), 1) - 1) < 0.3
    covers = sizes.sum() + sizes[usual] >= 0.6 * len(codes)
    return bool(covers and np.average(alike, weights=sizes[some]) >= 0.8 and steady.mean() >= 0.85)


def _openers(anchors: NDArray[np.intp], start_ns: Stamps, end_ns: Stamps) -> NDArray[np.intp]:
    """From each anchor back to the kernel that follows the iteration's longest gap."""
    size = int(np.median(np.diff(anchors)))
    if anchors[0] < size and abs(anchors[0] + len(start_ns) - anchors[-1] - size) <= 0.005 * size:
        return np.asarray(anchors - anchors[0])  # The trace holds whole iterations.
    gaps_ns = start_ns - np.append(start_ns[0], np.maximum.accumulate(end_ns)[:-1])
    before = (anchors[1:][:50, None] - np.arange(size)).clip(0)
    openers = anchors - np.argmax(np.median(gaps_ns[before], axis=0))
    openers = np.unique(openers[openers >= 0])
    return np.asarray(openers if len(openers) > 1 else anchors)


def _from_activity(start_ns: Stamps, end_ns: Stamps) -> Stamps:
    """Where names do not tell: from when the GPU is busy, each start moved to the nearest burst of kernels."""
    busy = union(start_ns, end_ns)
    if len(busy.start_ns) < 4:
        return start_ns[:0]
    opens, closes = (np.asarray(edges - start_ns[0], np.float64) for edges in busy)
    worked = np.cumsum(closes - opens)
    edges = np.linspace(0, closes[-1], min(BUSY_CELLS, 20 * len(opens)))
    turns, levels = np.ravel([opens, closes], "F"), np.ravel([worked - (closes - opens), worked], "F")
    found = find_iterations((edges[1:] + edges[:-1]) / 2, np.diff(np.interp(edges, turns, levels)))
    if np.sum(found.ends_s - found.starts_s) < closes[-1] / 2:
        return start_ns[:0]  # A short loop within a longer piece of work.
    nearest = np.round(np.interp(found.starts_s, opens, np.arange(len(opens)))).astype(np.intp)
    return busy.start_ns[np.unique(nearest)]
