"""Finding the separator, the header and the units in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from comppow.formats.tables.columns import unit_named
from comppow.formats.tables.dates import is_stamp
from comppow.formats.tables.numbers import MISSING
from comppow.formats.tables.records import Source

SPACES = " "
"""As a separator: any run of white space."""
# ", " is for decimal commas in nvidia-smi's output, and so yields to a plain comma that fits the header.
_SEPARATORS = ("\t", ";", ",", ", ", "|", SPACES)
_NUMBER = re.compile(r"\(?[-+]?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?(?:[^\W\d]{1,7}|%|°C)?\)?")
_MISSING = re.compile(MISSING, re.IGNORECASE)
_TIME_THEN_NUMBERS = re.compile(r"time(stamp)?( \d\d?)+", re.IGNORECASE)
_UNIT_ROW_WORDS = re.compile(r"|-|idx|id|[kmg]i?b(/s)?|bool|errs|yyyymmdd|hh:mm:ss", re.IGNORECASE)

# A stamp before the line, as `date`, `ts` or a logger writes it, becomes one cell.
_STAMP_REWRITES = (
    (r"^\s*(\[?\d{1,4}[-/.]\d\d?[-/.]\d{1,4}) +(\d\d?:\d\d)", r"\1T\2"),
    (r"^([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d)", r"\1-\2T\3"),
)

Grid = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Dialect:
    """One tool's habits. Expressions must suit both Python and RE2."""

    rewrites: tuple[tuple[str, str], ...] = ()
    """Substitutions that make each line of aligned text split into its cells at white space."""
    ignore: str | None = None
    """Lines that hold no data, and need no warning."""
    guess_titles: Callable[[Grid], Sequence[str] | None] | None = None
    """Titles for a file that has no header, from its first rows; an empty one where unknown."""
    layout: Callable[[Sequence[str]], "Layout | None"] | None = None
    """Finds a header that is laid out in the tool's own way, in a file's first lines."""
    no_layout: str = (
        "it has no rows of numbers. Either it ends before its first row, "
        "or it is not a power log, a kernel trace or a sweep table."
    )
    """The refusal of a file in which no header and rows are found."""
    report: Source | None = None
    """Reads text that is not laid out in rows; see `reports`."""

    @property
    def all_rewrites(self) -> tuple[tuple[str, str], ...]:
        return (*self.rewrites, *_STAMP_REWRITES)

    def rewritten(self, line: str) -> str:
        for pattern, replacement in self.all_rewrites:
            line = re.sub(pattern, replacement, line)
        return line


PLAIN = Dialect()


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    """The number of cells in most data rows."""
    rows: Grid
    titles: tuple[str, ...] = ()
    header_line: int = 0
    units: tuple[str | None, ...] = ()
    units_line: str | None = None


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return line.split()
    if '"' in line and len(separator) == 1:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            return [cell.strip() for cell in cells]
        except csv.Error:  # A cell past the module's size limit.
            pass
    return [cell.strip() for cell in line.split(separator)]


def is_value(cell: str) -> bool:
    return len(cell) < 60 and bool(_NUMBER.fullmatch(cell) or is_stamp(cell))


def header_in(line: str, separator: str) -> tuple[str, ...] | None:
    """A line's titles, if it could be a header. A logger may have put a stamp before it."""
    cells = split(line.lstrip("# "), separator)
    stamped = len(cells) > 2 and bool(is_stamp(cells[0]) or re.fullmatch(r"\d{10}[\d.]*", cells[0]))
    if stamped:
        cells[0] = "timestamp"
    while cells and not cells[-1]:
        cells.pop()
    words = sum(not _MISSING.fullmatch(cell) for cell in cells)
    # A chart's legend may call each GPU by its number alone.
    numbered = not stamped and _TIME_THEN_NUMBERS.fullmatch(" ".join(cells[:100]))
    return tuple(cells) if words >= 2 + stamped and (numbered or not any(map(is_value, cells))) else None


def with_units(words: Sequence[str], width: int) -> tuple[str, ...]:
    """The titles of a header that was split at spaces, each with the unit in brackets that follows it.

    Where rows are as wide as the words are many, their cells spell the unit too, under an empty title.
    """
    titles: list[str] = []
    for word in words:
        if titles and titles[-1] and word[:1] + word[-1:] in ("[]", "()") and unit_named(word):
            titles[-1] += f" {word}"
            titles += [""] * (len(words) <= width)
        else:
            titles.append(word)
    return tuple(titles)


def find_layout(lines: Sequence[str], dialect: Dialect) -> Layout | None:
    """The separator, header and first rows of a text table; None if it has no rows of numbers."""
    if dialect.layout:
        return dialect.layout(lines)
    if dialect.ignore:
        lines = ["" if re.search(dialect.ignore, line) else line for line in lines]
    found: list[Layout] = []
    for separator in _SEPARATORS:
        if separator == SPACES:
            if found and found[0].titles and len(found[0].titles) == found[0].width:
                break
            lines = list(map(dialect.rewritten, lines))
        if layout := _layout_with(lines, separator):
            found.append(layout)
    if not found:
        return _one_column(lines)
    most = max(len(layout.rows) for layout in found)
    likely = [layout for layout in found if len(layout.rows) >= most / 2]
    return max(likely, key=lambda layout: (len(layout.titles) == layout.width, bool(layout.titles)))


def _one_column(lines: Sequence[str]) -> Layout | None:
    """Bare readings, as a tool prints them when it is asked for one field."""
    cells = [line.strip().strip('"') for line in lines]
    data = [at for at, cell in enumerate(cells) if _NUMBER.fullmatch(cell[:60])]
    others = {cell for cell in cells if cell and not is_value(cell) and not _MISSING.fullmatch(cell)}
    if len(data) <= len(others):
        return None
    layout = Layout("\t", 1, [[cells[at]] for at in data])
    above = [at for at in range(data[0]) if cells[at] in others and not unit_named(cells[at])]
    return replace(layout, titles=(cells[above[-1]],), header_line=above[-1] + 1) if above else layout


def _layout_with(lines: Sequence[str], separator: str) -> Layout | None:
    if separator != SPACES and not any(separator in line for line in lines):
        return None
    grid = [[] if line.lstrip().startswith("# ") else split(line, separator) for line in lines]
    valued = {at: {i for i, cell in enumerate(row[:60]) if is_value(cell)} for at, row in enumerate(grid)}
    data = [
        at
        for at, row in enumerate(grid)
        if valued[at]
        and sum(map(bool, row)) > 1
        and ((0 in valued[at] and len(valued[at]) > 1) or not header_in(lines[at], separator))
    ]
    if not data:
        return None
    width = Counter(len(grid[at]) for at in reversed(data)).most_common(1)[0][0]
    data = [at for at in data if len(grid[at]) == width]
    # Export details above the header may hold a number too, but not where the data rows do.
    counts = Counter(index for at in data for index in valued[at])
    usual = {index for index, count in counts.items() if count > len(data) / 2}
    first = next((at for at in data if len(valued[at] & usual) >= 0.6 * len(usual)), data[0])
    layout = Layout(separator, width, [grid[at] for at in data if at >= first])
    if separator == SPACES and any(cell[-1] in ",;|" for cell in grid[first][:-1]):
        return None
    return _with_header(layout, lines[:first])


def _with_header(layout: Layout, lines: Sequence[str]) -> Layout:
    separator, width = layout.separator, layout.width
    filled = max(sum(map(bool, row)) for row in layout.rows)
    best = None
    for at, line in enumerate(lines):
        titles = header_in(line, separator)
        if not titles or (best and _units_in(line, separator)):
            continue
        if separator == SPACES and abs(len(with_units(titles, width)) - width) > 1:
            continue
        named = sum(map(bool, titles))
        if named < filled / 2 and titles[1].lower() != "gpu":
            continue
        # A comment, or a stamped row whose numbers are all missing, may look like a header too.
        misfit = abs(named - filled) + 0.5 * line.startswith("#") + 2.5 * is_value(split(line, separator)[0])
        if not best or misfit <= best[0]:
            best = (misfit, at, titles)
    if not best:
        return layout
    _, at, titles = best
    if len(split(lines[at].lstrip("# "), separator)) == width or not any(
        any(row[len(titles) :]) for row in layout.rows
    ):
        titles += ("",) * (width - len(titles))
    layout = replace(layout, titles=titles, header_line=at + 1)
    below = lines[at + 1] if at + 1 < len(lines) else ""
    if units := _units_in(below, separator):
        # In aligned text a blank unit leaves no cell, so the others cannot be placed.
        placed = separator != SPACES or len(units) == len(titles)
        return replace(layout, units=units if placed else (), units_line=below)
    return layout


def _units_in(line: str, separator: str) -> tuple[str | None, ...]:
    cells = split(line.lstrip("# "), separator)
    units = tuple(map(unit_named, cells))
    known = sum(
        bool(unit or _UNIT_ROW_WORDS.fullmatch(cell)) for unit, cell in zip(units, cells, strict=True)
    )
    return units if any(cells) and known > 0.6 * len(cells) else ()
