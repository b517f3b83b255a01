"""`comppow stages`."""

from typing import Annotated

from typer import Argument, Option

from comppow.cli.options import AsJson, MaxSlowdown, Name, Python, StorePath, quantity
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.cli.steering import finish
from comppow.core.units import parse_fraction, parse_seconds, parse_watts
from comppow.store.store import Store


def command(
    words: Annotated[
        list[str],
        Argument(
            metavar="[TRACE_ID] SWEEP_ID... | STAGES_ID -- COMMAND...",
            help="Without a trace, each swept workload is a stage. With a command, apply stored stage clocks to it.",
        ),
    ],
    max_slowdown: MaxSlowdown = "2%",
    switch_time: Annotated[
        float | None, quantity(parse_seconds, metavar="TIME", help="How long a clock takes to change.")
    ] = None,
    leakage: Annotated[
        float | None,
        quantity(
            parse_watts,
            metavar="WATTS",
            help="Per degree C. 0 leaves temperature out. Default: 0.1% of power.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        Option(metavar="SPEC", help="The GPU on which to time switches, or those that run the command."),
    ] = None,
    python: Python = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Choose a clock for each stage of an iteration, or apply those clocks at a job's marks.

    A research method that has never run on a GPU. On the simulator it saves about as much as the best single
    cap, and often a little less. Try `comppow advise` first.

    \b
    Examples:
      comppow stages my-trace my-gemm my-all-gather --switch-time 1ms --name my-stages
      comppow stages my-stages -- torchrun --nproc-per-node 8 train.py
    """
    source = recovered(Store(store))
    first, *job = words
    if job and source.get(first).kind == "stages":
        from comppow.operations.stages.job import run_with_stage_clocks

        finish(run_with_stage_clocks(source, first, job, device=device, name=name), as_json)
    from comppow.operations.stages.planning import plan_stage_clocks

    with progress_bar() as progress:
        plan = plan_stage_clocks(
            source,
            words,
            max_slowdown=parse_fraction(max_slowdown),
            switch_s=switch_time,
            device=device,
            python=python,
            leakage_w_per_c=leakage,
            name=name,
            progress=progress,
        )
    emit(plan, as_json)
