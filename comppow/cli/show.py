"""`comppow show`."""

from comppow.cli.options import AsJson, ItemId, StorePath
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.operations.browse.items import find_item, result_of
from comppow.store.store import Store


def command(item: ItemId = "latest", store: StorePath = None, as_json: AsJson = False) -> None:
    """Print one item, or the whole job of a group's recordings.

    \b
    Example:
      comppow show latest --json
    """
    opened = recovered(Store(store))
    found = find_item(opened, item)
    emit(result_of(opened, found) or found.document(), as_json)
