"""Tables of any length. A long one becomes a grid, which draws only the rows in view and can be searched."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import dash_ag_grid
from dash import dcc, html
from dash.development.base_component import Component

from comppow.present.blocks import ItemLink, Numeric

MOST_PLAIN_ROWS = 200
"""Dash takes about a second to draw this many as elements."""
_LONGEST_UNWRAPPED = 26
"""Characters. That keeps a date with its time, or a GEMM's shape, on one line."""

Columns = Sequence[str | Numeric]
Rows = Sequence[Sequence[Any]]
"""A cell is a `present.blocks.Cell`, or a part of a page."""


class LongTable(html.Div):
    """A grid that keeps its rows, for reports, where they are written out as a plain table."""

    def __init__(self, columns: Columns, rows: Rows) -> None:
        super().__init__(_grid(columns, rows))
        self._content = columns, rows

    def plain(self) -> Component:
        """The same rows as a plain table."""
        return _plain(*self._content)


def table(columns: Columns, rows: Rows) -> Component:
    """Every row, under its titles."""
    shown = [[_cell(cell) for cell in row] for row in rows]
    return LongTable(columns, shown) if len(shown) > MOST_PLAIN_ROWS else _plain(columns, shown)


def _cell(cell: Any) -> Any:
    if isinstance(cell, ItemLink):
        return dcc.Link(cell.text, href="?" + urlencode({"id": cell.reference}))
    return "-" if cell is None else cell


def _title(column: str | Numeric) -> str:
    return column.title if isinstance(column, Numeric) else column


def _plain(columns: Columns, rows: Rows) -> Component:
    classes = ["number" if isinstance(column, Numeric) else None for column in columns]
    head = [html.Th(_title(column), className=kind) for column, kind in zip(columns, classes, strict=True)]
    body = [
        html.Tr([_plain_cell(cell, kind) for cell, kind in zip(row, classes, strict=True)]) for row in rows
    ]
    drawn = html.Table([html.Thead(html.Tr(head)), html.Tbody(body)])
    return html.Div(drawn, className="table", tabIndex=0)


def _plain_cell(cell: Any, kind: str | None) -> Component:
    wraps = len(_text(cell)) > _LONGEST_UNWRAPPED
    return html.Td(cell, className=kind or ("long" if wraps else None))


def _grid(columns: Columns, rows: Rows) -> Component:
    definitions: list[dict[str, Any]] = []
    for place, column in enumerate(columns):
        look: dict[str, Any] = {"filter": True, "flex": 1 if place else 4, "minWidth": 110 if place else 260}
        if isinstance(column, Numeric):
            look = {"type": "rightAligned", "flex": 1, "minWidth": 130}
        definitions.append({"field": f"c{place}", "headerName": _title(column), **look})
    grid: Component = dash_ag_grid.AgGrid(
        rowData=[_record(row) for row in rows],
        columnDefs=definitions,
        # The cells are text with units, which would sort wrongly.
        defaultColDef={
            "cellRenderer": "Cell",
            "cellDataType": "text",
            "sortable": False,
            "floatingFilter": True,
            "wrapText": True,
            "autoHeight": True,
        },
        dashGridOptions={"enableCellTextSelection": True},
        style={"height": 560},
    )
    return grid


def _record(row: Sequence[Any]) -> dict[str, str]:
    record = {f"c{place}": _text(cell) for place, cell in enumerate(row)}
    for place, cell in enumerate(row):
        if isinstance(cell, dcc.Link):
            record[f"c{place}-href"] = cell.to_plotly_json()["props"]["href"]
    return record


def _text(cell: Any) -> str:
    if isinstance(cell, Component):
        return _text(getattr(cell, "children", None) or "")
    return " ".join(map(_text, cell)) if isinstance(cell, list | tuple) else str(cell)
