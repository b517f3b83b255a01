"""`comppow report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, ItemId, StorePath
from comppow.cli.output import emit, say
from comppow.cli.recovery import recovered
from comppow.core.results.export import Report
from comppow.core.text import encodable
from comppow.store.store import Store


def command(
    item: ItemId = "latest",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: comppow-ID.html.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Write an item as one HTML file, with the dashboard's charts. It needs no server or network.

    \b
    Example:
      comppow report latest --output report.html
    """
    from comppow.operations.export.targets import Export
    from comppow.web.report import report

    opened = recovered(Store(store))
    item_id = opened.get(item).id
    text = report(opened, item_id)
    path = output or Path(f"comppow-{item_id}.html")
    Export(item_id, path.name, lambda file: file.write(text)).save(path)
    if as_json:
        emit(Report(id=item_id, path=encodable(str(path))), as_json)
    else:
        say(f"Wrote {path}.")
