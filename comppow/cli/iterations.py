"""`comppow iterations`."""

from comppow.cli.options import AsJson, ItemId, StorePath
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.store.store import Store


def command(item: ItemId = "latest", store: StorePath = None, as_json: AsJson = False) -> None:
    """Find a recording's iterations from its marks, kernels or power, and give the energy of each.

    \b
    Example:
      comppow iterations my-job --json
    """
    from comppow.operations.iterations import recording_iterations

    source = recovered(Store(store))
    with progress_bar() as progress:
        result = recording_iterations(source, item, progress)
    emit(result, as_json)
