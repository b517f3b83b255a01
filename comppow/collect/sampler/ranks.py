"""Which processes on a node belong to one job, going by what their launcher put in the environment."""

import os

from comppow.devices.factory import Node

# A variable that shows a process to be a rank, and those that name its launch. Innermost launcher first.
_LAUNCHERS = {
    "LOCAL_RANK": ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
    "OMPI_COMM_WORLD_LOCAL_RANK": ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
    "MPI_LOCALRANKID": (),
    "SLURM_STEP_ID": ("SLURM_JOB_ID", "SLURM_STEP_ID"),
}


def default_group() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def sharing_key(node: Node, group: str | None) -> str | None:
    """The same for processes that should share a sampler: a launch's ranks, or a group on the same GPUs."""
    for sign, names in _LAUNCHERS.items():
        # A step of one task is a shell or a script, whose commands are not ranks.
        if sign in os.environ and (sign, os.environ.get("SLURM_STEP_NUM_TASKS")) != ("SLURM_STEP_ID", "1"):
            launch = [os.environ[name] for name in names if name in os.environ] or [str(os.getppid())]
            return repr((group, sign, launch))
    return repr((group, [gpu.pci or gpu.id for gpu in node.gpus])) if group else None
