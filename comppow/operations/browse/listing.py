"""Listing what is stored."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from comppow.core.results.list import DamagedItem, ListedItem, Listing, RunningRecording
from comppow.core.units import NS_PER_S
from comppow.store.item import Item
from comppow.store.jobs import job_name, member_entry, whole_job
from comppow.store.spool.folders import Spool, live_spools
from comppow.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Filter:
    """What an item must be to be listed. None lets any through."""

    kind: str | None = None
    since_s: float | None = None
    until_s: float | None = None
    name: str | None = None
    """A part of the name, or a pattern for all of it such as `train*`, in any letter case."""
    user: str | None = None
    """The name or number of the folder's owner."""

    def admits(self, kind: str, created_ns: int, name: str | None, folder: Path) -> bool:
        """Whether to list an item, or a running recording."""
        if self.kind and kind != self.kind:
            return False
        if self.since_s is not None and created_ns < self.since_s * NS_PER_S:
            return False
        if self.until_s is not None and created_ns >= self.until_s * NS_PER_S:
            return False
        if self.name is not None:
            wanted, own = self.name.casefold(), (name or "").casefold()
            if wanted not in own and not fnmatchcase(own, wanted):
                return False
        return self.user is None or self.user in _owner_names(folder)


def list_items(store: Store, wanted: Filter, last: int | None = None) -> Listing:
    """What a store holds, newest first. The recordings of a job make one entry, which any of them can admit."""
    entries: dict[str, list[Item]] = {}
    for item in store.items():
        entries.setdefault(job_name(item) or item.id, []).append(item)
    chosen = [
        items
        for items in entries.values()
        if any(wanted.admits(item.kind, item.meta.created_ns, item.name, item.path) for item in items)
    ]
    spools = list(live_spools(store.path))
    running = [
        _running(spool)
        for spool in spools
        if wanted.admits("recording", spool.created_ns, spool.name, spool.path)
    ]
    kinds = {items[0].kind for items in entries.values()} | {"recording" for _ in spools}
    damaged = store.damaged()
    return Listing(
        store=str(store.path),
        total=len(chosen),
        items=[_listed(items) for items in chosen[:last]],
        running=running,
        damaged=[DamagedItem(id=item.id, error=item.error) for item in damaged],
        private=len(store.private()),
        unmatched=len(entries) + len(spools) - len(chosen) - len(running),
        kinds=tuple(sorted(kinds)),
        warnings=tuple(item.error for item in damaged),
    )


def _owner_names(folder: Path) -> list[str]:
    names = []
    with suppress(OSError, KeyError):
        names.append(str(folder.stat().st_uid))
        names.append(folder.owner())
    return names


def _listed(items: list[Item]) -> ListedItem:
    header = whole_job(items).header()
    if len(items) > 1:
        header["members"] = [member_entry(item) for item in items]
    return msgspec.convert(header, ListedItem, from_attributes=True)


def _running(spool: Spool) -> RunningRecording:
    return RunningRecording(
        id=spool.id,
        name=spool.name,
        created=datetime.fromtimestamp(spool.created_ns // NS_PER_S, UTC).isoformat(),
        origin=spool.meta.origin,
        host=spool.host,
        group=spool.meta.group,
        command=tuple(spool.command),
    )
