"""`comppow demo`."""

import os
import sys
import webbrowser
from typing import Annotated

from typer import Option

from comppow.cli.options import AsJson, Port, StorePath
from comppow.cli.output import emit, note, progress_bar
from comppow.store.store import Store


def command(
    no_serve: Annotated[bool, Option("--no-serve", help="Stop before the dashboard.")] = False,
    port: Port = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Profile and sweep a GEMM, an all-gather and both together on a simulated MI300X, then open the dashboard.

    \b
    Example:
      comppow demo --no-serve
    """
    from comppow.operations.demo import run_demo

    with progress_bar() as progress:
        demo = run_demo(Store(store), progress)
    emit(demo, as_json)
    if not no_serve:
        from comppow.web.server import serve

        serve(Store(store), port=port, announce=_open)


def _open(url: str) -> None:
    note(f"\nThe dashboard is at {url} (Ctrl-C stops it).")
    # With no display, webbrowser would start a text browser in this terminal and wait for it.
    if sys.stdout.isatty() and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)):
        webbrowser.open(url)
