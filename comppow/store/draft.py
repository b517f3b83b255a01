"""Writing an item so that it appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

import comppow
from comppow.core.atomic import sync
from comppow.core.errors import StoreError
from comppow.core.text import encodable
from comppow.store.item import META_FILE, Item, Meta
from comppow.store.location import new_id, shared_folder

if TYPE_CHECKING:
    import pandas as pd

STAGING = ".staging"
ABANDONED_AFTER_S = 24 * 3600


class Draft:
    """An item being written, in a folder that readers do not look at."""

    def __init__(self, root: Path, item_id: str) -> None:
        self.id = item_id
        self._target = root / item_id
        self._folder = shared_folder(root / STAGING) / new_id()
        self._folder.mkdir()

    def add(self, name: str, frame: pd.DataFrame, *, part: int | None = None) -> None:
        """Write a table, or one numbered part of a table too large to hold at once."""
        from comppow.store.tables import write_table

        path = self._folder / f"{name}.parquet"
        write_table(path if part is None else path / f"{part:05}.parquet", frame)

    def finish(self, meta: Meta, details: Mapping[str, Any]) -> Item:
        """Publish the item. If another process published this ID first, that item stands."""
        meta = msgspec.structs.replace(
            meta,
            created_ns=meta.created_ns or time.time_ns(),
            comppow_version=comppow.__version__,
            host=meta.host or os.uname().nodename,
            name=meta.name and encodable(meta.name),
            command=tuple(map(encodable, meta.command)),
            sources=tuple(map(encodable, meta.sources)),
            warnings=tuple(map(encodable, meta.warnings)),
            details=msgspec.Raw(to_json(details)),
        )
        (self._folder / META_FILE).write_bytes(to_json(meta) + b"\n")
        for path in [*self._folder.rglob("*"), self._folder]:
            sync(path)
        try:
            self._folder.rename(self._target)
        except OSError:
            if not (self._target / META_FILE).exists():
                raise
        sync(self._target.parent)
        return Item(self._target)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


@contextmanager
def drafting(root: Path, item_id: str | None = None) -> Iterator[Draft]:
    """A draft that is removed unless it is finished."""
    try:
        _remove_abandoned(root)
        draft = Draft(root, item_id or new_id())
        try:
            yield draft
        finally:
            draft.discard()
    except OSError as error:
        raise StoreError(
            f"Cannot write to the store {root}: {error.strerror or error}. "
            "Mend that, or name another folder with --store."
        ) from error


def to_json(value: Any) -> bytes:
    """JSON for dataclasses and NumPy values too. NaN and infinity become null."""
    return msgspec.json.encode(value, enc_hook=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def _remove_abandoned(root: Path) -> None:
    """What killed writers and removals left. Age is the only test that works across the hosts of a shared store."""
    with suppress(OSError):
        for folder in [*root.glob(f"{STAGING}/*"), *root.glob(f"{STAGING}-*")]:
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_S:
                shutil.rmtree(folder, ignore_errors=True)
