"""A recording over time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec
from dash import html
from dash.development.base_component import Component

from comppow.core.errors import StoreError
from comppow.core.gpu import Gpu
from comppow.core.results.recording import RecordingSummary
from comppow.operations.browse.timeline import Span, live_window, power_map, stored_window, with_iterations
from comppow.operations.record.spools import recover
from comppow.present.job_failure import past_failure
from comppow.present.recording import PAGE_ROOM, breakdown, outcome
from comppow.store.draft import to_json
from comppow.store.item import Item
from comppow.store.results import get_result
from comppow.store.spool.folders import Spool, live_spools
from comppow.web import blocks, controls
from comppow.web.exports import download_link
from comppow.web.figures.breakdown import Gpus, energy_figure, time_figure
from comppow.web.figures.package import Package
from comppow.web.figures.style import CONFIG, Figure, axis, figure
from comppow.web.figures.timeline import Chart, gpu_label, power_map_figure, timeline_chart
from comppow.web.page import Page, Parts, Request

GPUS_AT_ONCE = 8
MAX_BARS = 64
"""Also the most GPUs whose lanes a report draws. The heat map and the tables have the rest."""
_WHOLE_NAME = 10_000
ITERATIONS = {"recorded": "As recorded", "find": "Find them"}


class View(msgspec.Struct, frozen=True, kw_only=True):
    """The answer of the route `/timeline`."""

    figure: Figure
    config: dict[str, object]
    running: bool
    packages: list[Package]


def chart_for(request: Request) -> Chart:
    """The chart for the span that the URL's `from` and `to` give, in seconds."""
    source = _source(request)
    first, _, last = request.choice("gpus", list(_selections(source))).partition("-")
    tracks = range(int(first), int(last or first) + 1)
    span = Span(
        *(request.number(key, 0, -1e8, 1e8) if key in request.query else None for key in ("from", "to"))
    )
    points = 4000 if request.static else 1000 if len(tracks) <= 2 else 450
    if isinstance(source, Spool):
        return timeline_chart(live_window(source, tracks, span, points=points))
    window = stored_window(source, tracks, span, points=points, most_kernels=1200)
    if request.choice("iterations", list(ITERATIONS)) == "find":
        window = with_iterations(window, source, tracks[0])
    return timeline_chart(window)


def view(request: Request) -> View:
    """What the page's script draws. It asks again on each zoom, and for as long as the recording runs."""
    running = isinstance(_source(request), Spool)
    try:
        shown = chart_for(request)
    except StoreError:
        if not running:
            raise
        shown = Chart(figure([], xaxis=axis("Time from the start (s)"), yaxis=axis("Power (W)")), [])
    return View(figure=shown.figure, config=CONFIG, running=running, packages=shown.packages)


def prefetch(request: Request) -> None:
    """Fill the caches behind the first chart and the first deep zoom."""
    if isinstance(_source(request), Item):
        chart_for(request)
        chart_for(replace(request, query={**request.query, "from": "0", "to": "0.001"}))


def _source(request: Request) -> Item | Spool:
    """A recording may be killed at any point of a page's drawing, and is then neither running nor stored."""
    try:
        return _running_or_stored(request)
    except StoreError:
        if request.read_only:
            raise
        recover(request.store)
        return _running_or_stored(request)


def _running_or_stored(request: Request) -> Item | Spool:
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
    if isinstance(source, Item) and len(source.meta.devices) > GPUS_AT_ONCE:
        parts.append(_power_map(request, source))
    if request.static:
        parts += _every_gpu(request, source)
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
        graph = html.Div(html.Div(), id="timeline", className="scrolls", **first)
        note = "Drag to zoom. Where kernels are too many to draw, a lane's height is its busy share."
        parts.append(blocks.card("Over time", buttons, html.Div(className="package"), graph, note=note))
    if isinstance(source, Spool):
        facts = f"Recording {source.id} on {source.host}. The breakdown appears when it ends."
        return [
            html.P([blocks.badge(source.meta.origin), blocks.badge("running"), facts], className="summary"),
            *parts,
        ]
    result = get_result(source, RecordingSummary)
    room = PAGE_ROOM._replace(gpus=len(result.gpus), marks=len(result.marks), name=_WHOLE_NAME)
    return [
        *blocks.summary(source),
        *blocks.render(past_failure(result)),
        *blocks.render(outcome(result)),
        *parts,
        _bar_charts(result),
        *blocks.render(breakdown(result, room)),
    ]


def _power_map(request: Request, item: Item) -> Component:
    mapped, gpus = power_map(item), item.meta.devices
    runs = list(_selections(item))
    figure = power_map_figure(mapped, gpus, [runs[track // GPUS_AT_ONCE] for track in mapped.tracks])
    notes = [] if request.static else [f"Click a row to open its {GPUS_AT_ONCE} GPUs below."]
    if len(mapped.tracks) < len(gpus):
        notes.append(f"One GPU in {mapped.tracks.step} of the {len(gpus):,} is drawn.")
    return blocks.card("Every GPU", blocks.chart(figure, id="heat-map"), note=" ".join(notes))


def _every_gpu(request: Request, source: Item | Spool) -> Iterator[Component]:
    """A chart for each run of GPUs, since a report has no control to choose one."""
    count = len(source.meta.devices)
    runs = list(_selections(source).items())[: math.ceil(min(count, MAX_BARS) / GPUS_AT_ONCE) or 1]
    for run, label in runs:
        chart = chart_for(replace(request, query={**request.query, "gpus": run}))
        title = f"Over time: {label}" if len(runs) > 1 else "Over time"
        yield blocks.card(title, blocks.package(chart.packages), blocks.wide_chart(chart.figure))
    if count > MAX_BARS:
        yield blocks.aside(
            f"Lanes are drawn for {MAX_BARS} of the {count:,} GPUs. `comppow serve` opens any."
        )


def _bar_charts(result: RecordingSummary) -> Component:
    def card(title: str, draw: Callable[[Gpus], Figure], gpus: Gpus) -> Component | None:
        note = (
            f"The first {MAX_BARS} of {len(gpus):,} GPUs. The table has all."
            if len(gpus) > MAX_BARS
            else None
        )
        return blocks.card(title, blocks.chart(draw(gpus[:MAX_BARS])), note=note) if gpus else None

    return blocks.columns(
        card("Where the time went", time_figure, [gpu for gpu in result.gpus if gpu.time_s]),
        card("Where the energy went", energy_figure, [gpu for gpu in result.gpus if gpu.energy_j]),
    )


PAGE = Page(
    title="Timeline",
    about="A recording's power, clocks and throttling, over the kernels that caused them.",
    kinds=("recording",),
    hint="comppow record -- python train.py\ncomppow import power.csv trace.json.gz",
    controls=_controls,
    body=_body,
    figure=lambda request: chart_for(request).figure,
)
