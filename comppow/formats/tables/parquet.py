"""Parquet tables. Values go through text, so that they are read by the same rules as any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from comppow.formats.files import GIB, MAX_BYTES, is_packed, read_bytes
from comppow.formats.notes import Notes
from comppow.formats.tables.columns import column_titled
from comppow.formats.tables.table import MAX_COLUMNS, SAMPLE_ROWS, Gatherer, Table


class ParquetTable(Table):
    decimal_mark = "."

    def __init__(self, notes: Notes) -> None:
        self.notes = notes
        with self._opened() as file:
            fields = [field for field in file.schema_arrow if not pa.types.is_nested(field.type)]
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if len(fields) > MAX_COLUMNS or sum(group.total_byte_size for group in groups) > MAX_BYTES:
                raise notes.error(
                    f"it is over the limit of {MAX_COLUMNS:,} columns or {MAX_BYTES // GIB} GiB."
                )
            self.columns = [
                column_titled(at, field.name, field.type.unit if pa.types.is_duration(field.type) else None)
                for at, field in enumerate(fields)
            ]
            first = next(file.iter_batches(SAMPLE_ROWS, columns=[field.name for field in fields]), None)
            if first is None or not fields:
                raise notes.error("the table is empty.")
            self.sample = list(zip(*(_text(array).to_pylist() for array in first.columns), strict=True))

    def scan(self, gatherer: Gatherer, asides: str | None) -> None:
        names = [self.columns[column.index].title for column in gatherer.columns]
        done = 0
        with self._opened() as file:
            gatherer.check(file.metadata.num_rows)
            for batch in file.iter_batches(500_000, columns=names):
                gatherer.add(np.arange(len(batch)) + done + 1, [_text(batch[name]) for name in names])
                done += len(batch)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        path = self.notes.path
        try:
            with pa.BufferReader(read_bytes(path, GIB)) if is_packed(path) else path.open("rb") as stream:
                yield pq.ParquetFile(stream)
        except (pa.ArrowException, OSError, KeyError, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0]
            raise self.notes.error(f"this Parquet file cannot be read ({cause}). Copy it again.") from error


def _text(array: Any) -> Any:
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp(array.type.unit))
    elif pa.types.is_duration(array.type):
        array = array.cast(pa.int64())
    elif pa.types.is_binary(array.type) or pa.types.is_fixed_size_binary(array.type):
        return pa.array([""] * len(array))
    text = array.cast(pa.string()).fill_null("")
    text.validate(full=True)
    return text
