"""The result of `comppow list`."""

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.origin import Origin
from comppow.core.results.base import Result
from comppow.core.setting import Setting


class ListedItem(msgspec.Struct, frozen=True, kw_only=True):
    """What an item of any kind says about itself. The recordings of one job make one entry."""

    id: str
    kind: str
    name: str | None
    headline: str
    created: str
    origin: Origin
    setting: Setting | None
    command: tuple[str, ...]
    sources: tuple[str, ...]
    group: str | None
    partial: bool
    warnings: tuple[str, ...]
    members: tuple["ListedItem", ...] | UnsetType = UNSET
    """A job's recordings."""
    host: str | UnsetType | None = UNSET
    """Where one of a job's recordings was made."""


class RunningRecording(msgspec.Struct, frozen=True, kw_only=True):
    """A recording that has not ended yet."""

    id: str
    name: str | None
    created: str
    origin: Origin
    host: str | None
    group: str | None
    command: tuple[str, ...]


class DamagedItem(msgspec.Struct, frozen=True, kw_only=True):
    """An item that cannot be opened, and why."""

    id: str
    error: str


class Listing(Result, frozen=True, kw_only=True, tag="list"):
    """A store's contents, newest first."""

    store: str
    total: int
    """The entries that match the filters, of which `items` may be only the newest."""
    items: list[ListedItem]
    running: list[RunningRecording]
    damaged: list[DamagedItem]
    private: int = 0
    """Other users' items that this user may not read."""
    unmatched: int = 0
    """The entries and running recordings that the filters left out."""
    kinds: tuple[str, ...] = ()
    """Those that the store has, whatever the filters."""
