"""From Slurm's GPU numbers to physical GPUs.

SLURM_JOB_GPUS counts the node's GRES, which may be partitions. They are in the order of their device files,
but in PCI order where Slurm detects them itself.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from comppow.control.entry import socket_of
from comppow.core.errors import InputError
from comppow.devices.amd import sysfs, topology

SHARED = "shared"
_SLURM_CONF = "/etc/slurm/slurm.conf"
_ADVICE = "List each GRES's PCI address as `gpus` under [slurm] in the site file."


def job_sockets(
    job_gpus: str, declared: Sequence[str], slurm_conf: str | None
) -> tuple[list[str], list[str]]:
    """The sockets that a job has all of, and those that it has only a part of. It never guesses."""
    first, *others = (_split(job_gpus, gres) for gres in _orders(declared, slurm_conf))
    if any(list(map(set, other)) != list(map(set, first)) for other in others):
        raise InputError(
            f"This node's device files are not in PCI order, and gres.conf does not tell which Slurm uses. {_ADVICE}"
        )
    return first


def _orders(declared: Sequence[str], slurm_conf: str | None) -> list[list[str]]:
    """The socket behind each GRES index, in each order that Slurm may have."""
    if declared:
        return [[each if each == SHARED else socket_of(each) for each in declared]]
    amd, nvidia = topology.read_nodes(), _nvidia_sockets()
    if None in amd or bool(amd) == bool(nvidia):
        raise InputError(f"The driver does not tell which GPU each of Slurm's numbers means. {_ADVICE}")
    by_file = nvidia or [node.socket for node in amd if node]
    lines = _detection_lines(slurm_conf)
    # The `nvidia` plugin finds no links, and it is by those that Slurm sorts into PCI order.
    if lines in ([], ["autodetect=off"], ["autodetect=nvidia"]):
        return [by_file]
    if lines in (["autodetect=nvml"], ["autodetect=rsmi"]):
        return [sorted(by_file)]
    return [by_file, sorted(by_file)]


def _detection_lines(slurm_conf: str | None) -> list[str] | None:
    """The lines of gres.conf that bear on detection; None if it cannot be read."""
    try:
        text = Path(slurm_conf or _SLURM_CONF).with_name("gres.conf").read_text(errors="replace")
    except (OSError, ValueError):
        return None
    lines = (line.partition("#")[0].strip().lower() for line in text.splitlines())
    return [line for line in lines if "autodetect" in line or line.startswith("include")]


def _split(job_gpus: str, gres: Sequence[str]) -> tuple[list[str], list[str]]:
    if not re.fullmatch(r"[0-9]{1,4}(,[0-9]{1,4})*", job_gpus):
        raise InputError(f"Cannot read SLURM_JOB_GPUS={job_gpus[:100]!a}.")
    indices = set(map(int, job_gpus.split(",")))
    if max(indices) >= len(gres):
        raise InputError(f"Slurm gave GPU {max(indices)}, and only {len(gres)} are known here. {_ADVICE}")
    others = {SHARED, *(socket for index, socket in enumerate(gres) if index not in indices)}
    own = dict.fromkeys(gres[index] for index in sorted(indices))
    return [each for each in own if each not in others], [each for each in own if each in others]


def _nvidia_sockets() -> list[str]:
    files = sysfs.beside_root("proc/driver/nvidia")
    if any(files.glob("capabilities/gpu*/mig/gi*")):
        raise InputError(f"This node has MIG slices, which Slurm numbers in its own way. {_ADVICE}")
    by_minor = {}
    for path in files.glob("gpus/*/information"):
        if match := re.search(r"Device Minor:\s*([0-9]+)", sysfs.read_text(path) or ""):
            by_minor[int(match[1])] = socket_of(path.parent.name)
    return [by_minor[minor] for minor in sorted(by_minor)]
