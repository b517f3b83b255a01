"""How the dies compete for one power budget."""

from collections.abc import Sequence

from dash.development.base_component import Component

from comppow.core.profile import KernelProfile
from comppow.core.workload import Collective, Gemm
from comppow.operations.browse.clocks import clocks_through
from comppow.operations.browse.jostling import Alone, Profiled, Readings, jostling_evidence, likeliest_profile
from comppow.present import jostling as words
from comppow.store.item import Item
from comppow.store.store import Store
from comppow.web import blocks, controls
from comppow.web.figures import jostling as figures
from comppow.web.page import Page, Parts, Request

KINDS = ("profile", "recording")
_ROLES: dict[type, str] = {Gemm: "GEMM", Collective: "Collective"}


def _item(request: Request) -> Item:
    if request.query.get("id"):
        return request.item(*KINDS)
    return likeliest_profile(request.store) or request.item(*KINDS)


def _controls(request: Request) -> Parts:
    return [controls.item_picker("Profile or recording", request, _item(request).id, KINDS)]


def _body(request: Request) -> Parts:
    item = _item(request)
    parts = blocks.summary(item)
    evidence = jostling_evidence(request.store, item)
    if evidence is None:
        return parts + blocks.render(words.NO_COMPONENTS)
    readings = evidence.readings
    parts += blocks.render([words.finding(evidence.shift, readings.measure if readings else None)])
    if evidence.subject:
        parts.append(_panels(request.store, evidence.subject, evidence.parts))
    scatter = [_scatter(readings)] if readings else []
    kernels = evidence.peers
    if not kernels:
        return parts + scatter
    rates = blocks.columns(
        blocks.card("XCD power against arithmetic", blocks.chart(figures.xcd_against_flops(kernels))),
        blocks.card("IOD power against bandwidth", blocks.chart(figures.iod_against_bandwidth(kernels))),
    )
    return [*parts, *scatter, _shares(kernels), rates]


def side_by_side(store: Store, shown: Sequence[tuple[str, Profiled]], *, one_scale: bool = True) -> Parts:
    """Titled kernels in one chart, over a drawing of the GPU that follows it."""
    panels = [
        figures.Panel(
            title, each.gpu, each.kernel, each.steady_bins(), clocks_through(store, each.item, each.index)
        )
        for title, each in shown
    ]
    return [
        blocks.wide_chart(figures.side_by_side(panels, one_scale=one_scale)),
        blocks.package(figures.panel_packages(panels)),
    ]


def _panels(store: Store, subject: Profiled, parts: Sequence[Alone]) -> Component:
    shown = [
        (f"{_ROLES.get(type(part.operator), 'Function')} alone", part.profiled)
        for part in parts
        if part.profiled
    ]
    chart = side_by_side(store, [*shown, ("Both together" if parts else "Alone", subject)])
    if not parts:
        note = "To see two operators compete, profile them together: `comppow profile gemm:MxNxK+all-gather:SIZE`."
        return blocks.card("Through the kernel", *chart, note=note)
    missing = " and ".join(f"`comppow profile {part.name}`" for part in parts if not part.profiled)
    return blocks.card(
        "Alone and together", *chart, note=f"To see each alone, run {missing}." if missing else None
    )


def _shares(kernels: Sequence[KernelProfile]) -> Component:
    note = "Bytes are from the memory-traffic counter."
    if any(kernel.bytes_origin != "measured" for kernel in kernels):
        note = "* Bytes are theoretical, from the shapes."
    return blocks.card(
        "Shares by arithmetic intensity", blocks.wide_chart(figures.shares_by_intensity(kernels)), note=note
    )


def _scatter(readings: Readings) -> Component:
    measure = readings.measure
    note = "Each dot is one reading. The budget is the power limit less what HBM draws on average."
    if measure and measure.correlation is not None:
        note += f" Correlation at the limit: {measure.correlation:.2f}."
    return blocks.card(
        "XCD against IOD", blocks.chart(figures.xcd_against_iod(readings.table, readings.limit_w)), note=note
    )


PAGE = Page(
    title="Jostling",
    about="All dies share one power limit. When I/O dies (IOD) and memory (HBM) draw more, compute dies (XCD) pay.",
    hint="comppow demo\ncomppow profile gemm:8192x8192x10240+all-gather:160MB",
    controls=_controls,
    body=_body,
)
