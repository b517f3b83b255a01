"""Changes to caps: made, foreseen, or read from the log."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from comppow.control.entry import UNITS
from comppow.core.results.changes import Change, Changes, Logged
from comppow.devices.caps import label
from comppow.present.blocks import Block, Cell, Numeric, Table, Text


def present(result: Changes) -> Iterator[Block]:
    """One row for each change."""
    yield changes_table(result.changes)


def changes_table(changes: Sequence[Change]) -> Block:
    """A table of changes, with who made them and when if they come from the log."""
    if not changes:
        return Text("No changes.")
    columns: list[str | Numeric] = ["Action", "GPU", "Control", Numeric("From"), Numeric("To"), "Note"]
    if isinstance(changes[0], Logged):
        columns = ["Time", "By", "Lease of", *columns]
    rows = [_row(change) for change in changes]
    if any(change.note for change in changes):
        return Table(columns, rows)
    return Table(columns[:-1], [row[:-1] for row in rows])


def local_time(moment: datetime) -> str:
    """A moment on this host's clock, to the second."""
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _row(change: Change) -> list[Cell]:
    row: list[Cell] = []
    if isinstance(change, Logged):
        row += [local_time(change.time), f"{change.by} ({change.uid})", change.owner]
    row += [change.action.replace("-", " "), change.gpu]
    if change.control:
        unit = UNITS[change.control]
        row.append(label(change.control))
        row += [f"{value:g} {unit}" if value else None for value in (change.before, change.after)]
    else:
        row += [None, None, None]
    return [*row, change.note or ""]
