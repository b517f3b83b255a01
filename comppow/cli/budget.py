"""`comppow budget`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from comppow.cli.options import AsJson, Name, StorePath, quantity
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.core.units import parse_watts
from comppow.store.store import Store


def command(
    rack: Annotated[Path, Argument(metavar="RACK.toml", help="Nodes, other load, a margin and jobs.")],
    watts: Annotated[
        float | None, quantity(parse_watts, metavar="POWER", help="The rack's budget, such as 40kW.")
    ] = None,
    objective: Annotated[
        Literal["throughput", "worst-slowdown"], Option(help="What the caps serve.")
    ] = "throughput",
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Share a power budget among GPUs and jobs.

    Recordings give the rack's peak and headroom. Sweeps give a cap for each GPU, and what it costs.

    \b
    Example:
      comppow budget --watts 40kW rack.toml
    """
    from comppow.operations.budget.planning import plan_budget

    emit(plan_budget(recovered(Store(store)), rack, watts, objective, name), as_json)
