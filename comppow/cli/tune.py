"""`comppow tune`."""

from comppow.cli.options import AsJson, DeviceSpec, JobCommand, MaxSlowdown, Name, StorePath
from comppow.cli.recovery import recovered
from comppow.cli.steering import finish, lead_or_follow
from comppow.core.units import parse_fraction
from comppow.store.store import Store


def command(
    job: JobCommand = None,
    max_slowdown: MaxSlowdown = "2%",
    device: DeviceSpec = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Run an unchanged job to its end: test clock caps on it, and keep the one that saves most within the budget.

    \b
    Example:
      comppow tune --max-slowdown 3% -- torchrun --nproc-per-node 8 train.py
    """
    from comppow.operations.tune import tune_job

    budget = parse_fraction(max_slowdown)
    if job:
        lead_or_follow(Store(store), job, device)
    outcome = tune_job(
        recovered(Store(store)),
        job or (),
        max_slowdown=budget,
        device=device,
        name=name,
    )
    finish(outcome, as_json)
