"""Setting caps through the commands that a site approves, for users without root."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from comppow.control.entry import UNITS
from comppow.control.journal import Journal
from comppow.control.site import Site
from comppow.control.verification import confirm_clock
from comppow.core.setting import Cap
from comppow.devices import caps
from comppow.devices.interfaces import Control, Device, Range

USE_VARIABLE = "COMPPOW_APPROVED_COMMANDS"
"""Set to 0 in a container that reads the host's site file, and does not have the host's programs."""
TIMEOUT_S = 30
READ_BACK_TOLERANCE = 1.0
"""Drivers keep whole watts and megahertz."""


def open_control(device: Device, site: Site, journal: Journal) -> Control:
    control = device.open_control()
    approved = site.approved_commands() and os.environ.get(USE_VARIABLE) != "0"
    return ApprovedControl(device, control, site, journal) if approved else control


class ApprovedControl:
    """Writes by running the site's commands, without a shell. Reads, and so checks, through the vendor."""

    def __init__(self, device: Device, vendor: Control, site: Site, journal: Journal) -> None:
        self._device = device
        self._gpu = device.gpu
        self._accepted: dict[Cap, bool] = {}
        """Whether any command for a cap has succeeded, of those that this process ran."""
        self._vendor = vendor
        self._commands = site.approved_commands()
        self._journal = journal

    def range(self, cap: Cap) -> Range:
        return self._vendor.range(cap)

    def get(self, cap: Cap) -> float | None:
        return self._vendor.get(cap)

    def save(self, cap: Cap) -> dict[str, Any]:
        return self._vendor.save(cap)

    def obstacle(self, cap: Cap) -> str | None:
        if cap not in self._commands:
            return self._vendor.obstacle(cap)
        program = self._commands[cap].set[0]
        if os.access(program, os.X_OK):
            return None
        return f"the site's command for it, {program}, is missing or cannot be run"

    def set(self, cap: Cap, value: float) -> None:
        if cap not in self._commands:
            self._vendor.set(cap, value)
            return
        whole = int(max((step for step in self.range(cap).steps if step <= value), default=value))
        self._run(self._commands[cap].set, cap, whole)
        if self.get(cap) is None:
            confirm_clock(self._device, whole)
        elif not caps.settles(lambda: abs((self.get(cap) or whole) - whole) <= READ_BACK_TOLERANCE):
            cause = f"the site's command reported success, but the GPU kept {self.get(cap):g} {UNITS[cap]}"
            raise caps.failure(int(self._gpu.id), cap, whole, cause)

    def restore(self, cap: Cap, saved: Mapping[str, Any]) -> None:
        if cap not in self._commands:
            self._vendor.restore(cap, saved)
            return
        if self.get(cap) is None and self._accepted.get(cap) is False:
            return  # Nothing was locked, and a reset could only lift someone else's lock.
        # A power cap is never reset: on the way back to the earlier one, it would pass the site's ceiling.
        if cap == "clock_mhz":
            self._run(self._commands[cap].reset, cap, None)
        if saved["value"] is None or self.save(cap) == saved:
            return
        if saved.get("level") != "auto":
            self.set(cap, saved["value"])
        elif not caps.settles(lambda: self.save(cap) == saved):
            cause = "the site's command reported success, but the GPU did not return to its default"
            raise caps.failure(int(self._gpu.id), cap, saved["value"], cause, verb="restore")

    def _run(self, template: Sequence[str], cap: Cap, value: int | None) -> None:
        fields = {"{gpu}": self._gpu.id, "{pci}": self._gpu.pci or "", "{value}": str(value)}
        command = list(template)
        for field, text in fields.items():
            command = [argument.replace(field, text) for argument in command]
        try:
            # With the lock as its stdin, a command that outlives a killed holder ends before any restore.
            with self._journal.locked() as lock:
                done = subprocess.run(
                    command,
                    stdin=lock,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    timeout=TIMEOUT_S,
                    check=False,
                )
        except subprocess.TimeoutExpired:
            cause = f"did not end within {TIMEOUT_S} s"
        except OSError as error:
            cause = f"could not be run ({error.strerror})"
        else:
            self._accepted[cap] = self._accepted.get(cap, False) or done.returncode == 0
            if done.returncode == 0:
                return
            said = done.stdout.decode(errors="replace").strip()[-300:]
            cause = f"exited with {done.returncode}" + (f" ({said})" if said else "")
        raise caps.failure(int(self._gpu.id), cap, value, f"`{shlex.join(command)}` {cause}")
