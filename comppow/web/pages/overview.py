"""What is on offer in the store, and everything in it."""

from collections.abc import Sequence

import dash_ag_grid
import numpy as np
from dash import html
from dash.development.base_component import Component

from comppow.core.origin import weakest
from comppow.core.signals import XCD, power
from comppow.core.text import counted, shortened
from comppow.core.units import format_joules, format_percent
from comppow.operations.browse.overview import Metered, Overview, overview_of
from comppow.present.blocks import Numeric
from comppow.present.overview import where_energy_went
from comppow.store.item import Item
from comppow.store.spool.folders import live_spools
from comppow.web import blocks
from comppow.web.figures.energy import energy_by_recording
from comppow.web.figures.package import Package, package
from comppow.web.page import NothingStored, Page, Parts, Request, href
from comppow.web.tables import Columns, table

DRAWN_RECORDINGS = 8
SHOWN = 5
COLUMNS = [
    {"field": "id", "headerName": "ID", "cellRenderer": "ItemLink", "width": 135},
    {"field": "kind", "width": 150},
    {"field": "name", "width": 220, "tooltipField": "name"},
    {"field": "result", "flex": 1, "minWidth": 260, "tooltipField": "result"},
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
    found = overview_of(items)
    return [
        *parts,
        *(blocks.problem(each.error) for each in damaged[:SHOWN]),
        *(
            [blocks.problem(f"`comppow list` names all {len(damaged):,} damaged items.")]
            if damaged[SHOWN:]
            else []
        ),
        *([_energy(found)] if found.recordings else []),
        blocks.columns(_savings(found), _findings(found)),
        _grid(items),
    ]


def _energy(found: Overview) -> Component:
    drawn = found.recordings[:DRAWN_RECORDINGS]
    figure = energy_by_recording([(_label(each.item), each.energy_j) for each in drawn])
    badge = blocks.badge(weakest(each.item.meta.origin for each in found.recordings))
    sentence = html.P(
        [badge, " ", where_energy_went(found.energy_j, len(found.recordings))], className="lead"
    )
    drawing = next(filter(None, map(_package, found.recordings)), None)
    pictures = [blocks.chart(figure)]
    if drawing:
        pictures.insert(0, html.Div(blocks.package([drawing]), className="still"))
    notes = []
    if len(drawn) < len(found.recordings):
        notes.append(f"The bars are the {len(drawn)} largest.")
    if found.simulated_left_out:
        notes.append(f"That leaves out {counted(found.simulated_left_out, 'simulated recording')}.")
    return blocks.card("Where the energy went", sentence, blocks.columns(*pictures), note=" ".join(notes))


def _package(recording: Metered) -> Package | None:
    gpus = recording.item.meta.devices
    if XCD not in recording.energy_j or not gpus or not recording.duration_s:
        return None
    gpu_s = len(gpus) * recording.duration_s
    watts = {power(part): np.array([joules / gpu_s]) for part, joules in recording.energy_j.items()}
    return package(
        gpus[0], shortened(_label(recording.item), 32), "mean per GPU", "s", np.array([0.0, 1.0]), watts
    )


def _label(item: Item) -> str:
    return item.name or " ".join(item.meta.command) or item.id


def _savings(found: Overview) -> Component:
    rows = [
        [
            html.Div(
                [
                    blocks.link(advice.workload, href("recommendations", id=item.id, workload=place)),
                    blocks.aside(str(advice.choice)),
                ]
            ),
            html.Strong(format_percent(advice.energy_saving_pct)),
            format_percent(advice.slowdown_pct),
            blocks.badge(advice.origin),
        ]
        for item, place, advice in found.savings[:SHOWN]
    ]
    if not rows:
        hint = "None yet. `comppow advise -- COMMAND` or `comppow sweep WORKLOAD` looks for some."
        return blocks.card("Best savings", note=hint)
    columns: Columns = ["Workload and setting", Numeric("Energy saved"), Numeric("Slowdown"), "Origin"]
    return blocks.card("Best savings", table(columns, rows))


def _findings(found: Overview) -> Component:
    rows = [
        [
            html.Div(
                [blocks.link(finding.summary, href("timeline", id=item.id)), blocks.aside(_label(item))]
            ),
            html.Strong(format_joules(finding.energy_j)),
            blocks.badge(finding.origin),
        ]
        for item, finding in found.findings[:SHOWN]
    ]
    if not rows:
        hint = "None yet. Record a job or import its log, and any waste in it shows here."
        return blocks.card("Findings", note=hint)
    return blocks.card("Findings", table(["What was seen", Numeric("Energy"), "Origin"], rows))


def _grid(items: Sequence[Item]) -> Component:
    rows = [
        {
            "id": item.id,
            "kind": item.kind + " (partial)" * item.meta.partial,
            "name": item.name,
            "result": item.meta.headline,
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
