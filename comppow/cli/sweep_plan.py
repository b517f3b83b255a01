"""`comppow sweep PLAN.toml`."""

from dataclasses import replace
from pathlib import Path

from typer import Context, Exit

from comppow.cli.output import emit, note, progress_bar, warn
from comppow.cli.recovery import recovered
from comppow.cluster.schedule.plan import Plan, read_plan
from comppow.core.errors import InputError
from comppow.operations.schedule.plans import run_plan
from comppow.present.schedule import failure
from comppow.store.store import Store

_ALLOWED = ("workload", "device", "python", "name", "store", "as_json")


def sweep_plan(
    context: Context,
    path: str,
    *,
    device: str | None,
    python: str | None,
    name: str | None,
    store: Path | None,
    as_json: bool,
) -> None:
    """Run a plan once. Exit with 1 if some tasks gave no result."""
    for option in context.command.params:
        if option.name not in _ALLOWED and context.params[option.name or ""] not in (option.default, (), []):
            raise InputError(
                f"A plan takes no {option.opts[0]}. Put what to measure, and the budget, in its file."
            )
    plan = overridden_plan(Path(path), device=device, python=python, name=name)
    ready = recovered(Store(store))
    with progress_bar() as progress:
        advice = run_plan(ready, plan, progress=progress)
    warn(advice.flags or ())
    for task in advice.failed_tasks or ():
        note(failure(task))
    emit(advice, as_json)
    if advice.failed_tasks:
        raise Exit(1)


def overridden_plan(path: Path, *, device: str | None, python: str | None, name: str | None) -> Plan:
    """A plan, with the options that the command line gave in place of its own."""
    plan = read_plan(path)
    if device and plan.slurm:
        raise InputError("Slurm chooses this plan's GPUs, so it takes no --device.")
    return replace(plan, devices=device or plan.devices, python=python or plan.python, name=name or plan.name)
