"""Cutting blocks of text into cells, and telling a cut last line from a whole one."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from comppow.formats.tables.layout import SPACES, split
from comppow.formats.tables.table import Mask, flags

_MAX_LINES_IN_A_CELL = 8


def regular_cells(
    block: bytes, separator: str, shape: tuple[int, int], places: Sequence[int]
) -> list[Any] | None:
    """The cells at `places`, if the block is a grid of `shape`, in lines by cells. This is the fast path."""
    if separator == SPACES or len(separator) > 1 or (b'"' in block and f'{separator} "'.encode() in block):
        return None
    names = [str(place) for place in range(shape[1])]
    chosen = [names[place] for place in places]
    try:
        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                include_columns=chosen, column_types=dict.fromkeys(chosen, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != shape[0]:
        return None
    return [column.chunk(0) for column in table.columns]


def lines_of(block: bytes, separator: str) -> Any:
    """A block's lines. A quoted cell that runs over several is moved into the first, leaving blanks."""
    lines = pc.split_pattern(pa.array([block[:-1]], pa.binary()).cast(pa.string()), "\n").values
    if separator == SPACES or b'"' not in block:
        return lines
    unclosed = np.flatnonzero(pc.count_substring(lines, '"').to_numpy() % 2).tolist()
    if len(unclosed) < 2:
        return lines
    text = lines.to_pylist()
    opens = re.compile(rf'(?:^|{re.escape(separator)}) *"(?:[^"]|"")*$')
    for first, last in pairwise(unclosed):
        if last - first < _MAX_LINES_IN_A_CELL and opens.search(text[first]):
            text[first : last + 1] = ["\n".join(text[first : last + 1])] + [""] * (last - first)
    return pa.array(text, pa.string())


class Ragged:
    """Lines with any number of cells each."""

    def __init__(self, lines: Any, separator: str) -> None:
        if separator == SPACES:
            plain = pc.all(pc.string_is_ascii(lines)).as_py()
            split_at_spaces = pc.ascii_split_whitespace if plain else pc.utf8_split_whitespace
            rows = split_at_spaces(pc.utf8_trim_whitespace(lines))
        elif flags(pc.match_substring(lines, '"')).any():
            rows = pa.array([split(line, separator) for line in lines.to_pylist()], pa.list_(pa.string()))
        else:
            rows = pc.split_pattern(lines, separator)
        offsets = rows.offsets.to_numpy()
        self._starts = offsets[:-1]
        self._cells = rows.values
        self.widths: NDArray[np.int32] = np.diff(offsets)

    def column(self, place: int | None, rows: Mask) -> Any:
        """The cells at one place in the chosen rows; empty where a row has none."""
        present = self.widths[rows] > place if place is not None else np.zeros(rows.sum(), bool)
        return self._cells.take(pa.array(self._starts[rows] + (place or 0), mask=~present)).fill_null("")


def is_cut(last: Sequence[str], earlier: Sequence[Sequence[str]]) -> bool:
    """Whether a line with no newline stops short of what the rows before it look like."""
    if len(earlier) < 2 or not last:
        return False
    if len(last) < min(map(len, earlier)):
        return True
    ends = [row[-1] for row in earlier if len(row) == len(last)]
    if not ends or not all(end[:1].isdigit() for end in ends):
        return False
    (whole, tail), shapes = _shape(last[-1]), [_shape(end) for end in ends]
    if last[-1] and not whole:
        return False
    tails = {each for _, each in shapes}
    if len(tails) == 1 and (usual := tails.pop()) != tail:
        return usual.startswith(tail)
    missing_digits = min(digits for digits, _ in shapes) - whole
    return not tail and (missing_digits > 1 or not whole or (missing_digits == 1 and len(ends) >= 20))


def _shape(cell: str) -> tuple[int, str]:
    """`56.12 W` has 2 whole digits, and then `.00 W`."""
    tail = cell.lstrip("0123456789")
    return len(cell) - len(tail), re.sub(r"\d", "0", tail)
