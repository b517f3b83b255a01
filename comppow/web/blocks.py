"""The parts that pages are built from. Users' text goes in only as children, which are never read as markup."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, assert_never

from dash import dcc, html
from dash.development.base_component import Component

from comppow.core.text import counted, shortened
from comppow.present import blocks as shapes
from comppow.store.draft import to_json
from comppow.store.item import Item
from comppow.web import tables
from comppow.web.figures.package import Package
from comppow.web.figures.style import CONFIG, Figure
from comppow.web.page import Parts

MAX_WARNINGS = 8
_NAMED_SOURCES = 3
_LONGEST_FIGURE = 48
"""A value of more characters is a sentence, and is set as one."""

_ORIGINS = {
    "measured": "Read from a sensor",
    "estimated": "Rests on a model or an assumption",
    "simulated": "From the simulator: no evidence about hardware",
}


def render(blocks: Iterable[shapes.Block]) -> Parts:
    """A result's blocks as parts of a page."""
    return [_rendered(block) for block in blocks]


def _rendered(block: shapes.Block) -> Component:
    match block:
        case shapes.Lead(text):
            return lead(text)
        case shapes.Text(text):
            return html.P(_with_code(text))
        case shapes.Note(text):
            return aside(text)
        case shapes.Entry(title, sentences):
            return html.Div([html.Strong(title), html.P(_with_code(" ".join(sentences)))], className="entry")
        case shapes.Command(purpose, line):
            return html.P([*_with_code(f"{purpose}: "), html.Code(line)])
        case shapes.Figures(values):
            return stats(values)
        case shapes.Section(title, blocks):
            return card(title, *render(blocks))
        case shapes.Table(titles, rows):
            return tables.table(titles, rows)
        case _:
            assert_never(block)


def badge(text: str) -> Component:
    return html.Span(text, className=f"badge {text if text in _ORIGINS else ''}", title=_ORIGINS.get(text))


def chart(figure: Figure, **options: Any) -> Component:
    """A Plotly figure."""
    return dcc.Graph(figure=figure, config=CONFIG, style={"height": figure["layout"]["height"]}, **options)


def wide_chart(figure: Figure) -> Component:
    """A figure with several panels, long labels or a long legend. A narrow window scrolls it sideways."""
    return html.Div(chart(figure), className="scrolls")


def card(title: str, *children: Component | None, note: str | None = None) -> Component:
    return html.Section([html.H2(title), *children, aside(note) if note else None], className="card")


def columns(*cards: Component | None) -> Component:
    return html.Div([each for each in cards if each is not None], className="columns")


def lead(text: str) -> Component:
    """The sentence that states a page's finding."""
    return html.P(text, className="lead")


def aside(text: str) -> Component:
    return html.P(_with_code(text), className="aside")


def problem(text: str) -> Component:
    return html.P(_with_code(text), className="problem", role="alert")


def warning(text: str) -> Component:
    return html.P(_with_code(text), className="warning")


def stats(values: Mapping[str, str | None]) -> Component:
    """Figures under their labels. Those that are unknown are left out."""
    entries = [
        html.Div([html.Dt(label), html.Dd(value, className="long" if len(value) > _LONGEST_FIGURE else None)])
        for label, value in values.items()
        if value is not None and value != "-"
    ]
    return html.Dl(entries, className="stats")


def package(gpus: Sequence[Package | None] = ()) -> Component:
    """The place of a drawing of the GPU, which follows the chart in its card. It is empty without components."""
    data: dict[str, Any] = {"data-gpus": to_json([gpu for gpu in gpus if gpu]).decode()}
    return html.Div(className="package", **data)


def link(text: str, target: str) -> Component:
    return dcc.Link(text, href=target)


def summary(item: Item) -> Parts:
    """What an item is and where it came from, then its warnings."""
    warnings = item.meta.warnings
    parts = [identity(item), *map(warning, warnings[:MAX_WARNINGS])]
    if rest := warnings[MAX_WARNINGS:]:
        parts.append(html.Details([html.Summary(counted(len(rest), "more warning")), *map(warning, rest)]))
    return parts


def identity(item: Item, role: str | None = None) -> Component:
    """One line on what an item is and where it came from. `role` tells apart the items of one page."""
    meta = item.meta
    models = ", ".join(dict.fromkeys(gpu.model for gpu in meta.devices if gpu.model))
    sources = ", ".join(PurePath(each).name for each in meta.sources[:_NAMED_SOURCES])
    if len(meta.sources) > _NAMED_SOURCES:
        sources += f" and {len(meta.sources) - _NAMED_SOURCES:,} more"
    source = " ".join(meta.command) or (f"from {sources}" if sources else "")
    facts = [f"{item.kind.capitalize()} {item.id}", item.name, models, shortened(source, 400), created(item)]
    line = [
        html.Strong(f"{role} ") if role else None,
        badge(meta.origin),
        badge("partial") if meta.partial else None,
        " · ".join(dict.fromkeys(filter(None, facts))),
        _manage(item),
    ]
    return html.P(line, className="summary")


def _manage(item: Item) -> Component:
    """Buttons that the style sheet shows only where the store can be changed."""
    data: dict[str, Any] = {"data-id": item.id, "data-name": item.name or ""}
    buttons = [html.Button("Rename", className="rename"), html.Button("Remove", className="remove")]
    return html.Span(buttons, className="manage buttons", **data)


def created(item: Item) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(item.meta.created_ns // 10**9))


def _with_code(text: str) -> list[Any]:
    """Our messages put commands between backticks."""
    pieces = re.split(r"`([^`]*)`", text)
    return [html.Code(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
