"""What fills a store."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.filesize import decimal as format_bytes

from comppow.core.results.store import SizedItem, StoreUsage
from comppow.present.blocks import Block, Cell, Command, Lead, Numeric, Section, Table
from comppow.present.changes import local_time


def present(result: StoreUsage) -> Iterator[Block]:
    """The total, each kind's part of it, and the largest items."""
    free = "" if result.free_bytes is None else f", and its disk has {format_bytes(result.free_bytes)} free"
    yield Lead(f"{result.store} holds {format_bytes(result.size_bytes)}{free}.")
    rows: list[list[Cell]] = [
        [kind, portion.items, format_bytes(portion.size_bytes)] for kind, portion in result.kinds.items()
    ]
    if result.other_bytes:
        rows.append(
            ["running recordings, accounting and other files", None, format_bytes(result.other_bytes)]
        )
    if rows:
        yield Table(["Kind", Numeric("Items"), Numeric("Size")], rows)
    if result.largest:
        yield Section("Largest", [sized_table(result.largest)])
        yield Command("To see what could go", "comppow store prune --older-than 90d")


def sized_table(items: Sequence[SizedItem]) -> Table:
    """Items with their sizes."""
    rows = [
        [
            each.id,
            each.kind,
            each.name,
            local_time(datetime.fromisoformat(each.created)),
            format_bytes(each.size_bytes),
        ]
        for each in items
    ]
    return Table(["ID", "Kind", "Name", "Created", Numeric("Size")], rows)
