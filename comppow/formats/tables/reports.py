"""Records in what tools print for people: status screens, and indented lists of names and values."""

import re
from collections.abc import Iterator
from itertools import chain

from comppow.formats.notes import Notes
from comppow.formats.tables.records import Found, Record, Source
from comppow.formats.tables.table import MAX_COLUMNS
from comppow.formats.text import blocks

_LONGEST_LINE = 300
"""No screen is wider, and so no pattern is given a line that would take it long."""
_DEEPEST = 8


def screen(first: str, second: str | None = None) -> Source:
    """A record for each line that matches `first`, and `second` on the next. Named groups are its fields."""
    opens, closes = re.compile(first), second and re.compile(second)

    def records(notes: Notes) -> Found:
        opened = None
        for number, line in numbered_lines(notes):
            if closes and opened and (closed := closes.match(line)):
                yield number, opened.groupdict("") | closed.groupdict("")
            opened = opens.match(line)
            if not opened:
                yield number, line
            elif not closes:
                yield number, opened.groupdict("")

    return records


def outline(heading: str) -> Source:
    """A record for each line that matches `heading`, with the `name: value` lines indented below it."""
    opens = re.compile(heading)

    def records(notes: Notes) -> Found:
        record: Record = {}
        start = 0
        sections: list[tuple[int, str]] = []
        for number, line in chain(numbered_lines(notes), [(0, "end")]):
            indent = len(line) - len(line.lstrip())
            opened = opens.match(line)
            if record and indent and not opened:
                sections = [section for section in sections[:_DEEPEST] if section[0] < indent]
                name, _, value = map(str.strip, line.partition(":"))
                if not value:
                    sections.append((indent, name))
                elif len(record) <= MAX_COLUMNS:
                    record.setdefault(".".join([*(title for _, title in sections), name]), value)
                continue
            if record:
                yield start, record
            record, start, sections = opened.groupdict("") if opened else {}, number, []
            if not opened:
                yield number, line

    return records


def numbered_lines(notes: Notes, longest: int = _LONGEST_LINE) -> Iterator[tuple[int, str]]:
    """A last line with no newline is left out if it ends in a digit, since its number may be cut short."""
    whole = (block for block in blocks(notes.path, notes) if block[-1] not in b"0123456789.")
    lines = (
        line for block in whole for line in block.decode().replace("\xa0", " ").removesuffix("\n").split("\n")
    )
    return ((number, line[:longest]) for number, line in enumerate(lines, 1) if line.strip())
