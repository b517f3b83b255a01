"""What `comppow restore` found."""

from collections.abc import Iterator

from comppow.core.results.restore import Restoration
from comppow.present.blocks import Block, Text
from comppow.present.changes import changes_table


def present(result: Restoration) -> Iterator[Block]:
    """Each lease that is in order. The command prints the others as errors."""
    for lease in result.leases:
        if not lease.unresolved:
            yield Text(lease.message)
        if lease.changes:
            yield changes_table(lease.changes)
    if not result.leases:
        yield Text("Nothing to restore.")
