"""`comppow predict`."""

from typing import Annotated

from typer import Argument

from comppow.cli import goal_options as goal
from comppow.cli.options import AsJson, Name, StorePath, quantity
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.core.setting import Setting
from comppow.core.units import parse_mhz, parse_watts
from comppow.store.store import Store


def command(
    trace: Annotated[str, Argument(metavar="TRACE_ID", help="A recording with the job's kernels.")],
    sweeps: Annotated[
        list[str], Argument(metavar="SWEEP_ID...", help="Sweeps of its GEMMs and collectives.")
    ],
    max_slowdown: goal.MaxSlowdown = None,
    clock: Annotated[
        float | None,
        quantity(parse_mhz, metavar="MHZ", help="Predict this clock cap, not the best.", blank=True),
    ] = None,
    power_cap: Annotated[
        float | None, quantity(parse_watts, metavar="WATTS", help="Predict this power cap.", blank=True)
    ] = None,
    host_power: goal.HostPower = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Predict what a cap does to a whole job, from its trace and sweeps of its operators.

    \b
    Example:
      comppow predict my-job my-gemm my-all-gather --max-slowdown 5%
    """
    from comppow.operations.recommend.predict import predict_job

    setting = None
    if clock is not None or power_cap is not None:
        setting = Setting(
            clock_mhz=clock,
            power_cap_w=power_cap,
        )
    wanted = goal.read_goal(max_slowdown=max_slowdown, host_power=host_power)
    emit(predict_job(recovered(Store(store)), trace, sweeps, wanted, setting=setting, name=name), as_json)
