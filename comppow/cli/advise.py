"""`comppow advise`."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Argument, Context, Option

from comppow.cli import goal_options as goal
from comppow.cli.importing import ColumnMap, Dates, Gpus, Interval, Offset
from comppow.cli.options import AsJson, DeviceSpec, Name, StorePath, quantity
from comppow.cli.output import after_job, emit, note, progress_bar
from comppow.cli.recovery import recovered
from comppow.cli.steering import lead_or_follow
from comppow.core.errors import InputError, StoreError
from comppow.core.results.advice import Advice
from comppow.core.units import parse_seconds
from comppow.store.results import get_result
from comppow.store.store import Store

_FOR_JOBS = ("metric", "env", "knobs", "server", "ready", "duration", "max_time", "keep_running", "device")


def command(
    context: Context,
    subject: Annotated[
        list[str] | None,
        Argument(
            metavar="-- COMMAND... | FILE... | ID", help="A job to measure, its logs, or a stored item."
        ),
    ] = None,
    max_slowdown: goal.MaxSlowdown = None,
    objective: goal.Objective = "energy",
    deadline: goal.Deadline = None,
    max_energy: goal.MaxEnergy = None,
    limits: goal.Limits = None,
    host_power: goal.HostPower = None,
    price: goal.Price = None,
    gpu_hour_price: goal.GpuHourPrice = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME=REGEX", help="A number in the job's output: steps, tokens, or one to limit."),
    ] = None,
    env: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B", help="Values of a variable to try. Each takes a relaunch."),
    ] = None,
    knobs: Annotated[
        str | None, Option(metavar="LIST", help="Any of clock,power,cus. Default: the caps that can be set.")
    ] = None,
    server: Annotated[
        str | None, Option(metavar="CMD", help="A server to keep up. The command after -- is then its load.")
    ] = None,
    ready: Annotated[str | None, Option(metavar="URL", help="What answers once the server is ready.")] = None,
    duration: Annotated[
        float | None,
        quantity(parse_seconds, metavar="TIME", help="The shortest block of steps. Default: 3s."),
    ] = None,
    max_time: Annotated[
        float | None,
        quantity(
            parse_seconds,
            metavar="TIME",
            help="Stop measuring after this long, loading included. Default: 30m.",
        ),
    ] = None,
    keep_running: Annotated[
        bool, Option("--keep-running", help="Let the job run to its end, in place of stopping it.")
    ] = False,
    attach: Annotated[
        bool, Option("--attach", help="Test on a job that is already running here, and leave it running.")
    ] = False,
    log: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --attach, the job's output. Default: steps from power."),
    ] = None,
    device: DeviceSpec = None,
    columns: ColumnMap = None,
    interval: Interval = None,
    dates: Dates = None,
    gpus: Gpus = None,
    offset: Offset = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """From a job or its logs to what to do. A job after -- is stopped once it has been measured.

    --attach, --keep-running and `comppow tune` test in the same way, and do not stop the job.

    \b
    Example:
      comppow advise -- torchrun --nproc-per-node 8 train.py
      comppow advise --attach --log slurm-123.out
      comppow advise amd-smi.csv
    """
    aim = goal.read_goal(
        max_slowdown=max_slowdown,
        objective=objective,
        deadline=deadline,
        max_energy=max_energy,
        limits=limits,
        host_power=host_power,
        price=price,
        gpu_hour_price=gpu_hour_price,
    )
    words, typed, target = subject or [], context.obj or (), recovered(Store(store))
    if attach or log or _is_job(words, typed):
        from comppow.collect.sweep.candidates import parse_knobs
        from comppow.operations.advise.job import advise_job
        from comppow.operations.advise.request import DEFAULT_MAX_TIME_S, DEFAULT_WINDOW_S, JobRequest

        request = JobRequest(
            command=words,
            goal=aim,
            metrics=metric or (),
            env=env or (),
            knobs=None if knobs is None else parse_knobs(knobs),
            server=server,
            ready=ready,
            window_s=DEFAULT_WINDOW_S if duration is None else duration,
            max_time_s=DEFAULT_MAX_TIME_S if max_time is None else max_time,
            keep_running=keep_running,
            attach=attach,
            log=log,
            typed=typed,
        )
        request.check()
        lead_or_follow(target, request.subject, device)
        advice, status = advise_job(
            target, request, tell=lambda text: note(f"comppow: {text}"), device=device, name=name
        )
        # The status is also comppow's own after Ctrl-C, or where a cap could not be restored.
        ran_on = keep_running and advice.restored
        after_job(status if advice.exit_status or ran_on else None, None, as_json)
        emit(msgspec.structs.replace(advice, exit_status=status), as_json)
        sys.exit(status)

    from comppow.operations.advise.recorded import advise_files, advise_item

    if given := next((each for each in _FOR_JOBS if context.params[each]), None):
        raise InputError(
            f"--{given.replace('_', '-')} is for a job, which goes after --: `advise ... -- COMMAND`."
        )
    if _is_stored(words, target):
        item = advise_item(target, words[0], aim, name=name)
    else:
        with progress_bar() as progress:
            item = advise_files(
                target,
                list(map(Path, words)),
                aim,
                name=name,
                progress=progress,
                columns=columns or (),
                interval_s=interval,
                dates=dates,
                gpus=gpus,
                offset_s=offset,
            )
    emit(get_result(item, Advice), as_json)


def _is_job(words: Sequence[str], typed: Sequence[str]) -> bool:
    """Only what follows `--` is ever run."""
    if not words:
        raise InputError(
            "There is nothing to advise on. Give a job, as in `comppow advise -- python train.py`, "
            "or a power log, a trace, a sweep table or an ID."
        )
    if "--" in typed and len(words) > len(typed) - typed.index("--") - 1:
        raise InputError(f"Give either files or a command after --, not both: {words[0]!r} comes before it.")
    return "--" in typed


def _is_stored(words: Sequence[str], store: Store) -> bool:
    """A file wins over an item of the same name."""
    first = words[0]
    if os.path.lexists(first) or os.sep in first:
        return False
    try:
        store.get(first)
    except StoreError as error:
        if shutil.which(first):
            raise InputError(
                f"To run {first!r}, put it after --: `comppow advise -- {first} ...`."
            ) from error
        if "." not in first:
            raise
        return False
    return len(words) == 1
