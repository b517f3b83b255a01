"""`comppow predict`."""

from typing import Annotated

from typer import Argument, Option

from comppow.cli import goal_options as goal
from comppow.cli.options import AsJson, Name, StorePath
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
    clock: Annotated[str | None, Option(metavar="MHZ", help="Predict this clock cap, not the best.")] = None,
    power_cap: Annotated[str | None, Option(metavar="WATTS", help="Predict this power cap.")] = None,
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
    if clock or power_cap:
        setting = Setting(
            clock_mhz=parse_mhz(clock) if clock else None,
            power_cap_w=parse_watts(power_cap) if power_cap else None,
        )
    wanted = goal.read_goal(max_slowdown=max_slowdown, host_power=host_power)
    emit(predict_job(recovered(Store(store)), trace, sweeps, wanted, setting=setting, name=name), as_json)
