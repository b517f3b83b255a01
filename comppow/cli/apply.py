"""`comppow apply`."""

import sys
from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, DeviceSpec, ItemId, JobCommand, Name, StorePath
from comppow.cli.output import emit, note
from comppow.cli.recovery import recovered
from comppow.operations.apply.holding import apply_item
from comppow.store.store import Store


def command(
    item: ItemId,
    job: JobCommand = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print each change. Make none, and run nothing.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Accept advice for another GPU model, or from simulated data.")
    ] = False,
    workload: Annotated[
        str | None, Option(metavar="NAME", help="Whose setting, of several. Default: the mildest.")
    ] = None,
    device: DeviceSpec = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Hold a recommendation while a command runs, record the run, and exit with its status.

    \b
    Example:
      comppow apply latest -- torchrun --nproc-per-node 8 train.py
    """
    document = apply_item(
        recovered(Store(store)),
        item,
        job or (),
        warn=lambda text: note(f"Warning: {text}"),
        workload=workload,
        device=device,
        name=name,
        force=force,
        dry_run=dry_run,
    )
    if dry_run:
        emit(document, as_json)
        return
    print(flush=True)  # The job may have left its last line open.
    emit(document, as_json)
    sys.exit(document["exit_status"] or (0 if document["restored"] else 2))
