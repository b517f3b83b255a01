"""Measuring, renaming and removing items."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from comppow.core.atomic import replacing
from comppow.core.errors import StoreError
from comppow.store.draft import STAGING
from comppow.store.item import META_FILE, Damaged, Item
from comppow.store.jobs import job_name
from comppow.store.location import ID_PATTERN, new_id


def size_bytes(folder: Path) -> int:
    """The size of the files under a folder that this user can see."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # A running recording's files come and go.
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def needs(entries: Iterable[Item | Damaged]) -> dict[str, set[str]]:
    """For each item, the others that it needs: any that it names, and the other recordings of its job."""
    by_id = {entry.id: entry for entry in entries}
    jobs: dict[str, list[str]] = {}
    for entry in by_id.values():
        if isinstance(entry, Item) and (job := job_name(entry)):
            jobs.setdefault(job, []).append(entry.id)
    found: dict[str, set[str]] = {}
    for item_id, entry in by_id.items():
        # Read as text, so that kinds from a later release and damaged items keep what they name too.
        text = ""
        with suppress(OSError):
            text = (entry.path / META_FILE).read_text(errors="replace")
        named = set(re.findall(ID_PATTERN, text))
        if isinstance(entry, Item):
            for source in entry.meta.sources:
                named.update(jobs.get(source, [source]))
        found[item_id] = {each for each in named if each in by_id and each != item_id}
    for members in jobs.values():
        # A ring holds a job together, in room that grows with its nodes and not with their square.
        for member, following in zip(members, members[1:] + members[:1], strict=True):
            found[member] |= {following} - {member}
    return found


def needed_by(kept: Iterable[str], graph: Mapping[str, set[str]]) -> dict[str, str]:
    """All that the `kept` items need, directly or not, each with one item that needs it."""
    waiting = list(kept)
    found: dict[str, str] = {}
    while waiting:
        item_id = waiting.pop()
        for needed in graph[item_id] - found.keys():
            found[needed] = item_id
            waiting.append(needed)
    return found


def rename(item: Item, name: str) -> None:
    """Change an item's name, and keep every other key as it is."""
    path = item.path / META_FILE
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
        with replacing(path) as draft:
            draft.write_bytes(msgspec.json.encode({**fields, "name": name}) + b"\n")
            shutil.copymode(path, draft)
    except OSError as error:
        raise StoreError(f"Cannot rename {item.id}: {error.strerror}. Its owner can.") from error


def remove(folder: Path) -> None:
    """Take an item out of sight in one step, then delete its files. Of a linked item, only the link goes."""
    try:
        if folder.is_symlink():
            folder.unlink()
            return
        # Within the store's own folder, a rename needs no room, which a full disk would not have.
        hidden = folder.with_name(f"{STAGING}-{new_id()}")
        folder.rename(hidden)
        shutil.rmtree(hidden)
    except OSError as error:
        raise StoreError(f"Cannot remove {folder}: {error.strerror}.") from error
