"""Many reads of `pm_metrics` as columns, cut from their bytes without an object for each value."""

import sys
from array import array
from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import Any

from comppow.devices.amd.pm_metrics.layout import SCALARS, XCD_SLOTS, Layout, Place, Table

Columns = dict[str, Any]
"""Tables that follow one another, as an array for each field. `clocks` and `clock_sums` hold a column for each slot."""


def cut_columns(layout: Layout, reads: bytes) -> Columns:
    """The reads lie end to end, each `layout.read_size` bytes long."""
    joined = memoryview(reads)
    # Half of the firmware's 64-bit fields lie four bytes off their boundary.
    views = {("I", 0): joined.cast("I"), ("Q", 0): joined.cast("Q"), ("Q", 4): joined[4:-4].cast("Q")}

    def cut(place: Place | None) -> "array[int]":
        if place is None:
            return array("Q", [0]) * (len(reads) // layout.read_size)
        offset, code = place
        column = array(code)
        first, shift = divmod(offset, column.itemsize)
        column.frombytes(views[code, shift][first :: layout.read_size // column.itemsize].tobytes())
        return column

    fields = list(map(cut, layout.places))
    clocks, sums, links = len(SCALARS), len(SCALARS) + XCD_SLOTS, len(SCALARS) + 2 * XCD_SLOTS
    columns = [*fields[:clocks], fields[clocks:sums], fields[sums:links], sum_rows(fields[links:])]
    return dict(zip(Table._fields, columns, strict=True))


def columns_of(tables: Sequence[Table]) -> Columns:
    """Tables that were parsed one by one, as columns."""
    *scalars, clocks, sums, link = zip(*tables, strict=True)
    columns = [
        *[array("Q", each) for each in scalars],
        [array("I", slot) for slot in zip(*clocks, strict=True)],
        [array("Q", slot) for slot in zip(*sums, strict=True)],
        array("Q", link),
    ]
    return dict(zip(Table._fields, columns, strict=True))


def table_at(columns: Columns, row: int) -> Table:
    """One row, as a table."""
    *scalars, clocks, sums, link = columns.values()
    slots = [tuple([slot[row] for slot in each]) for each in (clocks, sums)]
    return Table._make([*[column[row] for column in scalars], *slots, link[row]])


def sum_rows(columns: "Sequence[array[int]]") -> "array[int]":
    """Up to 16 columns, each added as one long integer unless a row's sum could carry into the next row."""
    first, wholes = columns[0], list(map(_whole, columns))
    if reduce(or_, wholes) & _in_each_row(first, 0xF << 8 * first.itemsize - 4):
        return array("Q", [sum(row) % 2**64 for row in zip(*columns, strict=True)])
    return _column(sum(wholes), first)


def rises_of(before: int, column: "array[int]") -> "array[int] | None":
    """Each row less the one before, or None if any falls. It is one long subtraction, in which a fall borrows."""
    later, earlier = _whole(column), _whole(array(column.typecode, [before]) + column[:-1])
    rises = later - earlier
    if rises < 0 or (later ^ earlier ^ rises) & _in_each_row(column, 1):
        return None
    return _column(rises, column)


def multiplied(column: "array[int]", factor: int) -> "array[int]":
    """As signed numbers, within which every product must fit."""
    return array("q", _column(_whole(column) * factor, column).tobytes())


def _whole(column: "array[int]") -> int:
    return int.from_bytes(column, sys.byteorder)


def _column(whole: int, like: "array[int]") -> "array[int]":
    return array(like.typecode, whole.to_bytes(like.itemsize * len(like), sys.byteorder))


def _in_each_row(like: "array[int]", value: int) -> int:
    return _repeated(like.typecode, value, len(like))


@lru_cache(maxsize=128)
def _repeated(code: str, value: int, rows: int) -> int:
    return _whole(array(code, [value]) * rows)
