"""Turns a `--device` value into GPUs, their clock and a way to run work on them."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from comppow.core.errors import DeviceError, InputError
from comppow.core.gpu import Gpu
from comppow.core.origin import Origin
from comppow.devices.interfaces import Clock, Device, Runner

VENDORS = ("amd", "nvidia")


@dataclass(frozen=True)
class Node:
    """The chosen GPUs of this host."""

    devices: tuple[Device, ...]
    clock: Clock
    open_runner: Callable[[], Runner]
    origin: Origin = "measured"

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return tuple(device.gpu for device in self.devices)


class HostClock:
    """The `Clock` of real time."""

    def now_ns(self) -> int:
        return time.time_ns()

    def sleep(self, duration_s: float) -> None:
        time.sleep(duration_s)


def open_node(spec: str | None = None, *, single: bool = False, python: str | None = None) -> Node:
    """Open `sim`, `sim:SEED`, `amd:0-7`, `nvidia:0,1` and so on.

    Without indices this gives every visible GPU, or the first if `single`. `python` is the interpreter
    whose PyTorch runs workloads.
    """
    if match := re.fullmatch(r"sim(?::([0-9]{1,9}))?", (spec or "").lower()):
        from comppow.devices.simulated.device import SimulatedDevice

        device = SimulatedDevice(seed=int(match[1] or 0))
        return Node((device,), device.clock, device.open_runner, "simulated")
    devices = _choose(spec)
    if single and ":" not in (spec or ""):
        devices = devices[:1]

    def open_runner() -> Runner:
        from comppow.devices.pytorch.runner import TorchRunner

        return TorchRunner(devices, python=python)

    return Node(tuple(devices), HostClock(), open_runner)


def find_devices(vendor: str) -> Sequence[Device]:
    """Every physical GPU of one vendor, visible or not, by index."""
    if vendor == "amd":
        from comppow.devices.amd.discovery import find_devices as find_amd

        return find_amd()
    from comppow.devices.nvidia.discovery import find_devices as find_nvidia

    return find_nvidia()


def _choose(spec: str | None) -> list[Device]:
    vendor, colon, indices = (spec or "").lower().partition(":")
    if spec and vendor not in VENDORS:
        raise InputError(f"{spec!r} is not a device. Use sim, amd:0, amd:0-7 or nvidia:0,1.")
    if colon:
        wanted = _parse_indices(vendor, indices)
        present = {device.spec.partition(":")[2]: device for device in find_devices(vendor)}
        if missing := [index for index in wanted if index not in present]:
            raise DeviceError(
                f"There is no {vendor}:{missing[0]} on this host (found: {', '.join(present) or 'none'}). "
                "`comppow doctor` lists its GPUs, and `--device sim` needs none."
            )
        return [present[index] for index in wanted]
    hidden = 0
    for name in [vendor] if vendor else VENDORS:
        found = find_devices(name)
        if visible := [device for device in found if device.visible]:
            return visible
        hidden += len(found)
    if hidden:
        raise DeviceError(
            f"ROCR_, HIP_ or CUDA_VISIBLE_DEVICES hides all {hidden} GPUs of this host. "
            "Unset it, or name them with --device."
        )
    raise DeviceError(
        "No GPU was found. `comppow doctor` says why, and `--device sim` uses a simulated MI300X."
    )


def _parse_indices(vendor: str, text: str) -> list[str]:
    indices: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})(?:-([0-9]{1,3}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(
                f"Cannot read the GPU list {text!r}. Use {vendor}:0, {vendor}:0-7 or {vendor}:0,2."
            )
        indices += range(int(match[1]), int(match[2] or match[1]) + 1)
    return [str(index) for index in dict.fromkeys(indices)]
