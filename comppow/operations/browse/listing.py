"""Listing what is stored."""

from datetime import UTC, datetime
from typing import Any

from comppow.operations.browse.groups import PREFIX, group_of, job_header
from comppow.store.item import Item
from comppow.store.spool.folders import Spool, live_spools
from comppow.store.store import Store


def list_items(store: Store, *, kind: str | None = None, last: int | None = None) -> dict[str, Any]:
    """Newest first. The recordings of a group make one entry, with `members`."""
    entries: dict[str, list[Item]] = {}
    for item in store.items(*([kind] if kind else [])):
        group = group_of(item)
        entries.setdefault(f"{PREFIX}{group}" if group else item.id, []).append(item)
    shown = list(entries.values())[:last]
    return {
        "kind": "list",
        "store": str(store.path),
        "total": len(entries),
        "items": [job_header(items) if len(items) > 1 else items[0].header() for items in shown],
        "running": [_running(spool) for spool in live_spools(store.path) if kind in (None, "recording")],
        "damaged": [{"id": item.id, "error": item.error} for item in store.damaged()],
    }


def _running(spool: Spool) -> dict[str, Any]:
    return {
        "id": spool.id,
        "name": spool.name,
        "created": datetime.fromtimestamp(spool.created_ns // 10**9, UTC).isoformat(),
        "origin": spool.meta.origin,
        "host": spool.host,
        "group": spool.meta.group,
        "command": list(spool.command),
    }
