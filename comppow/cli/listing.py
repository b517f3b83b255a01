"""`comppow list`."""

from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, StorePath
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.core.moments import parse_period
from comppow.operations.browse.listing import Filter, list_items
from comppow.store.store import Store


def command(
    kind: Annotated[str | None, Option(metavar="KIND", help="Only recording, profile, sweep...")] = None,
    last: Annotated[int | None, Option(metavar="N", min=1, help="Only the newest N.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Only from then on: 7d, or a date.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Only from before then.")] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="TEXT", help="Only names that hold this, or match it as in 'run-*'."),
    ] = None,
    user: Annotated[str | None, Option("--user", metavar="USER", help="Only this user's items.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """List what is stored, newest first.

    \b
    Example:
      comppow list --kind profile
    """
    since_s, until_s = parse_period(since, until)
    wanted = Filter(kind=kind, since_s=since_s, until_s=until_s, name=name, user=user)
    emit(list_items(recovered(Store(store)), wanted, last), as_json)
