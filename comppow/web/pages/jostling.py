"""How the dies compete for one power budget."""

import numpy as np
from dash.development.base_component import Component

from comppow.core.workload import COLLECTIVES
from comppow.operations.browse.jostling import (
    MAX_PROFILES,
    Profiled,
    Readings,
    comparable,
    profiled_in,
    readings_behind,
)
from comppow.store.item import Item
from comppow.web import blocks, controls
from comppow.web.figures import jostling as figures
from comppow.web.page import Page, Parts, Request

KINDS = ("profile", "recording")
MAX_BARS = 16


def _item(request: Request) -> Item:
    """By default, the newest profile of two operators at once."""
    recent = [] if request.query.get("id") else request.store.items("profile")[:MAX_PROFILES]
    pairs = [item for item in recent if any("+" in word for word in item.meta.command)]
    return next(iter(pairs + recent), None) or request.item(*KINDS)


def _controls(request: Request) -> Parts:
    return [controls.item_picker("Profile or recording", request, _item(request).id, KINDS)]


def _body(request: Request) -> Parts:
    item = _item(request)
    own = profiled_in(item) if item.kind == "profile" else []
    readings = readings_behind(request.store, item)
    if not own and not readings:
        return [
            *blocks.summary(item),
            blocks.lead("This item has no XCD and IOD power, so it cannot show jostling."),
            blocks.aside("That needs an AMD GPU with component counters: `comppow doctor` checks for them."),
        ]
    known = comparable(request.store, item)
    parts = [*blocks.summary(item), blocks.lead(_finding(own[0] if own else None, known, readings))]
    if own:
        parts.append(_panels(own[0], known))
    kernels = [each.kernel for each in known.values() if each.kernel.memory_bytes][:MAX_BARS]
    cards = [_scatter(readings)] if readings else []
    if not kernels:
        return parts + cards
    theoretical = any(kernel.bytes_origin != "measured" for kernel in kernels)
    note = (
        "* Bytes are theoretical, from the shapes."
        if theoretical
        else "Bytes are from the memory-traffic counter."
    )
    cards.append(
        blocks.card(
            "Shares by arithmetic intensity", blocks.chart(figures.shares_by_intensity(kernels)), note=note
        )
    )
    rates = blocks.columns(
        blocks.card("XCD power against arithmetic", blocks.chart(figures.xcd_against_flops(kernels))),
        blocks.card("IOD power against bandwidth", blocks.chart(figures.iod_against_bandwidth(kernels))),
    )
    return [*parts, blocks.columns(*cards), rates]


def _panels(subject: Profiled, known: dict[str, Profiled]) -> Component:
    names = [part.name for part in subject.kernel.parts]
    shown = [(f"{_role(name)} alone", known[name]) for name in names if name in known]
    shown.append(("Both together" if names else "Alone", subject))
    figure = figures.side_by_side([(title, each.kernel, each.steady_bins()) for title, each in shown])
    missing = [f"`comppow profile {name}`" for name in names if name not in known]
    note = f"To see each alone, run {' and '.join(missing)}." if missing else None
    if not names:
        note = "To see two operators compete, profile them together: `comppow profile gemm:MxNxK+all-gather:SIZE`."
    return blocks.card(
        "Alone and together" if names else "Through the kernel", blocks.chart(figure), note=note
    )


def _scatter(readings: Readings) -> Component:
    measure = readings.measure
    note = "Each dot is one reading. The budget is the power limit less what HBM draws on average."
    if measure and measure.correlation is not None:
        note += f" Correlation at the limit: {measure.correlation:.2f}."
    return blocks.card(
        "XCD against IOD", blocks.chart(figures.xcd_against_iod(readings.table, readings.limit_w)), note=note
    )


def _finding(subject: Profiled | None, known: dict[str, Profiled], readings: Readings | None) -> str:
    if subject and (sentence := _overlap_finding(subject, known)):
        return sentence
    measure = readings.measure if readings else None
    if measure is None:
        return "Without a known power limit and enough readings, jostling cannot be measured."
    if measure.present and measure.xcd_w_per_iod_w:
        return (
            f"At the power limit, XCD gives up {-measure.xcd_w_per_iod_w:.1f} W for each watt that IOD takes."
        )
    return f"No jostling shows: the GPU is at its power limit {measure.limited_pct:.0f}% of the time" + (
        ", and XCD does not move against IOD there." if measure.limited_pct >= 1 else "."
    )


def _overlap_finding(subject: Profiled, known: dict[str, Profiled]) -> str | None:
    parts = subject.kernel.parts
    alone = next(
        (known[part.name] for part in parts if _role(part.name) == "GEMM" and part.name in known), None
    )
    if len(parts) < 2 or alone is None or not alone.kernel.power_w:
        return None
    bins = subject.steady_bins()
    inside = np.minimum(bins["end_ns"], min(part.end_s for part in parts) * 1e9) - bins["start_ns"]
    weights = inside.clip(lower=0)
    during = (bins["power_w"] * weights).groupby(bins["component"]).sum() / weights.groupby(
        bins["component"]
    ).sum()
    xcd, iod, hbm = (during[part] - alone.kernel.power_w[part] for part in ("xcd", "iod", "hbm"))
    if not xcd < 0 < iod:
        return None
    return (
        f"While the two overlap, IOD draws {iod:.0f} W more than under the GEMM alone and HBM "
        f"{abs(hbm):.0f} W {'more' if hbm >= 0 else 'less'}, and the compute dies (XCD) get {-xcd:.0f} W less."
    )


def _role(name: str) -> str:
    return (
        "GEMM" if name.startswith("gemm:") else "Collective" if name.startswith(COLLECTIVES) else "Function"
    )


PAGE = Page(
    title="Jostling",
    about="All dies share one power limit. When I/O dies (IOD) and memory (HBM) draw more, compute dies (XCD) pay.",
    hint="comppow demo\ncomppow profile gemm:8192x8192x10240+all-gather:160MB",
    controls=_controls,
    body=_body,
)
