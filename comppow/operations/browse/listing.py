"""Listing what is stored."""

from datetime import UTC, datetime

import msgspec

from comppow.core.results.list import DamagedItem, ListedItem, Listing, RunningRecording
from comppow.core.units import NS_PER_S
from comppow.operations.browse.groups import PREFIX, group_of, job_header
from comppow.store.item import Item
from comppow.store.spool.folders import Spool, live_spools
from comppow.store.store import Store


def list_items(store: Store, *, kind: str | None = None, last: int | None = None) -> Listing:
    """Newest first. The recordings of a group make one entry, with `members`."""
    entries: dict[str, list[Item]] = {}
    for item in store.items(*([kind] if kind else [])):
        group = group_of(item)
        entries.setdefault(f"{PREFIX}{group}" if group else item.id, []).append(item)
    damaged = store.damaged()
    return Listing(
        store=str(store.path),
        total=len(entries),
        items=[_listed(items) for items in list(entries.values())[:last]],
        running=[_running(spool) for spool in live_spools(store.path) if kind in (None, "recording")],
        damaged=[DamagedItem(id=item.id, error=item.error) for item in damaged],
        warnings=tuple(item.error for item in damaged),
    )


def _listed(items: list[Item]) -> ListedItem:
    header = job_header(items) if len(items) > 1 else items[0].header()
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
