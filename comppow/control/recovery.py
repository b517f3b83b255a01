"""Ending leases whose owners are gone."""

import os
import pwd
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

from comppow.control.changelog import log
from comppow.control.entry import Entry, boot_id, name_gpus
from comppow.control.journal import Filed, Journal
from comppow.control.liveness import beats, lives
from comppow.control.site import Site
from comppow.control.undo import finder, undo
from comppow.control.watcher import watcher_command
from comppow.core.errors import ControlError
from comppow.core.results.changes import Change
from comppow.core.results.restore import Outcome

DELEGATE_TIMEOUT_S = 60


def recover() -> list[Outcome]:
    """Undo what this user may of the leases whose owners are gone, and report on all."""
    journal = Journal()
    return _settle_each(journal, journal.all())


def clear_up(sockets: Collection[str] = ()) -> list[Outcome]:
    """Undo what dead processes left, and what ended jobs left on `sockets`. Reports what it tried to restore.

    Other jobs are passed over, since asking after one can cost a query of Slurm's controller.
    """
    journal = Journal()
    chosen = [
        filed
        for filed in journal.all()
        if filed.entry and (filed.entry.owner.kind == "process" or filed.entry.is_on(sockets))
    ]
    return [each for each in _settle_each(journal, chosen) if each.state in ("restored", "failed")]


def _settle_each(journal: Journal, entries: Sequence[Filed]) -> list[Outcome]:
    outcomes = (settle(journal, filed) for filed in entries)
    return [outcome for outcome in outcomes if outcome]


def settle(journal: Journal, filed: Filed) -> Outcome | None:
    """End one lease if its owner is gone. None where there is nothing to tell."""
    entry = filed.entry
    permitted = os.geteuid() in (0, filed.uid)
    if entry is None:
        state: Literal["failed", "left"] = "failed" if filed.uid == os.geteuid() else "left"
        return Outcome(filed.id, state, f"{filed.problem} Check the GPUs' caps, then delete it.")
    if entry.boot_id != boot_id():
        return _expire(journal, entry) if permitted and entry.host == os.uname().nodename else None
    # Only those who could end a job's lease ask Slurm about the job.
    if (entry.owner.kind != "process" and not permitted) or lives(journal, entry):
        return Outcome(entry.id, "held", f"Left {_gpus(entry)} to {entry.owner}.") if entry.writes else None
    if not permitted:
        message = f"{entry.owner} left {_gpus(entry)} changed. That user or root can run `comppow restore`."
        return Outcome(entry.id, "left", message[0].upper() + message[1:])
    if filed.uid != os.geteuid():
        return _delegate(journal, entry, filed.uid)
    return _restore(journal, entry)


def _restore(journal: Journal, seen: Entry) -> Outcome | None:
    with journal.locked():
        # Meanwhile the watcher may have ended it, or a new owner may have finished taking it.
        entry = journal.own(seen.id)
        if entry is None or entry.since_ns != seen.since_ns or beats(journal.pulse_of(entry.id)):
            return None
        site = Site.load_or_empty()
        try:
            changes = undo(entry, finder(site, journal), site, journal)
        except ControlError as error:
            return Outcome(entry.id, "failed", str(error))
    return Outcome(seen.id, "restored", _restored(seen), tuple(changes)) if changes else None


def _delegate(journal: Journal, entry: Entry, uid: int) -> Outcome:
    """Root does not act on a file that a user wrote. It restores as that user, with that user's rights."""
    with suppress(OSError, KeyError, subprocess.TimeoutExpired):
        account = pwd.getpwuid(uid)
        passed = ("COMPPOW_", "PYTHONPATH", "ROCM_PATH", "LD_LIBRARY_PATH", "PATH")
        subprocess.run(
            watcher_command(entry.id),
            user=uid,
            group=account.pw_gid,
            extra_groups=os.getgrouplist(account.pw_name, account.pw_gid),
            env={name: value for name, value in os.environ.items() if name.startswith(passed)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=DELEGATE_TIMEOUT_S,
            check=False,
        )
    if journal.read(entry.id) is None:
        return Outcome(entry.id, "restored", _restored(entry))
    message = (
        f"What {entry.owner} left on {_gpus(entry)} could not be restored with that user's rights. "
        f"The earlier values are kept in {journal.path_of(entry.id)}."
    )
    return Outcome(entry.id, "failed", message)


def _expire(journal: Journal, entry: Entry) -> Outcome | None:
    """A reboot has reset the caps, and the site may have set others since."""
    with journal.locked():
        filed = journal.read(entry.id)
        if filed is None or filed.entry != entry:
            return None
        journal.remove(entry.id)
        log(journal, entry, [Change(action="expired", note="the node has rebooted")])
    return Outcome(entry.id, "expired", f"Dropped a lease of {entry.owner} from before the last reboot.")


def _restored(entry: Entry) -> str:
    return f"Restored {_gpus(entry)}, which {entry.owner} had left changed."


def _gpus(entry: Entry) -> str:
    return name_gpus([claim.gpu for claim in entry.claims])
