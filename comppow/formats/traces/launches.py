"""Ties a Kineto trace's kernels to the operators that launched them."""

import re
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.formats.notes import Notes
from comppow.formats.traces.events import Event, Ids, Label, ids_of, times_of
from comppow.formats.traces.torch_operators import Work, work_of
from comppow.formats.traces.tracks import Codes, Columns, integers, named

NONE = -1
_HAS_SIZES = re.compile(rb"Input Dims|Collective name")
_FEWEST_IN_A_GRAPH = 4
"""Fewer kernels than this are not worth capturing."""
_RANK_SHIFT = 44
"""Each rank of a merged file numbers its own launches, so a rank goes in the bits above the number."""


class Launches:
    """Gathers operators with known shapes, and launch calls, in any order.

    A kernel's `External id` names its operator only in recent PyTorch. Every version has the kernel's
    `correlation` on its launch call, which lies inside the operator on the same thread.
    """

    def __init__(self, notes: Notes) -> None:
        self._operators = Columns(notes)
        self._calls = Columns(notes)
        self._threads: Codes[tuple[Label, Label]] = Codes()
        self._ranks: Codes[Label] = Codes()
        self._works: Codes[Work] = Codes()

    def add_operators(self, events: Sequence[Event]) -> None:
        works = [(event, self.work_code(event)) for event in events]
        if known := [event for event, work in works if work != NONE]:
            self._operators.add(
                thread=self._threads.of((event.pid, event.tid) for event in known),
                work=np.array([work for _, work in works if work != NONE], np.int32),
                external=self.keys(ids_of(known), "external"),
                **times_of(known),
            )

    def add_calls(self, events: Sequence[Event]) -> None:
        if events:
            self._calls.add(
                thread=self._threads.of((event.pid, event.tid) for event in events),
                correlation=self.keys(ids_of(events), "correlation"),
                start_ns=times_of(events)["start_ns"],
                graph=np.array(["GraphLaunch" in event.name for event in events]),
            )

    def untraced_graphs(self, kernels: pd.DataFrame) -> pd.DataFrame | None:
        """From each launch of a graph whose kernels are missing, to the next kernel that was launched after it.

        Some versions of ROCm and CUPTI report nothing of what a graph runs.
        """
        if not self._calls.count or not self._call_table["graph"].any():
            return None
        calls, correlation = self._call_table, kernels["correlation"]
        graphs = calls[
            calls["graph"] & ~(calls["correlation"].isin(correlation) & (calls["correlation"] != NONE))
        ]
        # Others report a graph's kernels without saying which launch they came from.
        unlinked = ~correlation.isin(calls["correlation"]) | (correlation == NONE)
        if graphs.empty or unlinked.sum() > _FEWEST_IN_A_GRAPH * len(graphs):
            return None
        found = []
        for gpu, own in kernels.groupby("gpu"):
            ranks = own["correlation"].to_numpy() >> _RANK_SHIFT
            launched = graphs[
                np.isin(graphs["correlation"].to_numpy() >> _RANK_SHIFT, [NONE, *np.unique(ranks)])
            ]
            # The host runs ahead, so kernels that start after a launch may have been queued before it.
            end_ns = np.maximum(
                *(_first_start_after(own, launched, key) for key in ("start_ns", "correlation"))
            )
            found.append(pd.DataFrame({"gpu": gpu, "start_ns": launched["start_ns"], "end_ns": end_ns}))
        return pd.concat(found)

    @cached_property
    def _call_table(self) -> pd.DataFrame:
        return self._calls.take()

    def work_code(self, event: Event) -> int:
        work = work_of(event.name, event.arguments()) if _HAS_SIZES.search(event.args) else None
        return NONE if work is None else self._works[work]

    def keys(self, ids: Sequence[Ids], field: str) -> NDArray[np.int64]:
        numbers = integers(list(map(attrgetter(field), ids)), NONE)
        ranks = self._ranks.of([each.rank for each in ids]).astype(np.int64)
        return np.where(numbers > 0, numbers ^ (ranks << _RANK_SHIFT), NONE)

    def label(self, kernels: pd.DataFrame) -> None:
        """Replace the columns `work`, `correlation` and `external` with `workload` and `flops`."""
        work, correlation, external = (
            kernels.pop(name).to_numpy() for name in ("work", "correlation", "external")
        )
        if self._operators.count:
            operators = self._operators.take()
            owner = self._operator_by_call(operators, correlation)
            unlinked = np.flatnonzero((owner == NONE) & (external != correlation))
            owner[unlinked] = _look_up(operators["external"].to_numpy(), external[unlinked])
            # An operator may also launch copies and reductions. Its work is its longest kernel's.
            rows = np.flatnonzero(owner != NONE)
            lengths = kernels["end_ns"].to_numpy()[rows] - kernels["start_ns"].to_numpy()[rows]
            rows = rows[np.argsort(-lengths, kind="stable")]
            rows = rows[np.unique(owner[rows], return_index=True)[1]]
            work = work.copy()
            work[rows] = np.where(work[rows] == NONE, operators["work"].to_numpy()[owner[rows]], work[rows])
        self.describe(kernels, work)

    def describe(self, kernels: pd.DataFrame, work: NDArray[np.int32]) -> None:
        if self._works:
            specs = named(work, [*(each.workload or "" for each in self._works), ""])
            kernels["workload"] = specs.remove_categories([""])
            kernels["flops"] = np.array([*(each.flops for each in self._works), np.nan])[work]

    def _operator_by_call(self, operators: pd.DataFrame, correlation: NDArray[np.int64]) -> NDArray[np.intp]:
        if not self._calls.count:
            return np.full(len(correlation), NONE)
        calls = self._call_table
        around = np.full(len(calls) + 1, NONE)
        at_ns, by_thread = calls["start_ns"].to_numpy(), calls.groupby("thread").indices
        for thread, own in operators.sort_values("start_ns").groupby("thread"):
            rows = by_thread.get(thread, np.empty(0, np.intp))
            latest = np.searchsorted(own["start_ns"].to_numpy(), at_ns[rows], "right") - 1
            inside = (latest >= 0) & (at_ns[rows] <= own["end_ns"].to_numpy()[latest])
            around[np.asarray(rows)[inside]] = own.index.to_numpy()[latest[inside]]
        return around[_look_up(calls["correlation"].to_numpy(), correlation)]


def _first_start_after(kernels: pd.DataFrame, calls: pd.DataFrame, key: str) -> NDArray[np.int64]:
    """For each call, the earliest start of the kernels whose `key` is beyond its own; else the last start."""
    ordered = kernels.sort_values(key)
    starts_ns = np.append(ordered["start_ns"], ordered["start_ns"].max())
    earliest_ns: NDArray[np.int64] = np.minimum.accumulate(starts_ns[::-1])[::-1]
    return earliest_ns[np.searchsorted(ordered[key].to_numpy(), calls[key].to_numpy(), "right")]


def _look_up(keys: NDArray[np.int64], wanted: NDArray[np.int64]) -> NDArray[np.intp]:
    """The row of each wanted key. One that is absent or on several rows has none."""
    distinct, rows, counts = np.unique(keys, return_index=True, return_counts=True)
    at = np.searchsorted(distinct, wanted).clip(max=len(distinct) - 1)
    return np.where((distinct[at] == wanted) & (counts[at] == 1) & (wanted != NONE), rows[at], NONE)
