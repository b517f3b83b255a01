"""What this machine is called in recordings."""

import os


def host_name() -> str:
    """The host's name, or Slurm's name for the node where that differs: containers and nodes can share a host's."""
    own = os.uname().nodename
    node = os.environ.get("SLURMD_NODENAME")
    return node if node and node != own.partition(".")[0] else own
