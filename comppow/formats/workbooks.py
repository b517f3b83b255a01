"""An Excel workbook's sheet as CSV, so that it is read by the same rules as any other table."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from comppow.core.errors import InputError

_EXAMINED_ROWS = 200
_BATCH_ROWS = 1000


def is_workbook(archive: zipfile.ZipFile) -> bool:
    """Whether a zip is an `.xlsx` file."""
    return "xl/workbook.xml" in archive.namelist()


def sheet_titles(path: Path) -> list[str]:
    """The titles of the sheets that hold anything. The first is the one that is read."""
    with _sheets(path) as sheets:
        return [sheet.title for sheet in sheets]


class SheetAsCsv(io.RawIOBase):
    """The text of a workbook's longest sheet. Rows are converted only as they are read."""

    def __init__(self, path: Path) -> None:
        self._batches = _csv_batches(path)
        self._batch = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._batch.readinto(buffer):
            return count
        self._batch = io.BytesIO(next(self._batches, b""))
        return self._batch.readinto(buffer)


def _csv_batches(path: Path) -> Iterator[bytes]:
    with _sheets(path) as sheets:
        if not sheets:
            return
        width = max(map(len, _first_rows(sheets[0])))
        rows = sheets[0].iter_rows(max_col=width)
        while batch := list(islice(rows, _BATCH_ROWS)):
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(map(_as_shown, row) for row in batch)
            yield text.getvalue().encode(errors="replace")


@contextmanager
def _sheets(path: Path) -> Iterator[list[Any]]:
    """The sheets that hold anything, longest first; a cover or a summary is short."""
    import openpyxl

    try:
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # About styles and extensions that it drops.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                lengths = {sheet: len(_first_rows(sheet)) for sheet in book.worksheets}
                yield sorted(filter(lengths.get, lengths), key=lambda sheet: -lengths[sheet])
    except Exception as error:  # openpyxl passes on whatever its XML and its own models raise.
        raise InputError(f"{path} is a damaged workbook ({error}). Save the sheet as CSV.") from error


def _first_rows(sheet: Any) -> list[tuple[object, ...]]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    rows = sheet.iter_rows(max_row=_EXAMINED_ROWS, values_only=True)
    return [row for row in rows if any(value is not None for value in row)]


def _as_shown(cell: Any) -> object:
    """A cell's value. One that shows `90%` holds 0.9."""
    if isinstance(cell.value, int | float) and cell.number_format.endswith("%"):
        return f"{cell.value * 100:.12g}%"
    return cell.value
