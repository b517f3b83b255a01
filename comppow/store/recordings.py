"""Recordings as items: `samples`, `kernels` and `envelope`, in one part per GPU, and `marks`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import overload

import numpy as np
import pandas as pd

from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.core.recording import Alignment, Recording, Track
from comppow.core.results.recording import TrackEntry
from comppow.store.draft import Draft
from comppow.store.item import Item
from comppow.store.jobs import Job
from comppow.store.tables import read_span, read_table


@dataclass(frozen=True)
class _Details:
    tracks: tuple[TrackEntry, ...]
    alignment: Alignment | None = None


class LazyTracks(Sequence[Track]):
    """Loads a track each time that it is asked for, so that a long recording need not fit in memory."""

    def __init__(self, count: int, load: Callable[[int], Track]) -> None:
        self._indices = range(count)
        self._load = load

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Track: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Track]: ...
    def __getitem__(self, index: int | slice) -> Track | Sequence[Track]:
        if isinstance(index, slice):
            return [self._load(each) for each in self._indices[index]]
        return self._load(self._indices[index])


def write_track(draft: Draft, index: int, track: Track) -> TrackEntry:
    """Write one GPU's samples and kernels as part `index` of their tables."""
    bounds: list[int] = []
    if track.samples is not None and len(track.samples):
        gauges = [name for name in track.samples if _is_gauge(str(name))]
        write_part(draft, "samples", index, track.gpu, track.samples.astype(dict.fromkeys(gauges, "float32")))
        bounds += [track.samples[signals.TIME].min(), track.samples[signals.TIME].max()]
    if track.kernels is not None and len(track.kernels):
        write_part(draft, "kernels", index, track.gpu, track.kernels)
        bounds += [track.kernels["start_ns"].min(), track.kernels["end_ns"].max()]
    return TrackEntry(
        gpu=track.gpu,
        sensor=track.sensor,
        samples=0 if track.samples is None else len(track.samples),
        kernels=0 if track.kernels is None else len(track.kernels),
        start_ns=int(min(bounds)) if bounds else None,
        end_ns=int(max(bounds)) if bounds else None,
    )


def track_entries(item: Item) -> tuple[TrackEntry, ...]:
    """What is stored of each GPU, in the order of the tracks."""
    return _details(item).tracks


@lru_cache(maxsize=4)
def _details(item: Item) -> _Details:
    return item.details_as(_Details)


def read_recording(item: Item) -> Recording:
    """A recording or a job. Each track is read when it is asked for."""
    details = _details(item)

    def load(index: int) -> Track:
        entry = details.tracks[index]
        return Track(
            gpu=entry.gpu,
            sensor=entry.sensor,
            samples=read_part(item, "samples", index) if entry.samples else None,
            kernels=read_part(item, "kernels", index) if entry.kernels else None,
        )

    return Recording(
        tracks=LazyTracks(len(details.tracks), load),
        marks=item.table("marks") if "marks" in item.tables else None,
        alignment=details.alignment,
        warnings=item.meta.warnings,
    )


def has_part(item: Item, table: str, index: int) -> bool:
    """Whether a track has rows in a table."""
    return _part_path(item, table, index).exists()


def read_part(item: Item, table: str, index: int, *, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """One track's rows of a table."""
    frame = read_table(_part_path(item, table, index), columns, None)
    return frame.drop(columns=["host", "gpu"], errors="ignore")


def read_samples(
    item: Item, index: int, start_ns: int, end_ns: int, *, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """One track's samples over a span, at a cost that follows the span and not the recording."""
    return read_span(_part_path(item, "samples", index), columns, start_ns, end_ns)


def write_part(draft: Draft, table: str, index: int, gpu: Gpu, frame: pd.DataFrame) -> None:
    """Write one GPU's rows of a table, with its name and its host in each."""
    if frame.empty:
        return
    labelled = frame.reset_index(drop=True)
    for name, label in (("gpu", gpu.id), ("host", gpu.host)):
        codes = np.full(len(frame), -1 if label is None else 0, np.int8)
        labelled.insert(0, name, pd.Series(pd.Categorical.from_codes(codes, pd.Index([label or ""]))))
    draft.add(table, labelled, part=index)


def _part_path(item: Item, table: str, index: int) -> Path:
    if isinstance(item, Job):
        part = item.parts[index]
        item, index = part.recording, part.track
    return item.path / f"{table}.parquet" / f"{index:05}.parquet"


def _is_gauge(column: str) -> bool:
    return column.endswith(("_mhz", "_c", "_pct"))
