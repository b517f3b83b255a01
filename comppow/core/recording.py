"""Samples and kernel executions from one run or import."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from comppow.core.gpu import Gpu, SensorInfo

if TYPE_CHECKING:
    import pandas as pd

GAP_COLUMNS = ("gap_copy_s", "gap_graph_s", "gap_untraced_s", "gap_profiler_s")
"""Parts of the gap before a kernel that are no stall: copies, graphs whose kernels are missing, no trace, and
the pause in which a profiler reads hardware counters."""
GAP_COPY, GAP_GRAPH, GAP_UNTRACED, GAP_PROFILER = GAP_COLUMNS
RUNTIME_COPY = "__amd_rocclr_"
"""How the names start of the kernels that ROCm's runtime copies and fills memory with."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """One GPU's part of a recording. Both tables are on one clock, sorted by time; an absent one is None.

    `samples` has `time_ns` and any of the columns named in `core.signals`.

    `kernels` has `name` (categorical), `start_ns` and `end_ns`, and where known: `stream`; `burst` and
    `iteration` (an execution's run, and its place in it, in a profiling procedure); `flops`;
    `memory_bytes` and `cache_bytes` (measured); `workload` (a spec that reproduces the kernel);
    the `GAP_COLUMNS`; `class` (added when it is stored).
    """

    gpu: Gpu
    sensor: SensorInfo | None = None
    samples: pd.DataFrame | None = None
    kernels: pd.DataFrame | None = None


@dataclass(frozen=True, kw_only=True)
class Alignment:
    """What was added to the samples' own stamps to put them on the kernels' clock."""

    offset_s: float
    uncertainty_s: float | None
    method: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """Tracks by host, then index. The sequence may load each track on demand, so hold one at a time.

    `marks` has `name`, `start_ns`, `end_ns`, and optionally `lane` (`region` when absent; `stage`,
    `iteration` and `tuner` otherwise), `rank` and `clock_mhz`.
    """

    tracks: Sequence[Track]
    marks: pd.DataFrame | None = None
    alignment: Alignment | None = None
    warnings: tuple[str, ...] = ()
