"""The results of `comppow store`."""

import msgspec

from comppow.core.results.base import Result


class SizedItem(msgspec.Struct, frozen=True, kw_only=True):
    """An item and the room that it takes. The kind of one that cannot be opened is `damaged`."""

    id: str
    kind: str
    name: str | None
    created: str
    size_bytes: int


class Portion(msgspec.Struct, frozen=True, kw_only=True):
    """The room that one kind of item takes."""

    items: int
    size_bytes: int


class StoreUsage(Result, frozen=True, kw_only=True, tag="store-usage"):
    """What fills a store."""

    store: str
    size_bytes: int
    free_bytes: int | None
    kinds: dict[str, Portion]
    other_bytes: int
    """Running recordings, drafts, checkpoints and job accounting."""
    largest: list[SizedItem]


class Renamed(Result, frozen=True, kw_only=True, tag="store-rename"):
    """Items that have a new name. A job's recordings get it together."""

    ids: list[str]
    name: str


class Removal(Result, frozen=True, kw_only=True, tag="store-removal"):
    """What `store remove` or `store prune` removed, or would remove."""

    removed: bool
    items: list[SizedItem]
    size_bytes: int
    kept: dict[str, str]
    """Items that were old enough to go, each with an item that stays and needs it."""
