"""Reading `pm_metrics` at the cost of one system call."""

import errno
import os
import time
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from comppow.core.errors import DeviceError
from comppow.devices.amd.sysfs import PAGE

_REASONS = {
    errno.ENOENT: "the driver offers no such file",
    errno.ENODEV: "the GPU is gone",
    errno.EPERM: "the driver refuses the read",  # Also its answer during a reset or suspend.
    errno.EACCES: "this user may not read it",
}
_CLOSED = -1
_ASK_EVERY_NS = 20_000_000


class Polls(NamedTuple):
    times_ns: list[int]
    monotonic_ns: list[int]
    reads: list[bytes | str]
    """Each table's bytes, or why it could not be read."""

    def only(self, wanted: list[bool]) -> "Polls":
        return Polls._make(list(compress(column, wanted)) for column in self)


class TableFile:
    def __init__(self, path: Path) -> None:
        self.size = PAGE
        """How much is read. Reading no more than the file holds saves an allocation."""
        self._path = path
        self._descriptor = _CLOSED
        self._last: bytes | str = b""
        self._polls: list[Any] = []
        self._ask_ns = 0

    def read(self) -> bytes:
        """A table that is not kept among the polls."""
        self.poll()
        del self._polls[-3:]
        if isinstance(self._last, str):
            raise DeviceError(self._last)
        return self._last

    def poll(self) -> None:
        """Read and keep a table. This runs 8,000 times a second, so it is kept flat."""
        data: bytes | str
        try:
            data = os.pread(self._descriptor, self.size, 0)
            if data == self._last and self._is_unlinked():
                data = self._reopen()
        except OSError:
            data = self._reopen()
        self._last = data
        self._polls += time.time_ns(), time.monotonic_ns(), data

    def take_polls(self) -> Polls:
        polls, self._polls = self._polls, []
        return Polls(polls[::3], polls[1::3], polls[2::3])

    def close(self) -> None:
        if self._descriptor != _CLOSED:
            os.close(self._descriptor)
            self._descriptor = _CLOSED

    def _is_unlinked(self) -> bool:
        """Such a file still answers, with its last contents. Asking costs more than a read, so it is rare."""
        now_ns = time.monotonic_ns()
        if now_ns < self._ask_ns:
            return False
        self._ask_ns = now_ns + _ASK_EVERY_NS
        return not os.fstat(self._descriptor).st_nlink

    def _reopen(self) -> bytes | str:
        self.close()
        try:
            self._descriptor = os.open(self._path, os.O_RDONLY)
            return os.read(self._descriptor, self.size)
        except OSError as error:
            self.close()
            return _REASONS.get(error.errno or 0, f"it cannot be read ({error.strerror})")
