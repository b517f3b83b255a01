"""Where one GPU's time went, from its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd

from comppow.analysis.kernel_classes import COMM, GEMM, OTHER, classes_of
from comppow.analysis.spans import Spans, union
from comppow.core.results.recording import KernelTotal
from comppow.core.units import NS_PER_S

TOP_KERNELS = 10
LARGE_SHARE_PCT = 5.0
LONGEST_NAME = 400
"""Template names run to kilobytes. The `kernels` table keeps them whole."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Account:
    """From the first kernel's start to the last one's end."""

    time_s: dict[str, float]
    """`gemm`, `comm`, `overlap`, `other` and `idle`, which sum to `span_s`."""
    span_s: float
    exposed_comm_s: float
    """Communication with no other kernel of any kind running."""
    busy: Spans
    computing: Spans
    """When a kernel other than communication runs."""


def account(kernels: pd.DataFrame) -> Account:
    start, end = kernels["start_ns"].to_numpy(np.int64), kernels["end_ns"].to_numpy(np.int64)
    classes = classes_of(kernels)
    is_gemm, is_comm = np.asarray(classes == GEMM), np.asarray(classes == COMM)
    gemm, comm, either = (
        union(start[rows], end[rows]).total_ns for rows in (is_gemm, is_comm, is_gemm | is_comm)
    )
    busy, computing = union(start, end), union(start[~is_comm], end[~is_comm])
    span = int(busy.end_ns[-1] - busy.start_ns[0])
    parts = {
        GEMM: either - comm,
        COMM: either - gemm,
        "overlap": gemm + comm - either,
        OTHER: busy.total_ns - either,
        "idle": span - busy.total_ns,
    }
    return Account(
        time_s={name: time_ns / NS_PER_S for name, time_ns in parts.items()},
        span_s=span / NS_PER_S,
        exposed_comm_s=(busy.total_ns - computing.total_ns) / NS_PER_S,
        busy=busy,
        computing=computing,
    )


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
