"""The routes beside Dash's own: the timeline's figures, downloads, and changes to the store."""

import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import flask

from comppow.core.errors import ComppowError
from comppow.operations.upkeep import NeededError, remove_items, rename_item
from comppow.store.draft import to_json
from comppow.store.store import Store
from comppow.web import exports, uploads
from comppow.web.page import Request
from comppow.web.pages import timeline
from comppow.web.routing import page_for

PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
_YEAR_S = 365 * 86_400

Ask = Callable[[str | None], Request]
"""Makes a request from a URL's query string."""


def add_routes(server: flask.Flask, ask: Ask) -> None:
    """Add them to Dash's server."""

    def current() -> Request:
        return ask(flask.request.query_string.decode(errors="replace"))

    @server.errorhandler(ComppowError)
    def refuse(error: ComppowError) -> flask.Response:
        return flask.Response(str(error), 400, mimetype="text/plain")

    @server.before_request
    def prefetch() -> None:
        """A browser takes a second over its scripts before it asks for the page, so the reading starts now."""
        if flask.request.path == "/" and page_for(request := current()) is timeline.PAGE:
            threading.Thread(target=_prefetch, args=[request], daemon=True).start()

    @server.post("/<any(upload, rename, remove):name>")
    def change(name: str) -> flask.Response:
        request = current()
        if request.read_only:
            return flask.Response("This dashboard is read-only.", 403, mimetype="text/plain")
        try:
            return _json(_CHANGES[name](request.store, flask.request))
        except NeededError as error:
            names = ", ".join(
                f"{item.kind} {item.name or item.id}" for item in map(request.store.get, error.users)
            )
            return flask.jsonify(
                error=f"These were made from it, and would go too: {names}.", users=error.users
            )
        except ComppowError as error:
            return flask.jsonify(error=str(error))

    server.add_url_rule(
        "/plotly-<release>.js", "plotly", lambda release: flask.send_file(PLOTLY, max_age=_YEAR_S)
    )
    server.add_url_rule("/timeline", "timeline", lambda: _json(timeline.view(current())))
    server.add_url_rule("/export", "export", lambda: exports.download(current()))


_CHANGES: dict[str, Callable[[Store, flask.Request], object]] = {
    "upload": lambda store, sent: uploads.receive(store, sent.files.getlist("files")),
    "rename": lambda store, sent: rename_item(store, sent.form["id"], sent.form["name"]),
    "remove": lambda store, sent: remove_items(store, sent.form.getlist("id"), confirmed=True),
}


def _json(value: object) -> flask.Response:
    return flask.Response(to_json(value), mimetype="application/json")


def _prefetch(request: Request) -> None:
    with suppress(ComppowError):  # The page meets the same error, and shows it.
        timeline.prefetch(request)
