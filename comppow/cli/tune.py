"""`comppow tune`."""

from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, DeviceSpec, JobCommand, MaxSlowdown, Name, StorePath
from comppow.cli.recovery import recovered
from comppow.cli.steering import finish, lead_or_follow
from comppow.core.errors import InputError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN
from comppow.core.units import parse_fraction, parse_watts
from comppow.store.store import Store

PowerCeiling = Annotated[
    str | None,
    Option(
        "--power-ceiling",
        metavar="WATTS",
        help="Tune for speed instead: share these watts among the job's GPUs on each node, by power caps.",
    ),
]


def command(
    job: JobCommand = None,
    max_slowdown: MaxSlowdown = "2%",
    device: DeviceSpec = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
    power_ceiling: PowerCeiling = None,
) -> None:
    """Run an unchanged job to its end: test clock caps on it, and keep the one that saves most within the budget.

    \b
    Examples:
      comppow tune --max-slowdown 3% -- torchrun --nproc-per-node 8 train.py
      comppow tune --power-ceiling 4800W -- torchrun --nproc-per-node 8 train.py
    """
    from comppow.operations.tune.ceiling import balance_job
    from comppow.operations.tune.clock import tune_job

    budget = parse_fraction(max_slowdown)
    ceiling_w = None if power_ceiling is None else parse_watts(power_ceiling)
    if ceiling_w is not None and budget != DEFAULT_MAX_SLOWDOWN:
        raise InputError("--power-ceiling tunes for speed, and so has no use for --max-slowdown. Drop one.")
    if job:
        lead_or_follow(Store(store), job, device)
    kept = recovered(Store(store))
    if ceiling_w is None:
        outcome = tune_job(kept, job or (), max_slowdown=budget, device=device, name=name)
    else:
        outcome = balance_job(kept, job or (), ceiling_w, device=device, name=name)
    finish(outcome, as_json)
