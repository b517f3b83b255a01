"""Power, clocks, kernels and marks on one time axis.

Times are seconds from the recording's start: epoch nanoseconds overflow JavaScript's integers.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
import pandas as pd

from comppow.analysis.envelope import LIMITED_PCT, THERMAL_PCT, Line
from comppow.core import signals
from comppow.core.gpu import Gpu
from comppow.core.results.recording import GpuSummary
from comppow.operations.browse.timeline import Lanes, PowerMap, Window
from comppow.web.figures import style
from comppow.web.figures.package import Package, package
from comppow.web.figures.panels import Band, Panels, Vector, corners
from comppow.web.figures.style import CLASS_COLOURS, COLOURS, NAMES, Figure, Trace, fade, literal, numbers

LANE_PX = 17
MAX_MARKS = 500
_LABELLED_ROWS = 32
HELD_LANES = {LIMITED_PCT: "Throttled", THERMAL_PCT: "Too hot"}
KERNEL_LANES = {"gemm": "GEMM", "comm": "Comm", "other": "Other"}

_EXTREMES = {
    "name": "Highest and lowest",
    "line": {"color": fade(style.INK, 0.55), "width": 0.7},
    "hoverinfo": "skip",
}
_LIMIT = {
    "name": "Power limit",
    "line": {"color": style.LIMIT, "dash": "dash", "width": 1.5},
    "hoverinfo": "skip",
}


class Chart(NamedTuple):
    """A timeline, and a drawing for each of its GPUs that has components."""

    figure: Figure
    packages: list[Package]


def timeline_chart(window: Window) -> Chart:
    """The marks and all clocks, then each GPU's power over its kernels."""
    panels, packages = Panels(), []
    _add_marks(panels, window)
    _add_clocks(panels, window)
    highest_w = _highest_w(window)
    for lanes in window.lanes:
        band = _add_power(panels, window, lanes, highest_w)
        if band and (drawn := _package(window, lanes)):
            packages.append(msgspec.structs.replace(drawn, y=band.at(highest_w / 3), play=_span_s(window)))
        _add_lanes(panels, window, lanes)
    spikes = {"showspikes": True, "spikemode": "across", "spikethickness": 1, "spikecolor": style.INK}
    xaxis = style.axis("Time from the start (s)", range=_span_s(window), exponentformat="none", **spikes)
    return Chart(panels.figure(xaxis), packages)


def power_map_figure(mapped: PowerMap, gpus: Sequence[Gpu], lanes: Sequence[str]) -> Figure:
    """A row for each GPU, shaded by its power. `lanes` has, for each row, what a click on it opens."""
    labels = [literal(gpu_label(gpus[track]), 40) for track in mapped.tracks]
    rows = range(0, len(labels), -(-len(labels) // _LABELLED_ROWS))
    trace = {
        "type": "heatmap",
        "x": numbers(mapped.time_s, 6),
        "z": [numbers(row, 0) for row in mapped.power_w],
        "zmin": 0,
        "zmax": float(np.nanmax(mapped.power_w, initial=1)),
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": "Power (W)", "side": "right"}, "thickness": 12},
        "hoverongaps": False,
        "text": [[label] * len(mapped.time_s) for label in labels] if len(labels) > _LABELLED_ROWS else None,
        "hovertemplate": ("%{text}" if len(labels) > _LABELLED_ROWS else "%{y}")
        + "<br>%{x} s, %{z} W<extra></extra>",
    }
    ticks = {"tickvals": list(rows), "ticktext": [labels[row] for row in rows]}
    return style.figure(
        [trace],
        height=100 + min(16 * len(labels), 520),
        xaxis=style.axis("Time from the start (s)", showgrid=False),
        yaxis=style.axis("", autorange="reversed", showgrid=False, zeroline=False, **ticks),
        meta={"lanes": list(lanes)},
    )


def _package(window: Window, lanes: Lanes) -> Package | None:
    xcd = lanes.series.get(signals.power(signals.XCD))
    if xcd is None or len(xcd.mean) < 2:
        return None
    edges_s = np.unique(_seconds(window, xcd))
    middles_s = (edges_s[1:] + edges_s[:-1]) / 2
    series = {name: _at(middles_s, window, rows) for name, rows in lanes.series.items()}
    gpu, limit_w = lanes.gpu, series.get(signals.POWER_LIMIT)
    if limit_w is not None and np.isfinite(limit_w).any():
        gpu = replace(gpu, power_limit_w=float(np.nanmax(limit_w)))
    return package(gpu, gpu_label(gpu), "over the span shown", "s", edges_s, series)


def gpu_label(gpu: Gpu | GpuSummary) -> str:
    """`GPU 0 on node1`."""
    name, host = (gpu.id, gpu.host) if isinstance(gpu, Gpu) else (gpu.gpu, gpu.host)
    return f"GPU {_short_name(name)}" + (f" on {host}" if host else "")


def _short_name(name: str) -> str:
    """A UUID by its first group, as people quote it."""
    return re.sub(r"^GPU-([0-9a-f]{8})-[-0-9a-f]{27}$", r"\1", name)


def _add_power(panels: Panels, window: Window, lanes: Lanes, highest_w: float) -> Band | None:
    components = signals.components_in(lanes.series)
    if not components:
        return None
    height_px = 230 if len(window.lanes) <= 2 else 100
    band = panels.scale(f"GPU {literal(_short_name(lanes.gpu.id), 10)}<br>power (W)", height_px, highest_w)
    parts = style.stack_of([part for part in components if part in NAMES])
    if parts:
        _add_stack(panels, window, lanes, band, parts)
    # A device's own rails may overlap, so they are lines.
    for rail in (part for part in components if part not in NAMES):
        rows = lanes.series[signals.power(rail)]
        look = {
            "name": style.name_of(rail),
            "line": {"color": style.colour_of(rail), "width": 1.5},
            "hovertemplate": "%{x} s<br>%{customdata[0]:.3~f} W",
        }
        panels.line(f"rail {rail}", look, _seconds(window, rows), band.at(rows.mean), rows.mean)
    limit = lanes.series.get(signals.POWER_LIMIT)
    if limit is not None:
        panels.line("limit", _LIMIT, *corners(_seconds(window, limit), band.at(limit.mean)))
    elif lanes.gpu.power_limit_w:
        panels.line("limit", _LIMIT, np.array(_span_s(window)), band.at(np.full(2, lanes.gpu.power_limit_w)))
    return band


def _add_stack(panels: Panels, window: Window, lanes: Lanes, band: Band, parts: list[str]) -> None:
    whole = lanes.series.get(signals.power(signals.TOTAL), lanes.series[signals.power(parts[0])])
    time_s, mean_w = _seconds(window, whole), whole.mean
    stacked_w = [_at(time_s, window, lanes.series[signals.power(part)]) for part in parts]
    edges_px = band.at(np.cumsum([np.zeros(len(time_s)), *stacked_w], axis=0))
    for part, low_px, high_px in zip(parts, edges_px, edges_px[1:], strict=False):
        panels.area(
            part, {"name": NAMES[part], "fillcolor": fade(COLOURS[part], 0.75)}, time_s, low_px, high_px
        )
    if (whole.max > whole.min).any():
        for edge_w in (whole.max, whole.min):
            panels.line("extremes", _EXTREMES, time_s, band.at(edge_w))
    named = dict.fromkeys([signals.TOTAL], mean_w) | dict(zip(parts, stacked_w, strict=True))
    hover = "".join(f"<br>{NAMES[part]} %{{customdata[{place}]:.0f}} W" for place, part in enumerate(named))
    look = {"name": "Total", "showlegend": False, "line": {"color": style.INK, "width": 1}}
    look["hovertemplate"] = f"%{{x}} s{hover}<extra></extra>"
    panels.line(hover, look, time_s, band.at(mean_w), *named.values())


def _highest_w(window: Window) -> float:
    """All GPUs share one scale, so that they can be compared by eye."""
    peaks = [lanes.gpu.power_limit_w or 0 for lanes in window.lanes]
    peaks += [
        _peak(rows) for lanes in window.lanes for name, rows in lanes.series.items() if name.endswith("_w")
    ]
    return max(peaks, default=0)


def _add_clocks(panels: Panels, window: Window) -> None:
    clocked = [
        (lanes.gpu, lanes.series[signals.CLOCK]) for lanes in window.lanes if signals.CLOCK in lanes.series
    ]
    if not clocked:
        return
    band = panels.scale("Clock (MHz)", 100, max(_peak(rows) for _, rows in clocked))
    for place, (gpu, rows) in enumerate(clocked):
        look = {
            "name": literal(gpu_label(gpu), 40),
            "showlegend": False,
            "line": {"color": style.SERIES[place % len(style.SERIES)], "width": 1.2},
            "hovertemplate": "%{x} s<br>%{customdata[0]:.0f} MHz",
        }
        clock_mhz = rows.mean
        panels.line(f"clock {place}", look, _seconds(window, rows), band.at(clock_mhz), clock_mhz)


def _add_lanes(panels: Panels, window: Window, lanes: Lanes) -> None:
    """A lane's height shows the share of time, where there is too much to draw one by one."""
    held = {name: lanes.series[name] for name in HELD_LANES if name in lanes.series}
    names = {name: HELD_LANES[name] for name in held}
    names |= {} if lanes.kernels is None and lanes.busy is None else KERNEL_LANES
    if not names:
        return
    alone = not signals.components_in(lanes.series)
    title = f"GPU {literal(_short_name(lanes.gpu.id), 10)}" * alone
    bands = dict(
        zip(
            names,
            panels.lanes(title, list(names.values()), LANE_PX + 7 * (len(window.lanes) <= 2) + 8 * alone),
            strict=True,
        )
    )
    for name, share_pct in held.items():
        _add_share(panels, bands[name], style.LIMIT, _seconds(window, share_pct), share_pct.mean / 100)
    for name, share in (lanes.busy or {}).items():
        edges_s = np.repeat(np.linspace(*_span_s(window), len(share) + 1), 2)[1:-1]
        _add_share(panels, bands[name], CLASS_COLOURS[name], edges_s, np.repeat(share, 2))
    if lanes.kernels is not None:
        for kind, rows in lanes.kernels.groupby("class", observed=True):
            panels.add(_bars(window, rows, bands[str(kind)], CLASS_COLOURS[str(kind)]))


def _add_share(panels: Panels, band: Band, colour: str, time_s: Vector, share: Vector) -> None:
    look = {"fillcolor": colour, "showlegend": False}
    panels.area(colour, look, time_s, band.at(np.zeros(len(share))), band.at(share.round(2)))


def _add_marks(panels: Panels, window: Window) -> None:
    if window.marks is None or window.marks.empty:
        return
    marks = window.marks.reindex(columns=["name", "start_ns", "end_ns", "lane", "clock_mhz"])
    groups = list(marks.groupby(marks["lane"].astype(object).fillna("region")))
    names = [literal(lane, 10).capitalize() + "*" * (len(rows) > MAX_MARKS) for lane, rows in groups]
    title = "* longest" * any(name.endswith("*") for name in names)
    for place, (band, (_, rows)) in enumerate(
        zip(panels.lanes(title, names, LANE_PX + 7), groups, strict=True)
    ):
        shown = rows.iloc[np.argsort((rows["start_ns"] - rows["end_ns"]).to_numpy())[:MAX_MARKS]]
        pairs = zip(shown["name"], shown["clock_mhz"], strict=True)
        labels = [f"{name}, {mhz:.0f} MHz" if mhz == mhz else name for name, mhz in pairs]
        panels.add(
            _bars(window, shown.assign(name=labels), band, style.SERIES[(place + 2) % len(style.SERIES)])
        )


def _bars(window: Window, rows: pd.DataFrame, band: Band, colour: str) -> Trace:
    labels = [literal(name) for name in rows["name"]]
    return {
        "type": "bar",
        "orientation": "h",
        "base": numbers((rows["start_ns"] - window.zero_ns) / 1e9, 9),
        "x": numbers((rows["end_ns"] - rows["start_ns"]) / 1e9, 9),
        "y": [band.at(0.5)] * len(rows),
        "width": band.px_per_unit,
        "hovertext": labels,
        "customdata": numbers((rows["end_ns"] - rows["start_ns"]) / 1e3, 1),
        "hovertemplate": "%{hovertext}<br>%{customdata:,} µs<extra></extra>",
        "text": labels if len(rows) <= 40 else None,
        "textposition": "inside",
        "insidetextanchor": "start",
        "textangle": 0,
        "textfont": {"size": 10},
        "marker": {"color": fade(colour, 0.6), "line": {"color": colour, "width": 0.6}},
        "showlegend": False,
    }


def _at(time_s: Vector, window: Window, rows: Line) -> Vector:
    if not len(rows.mean):
        return np.full(len(time_s), np.nan)
    return np.asarray(np.interp(time_s, _seconds(window, rows), rows.mean, np.nan, np.nan))


def _peak(rows: Line) -> float:
    return float(np.nanmax(rows.max, initial=0))


def _span_s(window: Window) -> tuple[float, float]:
    return (window.start_ns - window.zero_ns) / 1e9, (window.end_ns - window.zero_ns) / 1e9


def _seconds(window: Window, rows: Line) -> Vector:
    return np.asarray((rows.time_ns - window.zero_ns) / 1e9)
