"""Reading a job's output as it arrives, while it still reaches the user as the job wrote it."""

import os
import re
import select
import sys
import termios
import threading
import tty
from collections.abc import Callable
from contextlib import suppress

MAX_LINE_BYTES = 2**20
_QUIET_S = 0.002
"""An unbuffered `print` writes its arguments one by one, microseconds apart."""


class Lines:
    """Cuts a stream into lines for `on_line`. A carriage return ends one too."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._rest = b""
        self._redrawn = False

    @property
    def bar_waiting(self) -> bool:
        """Whether a progress bar's text is in hand. A bar starts with a carriage return, and has no end."""
        return self._redrawn and bool(self._rest)

    def add(self, chunk: bytes) -> None:
        """Pass on the lines that `chunk` completes."""
        first, *others = re.split(rb"[\r\n]", chunk)
        *lines, self._rest = [(self._rest + first)[:MAX_LINE_BYTES], *others]
        if others:
            self._redrawn = chunk.rfind(b"\r") > chunk.rfind(b"\n")
        for line in lines:
            self._tell(line)

    def flush(self) -> None:
        """Pass on the unfinished line."""
        rest, self._rest = self._rest, b""
        self._tell(rest)

    def _tell(self, line: bytes) -> None:
        try:
            if line:
                self._on_line(line.decode(errors="replace"))
        except Exception as error:  # The stream must still be emptied, or the job would block on it.
            print(f"Warning: a line of the job's output was skipped: {error!r}", file=sys.stderr)


class _Screen:
    """Our stdout and stderr, which the job shares."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._unfinished: set[int] = set()

    def write(self, target: int, chunk: bytes) -> None:
        with self.lock, suppress(OSError):
            unwritten = memoryview(chunk)
            while unwritten:
                unwritten = unwritten[os.write(target, unwritten) :]
            if os.path.sameopenfile(target, 2):
                self._unfinished = set() if chunk.endswith(b"\n") else {target}

    def end_line(self) -> None:
        for target in tuple(self._unfinished):
            self.write(target, b"\n")


_screen = _Screen()


def between_lines(tell: Callable[[str], None]) -> Callable[[str], None]:
    """`tell`, which prints to stderr, made to start on a line of its own. The job's bar draws again below."""

    def on_its_own_line(text: str) -> None:
        with _screen.lock:
            _screen.end_line()
            tell(text)

    return on_its_own_line


class Passthrough:
    """What a job writes to in place of our stdout and stderr: a terminal where ours is one, else a pipe."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._one_at_a_time = threading.Lock()
        self._threads: list[threading.Thread] = []
        self.stdout = self._open(1)
        # One channel for both keeps their lines in order, and a bar's cursor movements with them.
        self.stderr = self.stdout if os.isatty(1) and os.path.sameopenfile(1, 2) else self._open(2)

    def close_ends(self) -> None:
        """Call once the job has its own copies, so that reading ends when the job does."""
        for descriptor in {self.stdout, self.stderr}:
            os.close(descriptor)

    def drain(self) -> None:
        """Wait for the last of an ended job's output."""
        while self._threads:
            self._threads.pop().join(2)  # A process that the job left behind may keep its end open.
        _screen.end_line()

    def _open(self, target: int) -> int:
        if os.isatty(target):
            source, end = os.openpty()
            tty.setraw(end)  # Our own terminal translates the line ends.
            _copy_size(target, source)
        else:
            source, end = os.pipe()
        self._threads.append(threading.Thread(target=self._copy, args=(source, target), daemon=True))
        self._threads[-1].start()
        return end

    def _copy(self, source: int, target: int) -> None:
        lines, arrival = Lines(self._tell), select.poll()
        arrival.register(source, select.POLLIN)
        with suppress(OSError):  # A terminal whose other end has closed gives EIO.
            while chunk := os.read(source, 2**16):
                _screen.write(target, chunk)
                lines.add(chunk)
                _copy_size(target, source)
                if lines.bar_waiting and not arrival.poll(1000 * _QUIET_S):
                    lines.flush()
        lines.flush()
        os.close(source)

    def _tell(self, line: str) -> None:
        with self._one_at_a_time:
            self._on_line(line)


def _copy_size(ours: int, theirs: int) -> None:
    with suppress(termios.error):
        termios.tcsetwinsize(theirs, termios.tcgetwinsize(ours))
