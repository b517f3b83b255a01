"""Exports as the pages offer them: shown to be copied, or downloaded."""

import tempfile
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import flask
from dash import html
from dash.development.base_component import Component

from comppow.core.errors import ComppowError
from comppow.core.goal import Goal
from comppow.operations.browse.frontier import goal_of
from comppow.operations.export.targets import TARGETS, Export, Options, export_item
from comppow.store.item import Item
from comppow.store.recommendations import sweep_of
from comppow.web import blocks
from comppow.web.page import Request

MAX_SLOWDOWN_PCT = 1000.0


def goal_for(request: Request, item: Item) -> Goal:
    """The item's own goal, with the slowdown that the URL gives."""
    goal = goal_of(item)
    if "slowdown" not in request.query:
        return goal
    return replace(goal, max_slowdown=request.number("slowdown", 2, 0, MAX_SLOWDOWN_PCT) / 100)


def export_card(request: Request, item: Item, target: str, **query: object) -> Component:
    """The export's text, with buttons to copy and to download it."""
    asked = {
        key: str(value) for key, value in ({"id": item.id, "to": target} | query).items() if value is not None
    }
    title = f"Export: {TARGETS[target].summary}"
    try:
        export = _export(replace(request, query=asked))
    except ComppowError as error:
        return blocks.card(title, blocks.warning(str(error)))
    buttons = [
        html.Button("Copy", className="copy"),
        html.A("Download", href=f"export?{urlencode(asked)}", className="button"),
    ]
    text = html.Pre(export.text(), tabIndex=0)
    shown = [None if request.static else html.Div(buttons, className="buttons"), text]
    return blocks.card(
        title, html.Div([*map(blocks.aside, export.warnings)]), html.Div(shown, className="export")
    )


def download_link(text: str, item: Item, target: str) -> Component:
    return html.A(text, href=f"export?{urlencode({'id': item.id, 'to': target})}", className="button")


def download(request: Request) -> flask.Response:
    """By way of a file, since a recording's export can be larger than memory."""
    export = _export(request)
    with tempfile.TemporaryDirectory() as folder:
        export.save(path := Path(folder, "export"))
        # The response holds the file open, so it outlives the folder.
        return flask.send_file(path, "application/octet-stream", True, export.filename, conditional=False)


def _export(request: Request) -> Export:
    item, query = request.store.get(request.query.get("id", "latest")), request.query
    goal = None
    if "slowdown" in query:
        goal = goal_for(request, item)
        item = sweep_of(request.store, item) or item
    options = Options(workload=query.get("workload"), goal=goal, vendor=query.get("vendor"))
    return export_item(request.store, item.id, query.get("to", ""), options)
