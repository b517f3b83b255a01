"""`comppow offload`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from comppow.cli.options import AsJson, Name, StorePath, quantity
from comppow.cli.output import emit
from comppow.cli.recovery import recovered
from comppow.core.units import parse_joules, parse_seconds
from comppow.formats.inputs.networks import parse_rate
from comppow.store.store import Store


def command(
    sweeps: Annotated[
        list[str], Argument(metavar="SWEEP_ID...", help="Clock sweeps of the network's blocks.")
    ],
    network: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="TOML: the blocks in order, and the link. Default: every swept workload, no server.",
        ),
    ] = None,
    deadline: Annotated[
        float | None, quantity(parse_seconds, metavar="TIME", help="The longest that one inference may take.")
    ] = None,
    max_energy: Annotated[
        float | None, quantity(parse_joules, metavar="ENERGY", help="The most that it may use on the device.")
    ] = None,
    link_rate: Annotated[
        float | None, quantity(parse_rate, metavar="RATE", help="Replaces the file's, as in 20Mbit/s.")
    ] = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Choose the device's clock, and how many blocks it runs before a server takes over.

    A research method. On public sweeps its clock saves more than a FLOPs model's choice does. The cut between
    device and server has never been checked on a real device and link.

    \b
    Example:
      comppow offload my-blocks --network vgg19.toml --deadline 150ms
    """
    from comppow.operations.offload import plan_offload

    plan = plan_offload(
        recovered(Store(store)),
        sweeps,
        network,
        deadline_s=deadline,
        max_energy_j=max_energy,
        bytes_per_s=link_rate,
        name=name,
    )
    emit(plan, as_json)
