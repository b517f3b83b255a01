"""The CompPow study of a plan's workloads, on one page."""

import math
from collections.abc import Iterator
from itertools import pairwise

from dash.development.base_component import Component

from comppow.core.results.study import Study
from comppow.core.signals import DIES
from comppow.operations.browse.jostling import Profiled
from comppow.present import study as words
from comppow.store.results import get_result
from comppow.web import blocks
from comppow.web.figures import jostling, study
from comppow.web.figures.style import Figure
from comppow.web.page import Page, Parts, Request
from comppow.web.pages.jostling import side_by_side

_MOST_PANELS_ACROSS = 4


def _against_reference(request: Request) -> Figure:
    result = get_result(request.item("study"), Study)
    reference = next(each for each in result.workloads if each.workload == result.reference)
    return study.against_reference(result.workloads, reference)


def _body(request: Request) -> Parts:
    item = request.item("study")
    result = get_result(item, Study)
    relative = blocks.card(
        f"Component power against {result.reference}", blocks.wide_chart(_against_reference(request))
    )
    parts = [
        *blocks.summary(item),
        *blocks.render([words.finding(result), words.workloads(result)]),
        relative,
    ]
    if result.cap_effects:
        caps = words.caps(result)
        parts.append(
            blocks.card(
                caps.title,
                blocks.wide_chart(study.caps_figure(result.cap_effects)),
                *blocks.render(caps.blocks),
            )
        )
    parts += _utilisation(result)
    parts += _through_kernels(request, result)
    if result.partitions:
        note = "Dashed lines are the times with the library's own number of CUs."
        moved = [each for each in result.partitions if each.points]
        parts += blocks.render([words.partitions(result)])
        parts.append(
            blocks.columns(
                *(
                    blocks.card(each.workload, blocks.chart(study.partition_figure(each)), note=note)
                    for each in moved
                )
            )
        )
    return parts


def _utilisation(result: Study) -> Parts:
    kernels = [each.kernel for each in result.workloads if set(DIES) <= set(each.kernel.power_w or ())]
    if not kernels:
        return []
    arithmetic = blocks.card(
        "XCD power against arithmetic", blocks.chart(jostling.xcd_against_flops(kernels))
    )
    traffic = blocks.card(
        "IOD power against bandwidth", blocks.chart(jostling.iod_against_bandwidth(kernels))
    )
    return [blocks.columns(arithmetic, traffic)]


def _through_kernels(request: Request, result: Study) -> Iterator[Component]:
    """Power and clock through each operator, then each pair beside its operators alone."""
    profiled = {
        each.workload: Profiled(request.store.get(each.profile_id, "profile"), 0, each.kernel)
        for each in result.workloads
        if each.kernel.resolved
    }
    alone = [each for each in profiled.values() if len(each.kernel.parts) < 2]
    if alone:
        rows = math.ceil(len(alone) / _MOST_PANELS_ACROSS)
        edges = [math.ceil(row * len(alone) / rows) for row in range(rows + 1)]
        charts = [
            side_by_side(request.store, [("", each) for each in alone[first:last]], one_scale=False)[0]
            for first, last in pairwise(edges)
        ]
        yield blocks.card("Power and clock through each operator", *charts)
    for name, pair in profiled.items():
        if len(pair.kernel.parts) > 1:
            shown = [("Alone", profiled[part.name]) for part in pair.kernel.parts if part.name in profiled]
            yield blocks.card(
                f"Alone and together: {name}", *side_by_side(request.store, [*shown, ("Both together", pair)])
            )


PAGE = Page(
    title="Study",
    about="Where power goes in each workload of a plan, alone and together, and what caps and CUs do to it.",
    kinds=("study",),
    body=_body,
    figure=_against_reference,
)
