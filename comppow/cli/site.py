"""`comppow site`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from comppow.cli.options import AsJson, quantity
from comppow.cli.output import emit, note
from comppow.cli.plain_help import PlainCommand
from comppow.core.results.changes import Changes
from comppow.core.setting import Setting
from comppow.core.units import parse_mhz, parse_watts
from comppow.operations import site

SiteFile = Annotated[
    Path | None, Option("--site", metavar="FILE", help="The site file. Default: /etc/comppow/site.toml.")
]

app = Typer(
    help="""Slurm hooks, standing limits and the log of changes.

    \b
    Example:
      comppow site status
    """
)


@app.command(cls=PlainCommand)
def status(site_file: SiteFile = None, as_json: AsJson = False) -> None:
    """Check the site file, and list this node's leases.

    \b
    Example:
      comppow site status
    """
    emit(site.site_status(site_file), as_json)


@app.command(cls=PlainCommand)
def log(
    last: Annotated[int, Option(metavar="N", min=1, help="Only the newest N.")] = 50,
    site_file: SiteFile = None,
    as_json: AsJson = False,
) -> None:
    """List who changed what on this node, and when.

    \b
    Example:
      comppow site log --last 20
    """
    emit(site.change_log(site_file, last), as_json)


@app.command(cls=PlainCommand)
def enforce(
    observe_only: Annotated[
        bool, Option("--observe-only", help="Log what would change; change nothing.")
    ] = False,
    node: Annotated[
        str | None, Option(metavar="NAME", help="This node's name in the site file. Default: the host's.")
    ] = None,
    site_file: SiteFile = None,
    as_json: AsJson = False,
) -> None:
    """Make the power caps match the site file's standing limits.

    \b
    Example:
      sudo comppow site enforce --observe-only
    """
    emit(site.enforce_limits(site_file, node=node, observe_only=observe_only), as_json)


@app.command(cls=PlainCommand)
def hold(
    clock: Annotated[
        float | None, quantity(parse_mhz, metavar="MHZ", help="The clock cap, such as 1400MHz.")
    ] = None,
    power_cap: Annotated[
        float | None, quantity(parse_watts, metavar="WATTS", help="The power cap, such as 600W.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="SPEC", help="amd:0-3, nvidia:0,1... Default: every GPU of the node.")
    ] = None,
    site_file: SiteFile = None,
    as_json: AsJson = False,
) -> None:
    """Hold caps until terminated, as the Kubernetes DaemonSet does.

    \b
    Example:
      sudo comppow site hold --clock 1400MHz --power-cap 600W
    """
    setting = Setting(
        clock_mhz=clock,
        power_cap_w=power_cap,
    )

    def report(changes: Changes) -> None:
        emit(changes, as_json)
        print(end="", flush=True)

    site.hold_until_ended(site_file, setting, device=device, report=report)


@app.command(cls=PlainCommand)
def prolog(site_file: SiteFile = None) -> None:
    """Slurm's Prolog: hold the caps that the job asks for.

    It is for the script that slurm.conf names as Prolog, and reads the variables that Slurm sets there.

    \b
    Example:
      exec /opt/comppow/bin/comppow site prolog
    """
    for line in site.run_hook("prolog", site_file):
        note(line)


@app.command(cls=PlainCommand)
def epilog(site_file: SiteFile = None) -> None:
    """Slurm's Epilog: restore what the Prolog changed.

    It is for the script that slurm.conf names as Epilog. Only a failed restore exits with 2.

    \b
    Example:
      exec /opt/comppow/bin/comppow site epilog
    """
    for line in site.run_hook("epilog", site_file):
        note(line)


@app.command(cls=PlainCommand)
def deliver(site_file: SiteFile = None, as_json: AsJson = False) -> None:
    """Take the accounts of the jobs that ended here to the store.

    Each Epilog starts this. Run it by hand, or from a timer, to catch up after the store has been away.

    \b
    Example:
      sudo comppow site deliver
    """
    emit(site.deliver_jobs(site_file), as_json)


@app.command(cls=PlainCommand)
def cap(
    words: Annotated[
        list[str], Argument(metavar="ACTION PCI [VALUE]", help="power, clock or reset-clock; in W or MHz.")
    ],
    site_file: SiteFile = None,
) -> None:
    """Cap a GPU of the job of the user who called sudo.

    It is for the gpu-cap script, which keeps that user's options and environment away from it.

    \b
    Example:
      exec /opt/comppow/bin/comppow site cap -- power 0000:05:00.0 600
    """
    emit(site.cap_for_user(site_file, words), as_json=False)
