"""How components compete for one power budget."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.profile import KernelProfile
from comppow.core.signals import DIES
from comppow.operations.browse.clocks import KernelClocks
from comppow.web.figures import style
from comppow.web.figures.package import Package
from comppow.web.figures.profile import clock_axis, clock_trace, kernel_package, overlap_shading, stacked
from comppow.web.figures.style import COLOURS, NAMES, Figure, Trace, axis, literal, numbers


class Panel(NamedTuple):
    """One kernel under a title, which may be empty, with its steady-state bins."""

    title: str
    gpu: Gpu
    kernel: KernelProfile
    bins: pd.DataFrame
    clocks: KernelClocks | None


def panel_packages(panels: Sequence[Panel]) -> list[Package]:
    """The drawings that follow `side_by_side`. That of the last panel shows first."""
    longest_s = max(panel.kernel.duration_s for panel in panels)
    found = []
    for place, (title, gpu, kernel, bins, clocks) in enumerate(panels, 1):
        if drawn := kernel_package(gpu, kernel, bins, clocks, title, longest_s):
            found.append(
                msgspec.structs.replace(drawn, axis=f"xaxis{place if place > 1 else ''}", opens=True)
            )
    return found


def side_by_side(panels: Sequence[Panel], *, one_scale: bool = True) -> Figure:
    """Kernels on one scale of power and, if asked, one of time."""
    longest_s = max(panel.kernel.duration_s for panel in panels)
    unit, per_s = style.time_unit(longest_s)
    traces: list[Trace] = []
    layout: dict[str, Any] = {"shapes": [], "annotations": []}
    for place, (title, _, kernel, bins, clocks) in enumerate(panels):
        suffix, first = str(place + 1) if place else "", place == 0
        left, right = place / len(panels) + 0.012, (place + 1) / len(panels) - 0.012
        own: dict[str, Any] = {"xaxis": f"x{suffix}", "showlegend": first}
        traces += stacked(bins, per_s, **own)
        span = [0, (longest_s if one_scale else kernel.duration_s) * per_s]
        if kernel.power_limit_w:
            traces.append(style.level("Power limit", span, kernel.power_limit_w, **own))
        if clocks:
            traces.append(clock_trace(clocks, per_s, **own))
        shared = {"matches": "x"} if one_scale and not first else {"range": span}
        layout[f"xaxis{suffix}"] = axis(f"Time ({unit})", domain=[left, right], anchor="y", **shared)
        name = literal(kernel.name, 46)
        heading = {"text": f"<b>{title}</b><br>{name}" if title else name, "x": (left + right) / 2, "y": 1}
        where = {
            "font": {"size": 11},
            "xref": "paper",
            "yref": "paper",
            "xanchor": "center",
            "yanchor": "bottom",
            "showarrow": False,
        }
        layout["annotations"].append(heading | where)
        for key, entries in overlap_shading(kernel, per_s, f"x{suffix}").items():
            layout[key] += entries
    top_w = max(max(float(panel.bins["power_w"].max()), panel.kernel.power_limit_w or 0) for panel in panels)
    if clocked := [panel.clocks for panel in panels if panel.clocks]:
        layout["yaxis2"] = clock_axis(clocked, [panel.gpu for panel in panels]) | {
            "anchor": "free",
            "position": 1,
        }
    return style.figure(
        traces,
        height=400,
        yaxis=axis("Power (W)", range=[0, 1.15 * top_w]),
        margin={"l": 62, "r": 96 if clocked else 16, "t": 44, "b": 76},
        legend={"orientation": "h", "x": 0.5, "xanchor": "center", "y": -0.17, "traceorder": "normal"},
        **layout,
    )


def xcd_against_iod(readings: pd.DataFrame, limit_w: float | None) -> Figure:
    """`readings` has a column per component, and `limited`."""
    traces = [
        {
            "name": name,
            "x": numbers(rows["iod"], 1),
            "y": numbers(rows["xcd"], 1),
            "mode": "markers",
            "marker": {"size": 4, "color": colour},
            "hovertemplate": "IOD %{x} W, XCD %{y} W<extra></extra>",
        }
        for name, rows, colour in (
            ("Other readings", readings[~readings["limited"]], style.fade(COLOURS["total"], 0.4)),
            ("At the power limit", readings[readings["limited"]], style.fade(style.SERIES[0], 0.6)),
        )
    ]
    if limit_w:
        near = readings[readings["limited"]] if readings["limited"].any() else readings
        budget_w = limit_w - float((near["total"] - near["xcd"] - near["iod"]).mean())
        ends = np.array([readings["iod"].min(), readings["iod"].max()])
        name = f"XCD + IOD budget, {budget_w:.0f} W"
        traces.append(style.level(name, [], 0) | {"x": numbers(ends), "y": numbers(budget_w - ends)})
    return style.figure(traces, xaxis=axis("IOD power (W)"), yaxis=axis("XCD power (W)"))


def shares_by_intensity(kernels: Sequence[KernelProfile]) -> Figure:
    """Kernels with components and byte counts, by rising arithmetic intensity."""
    ordered = sorted(kernels, key=_intensity)
    traces = [
        {
            "type": "bar",
            "name": NAMES[part],
            "orientation": "h",
            "x": [
                100 * _watts(kernel, part) / sum(_watts(kernel, die) for die in DIES) for kernel in ordered
            ],
            "hovertext": [literal(kernel.name) for kernel in ordered],
            "hovertemplate": "%{hovertext}<br>%{x:.1f}%",
            "marker": {"color": COLOURS[part]},
        }
        for part in DIES
    ]
    labels = [
        f"{literal(kernel.name, 42)} ({_intensity(kernel):,.0f}{'' if kernel.bytes_origin == 'measured' else '*'})"
        for kernel in ordered
    ]
    ticks = {"tickvals": list(range(len(ordered))), "ticktext": labels}
    return style.figure(
        traces,
        height=max(340, 110 + 24 * len(ordered)),
        barmode="stack",
        xaxis=axis("Share of power (%)", range=[0, 100]),
        yaxis=axis("Kernel (FLOP per byte)", showgrid=False, zeroline=False, **ticks),
    )


def xcd_against_flops(kernels: Sequence[KernelProfile]) -> Figure:
    """XCD power against arithmetic rate."""
    trace = _against(kernels, "xcd", lambda kernel: (kernel.flops or 0) / 1e12, "TFLOP/s")
    yaxis = axis("XCD power (W)", rangemode="tozero")
    return style.figure([trace], height=290, xaxis=axis("Arithmetic rate (TFLOP/s)"), yaxis=yaxis)


def iod_against_bandwidth(kernels: Sequence[KernelProfile]) -> Figure:
    """IOD power against memory bandwidth."""
    traces = []
    for origin, symbol in (("measured", "circle"), ("theoretical", "circle-open")):
        if chosen := [kernel for kernel in kernels if kernel.bytes_origin == origin]:
            trace = _against(chosen, "iod", lambda kernel: (kernel.memory_bytes or 0) / 1e9, "GB/s")
            traces.append(trace | {"name": f"Bytes {origin}", "marker": trace["marker"] | {"symbol": symbol}})
    xaxis, yaxis = (
        axis("Memory bandwidth (GB/s)", rangemode="tozero"),
        axis("IOD power (W)", rangemode="tozero"),
    )
    return style.figure(traces, height=290, showlegend=True, xaxis=xaxis, yaxis=yaxis)


def _against(
    kernels: Sequence[KernelProfile], part: str, amount: Callable[[KernelProfile], float], unit: str
) -> Trace:
    return {
        "x": [amount(kernel) / kernel.duration_s for kernel in kernels],
        "y": [_watts(kernel, part) for kernel in kernels],
        "hovertext": [literal(kernel.name) for kernel in kernels],
        "hovertemplate": f"%{{hovertext}}<br>%{{x:,.0f}} {unit}, %{{y:.0f}} W<extra></extra>",
        "mode": "markers",
        "marker": {"size": 11, "color": COLOURS[part]},
    }


def _watts(kernel: KernelProfile, part: str) -> float:
    return (kernel.power_w or {})[part]


def _intensity(kernel: KernelProfile) -> float:
    return (kernel.flops or 0) / (kernel.memory_bytes or 1)
