"""The error for an item whose files cannot be read."""

from pathlib import Path

from comppow.core.errors import StoreError


def damage(folder: Path, cause: str) -> StoreError:
    """The error that names a damaged item, the cause, and what to do."""
    return StoreError(
        f"Item {folder.name} is damaged ({cause}). "
        f"Restore the folder {folder}, or run `comppow store remove {folder.name}`."
    )
