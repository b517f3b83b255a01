"""A Slurm step that runs one helper on each of the allocation's other nodes."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from comppow.core.errors import DeviceError

_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JOB_ID", "SLURM_CLUSTER_NAME")
"""srun takes its defaults from the other variables. With `SLURM_GPUS_PER_TASK` a helper sees one task's GPUs."""
_OUTLIVE = 'trap : INT TERM HUP USR1 USR2; "$@" || sleep 10'
"""Slurm kills all of a task's processes when the task ends, and a killed helper's watcher must restore first."""
_ENDING_S = 5.0


class Step:
    """The running srun."""

    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._process, self._log = process, log

    def ended(self) -> bool:
        """Whether all helpers have gone."""
        return self._process.poll() is not None

    def last_words(self) -> str:
        """The last line that srun or a helper printed."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 500, max(size - 500, 0))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]


@contextmanager
def on_other_nodes(count: int, command: Sequence[str]) -> Iterator[Step]:
    """Run `command` once on each of `count` nodes, beside the job's own steps and with all of its GPUs there."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT or not name.startswith(("SLURM_", "SRUN_"))
    }
    options = [
        *("--overlap", f"--nodes={count}", f"--ntasks={count}", "--ntasks-per-node=1"),
        f"--exclude={os.environ['SLURMD_NODENAME']}",
        # Whatever the site's defaults, one helper's end must not end the others.
        *("--kill-on-bad-exit=0", "--wait=0", "--no-kill"),
        *("--export=ALL", "--mpi=none", "--cpu-bind=none", "--job-name=comppow"),
    ]
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                ["srun", *options, "/bin/sh", "-c", _OUTLIVE, "sh", *command],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the job. The helpers end when they are told to.
            )
        except OSError as error:
            raise DeviceError(f"Cannot run srun to reach the job's other nodes: {error.strerror}.") from error
        try:
            yield Step(process, log)
        finally:
            # A helper that does not answer is left to Slurm: ending it now could kill its watcher.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_ENDING_S)


def node_names() -> list[str]:
    """The allocation's nodes, or its node list as it stands if Slurm cannot spell that out."""
    nodes = os.environ.get("SLURM_JOB_NODELIST", "")
    try:
        return subprocess.check_output(
            ["scontrol", "show", "hostnames", nodes], text=True, timeout=10
        ).split()
    except (OSError, subprocess.SubprocessError):
        return [nodes]
