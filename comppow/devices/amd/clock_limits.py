"""The compute clock's limits and the performance level, as the driver shows them to any user."""

import re
from typing import NamedTuple

from comppow.core.errors import DeviceError
from comppow.devices.amd import sysfs
from comppow.devices.amd.pm_metrics import layout
from comppow.devices.interfaces import Range

LEVEL_FILE = "power_dpm_force_performance_level"
LIMITS_FILE = "pp_od_clk_voltage"

# Early MI200 and MI300 drivers head the section GFXCLK. The unit is spelled Mhz or MHz.
_LIMITS = re.compile(r"(?:OD_SCLK|GFXCLK):\s*0:\s*(\d+)\s*mhz\s*1:\s*(\d+)\s*mhz", re.IGNORECASE)
_DECLARED_RANGE = re.compile(r"OD_RANGE:.*?\bSCLK:\s*(\d+)\s*mhz\s+(\d+)\s*mhz", re.IGNORECASE | re.DOTALL)
# An idle GPU adds its sleep clock, below the minimum, as level `S`.
_LEVELS = re.compile(r"^\d+:\s*(\d+)\s*mhz", re.IGNORECASE | re.MULTILINE)


class ClockLimits(NamedTuple):
    """The performance level, and the compute clock's floor and ceiling."""

    level: str
    low_mhz: int
    high_mhz: int

    def __str__(self) -> str:
        return f"{self.low_mhz} to {self.high_mhz} MHz at level {self.level}"


def read_limits(card: sysfs.Card) -> ClockLimits | None:
    """The limits in force, or None where the driver shows none."""
    level = sysfs.read_text(card.path / LEVEL_FILE)
    match = _LIMITS.search(sysfs.read_text(card.path / LIMITS_FILE) or "")
    return ClockLimits(level, int(match[1]), int(match[2])) if level and match else None


def hardware_range(card: sysfs.Card) -> Range | None:
    """Instinct's clock files follow the limits in force, so the firmware's table is asked first."""
    limits = sysfs.read_text(card.path / LIMITS_FILE) or ""
    if declared := _DECLARED_RANGE.search(limits):
        return Range(int(declared[1]), int(declared[2]))
    if fixed := _firmware_range(card):
        return Range(*fixed)
    seen = _LEVELS.findall(sysfs.read_text(card.path / "pp_dpm_sclk") or "")
    if in_force := _LIMITS.search(limits):
        seen += in_force.groups()
    clocks = [int(clock) for clock in seen if int(clock)]
    return Range(min(clocks), max(clocks)) if clocks else None


def _firmware_range(card: sysfs.Card) -> tuple[float, float] | None:
    try:
        data = sysfs.read_bytes(card.path / "pm_metrics")
        return layout.choose_layout(data).clock_range_mhz(data)
    except (OSError, DeviceError):
        return None
