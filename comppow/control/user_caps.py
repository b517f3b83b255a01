"""Setting a cap as root for a user, on a GPU of that user's own Slurm job.

Root keeps the earlier values in a backstop entry of its own, which the Epilog restores whatever the user does.
"""

import pwd
from contextlib import suppress

from comppow.control.changelog import log
from comppow.control.entry import UNITS, Claim, Entry, claim_for, socket_of
from comppow.control.journal import Journal
from comppow.control.limits import check_value, refusal, rivals
from comppow.control.liveness import lives
from comppow.control.site import Site
from comppow.control.undo import finder, put_back, undo
from comppow.core.errors import ControlError
from comppow.core.results.changes import Change
from comppow.core.setting import Cap
from comppow.core.site import Owner
from comppow.devices.interfaces import Control, Device

BACKSTOP_SUFFIX = ".backstop"


def set_for_user(device: Device, cap: Cap, value: int | None, uid: int, site: Site) -> Change:
    """Set one cap, or with None put back what it was. The caller's own lease may have passed on its lock."""
    journal, claim = Journal(), claim_for(device)
    with journal.locked(inherited=0):
        job = _job_on(claim, uid, journal)
        entry_id = f"slurm-{job.job_id}{BACKSTOP_SUFFIX}"
        entry = journal.own(entry_id) or Entry(id=entry_id, owner=job, claims=[], backstop=True)
        claim = entry.claim_on(claim.key) or claim
        control = device.open_control()
        try:
            if site.observe_only:
                raise refusal(claim.gpu, cap, value, "the site file says observe_only")
            _check_unheld(claim, cap, value, uid, journal)
            change = _write(entry, claim, cap, value, control, site, journal)
        except ControlError as error:
            log(journal, entry, [Change(action="refused", gpu=claim.gpu, control=cap, note=str(error))])
            raise
        log(journal, entry, [change])
        # A caller can let go of a lock that it passed on, so the Epilog may have run meanwhile.
        if [each.owner for each in _tenancies(claim, journal)] != [job]:
            undo(entry, finder(site, journal), site, journal)
            raise refusal(claim.gpu, cap, value, f"{job} has ended")
    return change


def _job_on(claim: Claim, uid: int, journal: Journal) -> Owner:
    """The user's running job that has all of this GPU to itself."""
    names = {str(uid)}
    with suppress(KeyError):
        names.add(pwd.getpwuid(uid).pw_name)
    tenancies = _tenancies(claim, journal)
    if len(tenancies) != 1 or tenancies[0].owner.user not in names or not lives(journal, tenancies[0]):
        raise ControlError(
            f"GPU {claim.gpu} ({claim.pci}) is not held by a running job of yours alone, so its caps stay. "
            "If it should be, `comppow site log` has what the Prolog found."
        )
    return tenancies[0].owner


def _tenancies(claim: Claim, journal: Journal) -> list[Entry]:
    socket = socket_of(claim.pci or "")
    return [each for each in journal.current() if each.owner.kind == "slurm-job" and each.claim_on(socket)]


def _check_unheld(claim: Claim, cap: Cap, value: int | None, uid: int, journal: Journal) -> None:
    """A lease of root's, such as the Prolog's, is not the user's to change."""
    for _, rival in rivals(journal, [claim]):
        filed = journal.read(rival.id)
        if filed and filed.uid == 0 != uid:
            raise refusal(claim.gpu, cap, value, f"it is held by {rival.owner}")


def _write(
    entry: Entry, claim: Claim, cap: Cap, value: int | None, control: Control, site: Site, journal: Journal
) -> Change:
    saved = claim.saved.get(cap) or control.save(cap)
    standing_w = journal.standing_w(claim.key) if cap == "power_cap_w" else None
    earlier = standing_w or saved["value"] or site.locked_clock_mhz
    if value is None or value == earlier:
        if cap not in claim.saved:
            return Change(action="skipped", gpu=claim.gpu, control=cap, note="It is already as it was.")
        change = put_back(control, claim, cap, site, standing_w)
        del claim.saved[cap]
        claim.values.pop(cap, None)
    else:
        check_value(claim, cap, value, control.range(cap), site, standing_w)
        if earlier and value > earlier:
            raise refusal(claim.gpu, cap, value, f"the job began under {earlier:g} {UNITS[cap]}")
        claim.saved[cap], claim.values[cap] = saved, value
        _keep(entry, claim, journal)
        change = Change(action="set", gpu=claim.gpu, control=cap, before=control.get(cap), after=value)
        control.set(cap, value)
    _keep(entry, claim, journal)
    return change


def _keep(entry: Entry, claim: Claim, journal: Journal) -> None:
    claims = [*(each for each in entry.claims if each.key != claim.key), claim]
    entry.claims = [each for each in claims if each.saved]
    if entry.claims:
        journal.write(entry)
    else:
        journal.remove(entry.id)
