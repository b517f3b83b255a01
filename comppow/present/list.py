"""The store's contents."""

from collections.abc import Iterator
from datetime import datetime

from comppow.core.results.list import ListedItem, Listing, RunningRecording
from comppow.core.text import counted
from comppow.present.blocks import Block, Cell, Note, Table, Text


def present(result: Listing) -> Iterator[Block]:
    """One row for each item. Running recordings come first, and a job's recordings stand under it."""
    rows = [_row(each, each.id, "recording", f"running on {each.host}") for each in result.running]
    for item in result.items:
        rows.append(_row(item, item.id, "job" if item.members else item.kind, item.headline))
        for member in item.members or ():
            rows.append(_row(member, f"  {member.id}", member.kind, f"{member.host}: {member.headline}"))
    if rows:
        yield Table(["ID", "Kind", "Name", "Created", "Origin", "Result"], rows)
    elif result.unmatched:
        yield Text(f"No match among {counted(result.unmatched, 'item')} in {result.store}.")
        yield Note(f"Kinds: {', '.join(result.kinds)}.")
    else:
        yield Text(f"Nothing to list in {result.store}. Try `comppow demo` or `comppow import FILE`.")
    if result.private:
        yield Note(f"Not listed: {counted(result.private, 'private item')} of other users.")


def _row(entry: ListedItem | RunningRecording, shown_id: str, kind: str, headline: str) -> list[Cell]:
    if isinstance(entry, ListedItem) and entry.partial:
        kind += " (partial)"
    created = datetime.fromisoformat(entry.created).astimezone().strftime("%Y-%m-%d %H:%M")
    return [shown_id, kind, entry.name, created, entry.origin, headline]
