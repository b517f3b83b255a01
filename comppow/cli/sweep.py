"""`comppow sweep`."""

from typing import Annotated

from typer import Argument, Context, Option

from comppow.cli import goal_options as goal
from comppow.cli.options import AsJson, DeviceSpec, Name, Python, StorePath, quantity
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.collect.sweep.candidates import parse_knobs
from comppow.core.errors import InputError
from comppow.core.units import parse_seconds
from comppow.operations.sweep.running import Method, replay_table, sweep_workload
from comppow.store.store import Store


def command(
    context: Context,
    workload: Annotated[
        str | None,
        Argument(
            metavar="[WORKLOAD | PLAN.toml]",
            help="gemm:MxNxK, all-gather:SIZE, py:module:function, A+B or a plan.",
        ),
    ] = None,
    replay: Annotated[
        str | None, Option(metavar="TABLE", help="Take measurements from a file or a stored sweep.")
    ] = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="ID", help="Sweep a recording's top kernels, or a shortlist of tiles."),
    ] = None,
    knobs: Annotated[
        str | None, Option(metavar="LIST", help="Any of clock,power,cus. Default: all that apply.")
    ] = None,
    max_points: Annotated[
        int | None, Option(metavar="N", min=1, help="Settings to try, the baseline included.")
    ] = None,
    grid: Annotated[bool, Option("--grid", help="Measure a whole grid, in place of a search.")] = False,
    duration: Annotated[
        float | None, quantity(parse_seconds, metavar="TIME", help="The time for one reading. Default: 3s.")
    ] = None,
    max_slowdown: goal.MaxSlowdown = None,
    objective: goal.Objective = "energy",
    deadline: goal.Deadline = None,
    max_energy: goal.MaxEnergy = None,
    limits: goal.Limits = None,
    host_power: goal.HostPower = None,
    price: goal.Price = None,
    gpu_hour_price: goal.GpuHourPrice = None,
    critical: goal.Critical = None,
    device: DeviceSpec = None,
    python: Python = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Measure a few settings, and recommend the best. Run it again to resume a sweep that was stopped.

    For a whole job, `comppow sweep -- COMMAND` is `comppow advise -- COMMAND`.

    \b
    Example:
      comppow sweep all-gather:4GB --device sim --max-slowdown 2%
    """
    if workload and workload.lower().endswith(".toml"):
        from comppow.cli.sweep_plan import sweep_plan

        sweep_plan(context, workload, device=device, python=python, name=name, store=store, as_json=as_json)
        return
    method = Method(
        goal=goal.read_goal(
            max_slowdown=max_slowdown,
            objective=objective,
            deadline=deadline,
            max_energy=max_energy,
            limits=limits,
            host_power=host_power,
            price=price,
            gpu_hour_price=gpu_hour_price,
        ),
        knobs=None if knobs is None else parse_knobs(knobs),
        max_points=max_points,
        grid=grid,
        duration_s=duration,
        critical=critical,
    )
    if grid and max_points:
        raise InputError("--grid measures everything, so it takes no --max-points.")
    if replay and (source or knobs or duration):
        raise InputError(
            "--replay takes its settings and readings from the table: drop --from, --knobs and --duration."
        )
    opened = recovered(Store(store))
    with progress_bar() as progress:
        if replay:
            advice = replay_table(
                opened, replay, workload=workload, name=name, method=method, progress=progress
            )
        else:
            advice = sweep_workload(
                opened,
                workload,
                source=source,
                device=device,
                name=name,
                method=method,
                python=python,
                progress=progress,
            )
    emit(advice, as_json)
