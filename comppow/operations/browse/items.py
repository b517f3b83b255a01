"""Finding the item or the job that a user names."""

import os
from typing import Any

from comppow.core.errors import StoreError
from comppow.operations.browse.groups import PREFIX, group_of, job_document
from comppow.store.item import Item
from comppow.store.spool.folders import live_spools
from comppow.store.store import Store


def show_item(store: Store, reference: str) -> dict[str, Any]:
    """One item. A group's name, and `latest` where the newest item is in a group, give the whole job."""
    if not os.path.isdir(store.path / reference):
        members = _members(store, reference.removeprefix(PREFIX))
        if members and not any(item.name == reference for item in store.items()):
            return _whole(members)
    try:
        item = store.get(reference)
    except StoreError:
        for spool in live_spools(store.path):
            if reference in (spool.id, spool.name, "latest"):
                raise StoreError(
                    f"Recording {spool.id} is still running. `comppow serve` follows it live."
                ) from None
        raise
    members = _members(store, group) if (group := group_of(item)) else []
    if len(members) < 2:
        return item.document()
    if reference == "latest":
        return _whole(members)
    return item.document() | {"job": f"{PREFIX}{group}"}


def _members(store: Store, group: str) -> list[Item]:
    return [item for item in store.items("recording") if item.meta.group == group]


def _whole(members: list[Item]) -> dict[str, Any]:
    return job_document(members) if len(members) > 1 else members[0].document()
