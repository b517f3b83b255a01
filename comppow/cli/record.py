"""`comppow record`."""

import os
import sys
from contextlib import ExitStack
from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, DeviceSpec, JobCommand, Name, StorePath, quantity
from comppow.cli.output import progress_bar
from comppow.cli.recovery import recovered
from comppow.cli.steering import print_outcome
from comppow.core.progress import Progress
from comppow.core.units import parse_hz, parse_seconds
from comppow.operations.record.job import record_job
from comppow.store.store import Store


def command(
    job: JobCommand = None,
    duration: Annotated[
        float | None,
        quantity(parse_seconds, metavar="TIME", help="Record for this long. It needs no command."),
    ] = None,
    rate: Annotated[str, Option(metavar="HZ", help="Samples a second, up to 1kHz.")] = "100Hz",
    group: Annotated[
        str | None,
        Option(metavar="NAME", help="Recordings of a group show as one job. Default: Slurm's job ID."),
    ] = None,
    trace: Annotated[bool, Option("--trace", help="Capture a window of a PyTorch job's kernels.")] = False,
    trace_after: Annotated[
        float | None,
        quantity(
            parse_seconds, metavar="TIME", help="Trace this long after the start, not at the first steps."
        ),
    ] = None,
    device: DeviceSpec = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Sample every visible GPU while a command runs, and exit with its status.

    \b
    Examples:
      comppow record -- torchrun --nproc-per-node 8 train.py
      comppow record --duration 60s --rate 1kHz
    """
    target = Store(store)
    with ExitStack() as stack:
        outcome = record_job(
            target,
            job or (),
            device=device,
            name=name,
            group=group,
            rate_hz=parse_hz(rate),
            duration_s=duration,
            trace=trace,
            trace_after_s=trace_after,
            progress=_late_bar(stack),
        )
    try:
        print_outcome(outcome, as_json, ran_job=bool(job), whole=duration is None)
        sys.stdout.flush()
        if not outcome.warnings:
            recovered(target)  # Last, so that the job never waits for it.
    except (OSError, SystemExit):
        # Output may be on the disk that has filled. Python would try it again at exit, and change the status.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(outcome.status)


def _late_bar(stack: ExitStack) -> Progress:
    """A bar that appears at its first use, since the terminal is the job's until then."""
    bars: list[Progress] = []

    def update(activity: str, fraction: float | None) -> None:
        if not bars:
            bars.append(stack.enter_context(progress_bar()))
        bars[0](activity, fraction)

    return update
