"""Mending a GPU's timeline, and saying what went on in the gaps between its kernels."""

import numpy as np
import pandas as pd

from comppow.core.recording import GAP_COPY, GAP_GRAPH, GAP_PROFILER
from comppow.core.spans import Spans, union
from comppow.core.text import counted
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.notes import Notes

_OVERLONG = 10
"""Times its name's median. A lost completion gives a kernel the end of one that ran much later."""
_RARE = 0.2
"""Of a name's executions. More that outlast the next are real: a graph's branches may share one stream."""


def end_overlong(kernels: pd.DataFrame, notes: Notes) -> None:
    """End a kernel with a false end at the start of the next on its stream, which could not start before."""
    if "stream" not in kernels:
        return
    start, end = kernels["start_ns"].to_numpy(), kernels["end_ns"].to_numpy()
    stream = kernels["stream"].to_numpy()
    order = np.argsort(stream, kind="stable")
    earlier, later = order[:-1], order[1:]
    outlasts = (stream[earlier] == stream[later]) & (end[earlier] > end[later])
    if not outlasts.any():
        return
    rows, following = earlier[outlasts], later[outlasts]
    names = kernels["name"].cat.codes.to_numpy()
    usual_ns = pd.Series(end - start).groupby(names).transform("median").to_numpy()
    rare = np.bincount(names[rows])[names[rows]] <= _RARE * np.bincount(names)[names[rows]]
    false = rare & (end[rows] - start[rows] > _OVERLONG * usual_ns[rows])
    if false.any():
        rows, mended = rows[false], end.copy()
        mended[rows] = start[following[false]]
        kernels["end_ns"] = mended
        notes.warn(
            f"cut {format_seconds(float((end - mended).sum()) / NS_PER_S)} from {counted(len(rows), 'kernel')} "
            "that ran on far past later ones of the same stream, which the profiler must have mistimed."
        )


def describe_gaps(kernels: pd.DataFrame, copies: Spans, graphs: Spans) -> None:
    """Add the columns that say how much of the gap before each kernel was copies, and how much was graphs."""
    idle_from, start = _gaps(kernels)
    either = union(np.append(copies.start_ns, graphs.start_ns), np.append(copies.end_ns, graphs.end_ns))
    copy_ns = copies.within_ns(idle_from, start)
    for column, time_ns in ((GAP_COPY, copy_ns), (GAP_GRAPH, either.within_ns(idle_from, start) - copy_ns)):
        if time_ns.any():
            kernels[column] = time_ns / NS_PER_S


def describe_profiler_pauses(kernels: pd.DataFrame) -> None:
    """Give the gaps that nothing else explains to a profiler that ran one kernel at a time, to read counters."""
    gaps = _gaps(kernels)
    explained_s = sum(kernels[name] for name in (GAP_COPY, GAP_GRAPH) if name in kernels)
    kernels[GAP_PROFILER] = np.maximum((gaps.end_ns - gaps.start_ns) / NS_PER_S - explained_s, 0)


def _gaps(kernels: pd.DataFrame) -> Spans:
    """The time before each kernel in which none ran."""
    start, end = kernels["start_ns"].to_numpy(), kernels["end_ns"].to_numpy()
    return Spans(np.minimum(np.append(start[:1], np.maximum.accumulate(end)[:-1]), start), start)
