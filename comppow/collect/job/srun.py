"""Signalling the tasks that an srun started, on whichever nodes they run.

srun passes on SIGUSR1 and SIGUSR2 only. It answers SIGTERM, SIGHUP and SIGQUIT by sending SIGKILL to its tasks,
and one SIGINT by printing their state (`signals.c` in Slurm's source). `scancel --signal` does reach them.
"""

import os
import re
import signal
import socket
import subprocess
from collections.abc import Iterable
from contextlib import suppress

import psutil

from comppow.core.host import short_name

_STEP = re.compile(r"^StepId=(\S+\.\S+) .* SrunHost:Pid=([^\s:]+):(\d+)", re.M)
_CONTROLLER_S = 15.0
"""Longer than Slurm's own default MessageTimeout of 10 s."""


def sruns_among(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Each srun, without the copy that it forks to clean up after it."""
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.name() == "srun" and psutil.Process(process.ppid()).name() != "srun":
                found.add(process)
    return found


def signal_tasks(sruns: set[psutil.Process], number: int) -> set[psutil.Process]:
    """Signal the steps that these sruns run in this process's Slurm job. Returns those whose step was reached.

    An srun that still waits for its step has no tasks, and is not among them.
    """
    job = os.environ.get("SLURM_JOB_ID")
    if not sruns or not job:
        return set()
    by_place = {(short_name(socket.gethostname()), each.pid): each for each in sruns}
    name = signal.Signals(number).name.removeprefix("SIG")
    reached = set()
    for step, host, pid in _STEP.findall(_slurm("scontrol", "--oneliner", "show", "step", job) or ""):
        srun = by_place.get((short_name(host), int(pid)))
        if srun and _slurm("scancel", f"--signal={name}", step) is not None:
            reached.add(srun)
    return reached


def _slurm(*command: str) -> str | None:
    """The command's output, or None if it failed: the job must be ended even while Slurm does not answer."""
    # SCANCEL_BATCH, SCANCEL_FULL and the like would change which processes are meant.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SCANCEL_")}
    try:
        return subprocess.check_output(
            command, env=env, stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=_CONTROLLER_S
        )
    except (OSError, subprocess.SubprocessError):
        return None
