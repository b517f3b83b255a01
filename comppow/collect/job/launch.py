"""Running a user's command as if comppow were not there: its terminal, its signals and its exit status."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from comppow.collect.job.passthrough import Passthrough
from comppow.collect.job.signal_relay import STOPPING, Relay, relay_signals
from comppow.core.errors import InputError

if TYPE_CHECKING:
    import psutil

_GRACE_S = 20.0


class Job:
    """A command that `start_job` started."""

    def __init__(self, process: subprocess.Popen[bytes], output: Passthrough | None, relay: Relay) -> None:
        self.pid = process.pid
        self._process = process
        self._output = output
        self._relay = relay
        self._sruns: set[psutil.Process] = set()
        """Those that the job's script had running when a signal was passed on to it."""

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
        if self._sruns:
            from comppow.collect.job.process_tree import end_trees

            # A shell dies of a signal without passing it on, and leaves its srun behind.
            end_trees(self._sruns, _GRACE_S)
            self._sruns = set()
        if self._output:
            self._output.drain()
        return status if status >= 0 else 128 - status

    def send_signal(self, number: int) -> None:
        """Signal the command or, where it is srun, its tasks."""
        if number in STOPPING and self._process.poll() is None:
            from comppow.collect.job.process_tree import sruns_under
            from comppow.collect.job.srun import signal_tasks

            sruns = sruns_under(self.pid)
            if signal_tasks({each for each in sruns if each.pid == self.pid}, number):
                return
            self._sruns = sruns
        self._process.send_signal(number)

    def stop(self, grace_s: float = _GRACE_S) -> int:
        """End the job and its descendants: SIGTERM, then SIGKILL for what outlives `grace_s`."""
        if self._process.poll() is None:
            import psutil

            from comppow.collect.job.process_tree import end_trees

            end_trees([psutil.Process(self.pid)], grace_s)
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
    sys.stdout.flush()
    with relay_signals() as relay:
        output = Passthrough(on_line) if on_line else None
        try:
            process = subprocess.Popen(
                command,
                env={**unbuffered, **os.environ, **(env or {})},
                stdout=output.stdout if output else None,
                stderr=output.stderr if output else None,
                close_fds=False,
            )
        except OSError as error:
            raise InputError(f"Cannot run {command[0]!r}: {error.strerror}.") from error
        finally:
            if output:
                output.close_ends()
        job = Job(process, output, relay)
        try:
            relay.connect(job.send_signal)
            yield job
        finally:
            job.stop()


def run_job(command: Sequence[str], *, env: Mapping[str, str] | None = None) -> int:
    """Run `command` to its end, and return its exit status."""
    with start_job(command, env=env) as job:
        return job.wait() or 0
