"""What `doctor` shows of AMD's software, and the raw files that it saves for a bug report."""

import base64
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from comppow.core.errors import DeviceError
from comppow.core.results.doctor import GpuStatus, VendorStatus
from comppow.devices.amd import gpu_metrics, identity, smi, sysfs
from comppow.devices.amd.pm_metrics import layout as pm_metrics

# Only these go into a report. `unique_id` and `serial_number` must never be among them.
_DEVICE_FILES = (
    "vendor",
    "device",
    "revision",
    "product_name",
    "vbios_version",
    "fw_version/smc_fw_version",
    "current_compute_partition",
    "current_memory_partition",
    "power_dpm_force_performance_level",
    "pp_od_clk_voltage",
    "pp_dpm_sclk",
)
_CAP_FILES = ("power1_cap", "power1_cap_default", "power1_cap_min", "power1_cap_max")
_POWER_FILES = ("power1_input", "power1_average")
_FRAMES, _FRAME_PERIOD_S = 20, 0.01
_ENERGY_FIELDS_END = 136
_GPU_CLASSES = (0x03, 0x12)  # Display controller, processing accelerator.


def software(found: int) -> VendorStatus:
    """The driver and the library, and what is wrong with them."""
    if not found:
        return VendorStatus(vendor="amd", gpus=0, problem=_why_none())
    status = VendorStatus(vendor="amd", gpus=found, driver=identity.driver_version() or "in the kernel")
    try:
        return replace(status, library=f"amdsmi {smi.load().version}")
    except DeviceError as error:
        return replace(status, problem=f"{error}. comppow uses the driver's files instead.")


def with_details(status: GpuStatus, card: sysfs.Card) -> GpuStatus:
    """Add what only an AMD GPU has."""
    try:
        data = sysfs.read_bytes(card.path / "pm_metrics")
        header = pm_metrics.parse_header(data)
        table = f"IP {'.'.join(map(str, header.ip))}, table {header.table_version}"
    except (OSError, DeviceError):
        table = None
    return replace(
        status,
        partition=sysfs.read_text(card.path / "current_compute_partition"),
        virtual_function=identity.is_virtual_function(card),
        pm_metrics=table,
        gpu_metrics=gpu_metrics.version(gpu_metrics.read(card)),
    )


def raw_files(cards: Sequence[sysfs.Card]) -> list[dict[str, Any]]:
    """Each card's fixed files, and a fifth of a second of its tables."""
    frames: list[list[dict[str, Any]]] = [[] for _ in cards]
    started_s = time.monotonic()
    for _ in range(_FRAMES if cards else 0):
        for card, taken in zip(cards, frames, strict=True):
            taken.append(_frame(card) | {"time_s": round(time.monotonic() - started_s, 6)})
        time.sleep(_FRAME_PERIOD_S)
    for taken in frames:
        for frame, table in zip(
            taken, without_serials([frame["pm_metrics"] for frame in taken]), strict=True
        ):
            frame["pm_metrics"], frame["gpu_metrics"] = _encode(table), _encode(frame["gpu_metrics"])
    return [
        {
            "pci": card.pci,
            "files": {name: sysfs.read_text(card.path / name) for name in _DEVICE_FILES},
            "hwmon": {name: sysfs.read_text(card.hwmon / name) for name in _CAP_FILES},
            "frames": taken,
        }
        for card, taken in zip(cards, frames, strict=True)
    ]


def without_serials(tables: Sequence[bytes]) -> list[bytes]:
    """The firmware's table holds each die's serial number.

    In an unknown layout they could be anywhere past the energy counters, so only words that change are kept.
    """
    cleaned = []
    for table in tables:
        kept = bytearray(table)
        try:
            layout = pm_metrics.choose_layout(table)
            blank = [*layout.serials, *range(layout.size, len(table))]
        except DeviceError:
            blank = [at for at in range(_ENERGY_FIELDS_END, len(table)) if _repeats(tables, at - at % 4)]
        for at in blank:
            kept[at] = 0
        cleaned.append(bytes(kept))
    return cleaned


def _repeats(tables: Sequence[bytes], at: int) -> bool:
    words = {table[at : at + 4] for table in tables}
    return len(words - {b"", bytes(4), b"\xff" * 4}) <= 1


def _frame(card: sysfs.Card) -> dict[str, Any]:
    try:
        table = sysfs.read_bytes(card.path / "pm_metrics")
    except OSError:
        table = b""
    power = {name: sysfs.read_text(card.hwmon / name) for name in _POWER_FILES}
    return {"pm_metrics": table, "gpu_metrics": gpu_metrics.read(card), "hwmon": power}


def _encode(data: bytes) -> str | None:
    return base64.b64encode(data).decode() if data else None


def _why_none() -> str:
    root = sysfs.root()
    if not (root / "class").is_dir():
        return f"{root} is not a sysfs tree. Mount one there, or point COMPPOW_SYSFS at one."
    on_bus = any(
        sysfs.read_int(device / "vendor", 16) == 0x1002
        and (sysfs.read_int(device / "class", 16) or 0) >> 16 in _GPU_CLASSES
        for device in root.glob("bus/pci/devices/*")
    )
    if not on_bus:
        return "No AMD GPU is on the PCI bus."
    if (root / "module/amdgpu").is_dir():
        return (
            "The amdgpu driver has not taken up the AMD GPU on the PCI bus. `dmesg | grep amdgpu` says why."
        )
    return "An AMD GPU is on the PCI bus, but its driver is not loaded. Run `modprobe amdgpu` as root."
