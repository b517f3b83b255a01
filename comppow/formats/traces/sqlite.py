"""Reading a profiler's SQLite file, plain or gzipped, without changing it."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from comppow.formats.files import is_packed, open_bytes
from comppow.formats.notes import Notes

BATCH_ROWS = 20_000
MAX_CELL_BYTES = 16 * 1024**2
_STEPS_PER_CHECK = 100_000
_STEPS_PER_BYTE = 50
"""A view can compute for ever. Real ones take under 2 steps for each byte of the file."""


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def columns(self, table: str) -> set[str]:
        """None if there is no such table or view."""
        return {row[0] for row in self._connection.execute("SELECT name FROM pragma_table_info(?)", (table,))}

    def batches(self, table: str, *wanted: str) -> Iterator[list[tuple[Any, ...]]]:
        """Rows of the `wanted` columns, with None for one that this version of the schema lacks."""
        if present := self.columns(table):
            chosen = ", ".join(f'"{name}"' if name in present else "NULL" for name in wanted)
            cursor = self._connection.execute(f'SELECT {chosen} FROM "{table}"')
            while batch := cursor.fetchmany(BATCH_ROWS):
                yield batch

    def rows(self, table: str, *wanted: str) -> Iterator[tuple[Any, ...]]:
        return (row for batch in self.batches(table, *wanted) for row in batch)


@contextmanager
def open_database(notes: Notes) -> Iterator[Database]:
    with ExitStack() as stack:
        path = notes.path
        if is_packed(path):
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="comppow-"))) / "trace.db"
            with open_bytes(notes.path) as packed, path.open("wb") as plain:
                shutil.copyfileobj(packed, plain)
        log = Path(f"{path}-wal")
        size = path.stat().st_size + (log.stat().st_size if log.exists() else 0)
        # `immutable` works on read-only media, but would miss what a write-ahead log holds.
        address = f"{path.absolute().as_uri()}?mode=ro{'' if log.exists() else '&immutable=1'}"
        checks, most_checks = count(), 20 + size * _STEPS_PER_BYTE // _STEPS_PER_CHECK
        try:
            connection = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES)
            connection.set_progress_handler(lambda: next(checks) > most_checks, _STEPS_PER_CHECK)
            yield Database(connection)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            cause = "a view takes more work than the limit" if next(checks) > most_checks else error
            raise notes.error(f"this database cannot be read ({cause}). Export it again.") from error
