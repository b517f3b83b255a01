"""`comppow show`."""

import msgspec

from comppow.cli.options import AsJson, ItemId, StorePath
from comppow.cli.output import emit, say, say_failure, warn
from comppow.cli.recovery import recovered
from comppow.operations.browse.items import find_item, result_of
from comppow.present.job_failure import past_failure
from comppow.store.draft import to_json
from comppow.store.store import Store


def command(item: ItemId = "latest", store: StorePath = None, as_json: AsJson = False) -> None:
    """Print one item, or the whole job of a group's recordings.

    \b
    Example:
      comppow show latest --json
    """
    opened = recovered(Store(store))
    found = find_item(opened, item)
    if result := result_of(opened, found):
        say_failure(past_failure(result), as_json)
        emit(result, as_json)
    else:  # A later release's kind, which this one cannot word.
        warn(found.meta.warnings)
        say(msgspec.json.format(to_json(found.document()), indent=0 if as_json else 2).decode())
