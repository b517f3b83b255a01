"""`comppow export`."""

import sys
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from comppow.cli.options import AsJson, ItemId, Output, StorePath
from comppow.cli.output import emit, note, warn
from comppow.cli.recovery import recovered
from comppow.core.results.export import Exported
from comppow.core.text import encodable
from comppow.operations.export.targets import TARGETS, Options, export_item
from comppow.store.store import Store


def command(
    to: Annotated[str, Option(metavar="TARGET", help="One of the targets above.")],
    item: ItemId = "latest",
    output: Output = None,
    workload: Annotated[
        str | None,
        Option(metavar="NAME", help="Whose setting, as NAME or 'NAME on MODEL'. Default: the mildest."),
    ] = None,
    vendor: Annotated[
        str | None, Option(metavar="NAME", help="amd or nvidia, where the data does not say.")
    ] = None,
    template: Annotated[
        str | None,
        Option(metavar="FLAGS", help="slurm: the site's own flags, as in '--gpu-power-cap={power_cap_w}'."),
    ] = None,
    image: Annotated[str | None, Option(metavar="NAME", help="kubernetes: the DaemonSet's image.")] = None,
    container: Annotated[
        str | None, Option(metavar="NAME", help="kubernetes-patch: the Job's container. Default: main.")
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="csv: the table. Default: the main one.")
    ] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    options = Options(
        workload=workload, vendor=vendor, template=template, image=image, container=container, table=table
    )
    export = export_item(recovered(Store(store)), item, to.lower(), options)
    result = Exported(id=export.id, target=to.lower(), warnings=export.warnings)
    if output:
        export.save(output)
        result = replace(result, output=encodable(str(output.absolute())))
    if as_json:
        emit(result if output else replace(result, text=export.text()), as_json)
        return
    warn(result.warnings)
    if output:
        note(f"Wrote {result.output}.")
    else:
        export.write(sys.stdout)


_TARGET_LINES = "\n".join(f"  {name:<18}{target.summary}" for name, target in TARGETS.items())
command.__doc__ = f"""Write an item for a scheduler or another tool. A sweep is recommended on first.

\b
Targets:
{_TARGET_LINES}

\b
Example:
  comppow export latest --to slurm
"""
