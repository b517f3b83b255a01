"""`comppow stitch`."""

from comppow.cli.options import AsJson, ItemId, Name, StorePath
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.store.store import Store


def command(
    item: ItemId = "latest", name: Name = None, store: StorePath = None, as_json: AsJson = False
) -> None:
    """Recover each kernel's power from a recording that has both power and kernel times.

    The sensor's window is undone by least squares. What the data cannot identify is reported as
    unresolved, with the reason.

    \b
    Example:
      comppow import power.csv trace.json
      comppow stitch latest
    """
    from comppow.operations.profiles import stitch_item

    with progress_bar() as progress:
        profile = stitch_item(recovered(Store(store)), item, name=name, progress=progress)
    emit(profile, as_json)
