"""Following the log file of a job that something else started."""

import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comppow.collect.job.passthrough import Lines
from comppow.core.errors import InputError

_POLL_S = 0.01
"""A line's time is known to this: 0.5% of a block of two seconds, at worst."""


@contextmanager
def follow_log(path: Path, on_line: Callable[[str], None]) -> Iterator[None]:
    """Call `on_line`, from another thread, with each line that is added to `path` during the block."""
    follower = _Follower(path, Lines(on_line))
    stop = threading.Event()

    def follow() -> None:
        while not stop.wait(_POLL_S):
            follower.read()
        follower.read()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Follower:
    def __init__(self, path: Path, lines: Lines) -> None:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path} is not a file. Give the file that the job's output goes to.")
            open(path, "rb").close()
        except OSError as error:
            raise InputError(f"Cannot read the log {path}: {error.strerror}.") from error
        self._path, self._lines = path, lines
        self._inode, self._offset = status.st_ino, status.st_size

    def read(self) -> None:
        # Opening it each time finds a rotated log, and makes NFS fetch what another host has written.
        with suppress(OSError), open(self._path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_ino != self._inode or status.st_size < self._offset:
                self._inode, self._offset = status.st_ino, 0
            file.seek(self._offset)
            while chunk := file.read(2**16):
                self._offset += len(chunk)
                self._lines.add(chunk)
        if self._lines.bar_waiting:
            self._lines.flush()
