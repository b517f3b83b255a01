"""`comppow show`."""

import shlex

from comppow.cli.options import AsJson, ItemId, StorePath
from comppow.cli.output import emit, say
from comppow.cli.recovery import recovered
from comppow.operations.browse.items import show_item
from comppow.store.store import Store


def command(item: ItemId = "latest", store: StorePath = None, as_json: AsJson = False) -> None:
    """Print one item, or the whole job of a group's recordings.

    \b
    Example:
      comppow show latest --json
    """
    document = show_item(recovered(Store(store)), item)
    emit(document, as_json)
    if "job" in document and not as_json:
        say(f"\nThis is one part of a job. `comppow show {shlex.quote(document['job'])}` gives the whole.")
