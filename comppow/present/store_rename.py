"""An item's new name."""

from collections.abc import Iterator

from comppow.core.results.store import Renamed
from comppow.present.blocks import Block, Lead


def present(result: Renamed) -> Iterator[Block]:
    """One line."""
    yield Lead(f"Renamed {', '.join(result.ids)} to {result.name}.")
