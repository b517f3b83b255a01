"""How far a job reaches beyond this process, going by its launcher's environment and arguments."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from comppow.core.errors import InputError
from comppow.core.results.recording import Launcher

_INNERMOST_FIRST = (
    # The launcher, a process's rank, the number of ranks, and what names the launch.
    ("torchrun", "RANK", "WORLD_SIZE", ("MASTER_ADDR", "MASTER_PORT")),
    ("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")),
    ("mpirun", "PMI_RANK", "PMI_SIZE", ("PMI_JOBID",)),
    ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_STEP_ID",)),
)
_MPI = ("mpirun", "mpiexec", "mpiexec.hydra")
_HOST_OPTIONS = re.compile(r"--?(H|hosts?|hostfile|machinefile|f)(=.*)?")
_PER_NODE = re.compile(r"torchrun|accelerate|torch\.distributed\.(run|launch)|accelerate\.commands\.launch")
_MEETING_OPTIONS = (
    "rdzv-id",
    "rdzv-endpoint",
    "master-addr",
    "master-port",
    "main-process-ip",
    "main-process-port",
)


class Launch(NamedTuple):
    """This process's place among the comppow processes of one job."""

    key: str
    """The same for all of them."""
    size: int
    rank: int | None
    """None where the launcher gives out ranks only later."""
    program: str | None = None
    """The launcher that started them. None where the user did."""


def started_on_each_node(command: Sequence[str]) -> Launch | None:
    """The launch, if a launcher or the user has started comppow once for each node or rank."""
    if _program(command) in ("srun", *_MPI):
        return None
    launch = _from_arguments(command)
    if launch and launch.rank is not None:
        return launch
    return _from_environment() or launch


def launcher_of(command: Sequence[str]) -> Launcher | None:
    """How comppow was started around `command`, if that was once for each node or rank."""
    try:
        launch = started_on_each_node(command)
    except InputError:  # An elastic job can be recorded, but has no fixed nodes to start on again.
        return None
    if launch is None:
        return None
    return Launcher(launch.program, launch.size, _launching_words() if launch.program else ())


def _launching_words() -> tuple[str, ...]:
    """The command line of the srun or mpirun that names this very command, if it runs on this node.

    srun is no ancestor of its tasks, so all processes are searched.
    """
    import psutil

    arguments = sys.argv[1:]
    for process in psutil.process_iter(["name"]):
        if process.info["name"] not in ("srun", "prterun", "orterun", *_MPI):
            continue
        with suppress(psutil.Error):
            words = process.cmdline()
            before = words[: len(words) - len(arguments)]
            if (
                words == before + arguments
                and _program(before[-1:]) == "comppow"
                and process.uids().real == os.getuid()
                and process.environ().get("SLURM_JOB_ID") == os.environ.get("SLURM_JOB_ID")
            ):
                return tuple(before)
    return ()


def slurm_nodes() -> int:
    """The nodes of the Slurm allocation whose script or shell runs this process. 1 anywhere else."""
    count = _number(os.environ.get("SLURM_JOB_NUM_NODES")) or 1
    in_a_step = "SLURM_STEP_NUM_TASKS" in os.environ and not _in_a_shell()
    return count if "SLURMD_NODENAME" in os.environ and not in_a_step else 1


def wraps_allocation(command: Sequence[str]) -> bool:
    """Whether this is the only comppow process of a Slurm job with several nodes."""
    return slurm_nodes() > 1 and (_program(command) in ("srun", *_MPI) or not _has_per_node_launcher(command))


def check_reach(command: Sequence[str]) -> None:
    """Refuse a command that would run on nodes where comppow has no process."""
    program = _program(command)
    if program == "srun" and "SLURMD_NODENAME" not in os.environ:
        where = "on nodes that comppow cannot reach from here"
    elif program in _MPI and slurm_nodes() == 1 and any(map(_HOST_OPTIONS.fullmatch, _mpi_options(command))):
        where = "on the hosts that it names, which comppow cannot reach"
    else:
        return
    raise InputError(
        f"{program} runs the job {where}. Put comppow inside the launcher, as in "
        f"`{program} ... comppow COMMAND -- python train.py`, or run this line in a Slurm batch script."
    )


def _from_environment() -> Launch | None:
    # Scripts export RANK and WORLD_SIZE for the job itself, where they say nothing about comppow's processes.
    exported = "TORCHELASTIC_RUN_ID" not in os.environ and "SLURM_JOB_ID" in os.environ
    for program, rank_variable, size_variable, names in _INNERMOST_FIRST:
        rank, size = _number(os.environ.get(rank_variable)), _number(os.environ.get(size_variable))
        if rank is None or size is None or size < 2 or (rank_variable == "RANK" and exported):
            continue
        if rank_variable == "SLURM_PROCID" and _in_a_shell():
            return None
        key = repr([os.environ.get(name) for name in ("SLURM_JOB_ID", *names)])
        # srun --mpi=pmi2 sets MPI's variables too.
        by_srun = program == "mpirun" and os.environ.get("SLURM_STEP_NUM_TASKS") == str(size)
        return Launch(key, size, rank, "srun" if by_srun else program)
    return None


def _from_arguments(command: Sequence[str]) -> Launch | None:
    """torchrun and Accelerate are started once on each node. torchrun also reads its options from `PET_*`."""
    if not _has_per_node_launcher(command):
        return None
    words = [part for word in command for part in word.split("=", 1)]
    given = {word.lstrip("-").replace("_", "-"): value for word, value in pairwise(words)}

    def option(name: str) -> str | None:
        return given.get(name) or os.environ.get(f"PET_{name.upper().replace('-', '_')}")

    fewest, _, most = (option("nnodes") or option("num-machines") or "1").partition(":")
    if most and most != fewest:
        raise InputError(f"The job may run on {fewest} to {most} nodes, and a test needs a fixed number.")
    size = _number(fewest) or 1
    key = repr([os.environ.get("SLURM_JOB_ID"), *map(option, _MEETING_OPTIONS)])
    return Launch(key, size, _number(option("node-rank") or option("machine-rank"))) if size > 1 else None


def _has_per_node_launcher(command: Sequence[str]) -> bool:
    return any(_PER_NODE.fullmatch(os.path.basename(word)) for word in command)


def _mpi_options(command: Sequence[str]) -> list[str]:
    """The launcher's own arguments, as far as they can be told from the job's: those before a script's name."""
    scripts = [place for place, word in enumerate(command) if word.endswith((".py", ".sh"))]
    return list(command[: min(scripts, default=len(command))])


def _in_a_shell() -> bool:
    """Whether this step is `srun --pty bash`, of whose tasks only the first lives on."""
    return "SLURM_PTY_PORT" in os.environ


def _program(command: Sequence[str]) -> str:
    return os.path.basename(command[0]) if command else ""


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None
