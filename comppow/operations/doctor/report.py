"""What `doctor` saves for others to read. Host names, serial numbers and anything that names a user stay out."""

import gzip
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from comppow.core.errors import InputError
from comppow.core.results.doctor import Diagnosis, GpuStatus, Report
from comppow.devices.amd import diagnosis as amd
from comppow.devices.amd.discovery import AmdDevice
from comppow.devices.interfaces import Device
from comppow.devices.nvidia import diagnosis as nvidia
from comppow.devices.nvidia.discovery import NvidiaDevice

_PRIVATE_FOLDERS = {"COMPPOW_SYSFS": b"$COMPPOW_SYSFS", "ROCM_PATH": b"$ROCM_PATH", "HOME": b"~"}
"""Messages name these, and their paths may name a user."""


def report_of(diagnosis: Diagnosis, devices: Sequence[Device]) -> Report:
    """Reads the GPUs' raw tables, which takes a fifth of a second."""
    return Report(
        versions=diagnosis.versions,
        vendors=diagnosis.vendors,
        gpus=tuple(map(_anonymous, diagnosis.gpus)),
        amd=amd.raw_files([device.card for device in devices if isinstance(device, AmdDevice)]),
        nvidia=[nvidia.raw_replies(device.handle) for device in devices if isinstance(device, NvidiaDevice)],
    )


def check_writable(path: Path) -> None:
    """Raise now what `save_report` would raise later, and change nothing."""
    try:
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise _unwritable(path, error) from error


def save_report(report: Report, path: Path) -> None:
    """As JSON. A name that ends in `.gz` is gzipped."""
    content = msgspec.json.encode(report)
    for variable, stand_in in _PRIVATE_FOLDERS.items():
        folder = os.environ.get(variable, "").rstrip("/")
        if folder.count("/") > 1 and not folder.startswith("/opt/"):
            content = content.replace(os.fsencode(folder), stand_in)
    if path.suffix == ".gz":
        content = gzip.compress(content, 6, mtime=0)
    else:
        content = msgspec.json.format(content, indent=1) + b"\n"
    try:
        path.write_bytes(content)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write the report to {path}: {error.strerror}. Give another --report FILE.")


def _anonymous(gpu: GpuStatus) -> GpuStatus:
    controls = {cap: replace(control, obstacles=None) for cap, control in gpu.controls.items()}
    return replace(gpu, host=UNSET, controls=controls)
