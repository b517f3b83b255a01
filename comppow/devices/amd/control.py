"""Caps on an AMD GPU: written through `writers`, and read back from the driver's files."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from comppow.core.errors import DeviceError
from comppow.core.setting import Cap
from comppow.devices import caps
from comppow.devices.amd import clock_limits, identity, sysfs
from comppow.devices.amd.clock_limits import ClockLimits
from comppow.devices.amd.writers import write
from comppow.devices.interfaces import Range


class AmdControl:
    """The `Control` of one AMD GPU."""

    def __init__(self, card: sysfs.Card, index: int) -> None:
        self._card = card
        self._index = index
        # Some firmware shows the clock's range only while no limit is in force.
        self._clock_range = clock_limits.hardware_range(card)

    def range(self, cap: Cap) -> Range:
        if cap == "clock_mhz" and self._clock_range:
            return self._clock_range
        if cap == "power_cap_w" and (high := self._card.watts("power1_cap_max")):
            # The driver reports a minimum of 0, but takes a cap of 0 to mean "no change".
            return Range(max(self._card.watts("power1_cap_min") or 0, 1), high)
        raise caps.not_offered(self._index, cap)

    def obstacle(self, cap: Cap) -> str | None:
        """Goes by the file's mode, since a guest that has the GPU to itself may set some caps and not others."""
        file = self._card.hwmon / "power1_cap"
        if cap == "clock_mhz":
            file = self._card.path / clock_limits.LIMITS_FILE
        if self.get(cap) is None or not _takes_writes(file):
            if identity.is_virtual_function(self._card):
                return f"it is a virtual function ({identity.device_id(self._card):#06x}), where the host sets caps"
            return f"the driver offers no {caps.label(cap)} for it"
        if not os.access(file, os.W_OK):
            return "that needs root" if os.geteuid() else "sysfs is read-only here, as in most containers"
        return None

    def get(self, cap: Cap) -> float | None:
        if cap == "power_cap_w":
            return self._card.watts("power1_cap") or None
        limits = clock_limits.read_limits(self._card)
        return limits.high_mhz if limits else None

    def save(self, cap: Cap) -> dict[str, Any]:
        if cap == "clock_mhz":
            limits = self._limits()
            return {"value": limits.high_mhz, "low_mhz": limits.low_mhz, "level": limits.level}
        if (watts := self.get(cap)) is None:
            raise caps.not_offered(self._index, cap)
        return {"value": watts}

    def set(self, cap: Cap, value: float) -> None:
        caps.check_request(self, self._index, cap, value)
        try:
            if cap == "power_cap_w":
                self._put_power(int(value))  # The driver keeps whole watts.
            else:
                self._put_limits(self._ceiling(int(value)))
        except DeviceError as error:
            raise caps.failure(self._index, cap, value, error) from error

    def restore(self, cap: Cap, saved: Mapping[str, Any]) -> None:
        try:
            if cap == "power_cap_w":
                self._put_power(saved["value"])
            else:
                self._put_limits(ClockLimits(saved["level"], saved["low_mhz"], int(saved["value"])))
        except DeviceError as error:
            raise caps.failure(self._index, cap, saved["value"], error, verb="restore") from error

    def _put_power(self, watts: float) -> None:
        if self.get("power_cap_w") == watts:
            return
        write(self._card, lambda writer: writer.power_cap(round(watts * 1e6)))
        if not caps.settles(lambda: self.get("power_cap_w") == watts):
            raise caps.ignored_power_cap(self.get("power_cap_w"))

    def _ceiling(self, mhz: int) -> ClockLimits:
        """A floor in force stays unless it is in the way. The driver wants it strictly below the ceiling."""
        low = self._limits().low_mhz
        if low >= mhz:
            low = int(self.range("clock_mhz").low)
        return ClockLimits("manual", low, max(mhz, low + 1))

    def _put_limits(self, wanted: ClockLimits) -> None:
        found = clock_limits.read_limits(self._card)
        if found == wanted:
            return
        if wanted.level == "perf_determinism":
            write(self._card, lambda writer: writer.determinism(wanted.high_mhz))
        elif wanted.level == "manual":
            write(self._card, lambda writer: writer.limits(found, wanted))
        else:
            # Instinct drops its limits on leaving `manual`. Radeon keeps them, and some drivers bring them
            # back at the next limit that anyone sets. The check below catches a failure that matters.
            with suppress(DeviceError):
                write(self._card, lambda writer: writer.limits(found, wanted))
            write(self._card, lambda writer: writer.level(wanted.level))
        if not caps.settles(lambda: clock_limits.read_limits(self._card) == wanted):
            kept = clock_limits.read_limits(self._card) or "no limits"
            raise DeviceError(f"the driver reported success but kept {kept}")

    def _limits(self) -> ClockLimits:
        if limits := clock_limits.read_limits(self._card):
            return limits
        raise caps.not_offered(self._index, "clock_mhz")


def _takes_writes(file: Path) -> bool:
    """Whether the driver lets anyone write it. `os.access` says yes to root whatever the mode."""
    with suppress(OSError):
        return bool(file.stat().st_mode & stat.S_IWUSR)
    return False
