"""A rack's budget, and what moving it costs."""

from comppow.core.units import format_watts
from comppow.operations.budget.planning import replan_budget
from comppow.store.item import Item
from comppow.web import blocks, controls
from comppow.web.figures.budget import caps_figure, slowdown_figure
from comppow.web.page import Page, Parts, Request

OBJECTIVES = {"throughput": "Most throughput", "worst-slowdown": "Least worst slowdown"}


def _range_w(item: Item) -> tuple[float, float]:
    details = item.details
    return details["least_feasible_w"], max(
        details["uncapped_w"], details["budget_w"], details["least_feasible_w"] + 1
    )


def _budget_w(request: Request, item: Item) -> float:
    return request.number("watts", item.details["budget_w"], *_range_w(item))


def _objectives(item: Item) -> dict[str, str]:
    stored = item.details["objective"]
    return {stored: OBJECTIVES[stored]} | OBJECTIVES


def _controls(request: Request) -> Parts:
    item = request.item("budget")
    return [
        controls.item_picker("Rack", request, item.id, ["budget"]),
        controls.slider("Budget (W)", "watts", *_range_w(item), 1, _budget_w(request, item)),
        controls.switch("Objective", "objective", _objectives(item), request),
    ]


def _body(request: Request) -> Parts:
    item = request.item("budget")
    worst = request.choice("objective", list(_objectives(item))) == "worst-slowdown"
    plan = replan_budget(item, _budget_w(request, item), "worst-slowdown" if worst else "throughput")
    load, cut = item.details["load"] or {}, plan["further_cut"]
    swept = plan["throughput_pct"] is not None
    finding = "No job has a sweep, so the GPUs share the budget equally and the slowdown is unknown."
    if swept:
        finding = (
            f"At {format_watts(plan['budget_w'])}, these caps keep {plan['throughput_pct']:.1f}% of the uncapped "
            f"throughput. Equal caps of {plan['equal_cap_w']:g} W keep {plan['equal_throughput_pct']:.1f}%."
        )
    figures = {
        "Budget": format_watts(plan["budget_w"]),
        "Gain over equal caps": blocks.percent(plan["gain_pct"]),
        "Throughput after a further cut": cut
        and f"{cut['throughput_pct']:.1f}% at {format_watts(cut['budget_w'])}",
        "Least feasible": format_watts(plan["least_feasible_w"]),
        "Recorded peak": format_watts(load.get("peak_w")),
        "Recorded p99": format_watts(load.get("p99_w")),
    }
    rows = (
        [
            blocks.clipped(job["name"]),
            job["gpus"],
            " to ".join(dict.fromkeys(map(format_watts, job["caps_w"]))),
            blocks.percent(job["slowdown_pct"]) or "unknown",
            blocks.percent(job["equal_slowdown_pct"]) or "unknown",
            blocks.badge(job["basis"]),
        ]
        for job in plan["jobs"]
    )
    charts = blocks.columns(
        blocks.card("Caps", blocks.chart(caps_figure(plan))) if plan["jobs"] else None,
        blocks.card("Slowdown", blocks.chart(slowdown_figure(plan))) if swept else None,
    )
    jobs = blocks.table(["Job", ">GPUs", ">Power cap", ">Slowdown", ">With equal caps", "Basis"], rows)
    note = f"To keep this plan: `comppow budget --watts {plan['budget_w']:.0f} RACK.toml`."
    return [
        *blocks.summary(item),
        blocks.lead(finding),
        blocks.stats(figures),
        charts,
        blocks.card("Jobs", jobs, note=note),
    ]


PAGE = Page(
    title="Budget",
    about="A power cap for every GPU of a rack, chosen so that the watts go to the jobs that gain most from them.",
    kinds=("budget",),
    hint="comppow budget --watts 40kW rack.toml",
    controls=_controls,
    body=_body,
)
