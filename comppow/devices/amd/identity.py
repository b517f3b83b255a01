"""What an AMD GPU is: from amdsmi where there is one, else from the driver's files."""

import os
from typing import Any

from comppow.core.errors import DeviceError
from comppow.core.gpu import Gpu
from comppow.core.host import host_name
from comppow.devices.amd import clock_limits, smi, sysfs, topology
from comppow.devices.amd.pm_metrics import layout

# Libraries and drivers name one product in several ways. Advice is tied to a model, so the name is fixed.
_MODELS = {
    0x738C: "MI100",
    0x7408: "MI250X",
    0x740C: "MI250",
    0x740F: "MI210",
    0x74A0: "MI300A",
    0x74A1: "MI300X",
    0x74A2: "MI308X",
    0x74A5: "MI325X",
    0x74A8: "MI308X HF",
    0x74A9: "MI300X HF",
    0x75A0: "MI350X",
    0x75A3: "MI355X",
}
_VIRTUAL_MODELS = {
    0x7410: "MI210",
    0x74B5: "MI300X",
    0x74B6: "MI308X",
    0x74B9: "MI325X",
    0x74BD: "MI300X HF",
    0x75B0: "MI350X",
    0x75B3: "MI355X",
}
_GUEST_MODE = 3


def describe(card: sysfs.Card, index: int) -> Gpu:
    """A card's identity and limits."""
    asic, driver = _ask(card, "get_gpu_asic_info"), _ask(card, "get_gpu_driver_info")
    clocks = clock_limits.hardware_range(card)
    shader_units = sum(node.compute_units for node in topology.read_nodes() if node and node.is_on(card))
    return Gpu(
        id=str(index),
        host=host_name(),
        pci=card.pci,
        vendor="amd",
        model=_model(card, asic),
        driver=driver_version() or driver.get("driver_version") or os.uname().release,
        firmware=_firmware(card),
        # amdsmi counts one partition's CUs only.
        compute_units=shader_units or asic.get("num_compute_units") or None,
        power_limit_w=card.watts("power1_cap") or _library_cap_w(card),
        max_clock_mhz=clocks.high if clocks else None,
    )


def driver_version() -> str | None:
    """AMD's packaged driver has a version. The one in the kernel does not."""
    return sysfs.read_text(sysfs.root() / "module/amdgpu/version")


def device_id(card: sysfs.Card) -> int:
    """The PCI device ID, or 0 where it cannot be read."""
    return sysfs.read_int(card.path / "device", 16) or 0


def is_virtual_function(card: sysfs.Card) -> bool:
    """Whether this is an SR-IOV guest's view of a GPU."""
    return (
        device_id(card) in _VIRTUAL_MODELS
        or os.path.lexists(card.path / "physfn")
        or _ask(card, "get_gpu_virtualization_mode").get("mode") == _GUEST_MODE
    )


def _model(card: sysfs.Card, asic: dict[str, Any]) -> str:
    number = device_id(card)
    name = (_MODELS | _VIRTUAL_MODELS).get(number) or asic.get("market_name")
    name = name or sysfs.read_text(card.path / "product_name") or f"device {number:#06x}"
    return str(name).removeprefix("AMD ").removeprefix("Instinct ")


def _firmware(card: sysfs.Card) -> str | None:
    try:
        version = layout.parse_header(sysfs.read_bytes(card.path / "pm_metrics")).firmware
    except (OSError, DeviceError):
        version = 0
    version = version or sysfs.read_int(card.path / "fw_version/smc_fw_version", 16) or 0
    return layout.firmware_name(version) if 0 < version < 2**32 else None


def _library_cap_w(card: sysfs.Card) -> float | None:
    cap = _ask(card, "get_power_cap_info").get("power_cap")
    # Watts before ROCm 6.1.2, microwatts since.
    return (cap / 1e6 if cap >= 1e6 else cap) if cap else None


def _ask(card: sysfs.Card, function: str) -> dict[str, Any]:
    try:
        library, handle = smi.bind(card)
    except DeviceError:
        return {}
    return library.facts(function, handle)
