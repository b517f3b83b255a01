"""Slurm steps that run one helper on each of the allocation's other nodes."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from comppow.core.errors import DeviceError

_KEPT = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JOB_ID", "SLURM_CLUSTER_NAME")
"""srun would take the job's tasks, CPUs and bindings from the other variables."""
_OUTLIVE = 'trap : INT TERM HUP USR1 USR2; "$@" || sleep 10'
"""Slurm kills all of a task's processes when the task ends, and a killed helper's watcher must restore first."""
_ENDING_S = 5.0
_NODE_LINE = re.compile(r"^ +Nodes=(\S+) CPU_IDs=.* GRES=(\S*)", re.M)
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?::[^:(,]+)??(?::|\(CNT:)(\d+)(?=[(),]|$)")


class Steps:
    """The running sruns."""

    def __init__(self, processes: Sequence[subprocess.Popen[bytes]], log: IO[bytes]) -> None:
        self._processes, self._log = processes, log

    def ended(self) -> bool:
        """Whether one has ended, and so its helpers will not come."""
        return any(process.poll() is not None for process in self._processes)

    def last_words(self) -> str:
        """The last line that srun or a helper printed."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), 500, max(size - 500, 0))
        return tail.decode(errors="replace").strip().rpartition("\n")[2]


def other_nodes() -> dict[str, int]:
    """The job's number of GPUs on each of its other nodes. It is 0 where Slurm does not manage them."""
    lists_by_count: dict[int, list[str]] = {}
    for nodes, gres in _NODE_LINE.findall(_scontrol("--details", "show", "job", os.environ["SLURM_JOB_ID"])):
        lists_by_count.setdefault(sum(map(int, _GPU_COUNT.findall(gres))), []).append(nodes)
    counts = {
        node: count
        for count, lists in lists_by_count.items()
        for node in _scontrol("show", "hostnames", ",".join(lists)).split()
    }
    if os.environ["SLURMD_NODENAME"] not in counts:
        raise DeviceError(f"Slurm does not list this node among those of job {os.environ['SLURM_JOB_ID']}.")
    del counts[os.environ["SLURMD_NODENAME"]]
    return counts


@contextmanager
def on_nodes(gpus: Mapping[str, int], command: Sequence[str]) -> Iterator[Steps]:
    """Run `command` once on each node, beside the job's own steps and with that many of its GPUs."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT or not name.startswith(("SLURM_", "SRUN_"))
    }
    with tempfile.TemporaryFile() as log, ExitStack() as stack:
        processes = []
        for count in set(gpus.values()):
            options = _options([node for node in gpus if gpus[node] == count], count)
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
                raise DeviceError(
                    f"Cannot run srun to reach the job's other nodes: {error.strerror}."
                ) from error
            processes.append(process)
            stack.callback(_let_end, process)
        yield Steps(processes, log)


def _options(nodes: Sequence[str], gpus: int) -> list[str]:
    return [
        *("--overlap", f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}"),
        *("--ntasks-per-node=1", "--export=ALL", "--mpi=none", "--cpu-bind=none", "--job-name=comppow"),
        # Unasked, a step of a job with --gpus or --gpus-per-task gets only some of them (seen in Slurm 22.05).
        *([f"--gres=gpu:{gpus}"] if gpus else []),
        # Whatever the site's defaults, one helper's end must not end the others.
        *("--kill-on-bad-exit=0", "--wait=0", "--no-kill"),
    ]


def _let_end(process: subprocess.Popen[bytes]) -> None:
    """A helper that does not answer is left to Slurm: ending it now could kill its watcher."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(_ENDING_S)


def _scontrol(*arguments: str) -> str:
    try:
        return subprocess.check_output(["scontrol", *arguments], text=True, errors="replace", timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise DeviceError(f"Cannot ask Slurm for the job's nodes: {error}") from error
