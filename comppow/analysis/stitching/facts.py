"""What is known of a kernel without any fitting: its work, its traffic, its clock and its parts."""

from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from comppow.analysis.energy import series
from comppow.analysis.stitching.executions import Executions
from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.profile import Part
from comppow.core.recording import Track
from comppow.core.units import NS_PER_S
from comppow.core.workload import Collective, Copy, Gemm, parse_workload


class Facts(TypedDict):
    clock_mhz: float | None
    power_limit_w: float | None
    flops: float | None
    memory_bytes: float | None
    bytes_origin: Literal["measured", "theoretical"] | None
    parts: tuple[Part, ...]


class FactFinder:
    """Looks up facts for the groups of one track's executions."""

    def __init__(self, track: Track, kernels: pd.DataFrame, executions: Executions, zero_ns: int) -> None:
        self._kernels, self._executions, self._limit_w = kernels, executions, track.gpu.power_limit_w
        samples = pd.DataFrame() if track.samples is None else track.samples
        self._signals = {}
        for name in (signals.CLOCK, signals.POWER_LIMIT, signals.MEMORY_BYTES):
            time_ns, values = series(samples, name)
            self._signals[name] = (time_ns - zero_ns) / NS_PER_S, values

    def facts(self, group: int) -> Facts:
        executions = self._executions
        members = executions.members[group]
        operators = round(len(self._kernels) / len(executions.row))
        rows = np.minimum(executions.row[members, None] + np.arange(operators), len(self._kernels) - 1)
        kernels = self._kernels.iloc[rows.ravel()]
        measured = _per_execution(kernels, "memory_bytes", operators) or self._counted_bytes()
        memory_bytes = measured or _least_bytes(kernels.iloc[:operators])
        bytes_origin: Literal["measured", "theoretical"] | None = None
        if memory_bytes:
            bytes_origin = "measured" if measured else "theoretical"
        return Facts(
            clock_mhz=self._gauge(signals.CLOCK, group),
            power_limit_w=self._gauge(signals.POWER_LIMIT, group) or self._limit_w,
            flops=_per_execution(kernels, "flops", operators),
            memory_bytes=memory_bytes,
            bytes_origin=bytes_origin,
            parts=_parts(kernels, operators) if operators > 1 else (),
        )

    def _gauge(self, signal: str, group: int) -> float | None:
        time_s, values = self._signals[signal]
        members = self._executions.members[group]
        spans_s = (self._executions.start_s[members], self._executions.end_s[members])
        first, last = (np.searchsorted(time_s, at_s) for at_s in spans_s)
        counts = last - first
        if not counts.any():
            return None
        return float(values[np.arange(counts.sum()) + np.repeat(last - np.cumsum(counts), counts)].mean())

    def _counted_bytes(self) -> float | None:
        """In a profiling procedure nothing else runs, so all of the counter's rise is the workload's."""
        time_s, moved = self._signals[signals.MEMORY_BYTES]
        executions = self._executions
        if executions.run_start_s is None or len(moved) < 2:
            return None
        if time_s[0] > executions.start_s[0] or time_s[-1] < executions.end_s[-1]:
            return None
        return float(moved[-1] - moved[0]) / len(executions.row) or None


def _per_execution(kernels: pd.DataFrame, column: str, operators: int) -> float | None:
    if column not in kernels or not kernels[column].notna().any():
        return None
    return (
        float(kernels[column].mean() if operators == 1 else kernels[column].sum() * operators / len(kernels))
        or None
    )


def _least_bytes(kernels: pd.DataFrame) -> float | None:
    if "workload" not in kernels or kernels["workload"].hasnans:
        return None
    try:
        operators = [each for spec in kernels["workload"] for each in parse_workload(str(spec)).operators]
    except InputError:
        return None
    sizes = [each.least_bytes for each in operators if isinstance(each, Gemm | Copy)]
    sizes += [each.size_bytes for each in operators if isinstance(each, Collective)]
    return float(sum(sizes)) if len(sizes) == len(operators) else None


def _parts(kernels: pd.DataFrame, operators: int) -> tuple[Part, ...]:
    start_ns, end_ns = (
        kernels[at].to_numpy(np.int64).reshape(-1, operators) for at in ("start_ns", "end_ns")
    )
    zero_ns = start_ns.min(axis=1, keepdims=True)
    spans = (
        pd.DataFrame({"start": (start_ns - zero_ns).ravel(), "end": (end_ns - zero_ns).ravel()}) / NS_PER_S
    )
    means = spans.groupby(kernels["name"].array, observed=True).mean()
    return tuple(
        Part(name=str(name), start_s=start_s, end_s=end_s) for name, start_s, end_s in means.itertuples()
    )
