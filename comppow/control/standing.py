"""Standing limits: power caps that the site holds under every other lease."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from comppow.control.approved import open_control
from comppow.control.changelog import log
from comppow.control.entry import STANDING_ID, Claim, Entry, claim_for, user_name
from comppow.control.journal import Journal
from comppow.control.limits import refusal, rivals
from comppow.control.site import Site
from comppow.control.undo import finder, undo
from comppow.core.errors import ComppowError, ControlError
from comppow.core.results.changes import Change
from comppow.core.setting import Cap
from comppow.core.site import NodePolicy, Owner
from comppow.core.text import counted
from comppow.devices.interfaces import Control, Device

CAP: Cap = "power_cap_w"


@dataclass(frozen=True)
class _Step:
    claim: Claim
    control: Control
    before: float
    after: float

    def change(self, *, observed: bool) -> Change:
        return Change(
            action="would-set" if observed else "set",
            gpu=self.claim.gpu,
            control=CAP,
            before=self.before,
            after=self.after,
            note="standing limit",
        )


def enforce(devices: Sequence[Device], site: Site, policy: NodePolicy, *, observe: bool) -> list[Change]:
    """Bring every GPU of the node within its standing cap, or none. Harmless to repeat, also under jobs."""
    journal = Journal()
    with journal.locked():
        earlier = journal.own(STANDING_ID)
        steps = [
            _plan(claim_for(device), open_control(device, site, journal), cap, earlier, journal)
            for device, cap in zip(devices, _shares(policy, len(devices)), strict=True)
        ]
        entry = Entry(
            id=STANDING_ID, owner=Owner(kind="site", user=user_name()), claims=[s.claim for s in steps]
        )
        # Caps go down before others go up, so that their sum never passes the ceiling.
        moves = sorted((s for s in steps if s.after != s.before), key=lambda step: step.after - step.before)
        if not observe:
            _commit(entry, moves, earlier, journal)
        changes = [step.change(observed=observe) for step in moves]
        log(journal, entry, changes)
    return changes


def lift(site: Site, *, observe: bool) -> list[Change]:
    """End the standing limits, if any are held."""
    journal = Journal()
    if journal.own(STANDING_ID) is None:
        return []
    with journal.locked():
        entry = journal.own(STANDING_ID)
        if entry is None:
            return []
        if observe:
            changes = [_would_lift(claim) for claim in entry.claims]
            log(journal, entry, changes)
            return changes
        for claim, rival in rivals(journal, entry.claims):
            if _under(rival, claim):
                raise ControlError(
                    f"The standing power cap of GPU {claim.gpu} stays while {rival.owner} holds a power cap on it. "
                    "Run this again when that has ended."
                )
        return undo(entry, finder(site, journal), site, journal)


def _would_lift(claim: Claim) -> Change:
    before, after = claim.values.get(CAP), claim.saved[CAP]["value"]
    return Change(action="would-set", gpu=claim.gpu, control=CAP, before=before, after=after)


def _shares(policy: NodePolicy, count: int) -> list[int]:
    if len(policy.power_caps_w) != count:
        raise ControlError(
            f"The site file gives this node {counted(len(policy.power_caps_w), 'power cap')}, and it has "
            f"{counted(count, 'GPU')}. Mend its table under [nodes], or see `comppow doctor`."
        )
    return [math.floor(cap) for cap in policy.power_caps_w]


def _plan(claim: Claim, control: Control, cap_w: float, earlier: Entry | None, journal: Journal) -> _Step:
    now = control.save(CAP)
    if now["value"] is None:
        raise refusal(claim.gpu, CAP, cap_w, "it does not report one")
    above = [rival for _, rival in rivals(journal, [claim])] + [
        each for each in journal.current() if each.backstop
    ]
    job = next(filter(None, (_under(entry, claim) for entry in above)), None)
    previous = earlier.claim_on(claim.key) if earlier else None
    bottom = previous or job
    claim.saved[CAP] = bottom.saved[CAP] if bottom else now
    # A lower cap from before, or a running job's, already meets the ceiling.
    standing_w = claim.values[CAP] = min(cap_w, claim.saved[CAP].get("value") or cap_w)
    after = min(standing_w, now["value"]) if job else standing_w
    if after != now["value"]:
        allowed = control.range(CAP)
        if cause := control.obstacle(CAP):
            raise refusal(claim.gpu, CAP, after, cause)
        if after < max(allowed.low, 1):
            raise refusal(claim.gpu, CAP, after, f"its range is {allowed.low:g} to {allowed.high:g} W")
    return _Step(claim, control, now["value"], after)


def _under(rival: Entry, claim: Claim) -> Claim | None:
    held = rival.claim_on(claim.key)
    return held if held and CAP in held.saved else None


def _commit(entry: Entry, moves: Sequence[_Step], earlier: Entry | None, journal: Journal) -> None:
    if earlier:
        entry.since_ns = earlier.since_ns
    journal.write(entry)
    for done, step in enumerate(moves):
        try:
            step.control.set(CAP, step.after)
        except ComppowError as error:
            log(journal, entry, [Change(action="refused", gpu=step.claim.gpu, control=CAP, note=str(error))])
            # If a cap cannot be taken back, the new entry stays: it has all that undoes it.
            with suppress(ComppowError):
                for made in reversed(moves[: done + 1]):
                    if made.control.get(CAP) != made.before:
                        made.control.set(CAP, made.before)
                if earlier:
                    journal.write(earlier)
                else:
                    journal.remove(entry.id)
            raise
