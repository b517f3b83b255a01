"""What is on offer in the store, and everything in it."""

from collections.abc import Iterator, Sequence
from typing import Any

import dash_ag_grid
from dash import html
from dash.development.base_component import Component

from comppow.core.errors import StoreError
from comppow.core.setting import Setting
from comppow.core.units import format_joules
from comppow.store.item import Item
from comppow.store.recommendations import KINDS
from comppow.store.spool.folders import live_spools
from comppow.web import blocks
from comppow.web.page import NothingStored, Page, Parts, Request, href

RECENT_ITEMS = 100
SHOWN = 5
COLUMNS = [
    {"field": "id", "headerName": "ID", "cellRenderer": "ItemLink", "width": 135},
    {"field": "kind", "width": 150},
    {"field": "name", "width": 150},
    {"field": "result", "flex": 1, "tooltipField": "result"},
    {"field": "origin", "cellRenderer": "Badge", "width": 115},
    {"field": "created", "width": 180},
]


def _body(request: Request) -> Parts:
    items, damaged, running = request.store.items(), request.store.damaged(), live_spools(request.store.path)
    if not (items or damaged or running):
        raise NothingStored("This store is empty.")
    parts = [
        html.P(
            [
                blocks.badge("running"),
                blocks.link(
                    spool.name or " ".join(spool.command)[:80] or spool.id, href("timeline", id=spool.id)
                ),
            ],
            className="summary",
        )
        for spool in running
    ]
    return [
        *parts,
        *(blocks.problem(each.error) for each in damaged[:10]),
        blocks.columns(_savings(items), _findings(items)),
        _grid(items),
    ]


def _entries(
    items: Sequence[Item], kinds: Sequence[str], key: str
) -> Iterator[tuple[Item, int, dict[str, Any]]]:
    for item in [item for item in items if item.kind in kinds][:RECENT_ITEMS]:
        try:
            yield from ((item, index, entry) for index, entry in enumerate(item.details.get(key) or ()))
        except StoreError:
            continue


def _savings(items: Sequence[Item]) -> Component:
    newest: dict[object, tuple[Item, int, dict[str, Any]]] = {}
    for item, index, advice in _entries(items, KINDS, "recommendations"):
        newest.setdefault((advice["workload"], advice["device"], advice["origin"]), (item, index, advice))
    # Real savings come before simulated ones, however large.
    best = sorted(
        newest.values(), key=lambda each: (each[2]["origin"] == "simulated", -each[2]["energy_saving_pct"])
    )
    rows = [
        [
            html.Div(
                [
                    blocks.link(advice["workload"][:48], href("recommendations", id=item.id, workload=index)),
                    blocks.aside(str(Setting(**advice["setting"]))),
                ]
            ),
            html.Strong(blocks.percent(advice["energy_saving_pct"])),
            blocks.percent(advice["slowdown_pct"]),
            blocks.badge(advice["origin"]),
        ]
        for item, index, advice in best[:SHOWN]
        if advice["energy_saving_pct"] > 0
    ]
    if not rows:
        return blocks.card(
            "Best savings",
            note="None yet. `comppow advise -- COMMAND` or `comppow sweep WORKLOAD` looks for some.",
        )
    return blocks.card(
        "Best savings", blocks.table(["Workload and setting", ">Energy saved", ">Slowdown", "Origin"], rows)
    )


def _findings(items: Sequence[Item]) -> Component:
    profiled = {
        source
        for item in items
        if item.kind == "profile" and item.meta.command
        for source in item.meta.sources
    }
    # The gaps between a profile's runs are deliberate, and are no waste.
    found = _entries([item for item in items if item.id not in profiled], ["recording"], "findings")
    rows = [
        [
            html.Div(
                [
                    blocks.link(finding["summary"][:140], href("timeline", id=item.id)),
                    blocks.aside(item.name or item.meta.headline),
                ]
            ),
            html.Strong(format_joules(finding["energy_j"])),
            blocks.badge(finding["origin"]),
        ]
        for item, _, finding in sorted(found, key=lambda each: -(each[2]["energy_j"] or 0))[:SHOWN]
    ]
    if not rows:
        return blocks.card(
            "Findings", note="None yet. Record a job or import its log, and any waste in it shows here."
        )
    return blocks.card("Findings", blocks.table(["What was seen", ">Energy", "Origin"], rows))


def _grid(items: Sequence[Item]) -> Component:
    rows = [
        {
            "id": item.id,
            "kind": item.kind + " (partial)" * item.meta.partial,
            "name": item.name,
            "result": item.meta.headline[:200],
            "origin": item.meta.origin,
            "created": blocks.created(item),
        }
        for item in items
    ]
    grid = dash_ag_grid.AgGrid(
        id="items",
        rowData=rows,
        columnDefs=COLUMNS,
        defaultColDef={"filter": True, "floatingFilter": True, "cellDataType": "text"},
        dashGridOptions={"rowHeight": 34, "headerHeight": 36, "enableCellTextSelection": True},
        style={"height": min(560, 130 + 34 * len(rows))},
    )
    return blocks.card(f"Everything stored ({len(rows):,})", grid)


PAGE = Page(
    title="Overview",
    about="Where power goes inside your GPUs, and what would save some.",
    hint="comppow demo\ncomppow record -- python train.py\ncomppow import power.csv",
    body=_body,
)
