"""`comppow list`."""

from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, StorePath
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.operations.browse.listing import list_items
from comppow.store.store import Store


def command(
    kind: Annotated[str | None, Option(metavar="KIND", help="Only recording, profile, sweep...")] = None,
    last: Annotated[int | None, Option(metavar="N", min=1, help="Only the newest N.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List what is stored, newest first.

    \b
    Example:
      comppow list --kind profile
    """
    emit(list_items(recovered(Store(store)), kind=kind, last=last), as_json)
