"""Running a user's command as if comppow were not there: its terminal, its signals and its exit status."""

import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from comppow.collect.job.process_tree import end_tree
from comppow.collect.job.signal_relay import Relay, relay_signals
from comppow.core.errors import InputError

MAX_LINE_BYTES = 2**20


class Job:
    def __init__(
        self, process: subprocess.Popen[bytes], readers: Sequence[threading.Thread], relay: Relay
    ) -> None:
        self.pid = process.pid
        self._process = process
        self._readers = readers
        self._relay = relay

    @property
    def interrupted(self) -> bool:
        """Whether the user or the scheduler asked it to stop. A caller should then start nothing more."""
        return self._relay.interrupted

    def wait(self, timeout_s: float | None = None) -> int | None:
        """Its exit status as a shell gives it (128 + N after signal N), or None while it runs."""
        try:
            status = self._process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return None
        for reader in self._readers:
            reader.join(2)  # A process that the job left behind may keep its pipes open.
        self._readers = ()
        return status if status >= 0 else 128 - status

    def stop(self, grace_s: float = 20.0) -> int:
        """End the job and its descendants: SIGTERM, then SIGKILL for what outlives `grace_s`."""
        if self._process.poll() is None:
            end_tree(self.pid, grace_s)
        return self.wait() or 0


def check_command(command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
    """Refuse a command that cannot start, before anything is set up for it."""
    if not command:
        raise InputError("There is no command to run. Put it after --, as in `-- python train.py`.")
    program = command[0]
    if shutil.which(program, path=(env or {}).get("PATH")):
        return
    if os.path.isfile(program):
        hint = f"Name its interpreter, as in `-- python {program}`, or give the path of an executable."
    elif " " in program:
        hint = "Give the command and its arguments as separate words, or use `sh -c`."
    else:
        hint = "Check its spelling and PATH."
    raise InputError(f"Cannot run {program!r}: there is no such program. {hint}")


@contextmanager
def start_job(
    command: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> Iterator[Job]:
    """Start `command` with `env` added to the environment. It is stopped if it outlasts the block.

    `on_line` is called, from other threads and one at a time, with each line of stdout and stderr, which
    still reach ours. Without it the job writes to them directly, and would survive this process.
    """
    check_command(command, env)
    # Behind a pipe, Python would hold its output back for minutes.
    unbuffered = {"PYTHONUNBUFFERED": "1"} if on_line else {}
    pipe = subprocess.PIPE if on_line else None
    sys.stdout.flush()
    with relay_signals() as relay:
        try:
            process = subprocess.Popen(
                command,
                env={**unbuffered, **os.environ, **(env or {})},
                stdout=pipe,
                stderr=pipe,
                close_fds=False,
            )
        except OSError as error:
            raise InputError(f"Cannot run {command[0]!r}: {error.strerror}.") from error
        lock = threading.Lock()
        readers = [
            threading.Thread(target=_pass_through, args=(source, target, on_line, lock), daemon=True)
            for source, target in ((process.stdout, 1), (process.stderr, 2))
            if source
        ]
        job = Job(process, readers, relay)
        try:
            for reader in readers:
                reader.start()
            relay.connect(process.send_signal)
            yield job
        finally:
            job.stop()


def run_job(command: Sequence[str], *, env: Mapping[str, str] | None = None) -> int:
    with start_job(command, env=env) as job:
        return job.wait() or 0


def _pass_through(
    source: IO[bytes], target: int, on_line: Callable[[str], None], lock: threading.Lock
) -> None:
    def tell(lines: list[bytes]) -> None:
        with lock:
            try:
                for line in filter(None, lines):
                    on_line(line.decode(errors="replace"))
            except Exception as error:  # The pipe must still be emptied, or the job would block on it.
                print(f"Warning: a line of the job's output was skipped: {error!r}", file=sys.stderr)

    rest = b""
    with source:
        while chunk := os.read(source.fileno(), 2**16):
            unwritten = memoryview(chunk)
            with suppress(OSError):
                while unwritten:
                    unwritten = unwritten[os.write(target, unwritten) :]
            # Progress bars end their lines with a carriage return.
            first, *others = re.split(rb"[\r\n]", chunk)
            *lines, rest = [(rest + first)[:MAX_LINE_BYTES], *others]
            tell(lines)
    tell([rest])
