"""A finished item: one folder, with `meta.json` and Parquet tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from comppow.core.errors import StoreError
from comppow.core.gpu import Gpu
from comppow.core.origin import Origin
from comppow.core.setting import Setting
from comppow.store.damage import damage
from comppow.store.location import parquet_files

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
META_FILE = "meta.json"

T = TypeVar("T")


class Meta(msgspec.Struct, frozen=True, kw_only=True):
    """What every item says about itself."""

    format_version: int = FORMAT_VERSION
    kind: str
    name: str | None = None
    headline: str = ""
    """The result in one line, for lists."""
    created_ns: int = 0
    comppow_version: str = ""
    host: str | None = None
    origin: Origin = "measured"
    devices: tuple[Gpu, ...] = ()
    setting: Setting | None = None
    command: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """The files that it was imported from, or the IDs of the items that it was made from."""
    group: str | None = None
    partial: bool = False
    warnings: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    """Bookkeeping by which an operation finds its own items again."""
    details: msgspec.Raw = msgspec.Raw(b"{}")
    """The kind's own keys, left undecoded so that a large store lists quickly."""


class _Version(msgspec.Struct):
    format_version: int


class _TrackRows(msgspec.Struct):
    samples: int = 0
    kernels: int = 0


class _Tracks(msgspec.Struct):
    tracks: tuple[_TrackRows, ...] = ()


@dataclass(frozen=True)
class Damaged:
    """An item that cannot be opened."""

    id: str
    error: str
    path: Path
    written_ns: int
    """When its folder was last changed."""
    private: bool
    """It is another user's, who has not let this one read it."""


class PrivateItemError(StoreError):
    """An item is not damaged, but this user may not read it."""


class Item:
    """A stored recording, profile, sweep or other result. Only its name can change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.meta = _read_meta(path)

    def __repr__(self) -> str:
        return f"Item({self.id}, {self.kind})"

    @property
    def kind(self) -> str:
        return self.meta.kind

    @property
    def name(self) -> str | None:
        return self.meta.name

    @property
    def tables(self) -> list[str]:
        return sorted(path.stem for path in parquet_files(self.path))

    def table(
        self,
        name: str,
        *,
        columns: Sequence[str] | None = None,
        filters: Sequence[tuple[str, str, Any]] | None = None,
    ) -> pd.DataFrame:
        """One table. `filters` are (column, operator, value), all of which a row must meet."""
        from comppow.store.tables import read_table

        self._check_parts(name)
        if name not in self.tables:
            raise StoreError(
                f"{self.kind.capitalize()} {self.id} has no {name!r} table. "
                f"It has: {', '.join(self.tables) or 'none'}."
            )
        return read_table(self.path / f"{name}.parquet", columns, filters)

    def figure(self) -> Any:
        """The dashboard's main chart of it, as a `plotly.graph_objects.Figure`."""
        from comppow.notebook import figure_of

        return figure_of(self)

    def _repr_html_(self) -> str:
        from comppow.notebook import html_of

        return html_of(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from comppow.notebook import text_of

        printer.text(text_of(self))

    def header(self) -> dict[str, Any]:
        """The keys that every kind has."""
        meta = self.meta
        created = datetime.fromtimestamp(meta.created_ns // 10**9, UTC)
        return {
            "id": self.id,
            "kind": meta.kind,
            "name": meta.name,
            "headline": meta.headline,
            "created": created.isoformat(),
            "origin": meta.origin,
            "setting": msgspec.to_builtins(meta.setting),
            "command": list(meta.command),
            "sources": list(meta.sources),
            "group": meta.group,
            "partial": meta.partial,
            "warnings": list(meta.warnings),
        }

    def document(self) -> dict[str, Any]:
        """What `comppow show --json` prints."""
        return self.header() | self.details

    @cached_property
    def details(self) -> dict[str, Any]:
        return self.details_as(dict[str, Any])

    def details_as(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.meta.details, type=shape)
        except msgspec.DecodeError as error:
            raise damage(self.path, f"{META_FILE}: {error}") from error

    def _check_parts(self, table: str) -> None:
        """A recording's table has a part for each GPU with such rows, and without one would silently lack a GPU."""
        if self.kind != "recording" or table not in _TrackRows.__struct_fields__:
            return
        for index, track in enumerate(self.details_as(_Tracks).tracks):
            part = f"{table}.parquet/{index:05}.parquet"
            if getattr(track, table) and not (self.path / part).exists():
                raise damage(self.path, f"{part} is missing")


_DECODER = msgspec.json.Decoder(Meta)


def _read_meta(folder: Path) -> Meta:
    try:
        with open(f"{folder}/{META_FILE}", "rb") as file:
            text = file.read()
        # The version is read alone first: a newer format may lay out everything else differently.
        version = msgspec.json.decode(text, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise StoreError(
                f"Item {folder.name} has format {version}, and this comppow reads formats up to "
                f"{FORMAT_VERSION}. Upgrade comppow to open it."
            )
        return _DECODER.decode(text)
    except PermissionError as error:
        raise PrivateItemError(
            f"Item {folder.name} is private to another user, who can share it with `chmod -R g+rX {folder}`."
        ) from error
    except OSError as error:
        raise damage(folder, f"{META_FILE}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damage(folder, f"{META_FILE}: {error}") from error
