"""Parquet files inside an item."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from comppow.core.signals import TIME
from comppow.store.damage import damage
from comppow.store.location import parquet_files

# Small enough that a zoomed chart reads little more than it shows.
ROW_GROUP_ROWS = 8192


def write_table(path: Path, frame: pd.DataFrame) -> None:
    path.parent.mkdir(exist_ok=True)
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(None)
    times = [name for name in table.column_names if name.endswith("_ns")]
    pq.write_table(
        table,
        path,
        compression="zstd",
        row_group_size=ROW_GROUP_ROWS,
        use_dictionary=[field.name for field in table.schema if not _is_number(field.type)],
        column_encoding={name: "DELTA_BINARY_PACKED" for name in times if table[name].type == pa.int64()},
        write_statistics=[name for name in table.column_names if name in (*times, "host", "gpu")],
        write_page_checksum=True,
    )


def read_table(
    path: Path, columns: Sequence[str] | None, filters: Sequence[tuple[str, str, Any]] | None
) -> pd.DataFrame:
    """Read one file, or a folder of parts whose columns may differ. Absent `columns` are left out."""
    parts = parquet_files(path) if path.is_dir() else [path]
    with _as_damage(path):
        return _frame([_read_part(part, columns, filters) for part in parts])


def read_span(path: Path, columns: Sequence[str] | None, start_ns: int, end_ns: int) -> pd.DataFrame:
    """The rows of one file from `start_ns` to `end_ns`. It is in order of time, and never changes."""
    with _as_damage(path):
        footer, bounds_ns = _row_groups(path)
        groups = np.flatnonzero((bounds_ns[:, 0] <= end_ns) & (bounds_ns[:, 1] >= start_ns)).tolist()
        with pq.ParquetFile(path, metadata=footer, page_checksum_verification=True) as file:
            table = file.read_row_groups(groups, _present(file, columns), use_threads=False)
        first, last = np.searchsorted(table[TIME].to_numpy(), [start_ns, end_ns + 1])
        return _frame([table.slice(first, last - first)])


@lru_cache(maxsize=16)
def _row_groups(path: Path) -> tuple[Any, NDArray[np.int64]]:
    """A file's footer, which takes longer to parse than a zoom's rows, and each group's first and last time."""
    footer = pq.read_metadata(path)
    column = footer.schema.names.index(TIME)
    times = (footer.row_group(group).column(column).statistics for group in range(footer.num_row_groups))
    return footer, np.array([(each.min, each.max) for each in times], np.int64).reshape(-1, 2)


@contextmanager
def _as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        folder = path.parent.parent if path.parent.suffix == ".parquet" else path.parent
        raise damage(folder, f"{path.relative_to(folder)}: {str(error).splitlines()[0]}") from error


def _read_part(
    path: Path, columns: Sequence[str] | None, filters: Sequence[tuple[str, str, Any]] | None
) -> Any:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        wanted = _present(file, columns)
        if not filters:
            return file.read(columns=wanted)
    return pq.read_table(path, columns=wanted, filters=list(filters), page_checksum_verification=True)


def _present(file: Any, columns: Sequence[str] | None) -> list[str] | None:
    names = set(file.schema_arrow.names)
    return None if columns is None else [name for name in columns if name in names]


def _frame(tables: list[Any]) -> pd.DataFrame:
    table = pa.concat_tables(tables, promote_options="permissive")
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    for field in table.schema:
        # pandas turns integers with nulls into floats, which cannot hold nanoseconds.
        if field.type == pa.int64() and table[field.name].null_count:
            frame[field.name] = table[field.name].to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or kind == pa.int64())
