"""A clock and a cut, beside the FLOPs model's."""

from comppow.core.results.offload import OffloadPlan
from comppow.present import present
from comppow.store.results import get_result
from comppow.web import blocks
from comppow.web.page import Page, Parts, Request


def _body(request: Request) -> Parts:
    item = request.item("offload")
    return [*blocks.summary(item), *blocks.render(present(get_result(item, OffloadPlan)))]


PAGE = Page(
    title="Offload",
    about="The device's clock, and how many blocks it runs before a server takes over.",
    kinds=("offload",),
    body=_body,
)
