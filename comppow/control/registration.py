"""A lease's presence on its node: its entry in the journal, its pulse, its watcher and its log."""

import time
from collections.abc import Sequence

from comppow.control.changelog import log
from comppow.control.entry import Claim, Entry
from comppow.control.journal import Journal
from comppow.control.limits import rivals
from comppow.control.liveness import Pulse, lives
from comppow.control.recovery import settle
from comppow.control.watcher import Watcher
from comppow.core.results.changes import Change

LOGGED_IN_FULL = 200
"""After this many changes, as with a clock for each stage, a lease logs one in each LOG_PERIOD_S."""
LOG_PERIOD_S = 10.0


class Tenure:
    def __init__(self, journal: Journal, entry: Entry) -> None:
        self._journal = journal
        self._entry = entry
        self._pulse: Pulse | None = None
        self._watcher: Watcher | None = None
        self._logged = self._unlogged = 0
        self._logged_at = 0.0
        self.begun = False

    def begin(self) -> tuple[Claim, str] | None:
        """Claim all the GPUs if that is not yet done, or return one that cannot be claimed, and why."""
        if not self.begun and (refused := self._claim()):
            return refused
        if self._entry.owner.kind == "process":
            self._watcher = self._watcher or Watcher(self._journal, self._entry.id)
            self._watcher.wait_until_ready()
        return None

    def note(self, changes: Sequence[Change]) -> None:
        """Log one change of setting, and keep the entry's values current for those who list leases."""
        now = time.monotonic()
        if self._logged >= LOGGED_IN_FULL and now - self._logged_at < LOG_PERIOD_S:
            self._unlogged += 1
            return
        self.flush()
        log(self._journal, self._entry, changes)
        self._journal.write(self._entry)
        self._logged, self._logged_at = self._logged + 1, now

    def flush(self) -> None:
        if self._unlogged:
            note = f"{self._unlogged:,} more changes, too frequent to list"
            log(self._journal, self._entry, [Change(action="set", note=note)])
            self._unlogged = 0

    def end(self) -> None:
        """Stop the pulse. The watcher then restores whatever the holder did not."""
        pulse, self._pulse = self._pulse, None
        if pulse:
            pulse.stop()
        if self._watcher:
            self._watcher.join()

    def _claim(self) -> tuple[Claim, str] | None:
        journal, entry = self._journal, self._entry
        if cause := journal.obstacle():
            return entry.claims[0], cause
        for lease_id in {rival.id for _, rival in rivals(journal, entry.claims)}:
            if filed := journal.read(lease_id):
                settle(journal, filed)
        with journal.locked():
            if taken := rivals(journal, entry.claims):
                claim, rival = taken[0]
                if lives(journal, rival):
                    return claim, f"it is held by {rival.owner}. Wait for that to end, or use other GPUs"
                return claim, f"what {rival.owner} left on it is not restored. `comppow restore` says why"
            journal.write(entry)
            if entry.owner.kind == "process":
                try:
                    self._pulse = Pulse(journal.pulse_of(entry.id))
                except OSError as error:
                    journal.remove(entry.id)
                    raise journal.unwritable(error) from error
            self.begun = True
        return None
