"""`comppow store`."""

import time
from typing import Annotated

from typer import Argument, Option, Typer

from comppow.cli.options import AsJson, ItemId, StorePath, quantity
from comppow.cli.output import emit
from comppow.cli.plain_help import PlainCommand
from comppow.core.moments import parse_moment
from comppow.core.units import parse_bytes
from comppow.operations import upkeep
from comppow.store.store import Store

Confirmed = Annotated[bool, Option("--yes", help="Remove them. Without this, they are only listed.")]

app = Typer(
    help="""Measure the store, and rename, remove or prune its items.

    \b
    Example:
      comppow store usage
    """
)


@app.command(cls=PlainCommand)
def usage(store: StorePath = None, as_json: AsJson = False) -> None:
    """Show what fills the store.

    \b
    Example:
      comppow store usage
    """
    emit(upkeep.store_usage(Store(store)), as_json)


@app.command(cls=PlainCommand)
def rename(
    item: ItemId,
    name: Annotated[str, Argument(metavar="NAME", help="The new name.")],
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Give an item a new name. Its ID stays.

    \b
    Example:
      comppow store rename latest baseline
    """
    emit(upkeep.rename_item(Store(store), item, name), as_json)


@app.command(cls=PlainCommand)
def remove(
    items: Annotated[list[str], Argument(metavar="ID...", help="IDs, names, or job:ID for a whole job.")],
    yes: Confirmed = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Remove items, unless one that stays needs them.

    \b
    Example:
      comppow store remove latest
    """
    emit(upkeep.remove_items(Store(store), items, confirmed=yes), as_json)


@app.command(cls=PlainCommand)
def prune(
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="An age such as 90d, or a date such as 2026-01-31.")
    ] = None,
    max_size: Annotated[
        int | None,
        quantity(parse_bytes, metavar="SIZE", help="Keep the newest items that fit in this, such as 500GB."),
    ] = None,
    yes: Confirmed = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Remove old items, except those that the rest need.

    \b
    Example:
      comppow store prune --older-than 90d
    """
    before_s = None if older_than is None else parse_moment(older_than, time.time())
    emit(upkeep.prune(Store(store), before_s=before_s, max_bytes=max_size, confirmed=yes), as_json)
