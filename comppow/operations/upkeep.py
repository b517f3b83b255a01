"""Keeping a store: what fills it, and renaming, removing and pruning its items."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime

from comppow.core.errors import InputError, StoreError
from comppow.core.results.store import Portion, Removal, Renamed, SizedItem, StoreUsage
from comppow.core.text import counted, encodable
from comppow.core.units import NS_PER_S
from comppow.store import upkeep
from comppow.store.item import Damaged, Item
from comppow.store.jobs import Job
from comppow.store.store import LATEST, Store

_LARGEST_SHOWN = 10

_Entry = Item | Damaged


class NeededError(StoreError):
    """Items that would stay were made from one that is to be removed."""

    def __init__(self, users: Sequence[str]) -> None:
        self.users = users
        super().__init__(
            f"Nothing was removed, since {counted(len(users), 'other item')} would break. "
            f"To remove them too, add: {' '.join(users)}"
        )


def store_usage(store: Store) -> StoreUsage:
    """The room that each kind of item takes, and the largest items."""
    sized = sorted(map(_sized, _entries(store).values()), key=lambda each: -each.size_bytes)
    sizes: dict[str, list[int]] = {}
    for each in sized:
        sizes.setdefault(each.kind, []).append(each.size_bytes)
    in_items = sum(each.size_bytes for each in sized)
    total = max(upkeep.size_bytes(store.path), in_items)
    return StoreUsage(
        store=str(store.path),
        size_bytes=total,
        free_bytes=shutil.disk_usage(store.path).free if store.path.exists() else None,
        kinds={kind: Portion(items=len(each), size_bytes=sum(each)) for kind, each in sizes.items()},
        other_bytes=total - in_items,
        largest=sized[:_LARGEST_SHOWN],
    )


def rename_item(store: Store, reference: str, name: str) -> Renamed:
    """Give an item, or all recordings of a job, a new name."""
    name = encodable(name)
    if not name.strip() or name == LATEST or name in _entries(store):
        raise InputError(f"{name!r} cannot be a name: it is empty, an ID or `{LATEST}`. Choose another.")
    items = _members(store.get(reference))
    for item in items:
        upkeep.rename(item, name)
    ids = [item.id for item in items]
    meant = store.get(name)
    warnings = (
        () if meant.id in ids else (f"The name {name!r} stands for the newer {meant.id}, which has it too.",)
    )
    return Renamed(ids=ids, name=name, warnings=warnings)


def remove_items(store: Store, references: Sequence[str], *, confirmed: bool) -> Removal:
    """Remove items, unless one that stays needs any of them. Without `confirmed`, only list them."""
    entries = _entries(store)
    chosen: set[str] = set()
    for reference in references:
        if reference in entries:  # A damaged item can be removed too.
            chosen.add(reference)
        else:
            chosen.update(item.id for item in _members(store.get(reference)))
    for item_id in chosen:
        if not _may_remove(entries[item_id]):
            raise StoreError(f"Item {item_id} belongs to another user. Nothing was removed.")
    graph = upkeep.needs(entries.values())
    users: dict[str, set[str]] = {item_id: set() for item_id in graph}
    for item_id, needed in graph.items():
        for each in needed:
            users[each].add(item_id)
    if broken := sorted(upkeep.needed_by(chosen, users).keys() - chosen):
        raise NeededError(broken)
    return _removal(entries, chosen, {}, confirmed=confirmed)


def prune(store: Store, *, before_s: float | None, max_bytes: int | None, confirmed: bool) -> Removal:
    """Remove the items from before a moment, and the oldest beyond a size. What the rest need stays."""
    if before_s is None and max_bytes is None:
        raise InputError("Say what to prune: --older-than 90d, --max-size 500GB, or both.")
    entries = _entries(store)
    graph = upkeep.needs(entries.values())
    # An item that cannot be opened may only be too new for this release.
    kept = {key for key, entry in entries.items() if isinstance(entry, Damaged) or not _may_remove(entry)}
    kept |= upkeep.needed_by(kept, graph).keys()
    used_bytes = sum(upkeep.size_bytes(entries[item_id].path) for item_id in kept)
    newest_first = store.items()
    old: set[str] = set()
    for place, item in enumerate(newest_first):
        added = {item.id, *upkeep.needed_by([item.id], graph)} - kept if item.id not in kept else set()
        used_bytes += sum(upkeep.size_bytes(entries[item_id].path) for item_id in added)
        too_old = before_s is not None and item.meta.created_ns < before_s * NS_PER_S
        if too_old or (max_bytes is not None and used_bytes > max_bytes):
            old = {each.id for each in newest_first[place:]}
            break
        kept |= added
    spared = {item_id: user for item_id, user in upkeep.needed_by(kept, graph).items() if item_id in old}
    return _removal(entries, old - kept, spared, confirmed=confirmed)


def _removal(
    entries: Mapping[str, _Entry], chosen: Collection[str], kept: dict[str, str], *, confirmed: bool
) -> Removal:
    # Newest first, so that a removal that is cut short leaves no item without those that it was made from.
    items = [_sized(entry) for item_id, entry in entries.items() if item_id in chosen]
    if confirmed:
        for item in items:
            upkeep.remove(entries[item.id].path)
    warnings = []
    private = sum(isinstance(entry, Damaged) and entry.private for entry in entries.values())
    if private and items:
        warnings.append(f"Cannot tell what is needed by {counted(private, 'private item')} of other users.")
    return Removal(
        removed=confirmed,
        items=items,
        size_bytes=sum(item.size_bytes for item in items),
        kept=kept,
        warnings=tuple(warnings),
    )


def _entries(store: Store) -> dict[str, _Entry]:
    """Every item by its ID: those that cannot be opened, then the others, newest first."""
    found: list[_Entry] = [*store.damaged(), *store.private(), *store.items()]
    return {entry.id: entry for entry in found}


def _members(item: Item) -> Sequence[Item]:
    return item.members if isinstance(item, Job) else [item]


def _may_remove(entry: _Entry) -> bool:
    return os.access(entry.path, os.W_OK | os.X_OK, effective_ids=True)


def _sized(entry: _Entry) -> SizedItem:
    if isinstance(entry, Item):
        kind, name, created_ns = entry.kind, entry.name, entry.meta.created_ns
    else:
        kind, name, created_ns = "private" if entry.private else "damaged", None, entry.written_ns
    return SizedItem(
        id=entry.id,
        kind=kind,
        name=name,
        created=datetime.fromtimestamp(created_ns // NS_PER_S, UTC).isoformat(),
        size_bytes=upkeep.size_bytes(entry.path),
    )
