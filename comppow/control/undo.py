"""Putting back what a lease saved."""

from collections.abc import Callable
from functools import cache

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


def undo(entry: Entry, controls: Controls, site: Site, journal: Journal | None) -> list[Change]:
    """Restore each control on its own. Any that fail stay in the journal, and are raised together.

    The caller holds the journal's lock.
    """
    changes = []
    for claim in entry.claims:
        under_site = journal is not None and entry.owner.kind != "site"
        standing_w = journal.standing_w(claim.key) if journal and under_site else None
        for cap in list(claim.saved):
            try:
                changes.append(put_back(controls(claim), claim, cap, site, standing_w))
            except Exception as error:  # Whatever a vendor's library raises must not strand the rest.
                after = claim.saved[cap].get("value")
                note = _reason(error, claim, cap)
                changes.append(
                    Change(action="restore-failed", gpu=claim.gpu, control=cap, after=after, note=note)
                )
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
