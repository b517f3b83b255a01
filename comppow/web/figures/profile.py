"""Power through one kernel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.core.profile import ClassProfile, KernelProfile, Profile
from comppow.operations.browse.clocks import KernelClocks
from comppow.web.figures import style
from comppow.web.figures.package import Package, Values, package
from comppow.web.figures.style import Figure, Trace, axis, colour_of, fade, name_of, numbers

MAX_POINTS = 1200


def profile_figure(
    profile: Profile,
    index: int,
    *,
    state: str = "ssp",
    normalised: bool = False,
    clocks: KernelClocks | None = None,
) -> Figure:
    """Stacked components under the stitched readings, with the total's interval and the other state's total."""
    kernel = profile.kernels[index]
    unit, per_s = style.time_unit(kernel.duration_s)
    bins, points = (table[table["kernel"] == index] for table in (profile.bins, profile.points))
    own = bins[bins["state"] == state]
    peak_w = own["power_w"].max() if len(own) else points["power_w"].max()
    scale = 100 / peak_w if normalised and peak_w > 0 else 1.0
    traces = stacked(own, per_s, scale) + _interval(own, per_s, scale)
    traces += _readings(points[points["state"] == state], per_s, scale)
    other = "sse" if state == "ssp" else "ssp"
    if len(total := bins[(bins["state"] == other) & (bins["component"] == "total")]):
        line = {"color": style.SERIES[0], "dash": "dot", "width": 2}
        traces.append(
            _steps(total, "power_w", per_s, scale) | {"name": f"{other.upper()} total", "line": line}
        )
    if kernel.power_limit_w:
        traces.append(
            style.level("Power limit", [0, kernel.duration_s * per_s], kernel.power_limit_w * scale)
        )
    layout: dict[str, Any] = overlap_shading(kernel, per_s)
    if clocks:
        traces.append(clock_trace(clocks, per_s))
        layout |= {
            "yaxis2": clock_axis([clocks], profile.gpus),
            "margin": {"l": 62, "r": 96, "t": 36, "b": 48},
        }
    return style.figure(
        traces,
        height=430,
        xaxis=axis(f"Time within the kernel ({unit})", range=[0, kernel.duration_s * per_s]),
        yaxis=axis("Power (% of peak)" if normalised else "Power (W)", rangemode="tozero"),
        **layout,
    )


def clock_trace(clocks: KernelClocks, per_s: float, **options: Any) -> Trace:
    """The clock through a kernel, on the axis of `clock_axis`."""
    return {
        "name": "Clock",
        "x": numbers(np.repeat(clocks.edges_s, 2)[1:-1] * per_s, 5),
        "y": numbers(np.repeat(clocks.mhz[signals.CLOCK], 2), 0),
        "yaxis": "y2",
        "mode": "lines",
        "line": {"color": style.SERIES[7], "width": 2},
    } | options


def clock_axis(shown: Sequence[KernelClocks], gpus: Sequence[Gpu]) -> dict[str, Any]:
    """An axis on the right, from zero to the GPUs' highest clock, so that a throttled clock is seen to be low."""
    seen_mhz = [float(np.nanmax(clocks.mhz[signals.CLOCK])) for clocks in shown]
    top_mhz = 1.05 * max(seen_mhz + [gpu.max_clock_mhz or 0 for gpu in gpus])
    return axis(
        "Clock (MHz)", overlaying="y", side="right", range=[0, top_mhz], showgrid=False, tickmode="auto"
    )


def kernel_package(
    gpu: Gpu,
    kernel: KernelProfile,
    bins: pd.DataFrame,
    clocks: KernelClocks | None,
    title: str,
    span_s: float,
) -> Package | None:
    """The drawing that follows a chart of one kernel's bins, whose time axis is `span_s` long."""
    if bins.empty:
        return None
    unit, per_s = style.time_unit(span_s)
    edges_s = np.union1d(bins["start_ns"], bins["end_ns"]) / 1e9
    if clocks:
        edges_s = np.union1d(edges_s, clocks.edges_s)
    middles_s = (edges_s[1:] + edges_s[:-1]) / 2

    def held(starts_s: Values, values: Values) -> Values:
        return np.asarray(values[np.maximum(np.searchsorted(starts_s, middles_s) - 1, 0)])

    series = {
        signals.power(str(part)): held(rows["start_ns"].to_numpy() / 1e9, rows["power_w"].to_numpy())
        for part, rows in bins.groupby("component", observed=True)
    }
    if clocks:
        series |= {name: held(clocks.edges_s[:-1], mhz) for name, mhz in clocks.mhz.items()}
    limited = replace(gpu, power_limit_w=kernel.power_limit_w)
    drawn = package(limited, title, "over the kernel", unit, edges_s * per_s, series)
    if drawn is None:
        return None
    # The mean of the bins' medians would differ a little from the clock that the page states.
    clock = drawn.clock and msgspec.structs.replace(drawn.clock, mean=kernel.clock_mhz or drawn.clock.mean)
    label = "Play through the overlap" if len(kernel.parts) > 1 else "Play"
    return msgspec.structs.replace(drawn, clock=clock, play=(0, kernel.duration_s * per_s), play_label=label)


def stacked(bins: pd.DataFrame, per_s: float, scale: float = 1.0, **options: Any) -> list[Trace]:
    """One kernel's bins, in one state, as areas. Memory power without the other dies is drawn as a line."""
    present = list(bins["component"].unique())
    stack = style.stack_of(present)
    traces = []
    for part in [*stack, *(part for part in present if part not in stack and part != "total")]:
        fill = fade(colour_of(part), 0.3 if part == "total" else 0.75)
        area = {"stackgroup": "power", "fillcolor": fill} if part in stack else {}
        look = {"name": name_of(part), "legendgroup": part, "line": {"color": colour_of(part), "width": 1}}
        traces.append(
            _steps(bins[bins["component"] == part], "power_w", per_s, scale) | look | area | options
        )
    return traces


def overlap_shading(kernel: KernelProfile, per_s: float, xref: str = "x") -> dict[str, list[dict[str, Any]]]:
    if len(kernel.parts) < 2:
        return {"shapes": [], "annotations": []}
    start, end = (
        max(part.start_s for part in kernel.parts) * per_s,
        min(part.end_s for part in kernel.parts) * per_s,
    )
    box = {"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "line": {"width": 0}, "layer": "below"}
    label = {"text": "overlap", "x": (start + end) / 2, "y": 1, "yanchor": "top", "showarrow": False}
    place = {"xref": xref, "yref": "paper"}
    return {
        "shapes": [box | place | {"fillcolor": fade(style.CLASS_COLOURS["overlap"], 0.25)}],
        "annotations": [label | place],
    }


def class_energy_figure(classes: Sequence[ClassProfile]) -> Figure:
    """Energy by what was running, summed over GPUs."""
    known = [each for each in classes if each.energy_j]
    names = [name for name in style.CLASS_NAMES if any(each.name == name for each in known)]
    traces = [
        {
            "type": "bar",
            "name": name_of(part),
            "x": [style.CLASS_NAMES[name] for name in names],
            "y": [
                sum((each.energy_j or {}).get(part, 0) for each in known if each.name == name)
                for name in names
            ],
            "marker": {"color": colour_of(part)},
        }
        for part in style.stack_of(list(known[0].energy_j or {}))
    ]
    return style.figure(
        traces, height=280, barmode="stack", xaxis=axis("What was running"), yaxis=axis("Energy (J)")
    )


def _steps(rows: pd.DataFrame, column: str, per_s: float, scale: float) -> Trace:
    edges = np.column_stack([rows["start_ns"], rows["end_ns"]]).ravel() * (per_s / 1e9)
    values = np.repeat(rows[column].to_numpy() * scale, 2)
    return {"x": numbers(edges, 5), "y": numbers(values), "mode": "lines", "hoverinfo": "x+y+name"}


def _interval(bins: pd.DataFrame, per_s: float, scale: float) -> list[Trace]:
    total = bins[bins["component"] == "total"]
    if total.empty:
        return []
    edge = {"line": {"width": 0}, "legendgroup": "interval", "name": "95% interval"}
    return [
        _steps(total, "low_w", per_s, scale) | edge | {"showlegend": False},
        _steps(total, "high_w", per_s, scale)
        | edge
        | {"fill": "tonexty", "fillcolor": fade(style.INK, 0.45)},
    ]


def _readings(points: pd.DataFrame, per_s: float, scale: float) -> list[Trace]:
    """The leading component's readings. The others' are a click away in the legend, unstacked."""
    traces: list[Trace] = []
    for part in points["component"].unique():
        rows = points[points["component"] == part]
        rows = rows.iloc[:: len(rows) // MAX_POINTS + 1]
        colour = style.INK if part == "total" else colour_of(part)
        traces.append(
            {
                "name": "Stitched readings" if part == "total" else f"{name_of(part)} readings",
                "x": numbers(rows["time_ns"] * (per_s / 1e9), 5),
                "y": numbers(rows["power_w"] * scale),
                "mode": "markers",
                "marker": {"size": 3 if len(rows) > 300 else 6, "color": colour, "line": {"width": 0.3}},
                "visible": not traces or "legendonly",
                "hoverinfo": "x+y+name",
            }
        )
    return traces
