"""Jobs that were taken from a node to the store."""

from collections.abc import Iterator

from comppow.core.results.site_status import Delivery
from comppow.core.text import counted
from comppow.present.blocks import Block, Lead, Note


def present(result: Delivery) -> Iterator[Block]:
    """How many arrived, and how many did not."""
    yield Lead(f"Delivered {counted(result.delivered, 'job')} to {result.store}.")
    if result.waiting:
        yield Note(f"Left to another process, which is still delivering: {counted(result.waiting, 'job')}.")
