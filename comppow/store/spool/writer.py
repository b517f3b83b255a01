"""Appending to a spool, with the standard library alone."""

from __future__ import annotations

import fcntl
import os
import time
import zlib
from array import array
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from comppow.core.atomic import replace_file
from comppow.store.spool import layout

MAX_PENDING_BYTES = 8 * 2**20
SYNC_EVERY_S = 5.0


class _Block(NamedTuple):
    track: int
    rows: int
    last_ns: int
    content: bytes


class SpoolWriter:
    """The one writer of a spool. What the disk refuses waits in bounded memory, and is offered again."""

    def __init__(self, folder: Path) -> None:
        self.state = layout.read_state(folder)
        self.failure: str | None = None
        """Why the last flush did not reach the disk."""
        self._open(folder)
        self._entries = os.fstat(self._index).st_size // layout.ENTRY.size
        self._offset = self._reach_ns = 0
        if self._entries:
            last = os.pread(self._index, layout.ENTRY.size, (self._entries - 1) * layout.ENTRY.size)
            offset, self._reach_ns, size, *_ = layout.ENTRY.unpack(last)
            self._offset = offset + size
        self._pending: list[_Block] = []
        self._written_state = repr(self.state)
        self._synced_s = time.monotonic()

    def append(
        self, track: int, columns: Mapping[str, array[Any]], scales: Mapping[str, float] | None = None
    ) -> None:
        """Queue columns of one length. The first is the time."""
        time_ns = next(iter(columns.values()))
        if time_ns:
            factors = {name: f"*{scale!r}" for name, scale in (scales or {}).items()}
            names = ",".join(
                [f"{name}:{column.typecode}{factors.get(name, '')}" for name, column in columns.items()]
            )
            content = b"".join([names.encode(), b"\n", *columns.values()])
            self._pending.append(_Block(track, len(time_ns), time_ns[-1], content))

    def warn(self, text: str) -> None:
        """Add a warning to the recording, once."""
        if text not in self.state.warnings:
            self.state.warnings.append(text)

    def flush(self) -> None:
        """Write what is queued. A failure shows in `failure`, and is never raised."""
        try:
            os.utime(self._heartbeat)
            self._write_blocks()
            if (state := repr(self.state)) != self._written_state:
                replace_file(self.folder / layout.STATE, self.state.encode())
                self._written_state = state
            if time.monotonic() - self._synced_s > SYNC_EVERY_S:
                self._synced_s = time.monotonic()
                os.fsync(self._samples)
                os.fsync(self._index)
        except OSError as error:
            self.failure = error.strerror or str(error)
            if sum(len(block.content) for block in self._pending) > MAX_PENDING_BYTES:
                self._thin()
        else:
            self.failure = None

    def move_to(self, store_path: Path) -> None:
        """Go on in a copy of the spool under another store, on a disk that may have room."""
        import shutil

        copy = store_path / layout.SPOOLS / self.folder.name
        shutil.copytree(self.folder, copy)
        self.close()
        self._open(copy)
        self.flush()

    def close(self) -> None:
        for descriptor in (self._samples, self._index, self._heartbeat):
            with suppress(OSError):
                os.close(descriptor)

    def _open(self, folder: Path) -> None:
        self.folder = folder
        self._heartbeat = hold(folder)
        self._samples = os.open(folder / layout.SAMPLES, os.O_RDWR)
        self._index = os.open(folder / layout.INDEX, os.O_RDWR)

    def _write_blocks(self) -> None:
        """Write at known offsets, so that a second try covers whatever a failed one left."""
        done = 0
        try:
            for track, rows, last_ns, content in self._pending:
                reach_ns, size, crc = max(self._reach_ns, last_ns), len(content), zlib.crc32(content, rows)
                entry = layout.ENTRY.pack(self._offset, reach_ns, size, rows, crc, track, self.state.restarts)
                _write_at(self._samples, content, self._offset)
                _write_at(self._index, entry, self._entries * len(entry))
                self._offset += size
                self._entries += 1
                self._reach_ns = reach_ns
                done += 1
        finally:
            del self._pending[:done]

    def _thin(self) -> None:
        """Keep every second block of each track, and its newest. Energy counters span the gaps."""
        tracks: dict[int, list[_Block]] = {}
        for block in self._pending:
            tracks.setdefault(block.track, []).append(block)
        kept = [block for blocks in tracks.values() for block in (*blocks[:-1:2], blocks[-1])]
        self._pending = sorted(kept, key=lambda block: block.last_ns)
        self.state.thinned = True
        self.warn(f"The disk refused samples for a time ({self.failure}), so that time has gaps.")


def hold(folder: Path) -> int:
    """A descriptor that shows this host the spool is in use, until it is closed or its process dies."""
    descriptor = os.open(folder / layout.HEARTBEAT, os.O_RDWR)
    with suppress(OSError):  # Some cluster file systems have no locks; there the heartbeat's age decides.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def _write_at(descriptor: int, content: bytes, offset: int) -> None:
    while content:
        written = os.pwrite(descriptor, content, offset)
        content, offset = content[written:], offset + written
