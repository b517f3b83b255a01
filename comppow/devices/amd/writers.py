"""Two ways to write an AMD GPU's caps: AMD's library, and the driver's files that it writes in the end."""

import os
from collections.abc import Callable
from pathlib import Path

from comppow.core.errors import DeviceError
from comppow.devices.amd import smi, sysfs
from comppow.devices.amd.clock_limits import LEVEL_FILE, LIMITS_FILE, ClockLimits

_LEVEL_NAMES = {
    "profile_standard": "STABLE_STD",
    "profile_peak": "STABLE_PEAK",
    "profile_min_mclk": "STABLE_MIN_MCLK",
    "profile_min_sclk": "STABLE_MIN_SCLK",
}


class LibraryWriter:
    """Writes through amdsmi."""

    def __init__(self, card: sysfs.Card) -> None:
        self._library, self._handle = smi.bind(card)

    def power_cap(self, microwatts: int) -> None:
        self._call("set_power_cap", 0, microwatts)

    def level(self, level: str) -> None:
        name = _LEVEL_NAMES.get(level, level.upper())
        self._call("set_gpu_perf_level", getattr(self._library.module.AmdSmiDevPerfLevel, name, None))

    def determinism(self, mhz: int) -> None:
        self._call("set_gpu_perf_determinism_mode", mhz)

    def limits(self, found: ClockLimits | None, wanted: ClockLimits) -> None:
        """Also switches the level to `manual`."""
        # The first came with ROCm 6.3, and the second went in 10.0.
        if not self._library.has("set_gpu_clk_limit"):
            gfx = self._library.module.AmdSmiClkType.GFX
            self._call("set_gpu_clk_range", wanted.low_mhz, wanted.high_mhz, gfx)
            return
        if found and found.level != "manual":
            # The driver keeps the last floor that anyone set, unseen, and commits it with the next ceiling.
            self._library.query("set_gpu_clk_limit", self._handle, "sclk", "min", wanted.low_mhz)
        ends = [("max", wanted.high_mhz)]
        if found and found.low_mhz != wanted.low_mhz:
            # The floor must stay below the ceiling after each of the two writes.
            ends.insert(0 if wanted.low_mhz < found.low_mhz else 1, ("min", wanted.low_mhz))
        for end, mhz in ends:
            self._call("set_gpu_clk_limit", "sclk", end, mhz)

    def _call(self, function: str, *arguments: object) -> None:
        self._library.call(function, self._handle, *arguments)


class SysfsWriter:
    """Writes what amdsmi 10.1 was traced to write."""

    def __init__(self, card: sysfs.Card) -> None:
        self._card = card

    def power_cap(self, microwatts: int) -> None:
        _put(self._card.hwmon / "power1_cap", str(microwatts))

    def level(self, level: str) -> None:
        _put(self._card.path / LEVEL_FILE, level)

    def determinism(self, mhz: int) -> None:
        self.level("perf_determinism")
        self._commit(f"s 1 {mhz}")

    def limits(self, found: ClockLimits | None, wanted: ClockLimits) -> None:
        """Also switches the level to `manual`. The driver compares the two ends only when they are committed."""
        self.level("manual")
        self._commit(f"s 0 {wanted.low_mhz}", f"s 1 {wanted.high_mhz}")

    def _commit(self, *commands: str) -> None:
        for command in (*commands, "c"):
            _put(self._card.path / LIMITS_FILE, command)


def write(card: sysfs.Card, change: Callable[[LibraryWriter | SysfsWriter], None]) -> None:
    """Make a change through amdsmi, or through the files where that is absent or declines.

    Releases up to 6.2 decline every cap in a virtual machine, and those before 7.1 the power cap, whatever the
    driver allows.
    """
    try:
        library = LibraryWriter(card)
    except DeviceError:
        change(SysfsWriter(card))
        return
    try:
        change(library)
    except smi.UnsupportedError:
        change(SysfsWriter(card))


def _put(path: Path, command: str) -> None:
    """The driver takes one command in each write, and answers with an error number."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(descriptor, f"{command}\n".encode())
        finally:
            os.close(descriptor)
    except OSError as error:
        raise DeviceError(f"the driver refused `{command}` in {path.name} ({error.strerror})") from error
