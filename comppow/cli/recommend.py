"""`comppow recommend`."""

from comppow.cli import goal_options as goal
from comppow.cli.options import AsJson, ItemId, Name, StorePath
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.core.results.recommendation import Recommendations
from comppow.operations.recommend.from_sweep import recommend_sweep
from comppow.store.store import Store


def command(
    item: ItemId = "latest",
    max_slowdown: goal.MaxSlowdown = None,
    objective: goal.Objective = "energy",
    deadline: goal.Deadline = None,
    max_energy: goal.MaxEnergy = None,
    limits: goal.Limits = None,
    host_power: goal.HostPower = None,
    price: goal.Price = None,
    gpu_hour_price: goal.GpuHourPrice = None,
    critical: goal.Critical = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Pick the best measured setting for each workload of a sweep.

    \b
    Example:
      comppow recommend latest --max-slowdown 5%
    """
    wanted = goal.read_goal(
        max_slowdown=max_slowdown,
        objective=objective,
        deadline=deadline,
        max_energy=max_energy,
        limits=limits,
        host_power=host_power,
        price=price,
        gpu_hour_price=gpu_hour_price,
    )
    about = Recommendations(name=name)
    emit(recommend_sweep(recovered(Store(store)), item, wanted, critical=critical, about=about), as_json)
