"""`comppow profile`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from comppow.cli.options import AsJson, DeviceSpec, Name, Python, StorePath, quantity
from comppow.cli.output import emit, progress_bar
from comppow.cli.recovery import recovered
from comppow.core.errors import InputError
from comppow.core.setting import Setting
from comppow.core.units import parse_mhz, parse_seconds, parse_watts
from comppow.store.store import Store


def command(
    workload: Annotated[
        str,
        Argument(
            metavar="WORKLOAD | PLAN.toml",
            help="gemm:MxNxK, all-gather:SIZE, py:module:function, A+B or a plan.",
        ),
    ],
    device: DeviceSpec = None,
    clock: Annotated[
        float | None, quantity(parse_mhz, metavar="MHZ", help="Hold this clock cap meanwhile.", blank=True)
    ] = None,
    power_cap: Annotated[
        float | None,
        quantity(parse_watts, metavar="WATTS", help="Hold this power cap meanwhile.", blank=True),
    ] = None,
    comm_cus: Annotated[
        int | None, Option(metavar="N", min=1, help="The CUs that a collective may take.")
    ] = None,
    duration: Annotated[
        float | None,
        quantity(
            parse_seconds,
            metavar="TIME",
            help="The most to spend on runs. Default: 12s; 60s on a 100 ms sensor.",
            blank=True,
        ),
    ] = None,
    python: Python = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Run a workload many times, and stitch the readings into its power over time, per component.

    With a plan, profile each of its workloads, compare caps and CU partitions, and store one study.

    On real GPUs, COMPPOW_COMPUTE_CUS=N runs GEMMs and functions on a stream of only N CUs.

    \b
    Example:
      comppow profile gemm:8192x8192x10240+all-gather:160MB --comm-cus 32 --device sim
    """
    from comppow.operations.profiles import run_profile

    setting = Setting(
        clock_mhz=clock,
        power_cap_w=power_cap,
        comm_cus=comm_cus,
    )
    target = recovered(Store(store))
    if workload.lower().endswith(".toml"):
        from comppow.cli.sweep_plan import overridden_plan
        from comppow.operations.study import run_study

        if setting != Setting():
            raise InputError(
                "A study chooses its own settings, so it takes no --clock, --power-cap or --comm-cus."
            )
        plan = overridden_plan(Path(workload), device=device, python=python, name=name)
        with progress_bar() as progress:
            study = run_study(target, plan, profile_s=duration, progress=progress)
        emit(study, as_json)
        return
    with progress_bar() as progress:
        profile = run_profile(
            target,
            workload,
            device=device,
            name=name,
            setting=setting,
            duration_s=duration,
            python=python,
            progress=progress,
        )
    emit(profile, as_json)
