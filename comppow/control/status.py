"""The leases on this node, for those who only look."""

from dataclasses import dataclass

from comppow.control.journal import Journal
from comppow.control.liveness import beats
from comppow.core.setting import Setting
from comppow.core.site import Owner


@dataclass(frozen=True, kw_only=True)
class ActiveLease:
    id: str
    owner: Owner
    since_ns: int
    settings: dict[str, Setting]
    """By GPU index. A lease that changes many times a second may be ten seconds ahead of this."""
    abandoned: bool
    """Its process has died, and it is not yet restored."""


def active_leases() -> list[ActiveLease]:
    """It needs no privilege, touches no GPU and never asks Slurm."""
    journal = Journal()
    return [
        ActiveLease(
            id=entry.id,
            owner=entry.owner,
            since_ns=entry.since_ns,
            settings={
                claim.gpu: Setting(
                    clock_mhz=claim.values.get("clock_mhz"), power_cap_w=claim.values.get("power_cap_w")
                )
                for claim in entry.claims
            },
            abandoned=entry.owner.kind == "process" and not beats(journal.pulse_of(entry.id)),
        )
        for entry in journal.current()
        if entry.writes
    ]
