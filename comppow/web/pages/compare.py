"""Two runs, and whether they differ."""

from comppow.operations.compare import KINDS, compare_items
from comppow.present import comparison
from comppow.store.item import Item
from comppow.web import blocks, controls
from comppow.web.figures.change import difference_figure
from comppow.web.page import Page, Parts, Request


def _pair(request: Request) -> tuple[Item, Item]:
    """By default B is the newest run, and A the newest other one of its kind."""
    second = request.item(*KINDS, key="b")
    if request.query.get("a"):
        first = request.item(*KINDS, key="a")
        if first.kind == second.kind:
            return first, second
    return next((item for item in request.store.items(second.kind) if item.id != second.id), second), second


def _controls(request: Request) -> Parts:
    first, second = _pair(request)
    return [
        controls.item_picker("A, the baseline", request, first.id, [second.kind], key="a"),
        controls.item_picker("B, any recording, profile or sweep", request, second.id, KINDS, key="b"),
    ]


def _body(request: Request) -> Parts:
    first, second = _pair(request)
    if first.id == second.id:
        return [
            *blocks.summary(second),
            blocks.lead(f"Choose or make a second {second.kind} to compare this one with."),
        ]
    result = compare_items(request.store, first.id, second.id)
    parts = [blocks.identity(first, "A"), blocks.identity(second, "B"), *map(blocks.warning, result.warnings)]
    parts += blocks.render([comparison.tally(result)])
    drawn = [row for row in comparison.largest_rows(result) if row.change_pct is not None]
    if drawn:
        note = "Bars are 95% intervals. A hollow dot is within noise, or its noise is unknown."
        if len(drawn) < len(result.rows):
            note += f" {len(drawn)} of the table's {len(result.rows):,} rows are drawn."
        parts.append(blocks.card("Differences", blocks.wide_chart(difference_figure(drawn)), note=note))
    return parts + blocks.render([comparison.figures(result, whole=True)])


PAGE = Page(
    title="Compare",
    about="Whether two runs differ by more than their noise.",
    hint="comppow record --name before -- python train.py\ncomppow apply latest -- python train.py",
    controls=_controls,
    body=_body,
)
