"""Whether a lease's owner still lives.

A process holds a POSIX lock on its lease's pulse file. The kernel drops it at death, forked children do not
inherit it, and unlike a PID it means the same in every container.
"""

import fcntl
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from comppow.control.entry import Entry
from comppow.control.journal import SAFE_OPEN, Journal
from comppow.core.site import Owner

SQUEUE_TIMEOUT_S = 10
ENDED_STATES = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"}
ENDED_STATES |= {"PREEMPTED", "REVOKED", "TIMEOUT"}
# A job that is back in the queue has left its node too.
_OVER = ENDED_STATES | {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}

# Closing any descriptor of a file drops the process's POSIX locks on it, so its own are never probed.
_own_pulses: set[Path] = set()
os.register_at_fork(after_in_child=_own_pulses.clear)


class Pulse:
    """Shows that this process lives, until `stop`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        _own_pulses.add(path)
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        os.fchmod(self._descriptor, 0o644)

    def stop(self) -> None:
        os.close(self._descriptor)
        _own_pulses.discard(self._path)


def beats(path: Path, *, wait: bool = False) -> bool:
    """Whether a pulse goes on. With `wait`, return only once it has stopped."""
    if path in _own_pulses:
        return True
    try:
        descriptor = os.open(path, os.O_RDONLY | SAFE_OPEN)
    except OSError:
        return False
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_SH | (0 if wait else fcntl.LOCK_NB))
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(descriptor)
    return False


def lives(journal: Journal, entry: Entry) -> bool:
    if entry.owner.kind == "process":
        return beats(journal.pulse_of(entry.id))
    if entry.owner.kind == "slurm-job":
        return job_lives(entry.owner)
    return True


def job_lives(owner: Owner) -> bool:
    """Whether a Slurm job still runs. Without an answer it counts as running: its Epilog is still to come."""
    if _has_step(owner):
        return True
    states = ask_squeue(owner, "%T")
    return states is None or not all(state in _OVER for state in states)


def _has_step(owner: Owner) -> bool:
    """Whether a step of the job runs on this node. Asking here first spares the controller.

    A step's title names no cluster. On a node of two clusters, the other's job of the same number counts too.
    """
    title = f"slurmstepd: [{owner.job_id}.".encode()
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.stat().st_uid == 0 and path.read_bytes().startswith(title):
                return True
    return False


def ask_squeue(owner: Owner, fields: str) -> list[str] | None:
    """A job's rows in a format of squeue's: none if Slurm has forgotten the job, and None without an answer."""
    search = os.pathsep.join([*os.get_exec_path(), "/usr/local/bin", "/opt/slurm/bin"])
    squeue = shutil.which("squeue", path=search)
    if squeue is None:
        return None
    # SQUEUE_* variables would filter the answer.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    environment |= {"SLURM_CONF": owner.slurm_conf} if owner.slurm_conf else {}
    command = [squeue, "--noheader", "--states=all", f"--jobs={owner.job_id}", f"--format=%A {fields}"]
    try:
        answer = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            errors="backslashreplace",
            encoding="utf-8",
            timeout=SQUEUE_TIMEOUT_S,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    if answer.returncode:
        return [] if "Invalid job id" in answer.stderr else None
    # An array's own ID lists all its tasks.
    rows = (line.partition(" ") for line in answer.stdout.split("\n"))
    return [row for job_id, _, row in rows if job_id == owner.job_id]
