"""Recovering cut recordings on the way to a command's own work."""

from comppow.cli.output import note, progress_bar
from comppow.store.spool.folders import spool_folders
from comppow.store.store import Store


def recovered(store: Store) -> Store:
    """The store, once each spool that a dead process left has become an item."""
    if spool_folders(store.path):
        from comppow.operations.record.spools import recover

        with progress_bar() as progress:
            notes = recover(store, progress)
        for text in notes:
            note(f"Warning: {text}")
    return store
