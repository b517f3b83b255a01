"""Putting back what a lease saved."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from comppow.control.approved import open_control
from comppow.control.changelog import log
from comppow.control.entry import Claim, Entry
from comppow.control.journal import Journal
from comppow.control.site import Site
from comppow.core.errors import ControlError, DeviceError
from comppow.core.results.changes import Change
from comppow.core.setting import Cap
from comppow.devices.caps import label
from comppow.devices.factory import find_devices
from comppow.devices.interfaces import Control

Controls = Callable[[Claim], Control]


def finder(site: Site, journal: Journal) -> Controls:
    """Finds the GPUs of an entry that another process wrote."""
    devices_of = cache(find_devices)
    opened: dict[str, Control] = {}

    def find(claim: Claim) -> Control:
        if claim.key not in opened:
            devices = devices_of(claim.spec.partition(":")[0])
            device = next((each for each in devices if (each.gpu.pci or each.spec) == claim.key), None)
            if device is None:
                raise DeviceError(f"there is no GPU at {claim.key}")
            opened[claim.key] = open_control(device, site, journal)
        return opened[claim.key]

    return find


def put_back(control: Control, claim: Claim, cap: Cap, site: Site, standing_w: float | None) -> Change:
    """Return one cap to its earlier value, or to the standing cap, which may have changed since."""
    saved = claim.saved[cap]
    before, after = control.get(cap), saved["value"]
    note = None
    if cap == "power_cap_w" and standing_w is not None:
        after = standing_w
        if before != after:
            control.set(cap, after)
    elif after is None and cap == "clock_mhz" and site.locked_clock_mhz:
        after, note = site.locked_clock_mhz, "the limit that the site declares"
        control.restore(cap, saved | {"value": after})
    elif after is None:
        note = "reset, since the earlier value could not be read"
        control.restore(cap, saved)
    elif control.save(cap) != saved:
        control.restore(cap, saved)
    return Change(action="restored", gpu=claim.gpu, control=cap, before=before, after=after, note=note)


def earlier_w(claim: Claim, standing_w: float | None) -> float | None:
    """The power cap that `put_back` writes."""
    return standing_w or claim.saved.get("power_cap_w", {}).get("value")


def rise_w(controls: Controls, claim: Claim, target_w: float | None) -> float:
    """By how much a GPU's power cap would rise. The GPU is asked, since a killed holder's notes may be behind."""
    try:
        now_w = controls(claim).get("power_cap_w")
    except Exception:  # The write will meet the same fault, and report it.
        now_w = claim.values.get("power_cap_w")
    return target_w - now_w if target_w and now_w else 0


class _Restore(NamedTuple):
    claim: Claim
    cap: Cap
    standing_w: float | None
    rise_w: float


def _in_order(entry: Entry, controls: Controls, journal: Journal | None) -> list[_Restore]:
    """Power caps fall before others rise, so that their sum never passes a node's ceiling."""
    restores = []
    for claim in entry.claims:
        standing_w = journal.standing_w(claim.key) if journal and entry.owner.kind != "site" else None
        for cap in claim.saved:
            rise = rise_w(controls, claim, earlier_w(claim, standing_w)) if cap == "power_cap_w" else 0
            restores.append(_Restore(claim, cap, standing_w, rise))
    return sorted(restores, key=lambda each: each.rise_w > 0)


def undo(entry: Entry, controls: Controls, site: Site, journal: Journal | None) -> list[Change]:
    """Restore each control on its own. Any that fail stay in the journal, and are raised together.

    Only a power cap that cannot come down holds others back. The caller holds the journal's lock.
    """
    changes = []
    stuck_high = None
    for claim, cap, standing_w, rise in _in_order(entry, controls, journal):
        try:
            if stuck_high and rise > 0:
                raise ControlError(
                    f"GPU {claim.gpu}'s power cap stays low until GPU {stuck_high}'s has come down."
                )
            changes.append(put_back(controls(claim), claim, cap, site, standing_w))
        except Exception as error:  # Whatever a vendor's library raises must not strand the rest.
            after, note = claim.saved[cap].get("value"), _reason(error, claim, cap)
            changes.append(
                Change(action="restore-failed", gpu=claim.gpu, control=cap, after=after, note=note)
            )
            if rise < 0:
                stuck_high = claim.gpu
        else:
            del claim.saved[cap]
            claim.values.pop(cap, None)
    entry.claims = [claim for claim in entry.claims if claim.saved]
    if journal:
        log(journal, entry, changes)
        if entry.claims:
            journal.write(entry)
        else:
            journal.remove(entry.id)
    if entry.claims:
        raise ControlError(_failure(changes, entry, journal))
    return changes


def _reason(error: Exception, claim: Claim, cap: Cap) -> str:
    if isinstance(error, ControlError):
        return str(error)
    return f"Cannot restore GPU {claim.gpu}'s {label(cap)}: {str(error).rstrip('.') or repr(error)}."


def _failure(changes: list[Change], entry: Entry, journal: Journal | None) -> str:
    lines = ["Not every setting was restored."]
    lines += [change.note or "" for change in changes if change.action == "restore-failed"]
    if journal:
        lines.append(f"The journal is kept in {journal.path_of(entry.id)}; `comppow restore` tries again.")
    return " ".join(lines)
