"""From operators to a job: what a setting does to a traced timeline, given what it does to each kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.kernel_classes import COMM, classes_of
from comppow.core.spans import in_order
from comppow.core.units import NS_PER_S

Floats = NDArray[np.float64]

NOTHING = -2
"""In a `Mix`, that no kernel of a sort runs. -1 is a kernel that no swept workload stands for."""


@dataclass(frozen=True, eq=False)
class Mix:
    """One GPU's time by what ran together: a compute kernel and a communication kernel, by workload."""

    compute: NDArray[np.intp]
    comm: NDArray[np.intp]
    time_s: Floats
    idle_w: float


def mix_of(kernels: pd.DataFrame, matched: NDArray[np.intp], idle_w: float) -> Mix:
    start, end = kernels["start_ns"].to_numpy(np.int64), kernels["end_ns"].to_numpy(np.int64)
    edges = in_order(start, end)
    is_comm = np.asarray(classes_of(kernels) == COMM)
    labels = [running(start[rows], end[rows], matched[rows], edges[:-1]) for rows in (~is_comm, is_comm)]
    time_s = pd.Series(np.diff(edges) / NS_PER_S).groupby(labels).sum()
    compute, comm = (time_s.index.get_level_values(level).to_numpy() for level in (0, 1))
    return Mix(compute, comm, np.asarray(time_s, np.float64), idle_w)


def job_cost(mixes: Sequence[Mix], stretch: Floats, power_w: Floats) -> tuple[float, float]:
    """The job's time, and its mean energy per GPU.

    Both arrays have an entry for each workload, and a last one for unmatched kernels. Kernels that overlap
    take the larger stretch and the higher power. Gaps keep their length, and GPUs wait for the slowest.
    """
    times, energies = [], []
    for mix in mixes:
        idle = (mix.compute == NOTHING) & (mix.comm == NOTHING)
        # Index -2 is the inserted entry, and -1 the last.
        factors, watts = (
            np.maximum(padded[mix.compute], padded[mix.comm])
            for padded in (np.insert(stretch, -1, 0), np.insert(power_w, -1, 0))
        )
        time_s = mix.time_s * np.where(idle, 1, factors)
        times.append(float(time_s.sum()))
        energies.append(float(time_s @ np.where(idle, mix.idle_w, watts)))
    waiting_j = [mix.idle_w * (max(times) - own) for mix, own in zip(mixes, times, strict=True)]
    return max(times), (sum(energies) + sum(waiting_j)) / len(mixes)


def running(
    start_ns: NDArray[np.int64], end_ns: NDArray[np.int64], labels: NDArray[np.intp], at_ns: NDArray[np.int64]
) -> NDArray[np.intp]:
    """At each time, the label of the running kernel that ends last. Kernels are in order of their starts."""
    if not len(start_ns):
        return np.full(len(at_ns), NOTHING)
    reach = np.maximum.accumulate(end_ns)
    longest = np.maximum.accumulate(np.where(end_ns == reach, np.arange(len(reach)), 0))
    latest = np.searchsorted(start_ns, at_ns, "right") - 1
    return np.where((latest >= 0) & (reach[latest] > at_ns), labels[longest[latest]], NOTHING)
