"""Who changed what, and when: JSON lines in the journal's folder, in one file for each user and month."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from comppow.control.entry import Entry, user_name
from comppow.control.journal import SAFE_OPEN, Journal
from comppow.core.results.changes import Change, Logged


def log(journal: Journal, entry: Entry, changes: Iterable[Change]) -> None:
    """Append changes. A log that cannot be written never stops a restore."""
    now, owner, user, uid = datetime.now(UTC), str(entry.owner), user_name(), os.geteuid()
    records = [
        Logged(**msgspec.structs.asdict(change), time=now, lease=entry.id, owner=owner, by=user, uid=uid)
        for change in changes
    ]
    if not records:
        return
    stem = f"changes-{time.strftime('%Y-%m', time.gmtime())}-{uid}"
    # In a shared folder, another user may have taken the usual name.
    for name in (stem, f"{stem}-{os.urandom(4).hex()}"):
        with suppress(OSError):
            _append(journal.folder / f"{name}.jsonl", msgspec.json.Encoder().encode_lines(records))
            break


def read_log(journal: Journal, limit: int) -> list[Logged]:
    """The newest `limit` changes, oldest first. Damaged lines are passed over."""
    records: list[Logged] = []
    month = ""
    for path in sorted(journal.folder.glob("changes-*.jsonl"), reverse=True):
        if len(records) >= limit and not path.name.startswith(month):
            break
        month = path.name[: len("changes-YYYY-MM")]
        with suppress(OSError):
            records += _read_tail(path, limit)
    return sorted(records, key=lambda record: record.time.timestamp())[-limit:]


def _append(path: Path, lines: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | SAFE_OPEN, 0o644), "ab") as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_nlink != 1 or not stat.S_ISREG(status.st_mode):
            raise PermissionError(path)
        os.fchmod(file.fileno(), 0o644)
        file.write(lines)


def _read_tail(path: Path, limit: int) -> list[Logged]:
    with open(os.open(path, os.O_RDONLY | SAFE_OPEN), "rb") as file:
        status = os.fstat(file.fileno())
        size = min(status.st_size, 4096 * limit)
        file.seek(status.st_size - size)
        lines = file.read(size).splitlines()[-limit:]
    records = []
    for line in lines:
        with suppress(msgspec.DecodeError, ValueError):
            records.append(msgspec.structs.replace(msgspec.json.decode(line, type=Logged), uid=status.st_uid))
    return records
