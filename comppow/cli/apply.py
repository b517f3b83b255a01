"""`comppow apply`."""

import sys
from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, DeviceSpec, ItemId, JobCommand, Name, StorePath
from comppow.cli.output import after_job, emit, note
from comppow.cli.recovery import recovered
from comppow.cli.steering import lead_or_follow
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
    verify: Annotated[
        bool,
        Option("--verify", help="Prove the saving by a few pairs against the default, early in the run."),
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
    if job and not dry_run:
        lead_or_follow(Store(store), job, device)
    result = apply_item(
        recovered(Store(store)),
        item,
        job or (),
        tell=note,
        workload=workload,
        device=device,
        name=name,
        force=force,
        verify=verify,
        dry_run=dry_run,
    )
    if dry_run:
        emit(result, as_json)
        return
    after_job(result.exit_status or None, result.ran_s or None, as_json)
    emit(result, as_json)
    sys.exit(result.exit_status or (0 if result.restored else 2))
