"""A span of a recording, stored or still running, thinned to what a chart can show."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.envelope import Line, drawable
from comppow.core import signals
from comppow.core.errors import StoreError
from comppow.core.gpu import Gpu
from comppow.core.results.recording import TrackEntry
from comppow.core.spans import union
from comppow.core.units import NS_PER_S
from comppow.operations.browse.clocks import DIE_CLOCKS
from comppow.operations.browse.series import track_series
from comppow.store.item import Item
from comppow.store.recordings import read_part, read_recording, read_samples, track_entries
from comppow.store.spool.folders import Spool
from comppow.store.spool.reader import read_spool

GAUGES = (signals.CLOCK, signals.POWER_LIMIT)
LIVE_ROWS = 20_000
_MOST_RAW_ROWS = 60_000
"""Reading these for eight clocks takes about 20 ms, which a zoom can spare."""
_MOST_MAPPED_GPUS = 512
"""A row is then about a pixel high."""
_MAP_COLUMNS = 200


@dataclass(frozen=True)
class Lanes:
    """One GPU over a span. Few kernels are given one by one; of many, each class's busy share per column."""

    gpu: Gpu
    series: dict[str, Line]
    kernels: pd.DataFrame | None = None
    busy: dict[str, NDArray[np.float64]] | None = None


@dataclass(frozen=True)
class Window:
    """All that a timeline draws."""

    zero_ns: int
    """When the recording began."""
    start_ns: int
    end_ns: int
    lanes: list[Lanes]
    marks: pd.DataFrame | None


class Span(NamedTuple):
    """Seconds from the recording's start. None is its start, or its end."""

    start_s: float | None = None
    end_s: float | None = None


def stored_window(item: Item, tracks: Sequence[int], span: Span, *, points: int, most_kernels: int) -> Window:
    """Some tracks of a recording or a job, with about `points` to a line."""
    entries = track_entries(item)
    zero_ns, last_ns = _extent(entries)
    start_ns, end_ns = _bounds(span, zero_ns, last_ns)

    def lanes_of(index: int) -> Lanes:
        series = track_series(item, index, start_ns, end_ns, points=points, gauges=GAUGES)
        if len(tracks) <= 2:
            series |= _die_clocks(item, index, start_ns, end_ns, points)
        if not entries[index].kernels:
            return Lanes(entries[index].gpu, series)
        kernels, busy = _kernels(item, index).within(start_ns, end_ns, points, most_kernels // len(tracks))
        return Lanes(entries[index].gpu, series, kernels, busy)

    with ThreadPoolExecutor(2) as pool:  # One track's rows are decompressed while another's are thinned.
        lanes = list(pool.map(lanes_of, tracks))
    return Window(zero_ns, start_ns, end_ns, lanes, _within(_marks(item), start_ns, end_ns))


def _die_clocks(item: Item, index: int, start_ns: int, end_ns: int, points: int) -> dict[str, Line]:
    """Each XCD's clock, which only the samples hold, over a span that is short enough to read them."""
    entry = track_entries(item)[index]
    whole_ns = (entry.end_ns or 0) - (entry.start_ns or 0)
    if not entry.samples or entry.samples * min(1, (end_ns - start_ns) / max(whole_ns, 1)) > _MOST_RAW_ROWS:
        return {}
    samples = read_samples(item, index, start_ns, end_ns, columns=[signals.TIME, *DIE_CLOCKS])
    thinned = samples.iloc[:: len(samples) // points + 1]
    time_ns = thinned[signals.TIME].to_numpy()
    return {
        name: Line(time_ns, *[thinned[name].to_numpy(float)] * 3) for name in DIE_CLOCKS if name in thinned
    }


class PowerMap(NamedTuple):
    """Each of some tracks' power, at even times over a whole recording. NaN where there is none."""

    tracks: range
    time_s: NDArray[np.float64]
    power_w: NDArray[np.float64]


@lru_cache(maxsize=4)
def power_map(item: Item) -> PowerMap:
    """Every GPU of a recording or a job, or an even sample of very many."""
    entries = track_entries(item)
    zero_ns, last_ns = _extent(entries)
    tracks = range(0, len(entries), -(-len(entries) // _MOST_MAPPED_GPUS))
    time_s = (np.arange(_MAP_COLUMNS) + 0.5) / _MAP_COLUMNS * (last_ns - zero_ns) / NS_PER_S
    power_w = np.full((len(tracks), _MAP_COLUMNS), np.nan)
    for row, index in enumerate(tracks):
        total = track_series(item, index, points=_MAP_COLUMNS, gauges=()).get(signals.power(signals.TOTAL))
        if total is not None and len(total.mean):
            power_w[row] = np.interp(time_s, (total.time_ns - zero_ns) / NS_PER_S, total.mean, np.nan, np.nan)
    return PowerMap(tracks, time_s, power_w)


def _extent(entries: Sequence[TrackEntry]) -> tuple[int, int]:
    zero_ns = min((entry.start_ns for entry in entries if entry.start_ns is not None), default=0)
    return zero_ns, max((entry.end_ns or zero_ns for entry in entries), default=0)


def with_iterations(window: Window, item: Item, track: int) -> Window:
    """Adds a lane of the iterations found in one track, unless the recording came with one."""
    stored = _marks(item)
    if stored is not None and "lane" in stored and (stored["lane"] == "iteration").any():
        return window
    found = _within(_iterations(item, track), window.start_ns, window.end_ns)
    return replace(window, marks=pd.concat([window.marks, found], ignore_index=True))


def live_window(spool: Spool, tracks: Sequence[int], span: Span, *, points: int) -> Window:
    """Some tracks of a recording that is still running."""
    zero_ns = spool.created_ns
    since_ns = None if span.start_s is None else zero_ns + round(span.start_s * 1e9)
    recording = read_spool(spool.path, since_ns, LIVE_ROWS)
    chosen = [recording.tracks[index] for index in tracks if index < len(recording.tracks)]
    sampled = [
        (track.gpu, track.samples) for track in chosen if track.samples is not None and len(track.samples)
    ]
    if not sampled:
        raise StoreError(f"Recording {spool.id} has no samples here yet.")
    start_ns, end_ns = _bounds(
        span, zero_ns, max(int(samples[signals.TIME].iloc[-1]) for _, samples in sampled)
    )
    lanes = [Lanes(gpu, drawable(samples, start_ns, end_ns, points)) for gpu, samples in sampled]
    return Window(zero_ns, start_ns, end_ns, lanes, _within(recording.marks, start_ns, end_ns))


class _Kernels:
    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        self._starts_ns = table["start_ns"].to_numpy()
        self._reach_ns = np.maximum.accumulate(table["end_ns"].to_numpy())
        self._busy_ns = {}
        for name, rows in table.groupby("class", observed=True):
            spans = union(rows["start_ns"].to_numpy(), rows["end_ns"].to_numpy())
            edges = np.column_stack(spans).ravel() - self._starts_ns[0]
            so_far = np.repeat(np.append(0, np.cumsum(spans.end_ns - spans.start_ns)), 2)[1:-1]
            self._busy_ns[str(name)] = (edges.astype(float), so_far.astype(float))

    def within(
        self, start_ns: int, end_ns: int, columns: int, most: int
    ) -> tuple[pd.DataFrame | None, dict[str, NDArray[np.float64]] | None]:
        rows = self._table.iloc[
            np.searchsorted(self._reach_ns, start_ns) : np.searchsorted(self._starts_ns, end_ns)
        ]
        if (shown := rows["end_ns"].to_numpy() >= start_ns).sum() <= most:
            return rows[shown], None
        edges = np.linspace(start_ns - self._starts_ns[0], end_ns - self._starts_ns[0], columns + 1)
        return None, {
            name: np.diff(np.interp(edges, *busy)) / np.diff(edges) for name, busy in self._busy_ns.items()
        }


@lru_cache(maxsize=16)
def _kernels(item: Item, index: int) -> _Kernels:
    return _Kernels(read_part(item, "kernels", index, columns=["name", "class", "start_ns", "end_ns"]))


@lru_cache(maxsize=4)
def _marks(item: Item) -> pd.DataFrame | None:
    return item.table("marks") if "marks" in item.tables else None


@lru_cache(maxsize=8)
def _iterations(item: Item, track: int) -> pd.DataFrame:
    from comppow.analysis.iterations.recorded import iteration_marks

    return iteration_marks(read_recording(item).tracks[track], _marks(item))


def _bounds(span: Span, zero_ns: int, last_ns: int) -> tuple[int, int]:
    start_ns = zero_ns + round((span.start_s or 0) * 1e9)
    end_ns = last_ns if span.end_s is None else zero_ns + round(span.end_s * 1e9)
    return start_ns, max(end_ns, start_ns + 1000)


def _within(marks: pd.DataFrame | None, start_ns: int, end_ns: int) -> pd.DataFrame | None:
    return None if marks is None else marks[(marks["end_ns"] >= start_ns) & (marks["start_ns"] <= end_ns)]
