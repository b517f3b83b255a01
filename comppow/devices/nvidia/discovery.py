"""The NVIDIA GPUs of this host."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property

from comppow.core.gpu import Gpu
from comppow.core.host import host_name
from comppow.devices import visibility
from comppow.devices.interfaces import Control, Sensor
from comppow.devices.nvidia import nvml


class NvidiaDevice:
    """Every MIG slice reports the whole GPU's power, so slices are not devices."""

    def __init__(self, index: int, handle: object, siblings: Sequence["NvidiaDevice"]) -> None:
        self.handle = handle
        self.spec = f"nvidia:{index}"
        self._index = index
        self._siblings = siblings

    @cached_property
    def gpu(self) -> Gpu:
        pci = nvml.query("DeviceGetPciInfo", self.handle)
        # NVML's domain has eight digits, the kernel's at least four.
        domain, _, rest = (nvml.as_text(pci and pci.busId) or "").lower().partition(":")
        limit_mw = nvml.query("DeviceGetPowerManagementLimit", self.handle)
        return Gpu(
            id=str(self._index),
            host=host_name(),
            pci=f"{int(domain, 16):04x}:{rest}" if rest else None,
            vendor="nvidia",
            model=self._model,
            driver=nvml.text("SystemGetDriverVersion"),
            firmware=nvml.text("DeviceGetVbiosVersion", self.handle),
            power_limit_w=limit_mw / 1000 if limit_mw else None,
            max_clock_mhz=nvml.query("DeviceGetMaxClockInfo", self.handle, nvml.SM_CLOCK) or None,
        )

    @property
    def visible(self) -> bool:
        value = os.environ.get("CUDA_VISIBLE_DEVICES")
        if value and value.lstrip().startswith("MIG-"):
            return self._named_slice() is not None or f"MIG-{self._uuid}/" in value
        positions = visibility.chosen(value, [device._uuid for device in self._siblings])
        if positions and value and value.lstrip()[0].isdecimal() and not self._numbered_like_cuda():
            return True  # Better to sample a GPU too many than the wrong one.
        return any(self._siblings[position] is self for position in positions)

    def select(self) -> Mapping[str, str]:
        """By UUID, which means the same GPU in NVML's order and in CUDA's."""
        return {"CUDA_VISIBLE_DEVICES": self._named_slice() or next(iter(self._slices), self._uuid)}

    def open_sensor(self) -> Sensor:
        from comppow.devices.nvidia.sensor import NvidiaSensor

        return NvidiaSensor(self.handle, self._index)

    def open_control(self) -> Control:
        from comppow.devices.nvidia.control import NvidiaControl

        return NvidiaControl(self.handle, self._index)

    @cached_property
    def _model(self) -> str | None:
        name = nvml.text("DeviceGetName", self.handle)
        return name and name.removeprefix("NVIDIA ")

    @cached_property
    def _uuid(self) -> str:
        return nvml.text("DeviceGetUUID", self.handle) or str(self._index)

    @cached_property
    def _slices(self) -> list[str]:
        mode = nvml.query("DeviceGetMigMode", self.handle)
        count = nvml.query("DeviceGetMaxMigDeviceCount", self.handle) if mode and mode[0] else 0
        handles = (nvml.query("DeviceGetMigDeviceHandleByIndex", self.handle, at) for at in range(count or 0))
        uuids = (nvml.text("DeviceGetUUID", handle) for handle in handles if handle is not None)
        return [uuid for uuid in uuids if uuid]

    def _named_slice(self) -> str | None:
        entries = [entry.strip() for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
        named = tuple(entry for entry in entries if entry.startswith("MIG-"))
        return next((uuid for uuid in self._slices if uuid.startswith(named)), None)

    def _numbered_like_cuda(self) -> bool:
        """NVML counts in PCI order. CUDA puts the fastest first, which differs only among unlike GPUs."""
        alike = len({device._model for device in self._siblings}) == 1
        return alike or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"


def find_devices() -> list[NvidiaDevice]:
    """Every GPU that NVML can open, in its order; none without a driver."""
    try:
        nvml.call("Init")
    except nvml.NvmlError:
        return []
    devices: list[NvidiaDevice] = []
    for index in range(nvml.query("DeviceGetCount") or 0):
        # A GPU that is lost, or outside this job's cgroup, gives no handle.
        if (handle := nvml.query("DeviceGetHandleByIndex", index)) is not None:
            devices.append(NvidiaDevice(index, handle, devices))
    return devices
