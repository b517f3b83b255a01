"""Kernel executions, in the groups that are each given a power of their own."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.kernel_classes import classify
from comppow.analysis.ticks import Floats
from comppow.core.units import NS_PER_S

Indices = NDArray[np.intp]

MAX_KERNELS = 200
"""Per GPU. Beyond the names that take most time, kernels count only towards their class."""

_SIZED_GROUPS, _MAX_SIZES = 8, 4
_UNLIKE_DURATIONS = 1.2
"""As a ratio. One shape's duration varies by less than this, even at the power limit."""

_STEM = re.compile(r"(?:sm\d+|[^<(])[^<(\d]*")
"""A leading architecture, as in `sm90_xmma_gemm`, belongs to the stem."""

SSP = "ssp"
SSE = "sse"
UNSTEADY = "unsteady"
POOLED = "pooled"


@dataclass(frozen=True)
class Group:
    name: str
    kernel_class: str
    state: str = SSP

    @property
    def family(self) -> str:
        """The start of its name, before any tile size, variant number, template or argument."""
        stem = _STEM.match(self.name.removeprefix("void ").replace("(anonymous namespace)::", ""))
        return stem[0].rstrip("_ ") if stem else self.name


@dataclass(frozen=True)
class Executions:
    """Sorted by start. `row` is each one's row in the track's table of kernels."""

    start_s: Floats
    end_s: Floats
    row: Indices
    group: Indices
    groups: tuple[Group, ...]
    run_start_s: Floats | None = None
    """When each run starts, in a profiling procedure."""

    @cached_property
    def members(self) -> list[Indices]:
        counts = np.bincount(self.group, minlength=len(self.groups))
        return np.split(np.argsort(self.group, kind="stable"), np.cumsum(counts)[:-1])

    @cached_property
    def time_s(self) -> Floats:
        return np.asarray(np.bincount(self.group, self.end_s - self.start_s, len(self.groups)), np.float64)

    @cached_property
    def duration_s(self) -> Floats:
        """Each group's mean."""
        return np.asarray(self.time_s / np.bincount(self.group, minlength=len(self.groups)), np.float64)

    @cached_property
    def size(self) -> Indices:
        """Each execution's class of duration within its group, from 0. One name often runs many shapes."""
        size = np.zeros(len(self.group), np.intp)
        if self.run_start_s is not None:
            return size
        for group, rows in zip(self.groups[:_SIZED_GROUPS], self.members, strict=False):
            if group.state != POOLED:
                size[rows] = _sizes(self.end_s[rows] - self.start_s[rows])
        return size


def _sizes(duration_s: Floats) -> Indices:
    """Cut durations into classes that take about equal time, and join those that are too close to be unlike."""
    ordered_s = np.sort(duration_s)
    so_far_s = np.cumsum(ordered_s)
    middles_s = ordered_s[
        np.searchsorted(so_far_s, so_far_s[-1] * (np.arange(_MAX_SIZES) + 0.5) / _MAX_SIZES)
    ]
    typical_s = [middles_s[0]]
    for middle_s in middles_s[1:]:
        if middle_s > _UNLIKE_DURATIONS * typical_s[-1]:
            typical_s.append(middle_s)
    return np.searchsorted(np.sqrt(np.multiply(typical_s[:-1], typical_s[1:])), duration_s)


def spans_s(kernels: pd.DataFrame, zero_ns: int) -> tuple[Floats, Floats]:
    start_ns, end_ns = (kernels[at].to_numpy(np.int64) for at in ("start_ns", "end_ns"))
    return (start_ns - zero_ns) / NS_PER_S, (end_ns - zero_ns) / NS_PER_S


def by_name(kernels: pd.DataFrame, zero_ns: int) -> Executions:
    """One group per name, the one that takes most time first."""
    start_s, end_s = spans_s(kernels, zero_ns)
    code, found = pd.factorize(kernels["name"], use_na_sentinel=False)
    names = [str(name) for name in found]
    classes = np.asarray(classify(names))
    ranked = np.argsort(-np.bincount(code, end_s - start_s), kind="stable")
    own, rest = ranked[:MAX_KERNELS], ranked[MAX_KERNELS:]
    pools, pool = np.unique(classes[rest].astype(str), return_inverse=True)
    groups = [Group(names[each], str(classes[each])) for each in own]
    groups += [Group(str(each), str(each), POOLED) for each in pools]
    group = np.empty(len(names), np.intp)
    group[own], group[rest] = np.arange(len(own)), len(own) + pool
    return Executions(start_s, end_s, np.arange(len(kernels)), group[code], tuple(groups))
