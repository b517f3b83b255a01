"""`comppow doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, Python, StorePath
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.core.errors import InputError
from comppow.devices.factory import open_node
from comppow.operations.doctor.examination import examine
from comppow.store.store import Store


def command(
    device: Annotated[
        str | None,
        Option(metavar="SPEC", help="sim, amd:0, nvidia:0,1... Default: every GPU, visible or not."),
    ] = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also save raw tables and versions, without serials or host names."),
    ] = None,
    validate: Annotated[
        bool,
        Option(
            "--validate", help="Run known loads on one idle GPU, and say whether its sensor can be trusted."
        ),
    ] = False,
    try_cap: Annotated[bool, Option("--try-cap", help="Also test a clock cap, and restore it.")] = False,
    python: Python = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Say what this node can read and set, why not, and what to do. Only --try-cap changes a setting.

    --validate takes under two minutes and needs PyTorch, but no root. It always saves a report, with
    its recording inside, and exits with 1 if a check fails.

    \b
    Examples:
      comppow doctor --report report.json
      comppow doctor --validate --device sim
    """
    if not validate and (try_cap or python):
        raise InputError("--try-cap and --python go with --validate. Add it.")
    opened = recovered(Store(store))
    if not validate:
        emit(examine(device=device, report=report), as_json)
        return
    from comppow.operations.doctor import validation

    node = open_node(device, single=True, python=python)
    with progress_bar() as progress:
        result = validation.validate(opened, node, report=report, try_cap=try_cap, progress=progress)
    emit(result, as_json)
    if result.validation and result.validation.verdict == "fail":
        raise SystemExit(1)
