"""A recording over time."""

from dataclasses import replace
from typing import Any

from dash import html
from dash.development.base_component import Component

from comppow.core.errors import StoreError
from comppow.core.gpu import Gpu
from comppow.core.results.recording import RecordingSummary
from comppow.operations.browse.timeline import Span, live_window, stored_window, with_iterations
from comppow.present.recording import PAGE_ROOM, breakdown, outcome
from comppow.store.draft import to_json
from comppow.store.item import Item
from comppow.store.results import get_result
from comppow.store.spool.folders import Spool, live_spools
from comppow.web import blocks, controls
from comppow.web.exports import download_link
from comppow.web.figures.breakdown import energy_figure, time_figure
from comppow.web.figures.style import CONFIG, Figure, axis, figure
from comppow.web.figures.timeline import gpu_label, timeline_figure
from comppow.web.page import Page, Parts, Request

GPUS_AT_ONCE = 8
MAX_BARS = 64
ITERATIONS = {"recorded": "As recorded", "find": "Find them"}


def figure_for(request: Request) -> Figure:
    """The chart for the span that the URL's `from` and `to` give, in seconds."""
    source = _source(request)
    first, _, last = request.choice("gpus", list(_selections(source))).partition("-")
    tracks = range(int(first), int(last or first) + 1)
    span = Span(
        *(request.number(key, 0, -1e8, 1e8) if key in request.query else None for key in ("from", "to"))
    )
    points = 4000 if request.static else 1000 if len(tracks) <= 2 else 450
    if isinstance(source, Spool):
        return timeline_figure(live_window(source, tracks, span, points=points))
    window = stored_window(source, tracks, span, points=points, most_kernels=1200)
    if request.choice("iterations", list(ITERATIONS)) == "find":
        window = with_iterations(window, source, tracks[0])
    return timeline_figure(window)


def view(request: Request) -> dict[str, Any]:
    """What the page's script draws. It asks again on each zoom, and for as long as the recording runs."""
    running = isinstance(_source(request), Spool)
    try:
        shown = figure_for(request)
    except StoreError:
        if not running:
            raise
        shown = figure([], xaxis=axis("Time from the start (s)"), yaxis=axis("Power (W)"))
    return {"figure": shown, "config": CONFIG, "running": running}


def prefetch(request: Request) -> None:
    """Fill the caches behind the first chart and the first deep zoom."""
    if isinstance(_source(request), Item):
        figure_for(request)
        figure_for(replace(request, query={**request.query, "from": "0", "to": "0.001"}))


def _source(request: Request) -> Item | Spool:
    wanted = request.query.get("id")
    running = (spool for spool in live_spools(request.store.path) if wanted in (None, spool.id))
    return next(running, None) or request.item("recording")


def _selections(source: Item | Spool) -> dict[str, str]:
    """Runs of GPUs, then each GPU, by their places in the recording."""
    gpus: tuple[Gpu, ...] = source.meta.devices
    runs = [(first, min(first + GPUS_AT_ONCE, len(gpus)) - 1) for first in range(0, len(gpus), GPUS_AT_ONCE)]
    options = {
        f"{first}-{last}": f"{gpu_label(gpus[first])} to {gpu_label(gpus[last])}" if len(runs) > 1 else "All"
        for first, last in runs
    }
    return options | {str(place): gpu_label(gpu) for place, gpu in enumerate(gpus)} or {"0": "All"}


def _controls(request: Request) -> Parts:
    source = _source(request)
    running = {
        spool.id: f"Running: {spool.name or ' '.join(spool.command)[:80]}"
        for spool in live_spools(request.store.path)
    }
    parts = [controls.item_picker("Recording", request, source.id, ["recording"], first=running)]
    if len(selections := _selections(source)) > 2:
        parts.append(controls.dropdown("GPUs", "gpus", selections, request.choice("gpus", list(selections))))
    if isinstance(source, Item):
        parts.append(controls.switch("Iterations", "iterations", ITERATIONS, request))
    return parts


def _body(request: Request) -> Parts:
    source = _source(request)
    parts: Parts = []
    if request.static:
        parts.append(blocks.card("Over time", blocks.chart(figure_for(request))))
    else:
        moves = {
            "in": "Zoom in",
            "out": "Zoom out",
            "earlier": "Earlier",
            "later": "Later",
            "all": "Whole recording",
        }
        tools: Parts = [html.Button(text, value=move, className="move") for move, text in moves.items()]
        if isinstance(source, Item):
            tools += [
                download_link("Perfetto trace", source, "perfetto"),
                download_link("CSV", source, "csv"),
            ]
        buttons = html.Div(tools, className="buttons")
        first: dict[str, Any] = {"data-view": to_json(view(request)).decode()}
        graph = html.Div(html.Div(), id="timeline", **first)
        note = "Drag to zoom. Where kernels are too many to draw, a lane's height is its busy share."
        parts.append(blocks.card("Over time", buttons, graph, note=note))
    if isinstance(source, Spool):
        facts = f"Recording {source.id} on {source.host}. The breakdown appears when it ends."
        return [
            html.P([blocks.badge(source.meta.origin), blocks.badge("running"), facts], className="summary"),
            *parts,
        ]
    result = get_result(source, RecordingSummary)
    return [
        *blocks.summary(source),
        *blocks.render(outcome(result)),
        *parts,
        _bar_charts(result),
        *blocks.render(breakdown(result, PAGE_ROOM)),
    ]


def _bar_charts(result: RecordingSummary) -> Component:
    traced = [gpu for gpu in result.gpus if gpu.time_s][:MAX_BARS]
    metered = [gpu for gpu in result.gpus if gpu.energy_j][:MAX_BARS]
    return blocks.columns(
        blocks.card("Where the time went", blocks.chart(time_figure(traced))) if traced else None,
        blocks.card("Where the energy went", blocks.chart(energy_figure(metered))) if metered else None,
    )


PAGE = Page(
    title="Timeline",
    about="A recording's power, clocks and throttling, over the kernels that caused them.",
    kinds=("recording",),
    hint="comppow record -- python train.py\ncomppow import power.csv trace.json.gz",
    controls=_controls,
    body=_body,
)
