"""What `doctor` saves for others to read. Host names, serial numbers and anything that names a user stay out."""

import os
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from comppow.core.results.doctor import Diagnosis, GpuStatus, Load, Validation, VendorStatus, Versions
from comppow.devices.amd import diagnosis as amd
from comppow.devices.amd.discovery import AmdDevice
from comppow.devices.interfaces import Device
from comppow.devices.nvidia import diagnosis as nvidia
from comppow.devices.nvidia.discovery import NvidiaDevice


class Report(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="doctor-report"):
    """A diagnosis without its leases, and the vendors' raw replies."""

    format: int = 1
    versions: Versions
    vendors: tuple[VendorStatus, ...]
    gpus: tuple[GpuStatus, ...]
    amd: list[dict[str, Any]]
    nvidia: list[dict[str, Any]]
    validation: Validation | UnsetType = UNSET
    loads: dict[Load, tuple[int, int]] | UnsetType = UNSET
    """When each load of the validation ran, on the clock of the bundle's tables."""


def report_of(diagnosis: Diagnosis, devices: Sequence[Device]) -> Report:
    """Reads the GPUs' raw tables, which takes a fifth of a second."""
    return Report(
        versions=diagnosis.versions,
        vendors=diagnosis.vendors,
        gpus=tuple(map(_anonymous, diagnosis.gpus)),
        amd=amd.raw_files([device.card for device in devices if isinstance(device, AmdDevice)]),
        nvidia=[nvidia.raw_replies(device.handle) for device in devices if isinstance(device, NvidiaDevice)],
    )


def to_text(report: Report) -> str:
    """Indented JSON, with the user's home folder as `~`."""
    text = msgspec.json.format(msgspec.json.encode(report), indent=1).decode()
    home = os.environ.get("HOME", "").rstrip("/")
    if home.count("/") > 1:
        text = text.replace(f"{home}/", "~/")
    return text + "\n"


def _anonymous(gpu: GpuStatus) -> GpuStatus:
    controls = {cap: replace(control, obstacles=None) for cap, control in gpu.controls.items()}
    return replace(gpu, host=UNSET, controls=controls)
