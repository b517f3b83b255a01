"""From a trace's kernels, in any order, to one track per GPU."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.core.gpu import Gpu, gpu_order
from comppow.core.recording import Track
from comppow.core.spans import Spans, union
from comppow.core.text import counted
from comppow.formats.hints import MAX_GPUS
from comppow.formats.notes import Notes, UnknownKindError
from comppow.formats.tables.dates import NO_TIME
from comppow.formats.traces.gaps import describe_gaps, describe_profiler_pauses, end_overlong

K = TypeVar("K", bound=Hashable)

MAX_KERNELS = 50_000_000
MAX_TIME_NS = 4 * 10**18
"""Any two times can be subtracted within int64."""

_LONG_AFTER_ZERO_NS = 10**12
_BATCH_ROWS = 20_000
_NO_SPANS = Spans(np.empty(0, np.int64), np.empty(0, np.int64))


class NoKernelsError(UnknownKindError):
    """A profiler's file that holds no GPU timeline. Beside files that do, it can be left out."""


def no_kernels(notes: Notes, advice: str) -> NoKernelsError:
    if notes.warnings:
        advice = " ".join(notes.warnings[:2])
    return NoKernelsError(f"{notes.path} has no GPU kernels with times. {advice}")


class Codes(dict[K, int], Generic[K]):
    """Numbers each key as it is first looked up."""

    def __missing__(self, key: K) -> int:
        self[key] = len(self)
        return len(self) - 1

    def of(self, keys: Iterable[K]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, keys), np.int32)


class Columns:
    """Batches of rows, kept as arrays: a few bytes a row, where objects would take hundreds."""

    def __init__(self, notes: Notes) -> None:
        self.count = 0
        self._notes = notes
        self._batches: dict[str, list[NDArray[Any]]] = defaultdict(list)

    def add(self, **columns: NDArray[Any]) -> None:
        self.count += len(next(iter(columns.values())))
        if self.count > MAX_KERNELS:
            raise self._notes.error(
                f"it has over {MAX_KERNELS:,} kernels, the limit. Trace a shorter window."
            )
        for name, values in columns.items():
            self._batches[name].append(values)

    def take(self) -> pd.DataFrame:
        names = list(self._batches)
        return pd.DataFrame({name: np.concatenate(self._batches.pop(name)) for name in names}, copy=False)


def integers(values: Sequence[Any], missing: int = NO_TIME) -> NDArray[np.int64]:
    """`missing` stands for whatever is not a number that a time could be."""
    try:
        numbers = np.array(values, np.int64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([_integer(value, missing) for value in values], np.int64)
    return np.where((numbers > -MAX_TIME_NS) & (numbers < MAX_TIME_NS), numbers, missing)


def _integer(value: Any, missing: int) -> int:
    try:
        return missing if value is None or abs(int(value)) >= MAX_TIME_NS else int(value)
    except (TypeError, ValueError, OverflowError):
        return missing


def named(codes: Any, names: Iterable[str]) -> "pd.Categorical[str]":
    """The name at each code. Several codes may have one name."""
    distinct: Codes[str] = Codes()
    recoded = distinct.of(names)[np.asarray(codes)]
    return pd.Categorical.from_codes(recoded, pd.Index(list(distinct), dtype="str"))


def vendor_of(model: str | None) -> str | None:
    words = set((model or "").lower().split())
    if words & {"amd", "radeon", "instinct"}:
        return "amd"
    return "nvidia" if words & {"nvidia", "tesla", "geforce", "quadro"} else None


def tracks_of(
    kernels: pd.DataFrame,
    gpus: Sequence[Gpu] | Mapping[int, Gpu],
    notes: Notes,
    base_ns: int = 0,
    *,
    copies: pd.DataFrame | None = None,
    graphs: pd.DataFrame | None = None,
    with_counters: bool = False,
) -> list[Track]:
    """`kernels` has a column `gpu`, which indexes `gpus`, and times that follow `base_ns`.

    So have `copies`, and `graphs`, which are those that ran without their kernels being traced.
    `with_counters` says that the profiler collected hardware counters.
    """
    if len(gpus) > MAX_GPUS:
        raise notes.error(f"it names over {MAX_GPUS:,} GPUs, the limit. Import its ranks in groups.")
    start, end = kernels["start_ns"].to_numpy(), kernels["end_ns"].to_numpy()
    sound = (start > -MAX_TIME_NS) & (end >= start) & (end < MAX_TIME_NS - base_ns)
    # A profiler that loses a kernel's stamp writes 0.
    if (zero := sound & (start == 0)).any() and (later := start[sound & ~zero]).size:
        sound &= ~zero | (later.min() < _LONG_AFTER_ZERO_NS)
    if not sound.all():
        notes.warn(f"dropped {counted(int((~sound).sum()), 'kernel')} with missing or impossible times.")
    owner = kernels.pop("gpu").to_numpy()
    order = np.lexsort((start, owner))
    order = order[sound[order]]
    del start, end
    groups = np.split(order, np.flatnonzero(np.diff(owner[order])) + 1) if len(order) else []
    parts: list[dict[str, Any]] = [{} for _ in groups]
    for name in list(map(str, kernels)):  # A column at a time, so that the table is never held twice.
        column = kernels.pop(name)
        for part, rows in zip(parts, groups, strict=True):
            values = column.take(rows).reset_index(drop=True)
            if isinstance(values.dtype, pd.CategoricalDtype) and len(groups) > 1:
                values = values.cat.remove_unused_categories()
            if values.notna().any():
                part[name] = values + base_ns if name in ("start_ns", "end_ns") else values
    tracks = []
    copies_of, graphs_of = (_spans_by_gpu(each, base_ns) for each in (copies, graphs))
    for part, rows in zip(parts, groups, strict=True):
        gpu, frame = int(owner[rows[0]]), pd.DataFrame(part, copy=False)
        end_overlong(frame, notes)
        if gpu in copies_of or gpu in graphs_of:
            describe_gaps(frame, copies_of.get(gpu, _NO_SPANS), graphs_of.get(gpu, _NO_SPANS))
        if with_counters:
            describe_profiler_pauses(frame)
        tracks.append(Track(gpu=gpus[gpu], kernels=frame))
    return sorted(tracks, key=lambda track: gpu_order(track.gpu))


def spans_table(rows: Iterable[tuple[Any, ...]], notes: Notes) -> pd.DataFrame | None:
    """`copies` or `graphs` for `tracks_of`, from a GPU's code, a start and an end. A code of None is no GPU."""
    spans, remaining = Columns(notes), iter(rows)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        gpu, start, end = zip(*batch, strict=True)
        spans.add(gpu=integers(gpu, -1), start_ns=integers(start), end_ns=integers(end))
    return spans.take() if spans.count else None


def _spans_by_gpu(spans: pd.DataFrame | None, base_ns: int) -> dict[int, Spans]:
    if spans is None:
        return {}
    gpu, start, end = (spans[name].to_numpy(np.int64) for name in ("gpu", "start_ns", "end_ns"))
    sound = np.flatnonzero((start > 0) & (end >= start) & (end < MAX_TIME_NS - base_ns))
    order = sound[np.argsort(gpu[sound], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(gpu[order])) + 1) if len(order) else []
    return {int(gpu[rows[0]]): union(start[rows] + base_ns, end[rows] + base_ns) for rows in groups}
