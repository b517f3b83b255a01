"""A clock for each stage, beside the best single cap."""

from comppow.core.results.stages import StagePlan
from comppow.present.stages import outcome, stages
from comppow.store.results import get_result
from comppow.web import blocks
from comppow.web.figures.stages import stages_figure
from comppow.web.figures.style import Figure
from comppow.web.page import Page, Parts, Request


def _figure(request: Request) -> Figure | None:
    item = request.item("stages")
    plan = get_result(item, StagePlan)
    caps_mhz = [stage.clock_mhz for stage in plan.stages if stage.clock_mhz]
    if not caps_mhz:
        return None
    return stages_figure(plan, max([*caps_mhz, *(gpu.max_clock_mhz or 0 for gpu in item.meta.devices)]))


def _body(request: Request) -> Parts:
    item = request.item("stages")
    plan = get_result(item, StagePlan)
    parts = [*blocks.summary(item), *blocks.render(outcome(plan))]
    if figure := _figure(request):
        note = None
        if not all(stage.clock_mhz for stage in plan.stages):
            note = "A stage without a cap is drawn at the highest clock that is known."
        parts.append(blocks.card("One iteration", blocks.chart(figure), note=note))
    return parts + blocks.render([stages(plan)])


PAGE = Page(
    title="Stages",
    about="A clock for each stage of an iteration, where that beats one cap throughout.",
    kinds=("stages",),
    body=_body,
    figure=_figure,
)
