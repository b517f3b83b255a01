"""The energy-time frontier, and the pick on it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from dash import html
from dash.development.base_component import Component

from comppow.core.errors import StoreError
from comppow.core.recommendation import Recommendation
from comppow.core.sweep import Choice
from comppow.operations.browse.frontier import advice_for, frontier_of, goal_of
from comppow.operations.export.targets import targets_for
from comppow.operations.recommend.applicable import ADVISING, vendor_of
from comppow.store.item import Item
from comppow.store.recommendations import read_recommendations
from comppow.web import blocks, controls
from comppow.web.exports import export_card, goal_for
from comppow.web.figures.frontier import frontier_figure, partition_figure
from comppow.web.page import Page, Parts, Request, href

SLIDER_MAX_PCT = 20
TARGETS = {target: target for target in targets_for("recommendation")}
VENDORS = {"amd": "AMD", "nvidia": "NVIDIA"}


def _sweep_behind(request: Request, item: Item) -> Item | None:
    """None for advice that no stored sweep backs: a prediction, findings alone, or a deleted sweep's."""
    try:
        return (
            item
            if item.kind == "sweep"
            else request.store.get(item.details.get("sweep_id") or item.id, "sweep")
        )
    except StoreError:
        return None


def _advice(request: Request, item: Item, sweep: Item | None) -> Sequence[Recommendation]:
    if sweep and (item is sweep or "slowdown" in request.query):
        return _advice_within(item, sweep, goal_for(request, item).max_slowdown)
    return read_recommendations(item)


@lru_cache(maxsize=8)
def _advice_within(item: Item, sweep: Item, max_slowdown: float | None) -> Sequence[Recommendation]:
    """Every control of the page asks again, and a table of many workloads takes seconds."""
    return advice_for(sweep, replace(goal_of(item), max_slowdown=max_slowdown))


def _controls(request: Request) -> Parts:
    item = request.item(*ADVISING)
    sweep = _sweep_behind(request, item)
    found = _advice(request, item, sweep)
    parts = [controls.item_picker("Advice or sweep", request, item.id, ADVISING)]
    if len(found) > 1:
        names = {str(index): each.workload[:90] for index, each in enumerate(found)}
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
    sweep = _sweep_behind(request, item)
    found = _advice(request, item, sweep)
    parts = blocks.summary(item)
    if found:
        index = request.index("workload", len(found))
        parts += _pick(found[index])
        if sweep:
            parts += _charts(request, item, sweep, index, found[index])
        if len(found) > 1:
            parts.append(_all_workloads(request, item, found))
        parts.append(_export(request, item, found[index], moved=bool(sweep) and "slowdown" in request.query))
    else:
        parts += _next_steps(item)
    if item.details.get("findings"):
        parts.append(blocks.findings(item.details["findings"]))
    return parts


def _next_steps(item: Item) -> Parts:
    """For advice that could test no setting."""
    action, measurement = item.details.get("action") or {}, item.details.get("next_measurement")
    parts = [blocks.lead(action.get("summary") or item.meta.headline)]
    if action.get("command"):
        parts.append(html.Pre(action["command"]))
    if measurement:
        parts.append(
            blocks.card(
                "What to measure next", html.P(measurement["purpose"]), html.Pre(measurement["command"])
            )
        )
    return parts


def _pick(advice: Recommendation) -> Parts:
    figures = {
        "The pick": _choice(advice),
        "Energy saved": blocks.percent(advice.energy_saving_pct, advice.saving_interval_pct),
        "Slowdown": blocks.percent(advice.slowdown_pct, advice.slowdown_interval_pct),
        "Cost saved": blocks.percent(advice.cost_saving_pct),
        "Basis": advice.basis,
        "Settings measured": str(advice.points_measured),
    }
    return [blocks.lead(advice.reason), blocks.stats(figures), *map(blocks.aside, advice.notes)]


def _charts(request: Request, item: Item, sweep: Item, index: int, advice: Recommendation) -> Parts:
    goal = goal_for(request, item)
    frontier = frontier_of(sweep, index, goal)
    if frontier is None:
        return []
    figure = frontier_figure(
        frontier, advice, None if goal.max_slowdown is None else round(100 * goal.max_slowdown, 6)
    )
    note = (
        "Up and to the left is better. The pick is always a measured point, and the saving is this workload's "
        "alone. Double-click the chart to see settings far past the budget."
    )
    rows = (
        [
            each.knobs[0].upper() + each.knobs[1:],
            str(Choice(each.setting, tuple(each.env.items())))
            + (f" ({each.objection})" if each.objection else ""),
            blocks.percent(each.energy_saving_pct),
            blocks.percent(each.slowdown_pct),
        ]
        for each in advice.alternatives
    )
    knobs = blocks.card(
        "The best of each knob", blocks.table(["Knob", "Setting", ">Saved", ">Slowdown"], rows)
    )
    partition = None
    if "CUs" in frontier.measured:
        gain = advice.partition_gain
        split = None
        if gain:
            split = (
                f"{gain.comm_cus} CUs save {gain.total_pct:.1f}% of the time: {gain.freed_cus_pct:.1f}% from "
                f"freed CUs, and {gain.freed_power_pct:.1f}% from freed power."
            )
        partition = blocks.card("CU partition", blocks.chart(partition_figure(frontier)), note=split)
    return [
        blocks.card(advice.workload[:140], blocks.chart(figure), note=note),
        blocks.columns(knobs if advice.alternatives else None, partition),
    ]


def _all_workloads(request: Request, item: Item, found: Sequence[Recommendation]) -> Component:
    rows = (
        [
            blocks.link(
                each.workload[:70],
                href("recommendations", **{**request.query, "id": item.id, "workload": index}),
            ),
            _choice(each),
            blocks.percent(each.energy_saving_pct),
            blocks.percent(each.slowdown_pct),
        ]
        for index, each in enumerate(found)
    )
    mean_pct = sum(each.energy_saving_pct for each in found) / len(found)
    return blocks.card(
        f"All workloads: mean saving {mean_pct:.2f}%",
        blocks.table(["Workload", "The pick", ">Saved", ">Slowdown"], rows),
    )


def _export(request: Request, item: Item, advice: Recommendation, *, moved: bool) -> Component:
    return export_card(
        request,
        item,
        request.choice("to", list(TARGETS)),
        workload=f"{advice.workload} on {advice.device}" if advice.device else advice.workload,
        slowdown=request.query["slowdown"] if moved else None,
        vendor=vendor_of(advice, item.meta.devices) or request.choice("vendor", list(VENDORS)),
    )


def _choice(advice: Recommendation) -> str:
    return str(Choice(advice.setting, tuple(advice.env.items()))) if advice.change else "Change nothing"


PAGE = Page(
    title="Recommendations",
    about="The setting that saves the most energy within the slowdown that you accept.",
    kinds=ADVISING,
    hint="comppow advise -- python train.py\ncomppow sweep all-gather:4GB\ncomppow import sweep.csv",
    controls=_controls,
    body=_body,
)
