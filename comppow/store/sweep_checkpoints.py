"""The points of a sweep that is under way, kept so that a killed sweep can go on."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from comppow.core.errors import StoreError
from comppow.core.sweep import Point
from comppow.store.draft import to_json
from comppow.store.location import shared_folder
from comppow.store.store import Store

FOLDER = ".sweeps"


class Checkpoint:
    """One JSON line per point. Reading stops at a line that a kill cut short."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self.points: list[Point] = []
        file.seek(0)
        whole = 0
        for line in file:
            try:
                point = msgspec.json.decode(line, type=Point)
            except (msgspec.DecodeError, UnicodeDecodeError):
                break
            if line.endswith(b"\n"):
                self.points.append(point)
                whole += len(line)
        file.truncate(whole)

    def add(self, point: Point) -> None:
        self.points.append(point)
        try:
            self._file.write(to_json(point) + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())
        except OSError as error:
            raise _unwritable(self._path, error) from error

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


@contextmanager
def checkpoint(store: Store, identity: Any) -> Iterator[Checkpoint]:
    """The checkpoint of the sweep that `identity`, any JSON value, describes. One process holds it at a time."""
    path = store.path / FOLDER / f"{hashlib.sha256(to_json(identity)).hexdigest()[:24]}.jsonl"
    try:
        shared_folder(path.parent)
        file = path.open("a+b")
    except OSError as error:
        raise _unwritable(path, error) from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                "The same sweep is running in another process. Wait for it, or end it."
            ) from None
        except OSError:
            pass  # Some shared file systems have no locks, and the lease still keeps two sweeps apart.
        opened = Checkpoint(path, file)
        try:
            yield opened
        finally:
            if not opened.points:
                opened.remove()


def _unwritable(path: Path, error: OSError) -> StoreError:
    return StoreError(f"Cannot write to {path.parent}: {error.strerror}. Mend that, or name another --store.")
