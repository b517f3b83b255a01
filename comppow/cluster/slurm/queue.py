"""Slurm's commands, for the jobs that share one name. `sacct` is never used: it needs a database."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from comppow.control.liveness import ENDED_STATES
from comppow.core.errors import ComppowError

# These variables would filter the commands' answers, block sbatch, or pin the clocks.
_MEDDLING = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ERROR", "SBATCH_GPU")
_ANSWER_S = 120
_OUTAGE_S = 600
_FIRST_POLL_S, _LAST_POLL_S = 0.5, 30.0


class SlurmError(ComppowError):
    """One of Slurm's commands is missing, or refused."""


class Queue:
    def __init__(self, job_name: str, logs: Path) -> None:
        self.states: dict[str, str] = {}
        """The last state seen of each task, by a name such as `812_3`."""
        self._name, self._logs = job_name, logs

    def submit(self, command: Sequence[str], jobs: int, flags: Sequence[str]) -> list[str]:
        """One array. Returns its tasks' names."""
        output = f"{str(self._logs).replace('%', '%%')}/%A_%a.log"
        own = [f"--job-name={self._name}", f"--array=0-{jobs - 1}", "--nodes=1", f"--output={output}"]
        answer = _call(["sbatch", "--parsable", *flags, *own], f"#!/bin/sh\nexec {shlex.join(command)}\n")
        array = answer.strip().rpartition("\n")[2].partition(";")[0]
        return [f"{array}_{index}" for index in range(jobs)]

    def log_of(self, task: str) -> Path:
        return self._logs / f"{task}.log"

    def unfinished(self) -> int:
        # Without --all, a user does not see even their own jobs in a hidden partition.
        flags = ["--noheader", "--all", "--array", "--states=all", "--format=%i %T"]
        command = ["squeue", *flags, *self._selection]
        now = dict(line.split()[:2] for line in _call(command).splitlines() if len(line.split()) > 1)
        self.states |= now
        return sum(state not in ENDED_STATES for state in now.values())

    def wait(self, limit_s: float, report: Callable[[int], None]) -> bool:
        """Whether all jobs ended in time. A controller that does not answer is given ten minutes."""
        started_s = answered_s = time.monotonic()
        while True:
            try:
                if not (left := self.unfinished()):
                    return True
                answered_s = time.monotonic()
                report(left)
            except SlurmError:
                if time.monotonic() - answered_s > _OUTAGE_S:
                    raise
            waited_s = time.monotonic() - started_s
            if waited_s > limit_s:
                return False
            time.sleep(min(max(waited_s / 30, _FIRST_POLL_S), _LAST_POLL_S))

    def cancel(self) -> None:
        _call(["scancel", *self._selection])

    @property
    def _selection(self) -> list[str]:
        return [f"--name={self._name}", f"--user={os.geteuid()}"]


def _call(command: list[str], script: str = "") -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_MEDDLING)}
    try:
        done = subprocess.run(
            command, input=script, env=env, capture_output=True, errors="surrogateescape", timeout=_ANSWER_S
        )
    except OSError as error:
        raise SlurmError(
            f"Cannot run {command[0]}: {error.strerror}. Run a plan with [slurm] on a node that can submit jobs."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise SlurmError(f"{command[0]} gave no answer in {_ANSWER_S} s. Check `scontrol ping`.") from error
    if done.returncode:
        raise SlurmError(f"{command[0]} failed: {' '.join(done.stderr.split()).rstrip('.')}.")
    return done.stdout
