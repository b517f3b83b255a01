"""The store's job accounts: Parquet files of `JobUsage` rows under `accounting/`, named by their month.

Writers need no lock. Each adds a file of its own, and merges a month's files by writing a new one before it
deletes the old. A row can therefore be there twice for a while, which readers must allow for.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from comppow.core.atomic import replacing, sync
from comppow.core.errors import StoreError
from comppow.core.job_usage import JobUsage
from comppow.store.location import new_id, parquet_files

if TYPE_CHECKING:
    import pandas as pd

FOLDER = "accounting"
_MOST_FILES = 16
"""Of the current month. Reading a file costs as much as reading 5,000 rows, and merging as much as the month."""
_READ_ATTEMPTS = 20


def _column_type(field: msgspec.structs.FieldInfo) -> Any:
    types = (field.type, *get_args(field.type))
    wide = field.name.endswith(("_j", "_ns", "_id"))
    if float in types:
        return pa.float64() if wide else pa.float32()
    if int in types:
        return pa.int64() if wide else pa.int32()
    return pa.string()


SCHEMA = pa.schema([(field.name, _column_type(field)) for field in msgspec.structs.fields(JobUsage)])
_REPEATED_TEXT = [field.name for field in SCHEMA if field.type == pa.string() and field.name != "job"]


def to_table(rows: Sequence[JobUsage]) -> Any:
    """Rows as an Arrow table."""
    return pa.Table.from_pylist(msgspec.to_builtins(rows), SCHEMA)


def add(store: Path, table: Any, now_s: float) -> None:
    """Add rows durably. They are filed under the present month, which is never before their own."""
    folder = store / FOLDER
    try:
        with suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(0o755)
        _write(folder, _month(now_s), table)
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    # The rows have arrived. If merging fails, the next writer tries again.
    with suppress(OSError):
        _merge(folder, _month(now_s))


def files(store: Path, since_s: float | None = None) -> tuple[Path, ...]:
    """The files that can hold rows from `since_s` on. Files never change, so this also serves as a cache's key."""
    # The nodes of one job end moments apart, and their clocks differ.
    first = "" if since_s is None else _month(max(since_s - 86_400, 0))
    folder = store / FOLDER
    if os.path.exists(folder) and not os.access(folder, os.R_OK | os.X_OK, effective_ids=True):
        raise StoreError(f"This user may not read the job accounts in {folder}.")
    return tuple(path for path in parquet_files(folder) if path.name >= first)


def read(store: Path, since_s: float | None = None) -> tuple[Any, list[str]]:
    """All rows from `since_s` on and some before, with repeated text as dictionaries; and warnings."""
    for _ in range(_READ_ATTEMPTS):
        tables, warnings = [encoded(SCHEMA.empty_table())], []
        try:
            for path in files(store, since_s):
                try:
                    tables.append(_read(path, _REPEATED_TEXT))
                except StoreError as error:
                    warnings.append(str(error))
        except FileNotFoundError:  # It was merged into a file that is newer than the list.
            continue
        return pa.concat_tables(tables, promote_options="default"), warnings
    raise StoreError(f"Files keep vanishing from {store / FOLDER}. Check it for broken links.")


def encoded(table: Any) -> Any:
    """A table with its repeated text as dictionaries, as `read` gives it."""
    for name in _REPEATED_TEXT:
        table = table.set_column(SCHEMA.get_field_index(name), name, pc.dictionary_encode(table[name]))
    return table


def to_frame(table: Any) -> "pd.DataFrame":
    """A table from `read` or `encoded` for pandas. The table is used up, so that its memory is not needed twice."""
    frame: pd.DataFrame = table.to_pandas(use_threads=False, split_blocks=True, self_destruct=True)
    return frame


def _read(path: Path, dictionaries: Sequence[str] = ()) -> Any:
    try:
        with pq.ParquetFile(path, read_dictionary=dictionaries, page_checksum_verification=True) as file:
            return file.read()
    except FileNotFoundError:
        raise
    except (OSError, KeyError, pa.ArrowException) as error:
        raise StoreError(f"The jobs in {path} are left out: {str(error).splitlines()[0]}") from error


def _write(folder: Path, month: str, table: Any) -> None:
    with replacing(folder / f"{month}-{new_id()}.parquet") as draft:
        pq.write_table(
            table, draft, compression="zstd", use_dictionary=_REPEATED_TEXT, write_page_checksum=True
        )
        draft.chmod(0o644)
    sync(folder)


def _merge(folder: Path, this_month: str) -> None:
    months: dict[str, list[Path]] = {}
    for path in parquet_files(folder):
        months.setdefault(path.name[: len("YYYY-MM")], []).append(path)
    for month, paths in months.items():
        if len(paths) <= (_MOST_FILES if month >= this_month else 1):
            continue
        tables = {}
        for path in paths:
            with suppress(StoreError):  # A damaged file stays, and readers name it.
                tables[path] = _read(path)
        if len(tables) > 1:
            _write(folder, month, _distinct(pa.concat_tables(tables.values(), promote_options="default")))
            for path in tables:
                path.unlink(missing_ok=True)


def _distinct(table: Any) -> Any:
    """Two writers that merge at once each keep every row, and the next would double them again."""
    keys = (table[name].to_pylist() for name in ("cluster", "job_id", "node", "start_ns", "end_ns"))
    places = {key: place for place, key in enumerate(zip(*keys, strict=True))}
    return table.take(sorted(places.values()))


def _month(moment_s: float) -> str:
    return time.strftime("%Y-%m", time.gmtime(moment_s))
