"""The Dash app: one frame, into which the URL's page is drawn."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from dash import ALL, MATCH, ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html
from dash.development.base_component import Component
from dash.exceptions import PreventUpdate

from comppow.core.text import counted
from comppow.operations.record.spools import recover
from comppow.store.location import new_id
from comppow.store.spool.folders import live_spools, spool_folders
from comppow.store.store import Store
from comppow.web import blocks
from comppow.web.controls import item_options
from comppow.web.page import Page, Parts, Request, href
from comppow.web.routes import Ask, add_routes
from comppow.web.routing import PAGES, page_for, safely

ASSETS = Path(__file__).with_name("assets")


def dash_app(store: Store, *, read_only: bool, prefix: str) -> Dash:
    """The app, with its pages and its routes."""
    app = Dash(
        __name__,
        title="comppow",
        update_title=None,
        assets_folder=str(ASSETS),
        requests_pathname_prefix=prefix,
        routes_pathname_prefix="/",
        external_scripts=[f"{prefix}plotly-{version('plotly')}.js"],
        suppress_callback_exceptions=True,
        add_log_handler=False,
        enable_mcp=False,
    )
    app.index_string = app.index_string.replace("<html>", '<html lang="en">').replace(
        "{%favicon%}", f'<link rel="icon" href="{prefix}assets/icon.svg">'
    )
    app.layout = _frame(read_only)

    def ask(search: str | None) -> Request:
        return Request(store, dict(parse_qsl((search or "").removeprefix("?"))), read_only=read_only)

    _add_pages(app, ask)
    _add_controls(app, store)
    add_routes(app.server, ask)
    return app


def _frame(read_only: bool) -> Component:
    tools = [
        None if read_only else html.Button("Import files", id="import"),
        html.Button("Light / dark", id="theme"),
    ]
    header = html.Header([html.Strong("comppow"), html.Nav(id="pages"), html.Div(tools, className="buttons")])
    main = html.Main([html.P(id="notice", role="status"), html.Div(id="page")])
    return html.Div([dcc.Location(id="url", refresh=False), dcc.Store(id="query"), header, main])


def _add_pages(app: Dash, ask: Ask) -> None:
    @app.callback(Output("pages", "children"), Output("page", "children"), Input("url", "search"))
    def open_page(search: str | None) -> tuple[Parts, Parts]:
        request = ask(search)
        recovered = _recover(request)
        page = page_for(request)
        links: Parts = [
            dcc.Link(each.title, href=href(view), className="current" if each is page else "")
            for view, each in PAGES.items()
        ]
        fields = [part for part in safely(page.controls, page, request) if isinstance(part, html.Fieldset)]
        return links, [
            html.Div([html.H1(page.title), html.P(page.about)], className="title"),
            html.Div(fields, className="controls"),
            # Each opening has a body of its own, so that a slow redraw cannot land on the next page.
            html.Div(html.Div([*recovered, *_body(page, request)], id={"body": new_id()}), id="body"),
        ]

    # A control rewrites the URL in place, and only the body is drawn again, so that the control keeps the focus.
    @app.callback(Output({"body": ALL}, "children"), Input("query", "data"), prevent_initial_call=True)
    def redraw(query: dict[str, str] | None) -> list[Parts]:
        if query is None or not ctx.triggered_id:
            raise PreventUpdate
        request = ask(query["search"])
        stamp: dict[str, Any] = {"data-drawn": query["at"]}
        return [[*_body(page_for(request), request), html.Span(**stamp)]]


def _body(page: Page, request: Request) -> Parts:
    parts = safely(page.body, page, request)
    # Always there, so that the parts after it keep their places, and their elements, from redraw to redraw.
    return [html.Div([*map(blocks.problem, request.corrections.values())]), *parts]


def _recover(request: Request) -> Parts:
    """Store the recordings that were killed since the last page, and say so."""
    if not request.read_only:
        return [*map(blocks.warning, recover(request.store))]
    cut = len(spool_folders(request.store.path)) - len(live_spools(request.store.path))
    if cut <= 0:
        return []
    return [
        blocks.warning(
            f"{counted(cut, 'recording')} stopped without being stored. `comppow list` recovers what was sampled."
        )
    ]


def _add_controls(app: Dash, store: Store) -> None:
    picker = {"opens": MATCH, "kinds": MATCH, "chosen": MATCH}

    @app.callback(
        Output(picker, "options"),
        Input(picker, "search_value"),
        State(picker, "id"),
        prevent_initial_call=True,
    )
    def search(text: str | None, identity: dict[str, str]) -> list[Any]:
        if not text:
            raise PreventUpdate
        return item_options(store, identity["kinds"].split(), identity["chosen"], text)

    app.clientside_callback(
        ClientsideFunction("comppow", "setParameter"),
        Input({"parameter": ALL}, "value"),
        Input({"opens": ALL, "kinds": ALL, "chosen": ALL}, "value"),
        prevent_initial_call=True,
    )
    app.clientside_callback(
        ClientsideFunction("comppow", "startTimeline"),
        Output("timeline", "className"),
        Input("timeline", "data-view"),
    )
    app.clientside_callback(
        ClientsideFunction("comppow", "openLanes"),
        Input("heat-map", "clickData"),
        State("heat-map", "figure"),
        prevent_initial_call=True,
    )
