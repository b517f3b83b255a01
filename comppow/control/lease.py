"""The one route by which comppow changes hardware: journal, write, verify, restore."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import NamedTuple

from comppow.control.changelog import log
from comppow.control.entry import Claim, Entry, claim_for, this_process
from comppow.control.limits import allowed_range, check_value, controls_of, obstacles, refusal, surroundings
from comppow.control.registration import Tenure
from comppow.control.status import active_leases
from comppow.control.undo import earlier_w, put_back, rise_w, undo
from comppow.control.verification import confirm_clock
from comppow.core.errors import ComppowError, ControlError
from comppow.core.results.changes import Change
from comppow.core.setting import CAPS, Cap, Setting
from comppow.core.site import Owner
from comppow.devices.interfaces import Control, Device, Range

__all__ = ["Lease", "active_leases", "allowed_range", "hold", "obstacles"]


@dataclass
class _Gpu:
    claim: Claim
    control: Control
    device: Device
    ranges: dict[Cap, Range]


class _Write(NamedTuple):
    gpu: _Gpu
    cap: Cap
    before: float | None
    after: float | None
    """None is the value from before the lease."""


@contextmanager
def hold(devices: Sequence[Device], setting: Setting) -> Iterator["Lease"]:
    """Hold a setting's caps on all of these GPUs, or on none, until the block or the process ends.

    Nothing is claimed, and no privilege is needed, until a setting has a cap.
    """
    lease = Lease(devices, this_process())
    try:
        lease.change(setting)
        yield lease
    finally:
        lease.release()


class Lease:
    """Caps on a set of GPUs. It is for one thread at a time."""

    def __init__(self, devices: Sequence[Device], owner: Owner, lease_id: str | None = None) -> None:
        self.setting = Setting()
        self.notes: list[str] = []
        """What a user should know about how this lease is checked and undone."""
        self._devices = devices
        self._owner = owner
        self._id = lease_id or os.urandom(6).hex()
        self._pid = os.getpid()
        self._gpus: list[_Gpu] = []
        self._tenure: Tenure | None = None
        self._released = False

    def change(self, setting: Setting) -> None:
        """Move every GPU to `setting`, or leave them all as they were. Only what differs is written."""
        self.change_each([setting] * len(self._devices))
        self.setting = setting

    def change_each(self, settings: Sequence[Setting]) -> list[Change]:
        """As `change`, with a setting for each GPU. Returns what it wrote.

        Power caps fall before others rise, so their sum stays within the larger of the old and the new one.
        """
        writes = self._writes(settings)
        if not writes:
            return []
        try:
            self._check(writes)
            self._begin(writes)
            # The standing limit is read under the lock. Clocks have none, and must not wait for it.
            with self._locked() if any(each.cap == "power_cap_w" for each in writes) else nullcontext():
                changes = self._write_all(writes)
        except ControlError as error:
            if self._journal and not self._journal.obstacle():
                log(self._journal, self._entry, [Change(action="refused", note=str(error))])
            raise
        if self._tenure:
            self._tenure.note(changes)
        return changes

    def preview(self, settings: Sequence[Setting]) -> list[Change]:
        """What `change_each` would write, after the same checks of the values."""
        writes = self._writes(settings)
        for gpu, cap, _, value in writes:
            self._check_value(gpu, cap, value)
        return [
            Change(action="would-set", gpu=gpu.claim.gpu, control=cap, before=gpu.control.get(cap), after=to)
            for gpu, cap, _, to in writes
        ]

    def verify(self) -> None:
        """Raise if a GPU now runs above its clock cap. Only under load does this prove the cap."""
        for gpu in self._gpus:
            # The simulator's clock takes virtual time to fall, and none passes here.
            if self._journal and "clock_mhz" in gpu.claim.values:
                confirm_clock(gpu.device, gpu.claim.values["clock_mhz"])

    def release(self) -> None:
        """Put back the earlier values. A forked child leaves that to its parent."""
        if self._released or os.getpid() != self._pid:
            return
        self._released = True
        if not self._gpus or (self._tenure and not self._tenure.begun):
            self._end()
            return
        controls = {gpu.claim.key: gpu.control for gpu in self._gpus}
        try:
            if self._tenure:
                self._tenure.flush()
            with self._locked():
                undo(self._entry, lambda claim: controls[claim.key], self._site, self._journal)
        except ControlError:
            # The watcher has a second try, with a library of its own.
            self._end()
            if not self._journal or self._journal.read(self._id):
                raise
        finally:
            self._end()

    def _open(self) -> None:
        self._site, self._journal = surroundings(self._devices)
        controls = controls_of(self._devices, self._site, self._journal)
        gpus = [
            _Gpu(claim_for(device), control, device, {})
            for device, control in zip(self._devices, controls, strict=True)
        ]
        self._entry = Entry(id=self._id, owner=self._owner, claims=[gpu.claim for gpu in gpus])
        self._tenure = Tenure(self._journal, self._entry) if self._journal else None
        self._gpus = gpus

    def _writes(self, settings: Sequence[Setting]) -> list[_Write]:
        if self._released:
            raise ControlError("This lease has ended. Take another with `hold`.")
        if not self._gpus:
            if not any(getattr(setting, cap) for setting in settings for cap in CAPS):
                return []
            self._open()
        return [
            _Write(gpu, cap, gpu.claim.values.get(cap), getattr(setting, cap))
            for gpu, setting in zip(self._gpus, settings, strict=True)
            for cap in CAPS
            if gpu.claim.values.get(cap) != getattr(setting, cap)
        ]

    def _check(self, writes: Sequence[_Write]) -> None:
        for gpu, cap, _, value in writes:
            if value is not None and cap not in gpu.claim.saved and (cause := gpu.control.obstacle(cap)):
                raise refusal(gpu.claim.gpu, cap, value, cause)
            self._check_value(gpu, cap, value)

    def _check_value(self, gpu: _Gpu, cap: Cap, value: float | None) -> None:
        if value is not None:
            if cap not in gpu.ranges:
                gpu.ranges[cap] = gpu.control.range(cap)
            check_value(gpu.claim, cap, value, gpu.ranges[cap], self._site, self._standing_w(gpu, cap))

    def _begin(self, writes: Sequence[_Write]) -> None:
        if self._tenure and (taken := self._tenure.begin()):
            claim, cause = taken
            write = next((each for each in writes if each.gpu.claim is claim), writes[0])
            raise refusal(claim.gpu, write.cap, write.after, cause)

    def _write_all(self, writes: Sequence[_Write]) -> list[Change]:
        writes = sorted(writes, key=lambda each: self._rise_w(each.gpu, each.cap, each.after) > 0)
        changes: list[Change] = []
        try:
            for gpu, cap, _, after in writes:
                changes.append(self._write(gpu, cap, after))
        except ComppowError:
            self._take_back(writes[: len(changes) + 1])
            raise
        return changes

    def _take_back(self, writes: Sequence[_Write]) -> None:
        """What cannot be taken back here is still saved, and `release` reports it."""
        stuck_high = False
        for gpu, cap, before, _ in reversed(writes):
            if cap not in gpu.claim.saved:
                continue
            value = before and min(before, self._standing_w(gpu, cap) or before)
            if stuck_high and self._rise_w(gpu, cap, value) > 0:
                continue
            with suppress(ComppowError):
                self._write(gpu, cap, value)
            stuck_high |= self._rise_w(gpu, cap, value) < 0

    def _rise_w(self, gpu: _Gpu, cap: Cap, value: float | None) -> float:
        if cap != "power_cap_w":
            return 0
        target_w = value or earlier_w(gpu.claim, self._standing_w(gpu, cap))
        return rise_w(lambda claim: gpu.control, gpu.claim, target_w)

    def _write(self, gpu: _Gpu, cap: Cap, value: float | None) -> Change:
        claim = gpu.claim
        if value is None:
            change = put_back(gpu.control, claim, cap, self._site, self._standing_w(gpu, cap))
            claim.values.pop(cap, None)
            return change
        self._check_value(gpu, cap, value)
        if cap not in claim.saved:
            self._save(gpu, cap)
        gpu.control.set(cap, value)
        before, claim.values[cap] = claim.values.get(cap, claim.saved[cap]["value"]), value
        return Change(action="set", gpu=claim.gpu, control=cap, before=before, after=value)

    def _save(self, gpu: _Gpu, cap: Cap) -> None:
        saved = gpu.control.save(cap)
        gpu.claim.saved[cap] = saved
        if self._journal:
            try:
                self._journal.write(self._entry)
            except ControlError:
                del gpu.claim.saved[cap]
                raise
        if saved["value"] is None and not self.notes:
            lock = self._site.locked_clock_mhz
            ending = f"set to the site's {lock:g} MHz" if lock else "reset, since the site declares none"
            self.notes.append(
                f"An earlier clock limit cannot be read here. Afterwards the clock is {ending}."
            )

    def _standing_w(self, gpu: _Gpu, cap: Cap) -> float | None:
        return self._journal.standing_w(gpu.claim.key) if self._journal and cap == "power_cap_w" else None

    def _locked(self) -> AbstractContextManager[object]:
        return self._journal.locked() if self._journal else nullcontext()

    def _end(self) -> None:
        if self._tenure:
            self._tenure.end()
