"""Blocks as lines of a terminal. Users' text is printed literally, with its control characters spelled out."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from comppow.core.text import printable
from comppow.present.blocks import Block, Command, Entry, Figures, Lead, Note, Numeric, Section, Table, Text

_PIPE_WIDTH = 400
"""A pipe has no width to fit, and wrapped cells would defeat grep."""
_NARROWEST_TEXT = 14
"""Names folded any narrower cannot be read."""
_COLUMN_GAP = 3


def lines(blocks: Iterable[Block]) -> list[str]:
    """The lines to print. Blank lines set tables and sections apart from the sentences around them."""
    found: list[str] = []
    after_table = False
    for block in blocks:
        own = [printable(line) for line in _lines(block)]
        if not own:
            continue
        apart = isinstance(block, Table | Section | Figures)
        if found and (apart or after_table):
            found.append("")
        found += own
        after_table = apart
    return found


def _lines(block: Block) -> list[str]:
    match block:
        case Lead(text) | Text(text) | Note(text):
            return [text]
        case Entry(title, sentences):
            return [title, *(f"   {each}" for each in sentences)]
        case Command(purpose, line):
            return [f"{purpose}:", *(f"  {each}" for each in line.split("\n"))]
        case Figures(values):
            known = {label: value for label, value in values.items() if value not in (None, "-")}
            width = max(map(len, known), default=0)
            return [f"{label:<{width}}  {value}" for label, value in known.items()]
        case Section(title, blocks):
            return [title, *lines(blocks)]
        case Table():
            return _table_lines(block)
        case _:
            assert_never(block)


def _table_lines(table: Table) -> list[str]:
    from rich import box, text
    from rich.console import Console
    from rich.table import Table as Grid

    width = _PIPE_WIDTH
    if sys.stdout.isatty() or "COLUMNS" in os.environ:
        width = shutil.get_terminal_size().columns
    console = Console(width=width)
    titles = [column.title if isinstance(column, Numeric) else column for column in table.columns]
    rows = [["-" if cell is None else printable(str(cell)) for cell in row] for row in table.rows]
    needed, least = [], []
    for place, column in enumerate(table.columns):
        cells = max((len(line) for row in rows for line in row[place].split("\n")), default=0)
        needed.append(max(cells, len(titles[place])))
        if not isinstance(column, Numeric):
            cells = min(cells, _NARROWEST_TEXT)
        least.append(max([cells, *map(len, titles[place].split())]))

    found: list[str] = []
    for part in _parts(least, width):
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        room = width - _COLUMN_GAP * (len(part) - 1)
        widths = _shared([needed[place] for place in part], [least[place] for place in part], room)
        for place, share in zip(part, widths, strict=True):
            numeric = isinstance(table.columns[place], Numeric)
            title = text.Text(printable(titles[place]))
            grid.add_column(title, justify="right" if numeric else "left", overflow="fold", width=share)
        for row in rows:
            grid.add_row(*(text.Text(row[place]) for place in part))
        drawn = console.render_lines(grid, pad=False)
        found += ["", *("".join(piece.text for piece in line).rstrip() for line in drawn)]
    return found[1:]


def _parts(least: Sequence[int], width: int) -> Iterator[list[int]]:
    """Split the columns of a table that is too wide into several tables, each led by the first column."""
    part = [0]
    for place in range(1, len(least)):
        if len(part) > 1 and sum(least[each] + _COLUMN_GAP for each in part) + least[place] > width:
            yield part
            part = [0]
        part.append(place)
    yield part


def _shared(needed: Sequence[int], least: Sequence[int], room: int) -> list[int]:
    """Widths that fit the room: each column gets its least, and those that need little more are served first."""
    widths = list(least)
    spare = max(0, room - sum(least))
    order = sorted(range(len(widths)), key=lambda place: needed[place] - least[place])
    for served, place in enumerate(order):
        extra = min(needed[place] - least[place], spare // (len(order) - served))
        widths[place] += extra
        spare -= extra
    return widths
