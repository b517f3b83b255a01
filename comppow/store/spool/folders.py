"""Finding, following and claiming spools. `spool_format` gives their layout."""

from __future__ import annotations

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from comppow.core.atomic import replace_file
from comppow.core.errors import StoreError
from comppow.core.host import host_name
from comppow.core.text import encodable
from comppow.store.draft import to_json
from comppow.store.item import Meta
from comppow.store.location import new_id, shared_folder
from comppow.store.spool import layout
from comppow.store.spool.writer import hold

# Generous, since it must cover the skew between hosts' clocks and a network file system's caches.
STALE_AFTER_S = 300.0


class _Version(msgspec.Struct):
    spool_version: int


class _Header(_Version):
    boot: str
    rate_hz: float
    meta: Meta


class Spool:
    """A recording that has not become an item. That item will have the same ID."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        with reading(path):
            text = (path / layout.HEADER).read_bytes()
            version = msgspec.json.decode(text, type=_Version).spool_version
            if version > layout.SPOOL_VERSION:
                raise StoreError(
                    f"Spool {self.id} has format {version}, and this comppow reads formats up to "
                    f"{layout.SPOOL_VERSION}. Upgrade comppow to open it."
                )
            header = msgspec.json.decode(text, type=_Header)
        self.meta = header.meta
        self.rate_hz = header.rate_hz
        self.name, self.command = self.meta.name, self.meta.command
        self.host, self.created_ns = self.meta.host, self.meta.created_ns
        self.local = header.boot == _boot()
        """Whether its processes ran under this kernel, whose locks tell for certain if they are gone."""

    def state(self) -> layout.State:
        """The tracks and warnings so far."""
        with reading(self.path):
            return layout.read_state(self.path)

    def silence_s(self) -> float:
        with reading(self.path):
            return time.time() - (self.path / layout.HEARTBEAT).stat().st_mtime

    def beat(self) -> None:
        with suppress(OSError):
            os.utime(self.path / layout.HEARTBEAT)

    def remove(self) -> None:
        """Delete the spool."""
        with suppress(OSError):
            (self.path / layout.HEADER).unlink()
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Whether nothing writes the spool any more. If so, this host's other commands leave it alone."""
        silent = self.silence_s() > STALE_AFTER_S
        try:
            descriptor = os.open(self.path / layout.HEARTBEAT, os.O_RDWR)
        except OSError:
            yield silent
            return
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                stale = self.local or silent
            except OSError as error:
                stale = silent and not isinstance(error, BlockingIOError)
            yield stale
        finally:
            os.close(descriptor)


def create_spool(store_path: Path, meta: Meta, rate_hz: float) -> tuple[Spool, int]:
    """An empty spool, and the descriptor that holds it. A store that cannot be written is an OSError."""
    folder = shared_folder(store_path / layout.SPOOLS) / new_id()
    folder.mkdir()
    meta = msgspec.structs.replace(
        meta,
        created_ns=time.time_ns(),
        host=host_name(),
        name=meta.name and encodable(meta.name),
        group=meta.group and encodable(meta.group),
        command=tuple(map(encodable, meta.command)),
    )
    descriptor = None
    try:
        for name in (layout.HEARTBEAT, layout.SAMPLES, layout.INDEX, layout.MARKS):
            (folder / name).touch()
        descriptor = hold(folder)
        header = _Header(layout.SPOOL_VERSION, _boot(), rate_hz, meta)
        replace_file(folder / layout.HEADER, to_json(header))
    except OSError:
        if descriptor is not None:
            os.close(descriptor)
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return Spool(folder), descriptor


def spool_folders(store_path: Path) -> list[Path]:
    """The store's spools, live or left behind, but for those of other users that this one may not read."""
    try:
        folders = list((store_path / layout.SPOOLS).iterdir())
    except OSError:
        return []
    return [folder for folder in folders if os.access(folder / layout.HEADER, os.R_OK)]


def live_spools(store_path: Path) -> list[Spool]:
    """The recordings that are running, on any host, newest first."""
    found = []
    for folder in spool_folders(store_path):
        with suppress(StoreError):
            spool = Spool(folder)
            with spool.claim() as stale:
                if not stale:
                    found.append(spool)
    return sorted(found, key=lambda spool: spool.created_ns, reverse=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read a spool into an error that says what became of it."""
    try:
        yield
    except (OSError, ValueError, TypeError, KeyError, AttributeError, msgspec.DecodeError) as error:
        if not os.path.exists(path / layout.HEADER):
            raise StoreError(f"Recording {path.name} is no longer running.") from error
        raise StoreError(f"Spool {path.name} is damaged ({error}). Delete the folder {path}.") from error


def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return os.uname().nodename
