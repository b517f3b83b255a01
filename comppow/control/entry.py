"""What the journal holds about one lease."""

import os
import pwd
import sys
import time
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from comppow.core.setting import Cap
from comppow.core.site import Owner
from comppow.devices.amd import sysfs
from comppow.devices.interfaces import Device

FORMAT_VERSION = 1
STANDING_ID = "site"
UNITS: dict[Cap, str] = {"clock_mhz": "MHz", "power_cap_w": "W"}


class Claim(msgspec.Struct, kw_only=True):
    """One GPU's part of a lease."""

    gpu: str
    pci: str | None = None
    spec: str
    saved: dict[Cap, dict[str, Any]] = {}
    """What undoes each cap that may have been written."""
    values: dict[Cap, Annotated[float, msgspec.Meta(gt=0)]] = {}

    @property
    def key(self) -> str:
        """Indices differ between containers; PCI addresses do not."""
        return self.pci or self.spec


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Entry(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str
    owner: Owner
    claims: list[Claim]
    boot_id: str = msgspec.field(default_factory=boot_id)
    host: str = msgspec.field(default_factory=lambda: os.uname().nodename)
    since_ns: int = msgspec.field(default_factory=time.time_ns)
    backstop: bool = False
    """Root's own note of what a job's user has changed. It stands behind that user's leases, and blocks none."""

    def claim_on(self, key: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.key == key), None)

    def is_on(self, sockets: Collection[str]) -> bool:
        """Whether it claims any of these GPUs. A tenancy's claims name sockets, and a lease's PCI addresses."""
        return any((socket_of(claim.pci) if claim.pci else claim.spec) in sockets for claim in self.claims)

    @property
    def writes(self) -> bool:
        """False for a backstop, and for a Slurm job that is noted only as a user of its GPUs."""
        return self.owner.kind == "process" or (
            not self.backstop and any(claim.saved for claim in self.claims)
        )


def socket_of(pci: str) -> str:
    """What a GPU's partitions have in common. NVIDIA's tools write the domain with eight digits."""
    return sysfs.socket_of(pci.removeprefix("0000") if len(pci) > len("0000:00:00.0") else pci)


def claim_for(device: Device) -> Claim:
    return Claim(gpu=device.gpu.id, pci=device.gpu.pci, spec=device.spec)


def this_process() -> Owner:
    """Only the program and its first word are noted: the journal is public, and arguments hold secrets."""
    program, *words = sys.argv or ["python"]
    name = Path(program).parent.name if program.endswith("__main__.py") else Path(program).name
    command = " ".join([name, *(words[:1] if name == "comppow" else [])])
    return Owner(kind="process", user=user_name(), pid=os.getpid(), command=ascii(command)[1:-1])


def user_name() -> str:
    uid = os.geteuid()
    try:
        name = pwd.getpwuid(uid).pw_name
    except KeyError:
        name = f"uid {uid}"
    through_sudo = os.environ.get("SUDO_USER") if uid == 0 else None
    return f"{through_sudo} as root" if through_sudo else name


def name_gpus(indices: Sequence[str]) -> str:
    """`GPU 0`, `GPUs 0, 1`."""
    return f"GPU{'' if len(indices) == 1 else 's'} {', '.join(indices)}"
