"""Undoing what dead owners left."""

from comppow.control.location import journal_path
from comppow.control.recovery import recover
from comppow.core.results.restore import Restoration


def restore_leases() -> Restoration:
    """Undo the leases whose owners are gone, and report on all."""
    outcomes = recover()
    clean = not any(outcome.unresolved for outcome in outcomes)
    return Restoration(journal=journal_path(), clean=clean, leases=outcomes)
