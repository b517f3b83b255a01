"""`comppow metrics`."""

from typing import Annotated

from typer import Argument, Option, Typer

from comppow.cli.options import AsJson, DeviceSpec, Name, StorePath
from comppow.cli.output import emit, progress_bar
from comppow.cli.plain_help import PlainCommand
from comppow.core.results.metrics import MetricsEndpoint
from comppow.store.store import Store

app = Typer(
    help="""Serve power to Prometheus, or read its history.

    \b
    Example:
      comppow metrics serve --device sim
    """
)


@app.command(cls=PlainCommand)
def serve(
    host: Annotated[
        str,
        Option("--host", metavar="ADDRESS", help="Where to listen. Any but loopback is open to the network."),
    ] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="N", min=0, max=65535, help="0 takes a free port.")] = 9465,
    device: DeviceSpec = None,
    as_json: AsJson = False,
) -> None:
    """Serve component power, energy and leases until ended.

    \b
    Example:
      comppow metrics serve --port 9465
    """
    from comppow.operations.metrics import serve_metrics

    def ready(endpoint: MetricsEndpoint) -> None:
        emit(endpoint, as_json)
        print(end="", flush=True)

    serve_metrics(device=device, host=host, port=port, ready=ready)


@app.command("import", cls=PlainCommand)
def import_(
    url: Annotated[str, Argument(metavar="URL", help="The Prometheus server.")],
    start: Annotated[
        str,
        Option("--start", metavar="TIME", help="2025-03-01T14:00, Unix seconds, or 2h for that long ago."),
    ],
    end: Annotated[str, Option("--end", metavar="TIME", help="As --start.")] = "now",
    labels: Annotated[
        list[str] | None,
        Option("--label", metavar="NAME=VALUE", help="Only series with this label, such as job_id=4711."),
    ] = None,
    exporter: Annotated[
        str | None,
        Option(
            "--exporter", metavar="NAME", help="comppow, amd, omnistat or dcgm. Default: the first found."
        ),
    ] = None,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Store a span of a Prometheus server's GPU series as a recording.

    \b
    Example:
      comppow metrics import http://localhost:9090 --start 2h
    """
    from comppow.core.results.recording import RecordingSummary
    from comppow.operations.importing.prometheus import import_history
    from comppow.store.results import get_result

    with progress_bar() as progress:
        item = import_history(
            Store(store),
            url,
            start,
            end,
            labels=labels or (),
            exporter=exporter,
            name=name,
            progress=progress,
        )
    emit(get_result(item, RecordingSummary), as_json)
