"""A spool's blocks as tracks."""

import os
import zlib
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.core import signals
from comppow.core.recording import Recording, Track
from comppow.core.text import counted
from comppow.store.recordings import LazyTracks
from comppow.store.spool import layout
from comppow.store.spool.folders import Spool, reading
from comppow.store.spool.marks import marks_table

_ENTRY = np.dtype([(name, f"<{code}") for name, code in layout.ENTRY_FIELDS.items()])
# Across a restart, a counter that rose this many times faster than ever before has changed its base.
_JUMP = 50

Columns = dict[str, NDArray[Any]]


def read_spool(folder: Path, since_ns: int | None = None, max_rows: int | None = None) -> Recording:
    """What a spool holds now, from `since_ns` on, with each track thinned evenly to `max_rows`.

    The cost follows what is returned, not the spool's length. Tracks load on demand.
    """
    state = Spool(folder).state()
    with reading(folder):
        entries = _entries(folder / layout.INDEX, since_ns)
        end_ns = int(entries["reach_ns"].max()) if len(entries) else 0
        marks = marks_table(folder / layout.MARKS, end_ns, since_ns)
    order = state.order()

    def load(place: int) -> Track:
        return _track(folder, state, order[place], entries, since_ns, max_rows)

    return Recording(tracks=LazyTracks(len(order), load), marks=marks, warnings=state.all_warnings())


def read_track(folder: Path, state: layout.State, number: int, since_ns: int | None) -> Track:
    """The track with this number, from `since_ns` on."""
    with reading(folder):
        entries = _entries(folder / layout.INDEX, since_ns)
    return _track(folder, state, number, entries, since_ns, None)


def _track(
    folder: Path,
    state: layout.State,
    number: int,
    entries: NDArray[Any],
    since_ns: int | None,
    max_rows: int | None,
) -> Track:
    known = state.tracks[number]
    with reading(folder):
        blocks = entries[entries["track"] == number]
        columns, notes = _columns(folder / layout.SAMPLES, blocks, since_ns or 0, max_rows)
    sensor = known.sensor and replace(known.sensor, notes=(*known.sensor.notes, *notes))
    samples = pd.DataFrame(columns, copy=False) if len(columns[signals.TIME]) else None
    return Track(gpu=known.gpu, sensor=sensor, samples=samples)


def _entries(path: Path, since_ns: int | None) -> NDArray[Any]:
    with open(path, "rb") as file:
        count = os.fstat(file.fileno()).st_size // _ENTRY.itemsize

        def reach_ns(row: int) -> int:
            return int(
                layout.ENTRY.unpack(os.pread(file.fileno(), _ENTRY.itemsize, row * _ENTRY.itemsize))[1]
            )

        first = 0 if since_ns is None else bisect_left(range(count), since_ns, key=reach_ns)
        file.seek(first * _ENTRY.itemsize)
        return np.frombuffer(file.read((count - first) * _ENTRY.itemsize), _ENTRY)


def _columns(
    path: Path, blocks: NDArray[Any], since_ns: int, max_rows: int | None
) -> tuple[Columns, list[str]]:
    """One track's columns, filled block by block so that nothing is held twice; and what went wrong."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        # A power cut can leave entries whose block never reached the disk, or entries that are noise.
        sound = (blocks["offset"] >= 0) & (blocks["offset"] <= size - blocks["size"].astype(np.int64))
        sound &= blocks["rows"] <= blocks["size"] // 8
        damaged, blocks = int((~sound).sum()), blocks[sound]
        picks = _picks(blocks["rows"], max_rows)
        total = min(int(blocks["rows"].sum()), max_rows or 2**62)
        columns: Columns = {signals.TIME: np.zeros(total, np.int64)}
        restarts = np.zeros(total, np.uint16)
        row = 0
        for number, pick in picks.items():
            offset, _, length, rows, crc, _, restart = blocks[number].item()
            content = os.pread(file.fileno(), length, offset)
            if zlib.crc32(content, rows) != crc:
                damaged += 1
                continue
            start, row = row, _place(_decode(content, rows), pick, columns, row)
            restarts[start:row] = restart
    time_ns = columns[signals.TIME]
    # Where the host's clock was set back, rows wait until it has caught up.
    keep = (time_ns >= max(since_ns, 1)) & (np.diff(np.maximum.accumulate(time_ns), prepend=0) > 0)
    if not keep.all():
        restarts = restarts[keep]
        for name in columns:
            columns[name] = columns[name][keep]
    notes = [f"{counted(damaged, 'damaged block')} of samples had to be left out."] if damaged else []
    _settle_device_time(columns)
    _drop_abandoned_counter(columns)
    return columns, notes + _join_counters(columns, restarts)


def _picks(rows: NDArray[Any], max_rows: int | None) -> dict[int, Any]:
    """For each block that is needed, the rows to take from it."""
    ends = np.cumsum(rows, dtype=np.int64)
    if not max_rows or not len(ends) or ends[-1] <= max_rows:
        return dict.fromkeys(range(len(rows)), slice(None))
    wanted = np.linspace(0, ends[-1] - 1, max_rows).round().astype(np.int64)
    numbers, firsts = np.unique(np.searchsorted(ends, wanted, "right"), return_index=True)
    parts = np.split(wanted, firsts[1:])
    return {int(n): part - (ends[n] - rows[n]) for n, part in zip(numbers, parts, strict=True)}


def _decode(content: bytes, rows: int) -> Columns:
    offset = content.index(b"\n") + 1
    block = {}
    for pair in content[: offset - 1].decode().split(","):
        name, _, kind = pair.rpartition(":")
        code, _, scale = kind.partition("*")
        block[name] = column = np.frombuffer(content, code, rows, offset)
        offset += column.nbytes
        if scale:
            block[name] = (column * float(scale)).astype("d" if signals.is_counter(name) else "f")
    return block


def _place(block: Columns, pick: Any, columns: Columns, row: int) -> int:
    for name, column in block.items():
        if name not in columns:
            blank = -1 if name == signals.DEVICE_TIME else np.nan
            columns[name] = np.full(len(columns[signals.TIME]), blank, column.dtype)
        values = column[pick]
        columns[name][row : row + len(values)] = values
    return row + len(values)


def _settle_device_time(columns: Columns) -> None:
    """Keep the firmware's stamps only if they rise, and every row with a value has one."""
    stamps = columns.get(signals.DEVICE_TIME)
    if stamps is None:
        return
    stamped, time_ns = stamps != -1, columns[signals.TIME]
    values = (column for column in columns.values() if column.dtype.kind == "f")
    if not stamped.any() or (np.diff(stamps[stamped]) < 0).any():
        del columns[signals.DEVICE_TIME]
    elif not stamped.all():
        if any(np.isfinite(column[~stamped]).any() for column in values):
            del columns[signals.DEVICE_TIME]
        else:
            filled = np.interp(time_ns[~stamped] - time_ns[0], time_ns[stamped] - time_ns[0], stamps[stamped])
            stamps[~stamped] = filled


def _drop_abandoned_counter(columns: Columns) -> None:
    """A sensor that goes on with power alone has found its counter wrong, and so the earlier values are too."""
    energy, power = signals.energy(signals.TOTAL), signals.power(signals.TOTAL)
    if energy in columns and power in columns:
        read = np.flatnonzero(np.isfinite(columns[power]))
        if len(read) and np.isnan(columns[energy][read[-1]]):
            del columns[energy]


def _join_counters(columns: Columns, restarts: NDArray[np.uint16]) -> list[str]:
    """A restarted sampler may count from another base. Then the time between the two adds nothing."""
    if not len(restarts) or restarts[0] == restarts[-1]:
        return []
    notes = []
    for name in filter(signals.is_counter, columns):
        known = np.flatnonzero(np.isfinite(columns[name]))
        rise = np.diff(columns[name][known])
        rate = rise / np.diff(columns[signals.TIME][known])
        seam = np.diff(restarts[known]) != 0
        for at in np.flatnonzero(seam & ((rate < 0) | (rate > _JUMP * rate[~seam].max(initial=0)))):
            columns[name][known[at + 1] :] -= rise[at]
            if name.endswith("_j"):
                notes = ["Energy leaves out the time in which the sampler was restarting."]
    return notes
