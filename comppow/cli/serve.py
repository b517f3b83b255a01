"""`comppow serve`."""

from typing import Annotated

from typer import Option

from comppow.cli.options import Port, StorePath
from comppow.cli.recovery import recovered
from comppow.store.store import Store


def command(
    port: Port = None,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS", help="Any address but loopback needs a token: $COMPPOW_TOKEN, or a new one."
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Another name that users reach it by, such as a proxy's."),
    ] = None,
    prefix: Annotated[str, Option(metavar="PATH", help="The path that a proxy serves it under.")] = "/",
    read_only: Annotated[
        bool, Option("--read-only", help="Write nothing: refuse imports, renaming and removal.")
    ] = False,
    store: StorePath = None,
) -> None:
    """Open the dashboard. It never changes hardware.

    \b
    Example:
      comppow serve --port 8050
    """
    from comppow.web.server import serve

    opened = Store(store) if read_only else recovered(Store(store))
    serve(
        opened,
        host=host,
        port=port,
        read_only=read_only,
        prefix=prefix,
        hosts=allow_host or (),
        announce=announce,
    )


def announce(url: str) -> None:
    print(f"The dashboard is at {url} (Ctrl-C stops it).", flush=True)
