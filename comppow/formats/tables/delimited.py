"""Text tables, read a block at a time."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from comppow.formats.notes import Notes
from comppow.formats.tables import splitting
from comppow.formats.tables.aligned import aligned_cells
from comppow.formats.tables.columns import Column, column_titled
from comppow.formats.tables.dates import is_stamp
from comppow.formats.tables.layout import SPACES, Dialect, Layout, find_layout, header_in, split, with_units
from comppow.formats.tables.numbers import decimal_mark
from comppow.formats.tables.table import MAX_COLUMNS, SAMPLE_ROWS, Gatherer, Mask, Table, flags
from comppow.formats.text import blocks

MAX_HEADERS = 20
"""Different headers in one file."""


class DelimitedTable(Table):
    def __init__(self, notes: Notes, dialect: Dialect) -> None:
        self.notes = notes
        self.dialect = dialect
        lines = _first_lines(notes)
        layout = find_layout(lines, dialect)
        if layout is None:
            raise notes.unknown_kind(
                dialect.no_layout
                if any(map(str.strip, lines))
                else "the file is empty. Check that the tool that wrote it ran."
            )
        if max(layout.width, len(layout.titles)) > MAX_COLUMNS:
            raise notes.error(f"it has more than {MAX_COLUMNS:,} columns, the limit.")
        self.layout = layout
        above = lines[max(layout.header_line - 1, 0) : layout.header_line + 1] if layout.header_line else []
        self.heading = [line for line in above if not re.search(r"\s\d", line)]
        titles = self._titles(layout)
        units = (*layout.units, *[None] * len(titles))
        self.columns = [column_titled(at, title, units[at]) for at, title in enumerate(titles)]
        self.sample = [[*row, *[""] * (len(titles) - len(row))] for row in layout.rows]
        self.decimal_mark = decimal_mark(cell for row in layout.rows[:50] for cell in row[:200])

    def _titles(self, layout: Layout) -> Sequence[str]:
        titles, width = layout.titles, layout.width
        if layout.separator == SPACES:
            titles = with_units(titles, width)
        if not titles:
            guess = self.dialect.guess_titles
            guessed = (guess(layout.rows) if guess else None) or [""] * width
            if any(guessed):
                taken = ", ".join(f"{at + 1} as {title}" for at, title in enumerate(guessed) if title)
                self.notes.warn(f"it has no header, so columns were read by their look: {taken}.")
            return [title or f"column {at + 1}" for at, title in enumerate(guessed)]
        if len(titles) > width:
            self.notes.warn(
                f"the header names {len(titles)} columns, and rows have {width}. "
                f"The last {len(titles) - width} of the names went unused."
            )
        if len(titles) >= width:
            return titles
        first = [row[0] for row in layout.rows]
        if width == len(titles) + 1 and "time" not in titles[0].lower():
            if is_stamp(first[0]) or re.fullmatch(r"1\d{9}[\d.]*", first[0]):
                return ("timestamp", *titles)
            if first == [str(number + 1) for number in range(len(first))]:  # R's row names.
                return ("", *titles)
        if titles[1].lower() == "gpu" and (width - 1) % (len(titles) - 1) == 0:
            return (titles[0], *titles[1:] * ((width - 1) // (len(titles) - 1)))
        raise self.notes.error(
            f"the header on line {layout.header_line} names {len(titles)} columns, but rows have {width}. "
            "Mend the header; or, if numbers have decimal commas, save the file with semicolons."
        )

    def scan(self, gatherer: Gatherer, asides: str | None) -> None:
        scan = _Scan(self, gatherer, asides)
        previous = b""
        for block in blocks(self.notes.path, self.notes):
            if block.endswith(b"\n"):
                scan.add(block)
                previous = block
            else:
                scan.add_last(block, previous)


def _first_lines(notes: Notes) -> list[str]:
    lines: list[str] = []
    size = 0
    with closing(blocks(notes.path, Notes(notes.path))) as stream:  # type: ignore[type-var]
        for block in stream:
            if block.endswith(b"\n") or len(lines) < 3:
                lines += block.removesuffix(b"\n").decode().split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]
            size += len(block)
            if len(lines) >= SAMPLE_ROWS or size > 256 * 1024:
                break
    return lines[:SAMPLE_ROWS]


class _Scan:
    """One pass over a file. Logs get joined and restarted, so rows follow the latest header above them."""

    def __init__(self, table: DelimitedTable, gatherer: Gatherer, asides: str | None) -> None:
        self._table = table
        self._layout = table.layout
        self._gatherer = gatherer
        self._asides = asides
        self._next_line = 1
        self._headers = [self._layout.titles]
        self._current = 0
        # The header's own lines, which tools repeat, hold nothing.
        self._inert = {"", *table.heading}
        named = [title for title in self._layout.titles if title]
        telling = [title for title in named if re.search("power|pwr", title, re.IGNORECASE)]
        self._telltales = {*sorted(named, key=len)[-1:], *telling[:2]}

    def add(self, block: bytes) -> None:
        first, separator = self._next_line, self._layout.separator
        self._next_line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        self._gatherer.check(self._next_line // 2)  # Blank lines and headers may be as many as the rows.
        numbers = np.arange(first, self._next_line)
        places = [column.index for column in self._gatherer.columns]
        if self._is_plain(block, first) and max(places) < self._layout.width:
            cells = splitting.regular_cells(block, separator, (len(numbers), self._layout.width), places)
            if cells is not None:
                self._gatherer.add(numbers, cells)
                return
        if separator == SPACES and first > self._layout.header_line and self._add_aligned(block, numbers):
            return
        self._add_any(block, numbers)

    def _add_aligned(self, block: bytes, numbers: NDArray[np.int64]) -> bool:
        """Take the rows that line up by position, and the lines between them as any others."""
        places = [column.index for column in self._gatherer.columns]
        found = None if self._current else aligned_cells(block, self._row_cells, places)
        if found is None:
            return False
        others = set(found.rest.decode().split("\n")) - self._inert
        suspects = (line for line in others if any(title in line for title in self._telltales))
        if any(self._header_number(self._table.dialect.rewritten(line)) > 0 for line in suspects):
            return False
        self._gatherer.add(numbers[found.chosen], found.cells)
        if others:
            self._add_any(found.rest, numbers[~found.chosen])
        return True

    def _row_cells(self, line: str) -> list[str]:
        """A line's cells, or none unless it is a whole row of data."""
        if any(re.search(each, line) for each in (self._asides, self._table.dialect.ignore, "#") if each):
            return []
        cells = self._table.dialect.rewritten(line).split()
        return cells if len(cells) == self._layout.width and not header_in(line, SPACES) else []

    def _add_any(self, block: bytes, numbers: NDArray[np.int64]) -> None:
        separator = self._layout.separator
        lines = splitting.lines_of(block, separator)
        data = self._set_aside(lines, numbers)
        if separator == SPACES:
            for pattern, replacement in self._table.dialect.all_rewrites:
                if flags(pc.match_substring_regex(lines, pattern)).any():
                    lines = pc.replace_substring_regex(lines, pattern, replacement)
        owners = self._follow_headers(lines, data, block)
        data &= ~flags(pc.match_substring_regex(lines, r"^\s*# |^```|^[\s,;|\"=+-]*$"))
        for owner in np.flatnonzero(np.bincount(owners[data])):
            chosen = data & (owners == owner)
            self._add_lines(lines.filter(chosen), numbers[chosen], int(owner))

    def add_last(self, line: bytes, previous: bytes) -> None:
        separator, text = self._layout.separator, line.decode()
        before = previous.decode().rsplit("\n", SAMPLE_ROWS)[1:]
        rows = [split(each, separator) for each in before if each and not header_in(each, separator)]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        cut = splitting.is_cut(split(text, separator), [row for row in rows if len(row) == width])
        if cut and re.search(r"\w", text) and not (self._asides and re.search(self._asides, text)):
            self._table.notes.drop(1, "at the end, as the last line is cut short", self._next_line, text)
        else:
            self.add(line + b"\n")

    def _is_plain(self, block: bytes, first: int) -> bool:
        if first <= self._layout.header_line + 1 or self._current or self._asides or b"#" in block:
            return False
        # One byte is looked for many times as fast as a word, and most blocks hold no letter.
        return not any(title[:1].encode() in block and title.encode() in block for title in self._telltales)

    def _set_aside(self, lines: Any, numbers: NDArray[np.int64]) -> Mask:
        """The lines that are left once titles, banners, units and the reader's asides are taken out."""
        data = numbers > self._layout.header_line
        if self._asides:
            aside = flags(pc.match_substring_regex(lines, self._asides))
            self._gatherer.asides += zip(
                numbers[aside].tolist(), lines.filter(aside).to_pylist(), strict=True
            )
            data &= ~aside
        if self._table.dialect.ignore:
            data &= ~flags(pc.match_substring_regex(lines, self._table.dialect.ignore))
        if self._layout.units_line:
            data &= ~flags(pc.equal(lines, self._layout.units_line))
        return data

    def _follow_headers(self, lines: Any, data: Mask, block: bytes) -> NDArray[np.intp]:
        """Which header each line is under. Headers themselves are cleared from `data`."""
        suspect = np.zeros(len(lines), bool)
        if present := [re.escape(title) for title in self._telltales if title.encode() in block]:
            suspect = flags(pc.match_substring_regex(lines, "|".join(present)))
        at = np.flatnonzero(suspect & data)
        coded = lines.take(at).dictionary_encode()
        found = np.array([self._header_number(line) for line in coded.dictionary.to_pylist()], np.intp)
        found = found[coded.indices.to_numpy()]
        at, sequence = at[found >= 0], np.concatenate([[self._current], found[found >= 0]])
        data[at] = False
        self._current = int(sequence[-1])
        return sequence[np.searchsorted(at, np.arange(len(lines)))]

    def _header_number(self, line: str) -> int:
        if (line.strip(),) == self._layout.titles:
            return 0
        titles = header_in(line, self._layout.separator)
        if not titles or not self._telltales & set(titles):
            return -1
        if titles == self._layout.titles[: len(titles)] and not any(self._layout.titles[len(titles) :]):
            return 0
        if titles not in self._headers:
            if len(self._headers) == MAX_HEADERS:
                raise self._table.notes.error(f"it has more than {MAX_HEADERS} different headers. Split it.")
            self._headers.append(titles)
        return self._headers.index(titles)

    def _add_lines(self, lines: Any, numbers: NDArray[np.int64], header: int) -> None:
        ragged = splitting.Ragged(lines, self._layout.separator)
        places: list[int | None] = [column.index for column in self._gatherer.columns]
        least, most = self._layout.width, len(self._table.columns)
        if header:
            own = [column_titled(at, title) for at, title in enumerate(self._headers[header])]
            places = [self._place(column, own) for column in self._gatherer.columns]
            least = most = len(own)
        elif not self._table.columns[-1].title:
            least = max(column.index + 1 for column in self._table.columns if column.title)
        fits = (ragged.widths >= least) & (ragged.widths <= most + 1)
        fits[fits] = flags(pc.equal(pc.utf8_trim_whitespace(ragged.column(most, fits)), ""))
        stray = ~fits & ~flags(pc.starts_with(lines, "#"))
        if stray.any():
            first = int(stray.argmax())
            reason = "with the wrong number of cells"
            self._table.notes.drop(int(stray.sum()), reason, int(numbers[first]), lines[first].as_py())
        self._gatherer.add(numbers[fits], [ragged.column(place, fits) for place in places])

    def _place(self, column: Column, others: Sequence[Column]) -> int | None:
        """Where a later header has this column: the nth of its title, for the nth of the first header."""
        title = self._table.columns[column.index].title
        nth = sum(each.title == title for each in self._table.columns[: column.index])
        same = [each.index for each in others if each.title == title]
        return same[nth] if nth < len(same) else None
