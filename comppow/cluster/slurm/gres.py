"""From Slurm's GPU numbers to physical GPUs.

SLURM_JOB_GPUS counts the node's GRES, which may be partitions. They are in the order in which gres.conf lists
their files, but in PCI order where Slurm detects them itself. Where the configuration allows several orders, a
job's GPUs are known only if all of them agree.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from comppow.cluster.slurm.configuration import Line, confines_devices, read_lines
from comppow.control.entry import socket_of
from comppow.core.errors import InputError
from comppow.devices.amd import sysfs, topology
from comppow.formats.host_lists import expand_names

SHARED = "shared"
_SLURM_CONF = "/etc/slurm/slurm.conf"
_ADVICE = "List each GRES's PCI address as `gpus` under [slurm] in the site file."
_UNTOLD = f"This node's GRES are perhaps not in PCI order, and gres.conf does not tell their order. {_ADVICE}"
_UNCONFINED = (
    "gres.conf lists this node's GPUs out of order or in part. Without ConstrainDevices=yes, a job then "
    f"runs on other GPUs than those that Slurm gave it. {_ADVICE}"
)
_SORTING_PLUGINS = ("nvml", "rsmi")
"""These find the links between GPUs, and it is by those that Slurm sorts into PCI order."""

_Order = list[str]
"""The socket behind each GRES index."""


def job_sockets(
    job_gpus: str, declared: Sequence[str], slurm_conf: str | None
) -> tuple[list[str], list[str]]:
    """The sockets that a job has all of, and those that it has only a part of. It never guesses."""
    if not re.fullmatch(r"[0-9]{1,4}(,[0-9]{1,4})*", job_gpus):
        raise InputError(f"Cannot read SLURM_JOB_GPUS={job_gpus[:100]!a}.")
    indices = set(map(int, job_gpus.split(",")))
    if declared:
        return _split(indices, [each if each == SHARED else socket_of(each) for each in declared])
    driver = _driver_order()
    if indices == set(range(len(driver))):
        return _split(indices, driver)
    conf = Path(slurm_conf or _SLURM_CONF)
    answers = []
    for lines in _possible_lines(conf):
        listed = _listed_order(lines, driver)
        # Without a device cgroup, the job's runtime takes Slurm's numbers as its own.
        used = listed if confines_devices(conf) else driver
        if _sorts_by_pci(lines):
            listed, used = sorted(listed), sorted(used)
        answers.append(_split(indices, listed))
        if not _alike(answers[-1], _split(indices, used)):
            raise InputError(_UNCONFINED)
    if not all(_alike(answer, answers[0]) for answer in answers):
        raise InputError(_UNTOLD)
    return answers[0]


def _possible_lines(conf: Path) -> list[list[Line]]:
    """The lines of gres.conf that hold on this node. Where that is not known, each set that could."""
    path = conf.with_name("gres.conf")
    if not os.path.lexists(path):
        return [[], [{"autodetect": _SORTING_PLUGINS[0]}]]
    try:
        lines = read_lines(path)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. {_UNTOLD}") from error
    named = [(line, expand_names(line["nodename"])) for line in lines if "nodename" in line]
    this_node = os.environ.get("SLURMD_NODENAME")
    nodes = [this_node] if this_node else [names[0] for _, names in named] + [""]
    found = []
    for node in nodes:
        others = [line for line, names in named if node not in names]
        found.append([line for line in lines if line not in others])
    return found


def _sorts_by_pci(lines: Sequence[Line]) -> bool:
    """A node's own AutoDetect overrides the general one."""
    detecting = sorted((line for line in lines if "autodetect" in line), key=lambda line: "nodename" in line)
    return bool(detecting) and detecting[-1]["autodetect"].lower() in _SORTING_PLUGINS


def _listed_order(lines: Sequence[Line], driver: _Order) -> _Order:
    """The GPUs whose files gres.conf lists, in its order; all of the driver's if it lists none."""
    gpus = [line for line in lines if line.get("name", "").lower() == "gpu"]
    if len({line.get("type", "").lower() for line in gpus}) > 1 and not _sorts_by_pci(lines):
        raise InputError(_UNTOLD)  # Types come in the order of the node's line in slurm.conf.
    files = []
    for line in gpus:
        if "file" in line:
            files += expand_names(line["file"])
        elif "multiplefiles" in line:
            files.append(expand_names(line["multiplefiles"])[0])
    if not files:
        return driver
    sockets = [socket for socket in map(_socket_behind, files) if socket in driver]
    if len(sockets) == len(files):
        # A partition that is not listed is someone else's.
        whole = [each for each in sockets if sockets.count(each) == driver.count(each)]
        return [each if each in whole else SHARED for each in sockets]
    # The files of an AMD GPU's later partitions name no PCI device. A full, rising list is the driver's own.
    if len(files) == len(driver) and files == sorted(files, key=lambda file: (len(file), file)):
        return driver
    raise InputError(_UNTOLD)


def _socket_behind(file: str) -> str:
    """The GPU behind a device file or a link to one; empty if the driver does not know it."""
    for name in (Path(os.path.realpath(file)).name, Path(file).name):
        if socket := _nvidia_files().get(name):
            return socket
        device = sysfs.root() / "class/drm" / name / "device"
        if device.exists():
            return socket_of(device.resolve().name)
    return ""


def _driver_order() -> _Order:
    """Every GPU or partition of the node, in the order of their device files."""
    amd, nvidia = topology.read_nodes(), list(_nvidia_files().values())
    if None in amd or bool(amd) == bool(nvidia):
        raise InputError(f"The driver does not tell which GPU each of Slurm's numbers means. {_ADVICE}")
    return nvidia or [node.socket for node in amd if node]


def _nvidia_files() -> dict[str, str]:
    """The socket behind each of `nvidia0`, `nvidia1` and so on."""
    files = sysfs.beside_root("proc/driver/nvidia")
    if any(files.glob("capabilities/gpu*/mig/gi*")):
        raise InputError(f"This node has MIG slices, which Slurm numbers in its own way. {_ADVICE}")
    by_minor = {}
    for path in files.glob("gpus/*/information"):
        if match := re.search(r"Device Minor:\s*([0-9]+)", sysfs.read_text(path) or ""):
            by_minor[int(match[1])] = socket_of(path.parent.name)
    return {f"nvidia{minor}": by_minor[minor] for minor in sorted(by_minor)}


def _split(indices: set[int], gres: _Order) -> tuple[list[str], list[str]]:
    if max(indices) >= len(gres):
        raise InputError(f"Slurm gave GPU {max(indices)}, and only {len(gres)} are known here. {_ADVICE}")
    others = {SHARED, *(socket for index, socket in enumerate(gres) if index not in indices)}
    own = dict.fromkeys(gres[index] for index in sorted(indices))
    return [each for each in own if each not in others], [each for each in own if each in others]


def _alike(first: tuple[list[str], list[str]], second: tuple[list[str], list[str]]) -> bool:
    return list(map(set, first)) == list(map(set, second))
