"""`comppow schedule`."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from comppow.cli.options import AsJson, StorePath
from comppow.cli.output import emit, note
from comppow.operations.schedule.status import present_gpus, schedule_status
from comppow.store.store import Store


def command(
    plans: Annotated[
        list[Path] | None, Argument(metavar="[PLAN.toml...]", help="Plans, or folders of them, to run.")
    ] = None,
    only_list: Annotated[
        bool, Option("--list", help="Check the plans and list their next runs; run nothing.")
    ] = False,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Run plans on their cron lines until ended. Without plans, list next runs and history.

    \b
    Example:
      comppow schedule profiles/nightly.toml --list
    """
    if not plans:
        emit(schedule_status(Store(store), present=present_gpus()), as_json)
        return
    from comppow.operations.schedule.scheduler import preview_plans, run_schedule

    if only_list:
        emit(preview_plans(Store(store), plans), as_json)
    else:
        run_schedule(Store(store), plans, ready=partial(emit, as_json=as_json), log=_log)


def _log(text: str) -> None:
    note(f"{datetime.now():%F %T} {text}")
