"""Checking a clock cap by the clock that a GPU achieves, for vendors that cannot read the cap back."""

import time
from contextlib import closing

from comppow.core import signals
from comppow.devices.caps import failure
from comppow.devices.interfaces import Device
from comppow.models.binding import passes_cap

__all__ = ["SETTLING_S", "confirm_clock", "passes_cap"]

SETTLING_S = 2.0
"""Recent NVIDIA parts take up to half a second to switch clocks."""


def confirm_clock(device: Device, cap_mhz: float) -> None:
    """Raise if a GPU stays above a cap. An idle one passes whatever was written, so load is the proof."""
    deadline = time.monotonic() + SETTLING_S
    with closing(device.open_sensor()) as sensor:
        while passes_cap(achieved := sensor.read().signals.get(signals.CLOCK, 0.0), cap_mhz):
            if time.monotonic() > deadline:
                cause = f"the write was accepted, but the GPU still runs at {achieved:.0f} MHz"
                raise failure(int(device.gpu.id), "clock_mhz", cap_mhz, cause)
            time.sleep(0.01)
