"""A clock for each stage, beside the best single cap."""

from comppow.core.results.stages import StagePlan
from comppow.present.stages import outcome, stages
from comppow.store.results import get_result
from comppow.web import blocks
from comppow.web.figures.stages import stages_figure
from comppow.web.page import Page, Parts, Request


def _body(request: Request) -> Parts:
    item = request.item("stages")
    plan = get_result(item, StagePlan)
    parts = [*blocks.summary(item), *blocks.render(outcome(plan))]
    caps_mhz = [stage.clock_mhz for stage in plan.stages if stage.clock_mhz]
    if caps_mhz:
        top_mhz = max([*caps_mhz, *(gpu.max_clock_mhz or 0 for gpu in item.meta.devices)])
        note = None
        if len(caps_mhz) < len(plan.stages):
            note = "A stage without a cap is drawn at the highest clock that is known."
        parts.append(blocks.card("One iteration", blocks.chart(stages_figure(plan, top_mhz)), note=note))
    return parts + blocks.render([stages(plan)])


PAGE = Page(
    title="Stages",
    about="A clock for each stage of an iteration, where that beats one cap throughout.",
    kinds=("stages",),
    body=_body,
)
