"""`comppow import`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from comppow.cli.options import AsJson, Name, StorePath, quantity
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.core.units import parse_seconds
from comppow.store.store import Store

ColumnMap = Annotated[
    list[str] | None,
    Option(
        "--map",
        metavar="ROLE=COLUMN",
        help="Name a column by title or number, as in power=P1 or time_ms=2. May be repeated.",
    ),
]
Interval = Annotated[
    float | None,
    quantity(
        parse_seconds, "--interval", metavar="TIME", help="The time between readings in a log without times."
    ),
]
Dates = Annotated[
    str | None,
    Option("--dates", metavar="ORDER", help="day-first or month-first, for dates like 01/02/2025."),
]
Gpus = Annotated[
    int | None,
    Option("--gpus", metavar="N", help="How many GPUs take turns in a log that does not name them."),
]
Offset = Annotated[
    float | None,
    quantity(
        partial(parse_seconds, signed=True),
        "--offset",
        metavar="TIME",
        help="What to add to the log's times to reach the kernels', such as -1h.",
    ),
]


def command(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Files, plain or compressed, or folders.")],
    columns: ColumnMap = None,
    interval: Interval = None,
    dates: Dates = None,
    gpus: Gpus = None,
    offset: Offset = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Read power logs, kernel traces or sweep tables. Files given together form one item.

    \b
    Example:
      comppow import nvidia-smi.csv kernels.csv
    """
    from comppow.core.results.recording import RecordingSummary
    from comppow.core.results.sweep import SweepSummary
    from comppow.operations.importing.files import import_files
    from comppow.store.results import get_result

    with progress_bar() as progress:
        item = import_files(
            recovered(Store(store)),
            files,
            name=name,
            columns=columns or (),
            interval_s=interval,
            dates=dates,
            gpus=gpus,
            offset_s=offset,
            progress=progress,
        )
    result = get_result(item, SweepSummary) if item.kind == "sweep" else get_result(item, RecordingSummary)
    emit(result, as_json)
