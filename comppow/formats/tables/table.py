"""What every kind of table offers to the readers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comppow.formats.notes import Notes
from comppow.formats.tables.columns import Column, matching

MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
SAMPLE_ROWS = 200
SUMMARY = "(grand )?(total|sum|average|mean|avg|all)s?:?"
"""What people write in a row that sums up the others."""

Mask = NDArray[np.bool_]


def flags(booleans: Any) -> Mask:
    """Arrow booleans as NumPy's, with null as false."""
    return np.asarray(booleans.fill_null(False).to_numpy(zero_copy_only=False), bool)


def are_floats(text: Any) -> bool:
    """Whether Arrow converts every cell as it stands, which it does four times as fast as it matches a pattern."""
    try:
        pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


@dataclass(frozen=True)
class Cells:
    """One column as trimmed text. Where cells repeat, each is held, and so converted, only once."""

    column: Column
    values: Any
    """Chunked Arrow strings, with no nulls."""
    codes: NDArray[np.integer] | None
    """Each row's place in `values`; None where there is one value per row."""
    notes: Notes
    decimal_mark: str | None = None
    """The mark that the rest of the table uses."""

    def per_row(self, per_value: NDArray[Any]) -> NDArray[Any]:
        return per_value if self.codes is None else per_value[self.codes]

    def at(self, row: int) -> str:
        return str(self.values[int(row if self.codes is None else self.codes[row])].as_py())

    def matches(self, pattern: str) -> Mask:
        return self.per_row(
            flags(pc.match_substring_regex(self.values, f"^(?:{pattern})$", ignore_case=True))
        )

    def text(self) -> Any:
        """One Arrow string per row."""
        return self.values if self.codes is None else self.values.take(self.codes)

    def labels(self) -> pd.Categorical:
        names = pc.unique(self.values)
        codes = self.per_row(pc.index_in(self.values, names).to_numpy())
        return pd.Categorical.from_codes(codes, pd.Index(names.to_pylist(), dtype="str"))

    def take(self, rows: NDArray[np.intp]) -> "Cells":
        if self.codes is None:
            return replace(self, values=self.values.take(rows))
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True)
class Rows:
    """The chosen columns of a table's data rows."""

    lines: NDArray[np.int64]
    cells: dict[int, Cells]
    notes: Notes
    asides: list[tuple[int, str]] = field(default_factory=list)
    """The lines that were asked for beside the rows, with their numbers."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, column: Column) -> Cells:
        return replace(self.cells[column.index], column=column)

    def drop(self, rows: Mask, reason: str, column: Column | None = None) -> None:
        """Report rows that the caller leaves out, quoting the first one's cell in `column`."""
        if rows.any():
            first = int(rows.argmax())
            example = self[column].at(first) if column else ""
            self.notes.drop(int(rows.sum()), reason, int(self.lines[first]), example)

    def keep_only(self, columns: Iterable[Column]) -> None:
        for index in self.cells.keys() - {column.index for column in columns}:
            del self.cells[index]
        pa.default_memory_pool().release_unused()

    def take(self, rows: NDArray[np.intp]) -> "Rows":
        cells = {index: each.take(rows) for index, each in self.cells.items()}
        return replace(self, lines=self.lines[rows], cells=cells)


class Table(ABC):
    notes: Notes
    columns: Sequence[Column]
    sample: Sequence[Sequence[str]]
    """The first data rows, each with a cell for every column."""
    decimal_mark: str | None = None

    def find(self, *patterns: str) -> Column | None:
        """The column that best fits; see `columns.matching`."""
        return next(iter(self.find_all(*patterns)), None)

    def find_all(self, *patterns: str) -> list[Column]:
        return matching(self.columns, patterns)

    def peek(self, column: Column) -> Cells:
        """A column's first cells."""
        values = pa.chunked_array([[row[column.index] for row in self.sample]], pa.string())
        return Cells(column, values, None, self.notes, self.decimal_mark)

    def read(self, columns: Iterable[Column], *, asides: str | None = None, limit: int = MAX_ROWS) -> Rows:
        """Read the whole file. Lines that match the expression `asides` are handed back beside the rows."""
        gatherer = Gatherer(self, list({column.index: column for column in columns}.values()), limit)
        self.scan(gatherer, asides)
        return gatherer.finish()

    @abstractmethod
    def scan(self, gatherer: "Gatherer", asides: str | None) -> None: ...


class Gatherer:
    """Collects batches of text into `Rows`."""

    def __init__(self, table: Table, columns: list[Column], limit: int) -> None:
        self.columns = columns
        self.asides: list[tuple[int, str]] = []
        self._table = table
        self._limit = limit
        self._count = 0
        self._lines: list[NDArray[np.int64]] = [np.empty(0, np.int64)]
        self._batches: list[list[Any]] = [[] for _ in columns]

    def check(self, count: int) -> None:
        if count > self._limit:
            raise self._table.notes.error(
                f"it has more than {self._limit:,} rows, the limit for a table of its kind. Split it."
            )

    def add(self, lines: NDArray[np.int64], arrays: Sequence[Any]) -> None:
        if not len(lines):
            return
        self._count += len(lines)
        self.check(self._count)
        self._lines.append(lines)
        for batches, array in zip(self._batches, arrays, strict=True):
            start = array[:2_000]
            if pa.types.is_dictionary(array.type) or len(pc.unique(start)) < 0.6 * len(start):
                coded = array.dictionary_encode()
                codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
                batches.append((pc.utf8_trim_whitespace(coded.dictionary), codes))
            else:
                batches.append((pc.ascii_trim_whitespace(array), None))

    def finish(self) -> Rows:
        notes = self._table.notes
        cells = {column.index: self._join(column, self._batches.pop(0)) for column in self.columns}
        rows = Rows(np.concatenate(self._lines), cells, notes, self.asides)
        self._lines.clear()
        filled = np.zeros(len(rows), bool)
        for each in cells.values():
            if not filled.all():
                filled |= each.per_row(flags(pc.not_equal(each.values, "")))
        filled[_summary_rows(rows)] = False
        if filled.all() and (rows.lines[1:] >= rows.lines[:-1]).all():
            return rows
        kept = np.flatnonzero(filled)
        return rows.take(kept[np.argsort(rows.lines[kept], kind="stable")])

    def _join(self, column: Column, batches: list[Any]) -> Cells:
        values = pa.chunked_array([text for text, _ in batches], pa.string())
        any_coded = any(own is not None for _, own in batches)
        # Plain numbers are converted faster than they are told apart.
        worth_coding = len(batches) > 1 and (any_coded or not are_floats(values[:2_000]))
        # Each batch has its own copy of the values that repeat, which are now held once for all.
        if worth_coding and len(pc.unique(values[:400_000])) < 0.5 * min(len(values), 400_000):
            coded = values.dictionary_encode().chunks
            values = pa.chunked_array([coded[-1].dictionary])
            places = [chunk.indices.to_numpy() for chunk in coded]
        elif any_coded:
            ends = np.cumsum([len(text) for text, _ in batches])
            places = np.split(np.arange(len(values), dtype=np.int32), ends[:-1])
        else:
            return Cells(column, values, None, self._table.notes, self._table.decimal_mark)
        narrow = (each.astype(np.min_scalar_type(len(values))) for each in places)
        codes = [
            each if own is None else each.take(own) for each, (_, own) in zip(narrow, batches, strict=True)
        ]
        return Cells(column, values, np.concatenate(codes), self._table.notes, self._table.decimal_mark)


def _summary_rows(rows: Rows) -> list[int]:
    """Totals below the data, which are reported as dropped."""
    found: list[int] = []
    for row in range(len(rows) - 1, max(len(rows) - 5, 0), -1):
        labelled = [
            each for each in rows.cells.values() if re.fullmatch(SUMMARY, each.at(row), re.IGNORECASE)
        ]
        if not labelled or labelled[0].matches(re.escape(labelled[0].at(row))).sum() > 1:
            break
        rows.notes.drop(1, "of totals", int(rows.lines[row]), labelled[0].at(row))
        found.append(row)
    return found
