"""How an item shows itself in Python: its summary as text or HTML, and its main chart."""

from html import escape
from typing import Any

from comppow.cli.output import heading, summary_lines
from comppow.core.errors import InputError
from comppow.core.text import printable
from comppow.store.item import Item
from comppow.store.results import any_result
from comppow.store.store import Store


def text_of(item: Item) -> str:
    """What `comppow show` prints, with the warnings."""
    result = any_result(item)
    if result is None:
        return f"{item!r}: {item.meta.headline}"
    return "\n".join([*summary_lines(result), *(f"Warning: {printable(text)}" for text in result.warnings)])


def html_of(item: Item) -> str:
    """The same as an HTML fragment, which takes the notebook's own look."""
    from comppow.present import present
    from comppow.web import blocks
    from comppow.web.report import markup

    result = any_result(item)
    if result is None:
        return f"<p>{escape(text_of(item))}</p>"
    warnings = [blocks.warning(f"Warning: {text}") for text in result.warnings]
    return markup([blocks.aside(heading(result)), *blocks.render(present(result)), *warnings])


def figure_of(item: Item) -> Any:
    """The main chart of an item's page in the dashboard."""
    from plotly.graph_objects import Figure

    from comppow.web.page import Request
    from comppow.web.routing import page_for

    store = Store(item.path.parent)
    references = [item.id]
    if item.kind == "advice":  # Findings have no chart of their own, so that of their recording stands in.
        references += item.meta.sources
    for reference in references:
        request = Request(store, {"id": reference}, static=True)
        if figure := page_for(request).figure(request):
            return Figure(figure).update_layout(template="none")
    raise InputError(f"{item.kind.capitalize()} {item.id} has no chart. `item.document()` gives its figures.")
