"""The energy-time frontier, and the pick on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from dash.development.base_component import Component

from comppow.core.recommendation import Recommendation
from comppow.core.results.advice import Advice
from comppow.core.units import format_percent
from comppow.operations.browse.frontier import advice_for, frontier_of, goal_of
from comppow.operations.export.targets import targets_for
from comppow.operations.recommend.applicable import ADVISING, vendor_of
from comppow.present import advice as advice_words
from comppow.present import recommendation as words
from comppow.present.blocks import Numeric
from comppow.store.item import Item
from comppow.store.recommendations import read_advising, read_recommendations, sweep_of
from comppow.web import blocks, controls
from comppow.web.exports import export_card, goal_for
from comppow.web.figures.frontier import CUS, frontier_figure, partition_figure
from comppow.web.figures.style import Figure
from comppow.web.page import Page, Parts, Request, href
from comppow.web.tables import table

SLIDER_MAX_PCT = 20
TARGETS = {target: target for target in targets_for("recommendation")}
VENDORS = {"either": "Either", "amd": "AMD", "nvidia": "NVIDIA"}


def _advice(request: Request, item: Item, sweep: Item | None) -> Sequence[Recommendation]:
    if sweep and (item.id == sweep.id or "slowdown" in request.query):
        return _advice_within(item, sweep, goal_for(request, item).max_slowdown)
    return read_recommendations(item)


@lru_cache(maxsize=8)
def _advice_within(item: Item, sweep: Item, max_slowdown: float | None) -> Sequence[Recommendation]:
    """Every control of the page asks again, and a table of many workloads takes seconds."""
    return advice_for(sweep, replace(goal_of(item), max_slowdown=max_slowdown))


def _controls(request: Request) -> Parts:
    item = request.item(*ADVISING)
    sweep = sweep_of(request.store, item)
    found = _advice(request, item, sweep)
    parts = [controls.item_picker("Advice or sweep", request, item.id, ADVISING)]
    if len(found) > 1:
        names = {str(index): each.workload for index, each in enumerate(found)}
        parts.append(
            controls.dropdown("Workload", "workload", names, str(request.index("workload", len(found))))
        )
    if sweep:
        budget = goal_for(request, item).max_slowdown
        value = SLIDER_MAX_PCT if budget is None else round(100 * budget, 6)
        parts.append(
            controls.slider("Most slowdown (%)", "slowdown", 0, max(SLIDER_MAX_PCT, value), 0.1, value)
        )
    if found:
        parts.append(
            controls.dropdown("Export to", "to", TARGETS, request.choice("to", list(TARGETS)), size="narrow")
        )
    if found and not vendor_of(found[0], item.meta.devices):
        parts.append(controls.switch("Vendor", "vendor", VENDORS, request))
    return parts


def _body(request: Request) -> Parts:
    item = request.item(*ADVISING)
    sweep = sweep_of(request.store, item)
    found = _advice(request, item, sweep)
    stored = None if item.kind == "sweep" else read_advising(item)
    moved = bool(sweep) and "slowdown" in request.query
    parts = blocks.summary(item)
    if isinstance(stored, Advice) and not moved:
        parts += blocks.render(advice_words.action(stored))
    if found:
        index = request.index("workload", len(found))
        shown = found[index]
        if moved or len(found) > 1 or not isinstance(stored, Advice):
            parts += blocks.render(words.verdict(shown))
        if shown.change:
            parts.append(_key_figures(shown))
        if sweep:
            parts += _charts(request, item, sweep, index, shown)
        parts += blocks.render(
            words.details(
                shown, vendor_of(shown, item.meta.devices), words.goal_in_words(goal_for(request, item))
            )
        )
        parts.append(_export(request, item, shown, moved=moved))
        if len(found) > 1:
            parts.append(_all_workloads(request, item, found))
    if isinstance(stored, Advice):
        parts += blocks.render(advice_words.remainder(stored))
    return parts


def _main_figure(request: Request) -> Figure | None:
    item = request.item(*ADVISING)
    sweep = sweep_of(request.store, item)
    found = _advice(request, item, sweep)
    if not sweep or not found:
        return None
    index, goal = request.index("workload", len(found)), goal_for(request, item)
    frontier = frontier_of(sweep, index, goal)
    budget_pct = None if goal.max_slowdown is None else round(100 * goal.max_slowdown, 6)
    return frontier_figure(frontier, found[index], budget_pct) if frontier else None


def _key_figures(advice: Recommendation) -> Component:
    return blocks.stats(
        {
            "The pick": words.pick_label(advice),
            "Energy saved": format_percent(advice.energy_saving_pct),
            "Slowdown": format_percent(advice.slowdown_pct),
        }
    )


def _charts(request: Request, item: Item, sweep: Item, index: int, advice: Recommendation) -> Parts:
    frontier, figure = frontier_of(sweep, index, goal_for(request, item)), _main_figure(request)
    if frontier is None or figure is None:
        return []
    note = (
        "Up and to the left is better. A hollow point is ruled out, and its hover says why. The pick is always a "
        "measured point, and the saving is this workload's alone. Double-click the chart to see settings far past "
        "the budget."
    )
    parts = [blocks.card(advice.workload, blocks.wide_chart(figure), note=note)]
    if CUS in frontier.measured:
        parts.append(blocks.card("CU partition", blocks.chart(partition_figure(frontier))))
    return parts


def _all_workloads(request: Request, item: Item, found: Sequence[Recommendation]) -> Component:
    rows = (
        [
            blocks.link(
                each.workload,
                href("recommendations", **{**request.query, "id": item.id, "workload": index}),
            ),
            words.pick_label(each),
            format_percent(each.energy_saving_pct),
            format_percent(each.slowdown_pct),
        ]
        for index, each in enumerate(found)
    )
    return blocks.card(
        f"All workloads: mean saving {words.mean_saving(found)}",
        table(["Workload", "The pick", Numeric("Saved"), Numeric("Slowdown")], list(rows)),
    )


def _export(request: Request, item: Item, advice: Recommendation, *, moved: bool) -> Component:
    vendor = request.choice("vendor", list(VENDORS))
    return export_card(
        request,
        item,
        request.choice("to", list(TARGETS)),
        workload=f"{advice.workload} on {advice.device}" if advice.device else advice.workload,
        slowdown=request.query["slowdown"] if moved else None,
        vendor=vendor_of(advice, item.meta.devices) or (None if vendor == "either" else vendor),
    )


PAGE = Page(
    title="Recommendations",
    about="The setting that saves the most energy within the slowdown that you accept.",
    kinds=ADVISING,
    hint="comppow advise -- python train.py\ncomppow sweep all-gather:4GB\ncomppow import sweep.csv",
    controls=_controls,
    body=_body,
    figure=_main_figure,
)
