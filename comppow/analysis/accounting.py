"""Where one GPU's time went, from its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.kernel_classes import COMM, GEMM, OTHER, classes_of
from comppow.core.recording import GAP_COLUMNS, GAP_COPY, GAP_UNTRACED, RUNTIME_COPY
from comppow.core.results.recording import KernelTotal
from comppow.core.spans import Spans, union
from comppow.core.units import NS_PER_S

TOP_KERNELS = 10
LARGE_SHARE_PCT = 5.0
LONGEST_NAME = 400
"""Template names run to kilobytes. The `kernels` table keeps them whole."""
_START_UP_KERNELS = 0.1
_START_UP_GAP_NS = 100_000_000
"""Public traces from PyTorch and rocprofv3 wait for 0.5 to 2.6 s at a time within their first 9% of kernels."""
_FIRST_FEW_KERNELS = 5
_FIRST_FEW_GAP_NS = 1_000_000
"""After a program's first fills and copies, the runtime loads its code, which takes milliseconds at the least."""
START_UP_WORK = 0.05
"""Of all the work in a log or a trace. Loading and compiling do bits of work, with long waits between them."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TimeSplit:
    """One GPU's time from the first kernel's start to the last one's end."""

    time_s: dict[str, float]
    """`gemm`, `comm`, `overlap`, `other` and `idle`, which sum to `span_s`. Idle is when no kernel shows."""
    span_s: float
    computing_s: float
    exposed_comm_s: float
    """Communication with no kernel that computes running."""
    copy_s: float
    """The part of the idle time in which memory was copied."""
    graph_s: float
    """The part of it in which graphs ran whose kernels the trace lacks."""
    untraced_s: float
    """The part of it between one traced window and the next."""
    profiler_s: float
    """The part of it in which a profiler held kernels back, to read hardware counters for each."""

    @property
    def unseen_s(self) -> float:
        """The time in which the trace could not see what ran."""
        return self.graph_s + self.untraced_s + self.profiler_s

    @property
    def stalled_s(self) -> float:
        """The time in which the GPU is known to have had no work."""
        return max(self.time_s["idle"] - self.copy_s - self.unseen_s, 0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Account(TimeSplit):
    """The split, and the spans that it was worked out from."""

    busy: Spans
    computing: Spans
    computing_or_comm: Spans


def account(kernels: pd.DataFrame) -> Account:
    """Split one GPU's time by what ran."""
    start, end = _times_ns(kernels)
    classes = classes_of(kernels)
    is_gemm, is_comm = np.asarray(classes == GEMM), np.asarray(classes == COMM)
    gemm, comm, either = (
        union(start[rows], end[rows]).total_ns for rows in (is_gemm, is_comm, is_gemm | is_comm)
    )
    is_copy = _is_runtime_copy(kernels)
    busy, computing_or_comm, computing = (
        union(start[rows], end[rows]) for rows in (slice(None), ~is_copy, ~is_copy & ~is_comm)
    )
    span = int(busy.end_ns[-1] - busy.start_ns[0])
    parts = {
        GEMM: either - comm,
        COMM: either - gemm,
        "overlap": gemm + comm - either,
        OTHER: busy.total_ns - either,
        "idle": span - busy.total_ns,
    }
    # The first row's gap lies before the span.
    copy_s, graph_s, untraced_s, profiler_s = (
        float(kernels[name].iloc[1:].sum()) if name in kernels else 0.0 for name in GAP_COLUMNS
    )
    return Account(
        time_s={name: time_ns / NS_PER_S for name, time_ns in parts.items()},
        span_s=span / NS_PER_S,
        computing_s=computing.total_s,
        exposed_comm_s=(computing_or_comm.total_ns - computing.total_ns) / NS_PER_S,
        copy_s=copy_s,
        graph_s=graph_s,
        untraced_s=untraced_s,
        profiler_s=profiler_s,
        busy=busy,
        computing=computing,
        computing_or_comm=computing_or_comm,
    )


class Gaps(NamedTuple):
    """The spans in which no kernel ran, and the seconds of each that went to copies, and to nothing at all."""

    spans: Spans
    copy_s: NDArray[np.float64]
    stalled_s: NDArray[np.float64]
    untraced: Spans
    """The gaps that lie between one traced window and the next."""


def gaps_between(kernels: pd.DataFrame) -> Gaps:
    """`TimeSplit`'s `copy_s` and `stalled_s`, gap by gap."""
    start, end = _times_ns(kernels)
    reach = np.maximum.accumulate(end)
    rows = np.flatnonzero(start[1:] > reach[:-1]) + 1
    spans = Spans(reach[rows - 1], start[rows])
    parts = kernels.reindex(columns=list(GAP_COLUMNS)).iloc[rows].astype("float64").fillna(0)
    stalled_s = (spans.end_ns - spans.start_ns) / NS_PER_S - parts.to_numpy().sum(axis=1)
    between = parts[GAP_UNTRACED].to_numpy() > 0
    untraced = Spans(spans.start_ns[between], spans.end_ns[between])
    return Gaps(spans, parts[GAP_COPY].to_numpy(), stalled_s.clip(0), untraced)


def start_up_kernels(kernels: pd.DataFrame) -> int:
    """How many kernels belong to start-up: a first few, with waits between them far beyond any that follow."""
    start, end = _times_ns(kernels)
    gaps_ns = start[1:] - np.maximum.accumulate(end)[:-1]
    work_ns = np.cumsum(end - start, dtype=np.float64)
    before_work = min(int(np.searchsorted(work_ns, START_UP_WORK * work_ns[-1])), len(gaps_ns) - 1)
    first_few = min(_FIRST_FEW_KERNELS, len(gaps_ns) // 2)
    early = max(int(_START_UP_KERNELS * len(gaps_ns)), first_few, before_work)
    least_ns = np.where(np.arange(early) < first_few, _FIRST_FEW_GAP_NS, _START_UP_GAP_NS)
    long = np.flatnonzero(gaps_ns[:early] > np.maximum(least_ns, 3 * gaps_ns[early:].max(initial=0)))
    return int(long[-1]) + 1 if len(long) else 0


def unclassified_beside_gemms(kernels: pd.DataFrame) -> tuple[str, float] | None:
    """Of the `other` kernels on streams without GEMMs, the one longest beside GEMMs, and the seconds of all.

    That is how a library's own collectives look, when no rule knows their names.
    """
    if "stream" not in kernels:
        return None
    start, end = _times_ns(kernels)
    classes = classes_of(kernels)
    is_gemm = np.asarray(classes == GEMM)
    apart = np.asarray(classes == OTHER) & ~kernels["stream"].isin(kernels["stream"][is_gemm].unique())
    rows = np.flatnonzero(apart & ~_is_runtime_copy(kernels))
    if not len(rows):
        return None
    gemms = union(start[is_gemm], end[is_gemm])
    beside_ns = pd.Series(gemms.within_ns(start[rows], end[rows]))
    name = beside_ns.groupby(kernels["name"].iloc[rows].array, observed=True).sum().idxmax()
    return str(name), float(gemms.within_ns(*union(start[rows], end[rows])).sum()) / NS_PER_S


def _is_runtime_copy(kernels: pd.DataFrame) -> NDArray[np.bool_]:
    names = pd.Categorical(kernels["name"])
    copies = [str(name).startswith(RUNTIME_COPY) for name in names.categories]
    return np.array([*copies, False]).take(names.codes)


def _times_ns(kernels: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return kernels["start_ns"].to_numpy(np.int64), kernels["end_ns"].to_numpy(np.int64)


def kernel_totals(kernels: pd.DataFrame) -> pd.DataFrame:
    """One row per name: `class`, `executions`, `time_s`, and the sums of any measured traffic."""
    traffic = [name for name in ("memory_bytes", "cache_bytes") if name in kernels]
    rows = kernels[["name", *traffic]].assign(
        time_s=(kernels["end_ns"] - kernels["start_ns"]) / NS_PER_S, **{"class": classes_of(kernels)}
    )
    groups = rows.groupby(["name", "class"], observed=True)
    totals = groups.sum(min_count=1).assign(executions=groups.size()).reset_index()
    return totals.astype({"name": "str", "class": "str"})


def rank_kernels(totals: Sequence[pd.DataFrame]) -> tuple[list[KernelTotal], list[KernelTotal]]:
    """The top kernels, and the large ones that no rule names, over the `kernel_totals` of a job's GPUs."""
    if not totals:
        return [], []
    job = pd.concat(totals).groupby(["name", "class"], as_index=False).sum(min_count=1)
    job = job.sort_values("time_s", ascending=False, kind="stable")
    job["share_pct"] = 100 * job["time_s"] / (job["time_s"].sum() or 1)
    job["name"] = job["name"].str[:LONGEST_NAME]
    large = job[(job["class"] == OTHER) & (job["share_pct"] >= LARGE_SHARE_PCT)]
    return _as_totals(job.head(TOP_KERNELS)), _as_totals(large)


def _as_totals(frame: pd.DataFrame) -> list[KernelTotal]:
    return msgspec.convert(frame.to_dict("records"), list[KernelTotal])
