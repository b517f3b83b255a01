"""An item as one HTML file that needs no server, from the same pages as the dashboard."""

import json
from collections.abc import Sequence
from html import escape
from typing import Any

from dash import dcc, html

from comppow.operations.browse.jostling import profiled_in
from comppow.store.store import Store
from comppow.web.app import ASSETS
from comppow.web.page import Page, Parts, Request
from comppow.web.routes import PLOTLY
from comppow.web.routing import PAGES, page_for
from comppow.web.tables import LongTable

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_DRAW = """
for (const chart of document.querySelectorAll("[data-figure]")) {
  Plotly.newPlot(chart, JSON.parse(chart.dataset.figure));
}"""


def report(store: Store, reference: str) -> str:
    """The report of one item."""
    item = store.get(reference)
    request = Request(store, {"id": item.id}, static=True)
    pages = [page_for(request)]
    if item.kind == "profile" and profiled_in(item):
        pages.append(PAGES["jostling"])
    return html_file(item.name or item.id, [(page, page.body(request)) for page in pages])


def html_file(title: str, pages: Sequence[tuple[Page, Parts]]) -> str:
    """Pages and their bodies as one file, with the scripts that draw their charts."""
    sections = [
        [html.Div([html.H1(page.title), html.P(page.about)], className="title"), *body]
        for page, body in pages
    ]
    plotly = PLOTLY.read_text("utf-8")
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><link rel="icon" href="data:,">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>comppow: {escape(title)}</title>"
        f"<style>{(ASSETS / 'style.css').read_text('utf-8')}</style></head>"
        f"<body><main>{markup(sections)}</main><script>{plotly}</script><script>{_DRAW}</script>"
        f"<script>{(ASSETS / 'package.js').read_text('utf-8')}</script></body></html>\n"
    )


def markup(node: Any) -> str:
    """Parts of a page as HTML. All text is escaped."""
    if node is None:
        return ""
    if isinstance(node, list | tuple):
        return "".join(map(markup, node))
    if isinstance(node, str | int | float):
        return escape(str(node))
    if isinstance(node, LongTable):
        return markup(node.plain())
    properties = node.to_plotly_json()["props"]
    if isinstance(node, dcc.Graph):
        figure = json.dumps(properties["figure"] | {"config": properties["config"]})
        return f'<div data-figure="{escape(figure)}"></div>'
    if isinstance(node, dcc.Link):
        return markup(properties["children"])
    tag = type(node).__name__.lower()
    attributes = {
        "class": properties.get("className"),
        "title": properties.get("title"),
        "data-gpus": properties.get("data-gpus"),
    }
    opening = tag + "".join(f' {name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<{opening}>" if tag == "br" else f"<{opening}>{markup(properties.get('children'))}</{tag}>"
