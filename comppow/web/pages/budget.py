"""A rack's budget, and what moving it costs."""

from comppow.core.results.budget import BudgetPlan, Objective
from comppow.operations.budget.planning import replan_budget
from comppow.present.budget import outcome, tables
from comppow.web import blocks, controls
from comppow.web.figures.budget import caps_figure, slowdown_figure
from comppow.web.page import Page, Parts, Request

OBJECTIVES: dict[Objective, str] = {"throughput": "Most throughput", "worst-slowdown": "Least worst slowdown"}


def _objective(request: Request, stored: BudgetPlan) -> Objective:
    return next((each for each in OBJECTIVES if each == request.query.get("objective")), stored.objective)


def _controls(request: Request) -> Parts:
    item = request.item("budget")
    stored = replan_budget(item)
    most_w = max(stored.uncapped_w, stored.budget_w, stored.least_feasible_w + 1)
    budget_w = request.number("watts", stored.budget_w)
    objectives = {str(each): OBJECTIVES[each] for each in (stored.objective, *OBJECTIVES)}
    return [
        controls.item_picker("Rack", request, item.id, ["budget"]),
        controls.slider("Budget (W)", "watts", stored.least_feasible_w, most_w, 1, budget_w),
        controls.switch("Objective", "objective", objectives, request),
    ]


def _body(request: Request) -> Parts:
    item = request.item("budget")
    stored = replan_budget(item)
    plan = replan_budget(item, request.number("watts", stored.budget_w), _objective(request, stored))
    charts = blocks.columns(
        blocks.card("Caps", blocks.chart(caps_figure(plan))) if plan.jobs else None,
        None if plan.throughput_pct is None else blocks.card("Slowdown", blocks.chart(slowdown_figure(plan))),
    )
    return [*blocks.summary(item), *blocks.render(outcome(plan)), charts, *blocks.render(tables(plan))]


PAGE = Page(
    title="Budget",
    about="A power cap for every GPU of a rack, chosen so that the watts go to the jobs that gain most from them.",
    kinds=("budget",),
    hint="comppow budget --watts 40kW rack.toml",
    controls=_controls,
    body=_body,
    figure=lambda request: caps_figure(replan_budget(request.item("budget"))),
)
