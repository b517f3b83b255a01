"""Items that were removed, or would be."""

from collections.abc import Iterator

from rich.filesize import decimal as format_bytes

from comppow.core.results.store import Removal
from comppow.core.text import counted
from comppow.present.blocks import Block, Lead, Section, Table
from comppow.present.store_usage import sized_table


def present(result: Removal) -> Iterator[Block]:
    """Whether anything has gone, what, and what had to stay."""
    what = f"{counted(len(result.items), 'item')} ({format_bytes(result.size_bytes)})"
    if not result.items:
        yield Lead("Nothing to remove.")
    else:
        yield Lead(
            f"Removed {what}." if result.removed else f"Nothing is removed yet. Add --yes to remove {what}."
        )
        yield sized_table(result.items)
    if result.kept:
        yield Section("Old, but still needed", [Table(["ID", "Needed by"], list(result.kept.items()))])
