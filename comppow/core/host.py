"""What hosts are called."""

import os


def host_name() -> str:
    """The host's name, or Slurm's name for the node where that differs: containers and nodes can share a host's."""
    own = os.uname().nodename
    node = os.environ.get("SLURMD_NODENAME")
    return node if node and node != own.partition(".")[0] else own


def short_name(host: str) -> str:
    """What stays of a host's name in any spelling. Prometheus adds a port and often a domain, and Slurm neither."""
    name = host.lower()
    if name.count(":") == 1:  # More make an IPv6 address.
        name = name.partition(":")[0]
    return name if name.replace(".", "").isdecimal() else name.partition(".")[0]
