"""What all figures share. Text takes its colour from the page's CSS, so one figure serves both themes."""

import html
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Figure = dict[str, Any]
Trace = dict[str, Any]

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = {"xcd": "#E69F00", "iod": "#1F86C4", "hbm": "#009E73", "ccd": "#CC79A7", "total": "#8792A6"}
NAMES = {"xcd": "XCD", "iod": "IOD", "hbm": "HBM", "ccd": "CCD", "total": "Total"}
CLASS_COLOURS = {
    "gemm": "#7B68D9",
    "comm": "#D55E00",
    "overlap": "#CC79A7",
    "other": "#8792A6",
    "idle": "#8792A640",
}
CLASS_NAMES = {
    "gemm": "GEMM",
    "comm": "Communication",
    "overlap": "Overlap",
    "other": "Other",
    "idle": "Idle",
}
SERIES = ("#7B68D9", "#D55E00", "#56B4E9", "#CC79A7", "#A89B1B", "#8C6D4F", "#44AA99", "#AA4499")
"""For things that are not components."""
INK, LIMIT, GRID = "#6B7689", "#D6453D", "rgba(135,146,166,0.2)"

CONFIG: Any = {
    "displaylogo": False,
    "showSendToCloud": False,
    "responsive": True,
    "modeBarButtonsToRemove": ["select2d", "lasso2d", "autoScale2d"],
}


def colour_of(component: str) -> str:
    """A component's colour. A device's own rail gets one by its name, so that all charts agree."""
    return COLOURS.get(component) or SERIES[zlib.crc32(component.encode()) % len(SERIES)]


def name_of(component: str) -> str:
    """A component's label."""
    return NAMES.get(component) or literal(component, 30)


def figure(traces: Sequence[Trace], *, height: int = 340, **layout: Any) -> Figure:
    """A Plotly figure as plain data, in the dashboard's look."""
    base = {
        "height": height,
        "margin": {"l": 62, "r": 16, "t": 36, "b": 48},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1,
            "yanchor": "bottom",
            "traceorder": "normal",
            "itemsizing": "constant",
        },
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "modebar": {
            "bgcolor": "rgba(0,0,0,0)",
            "color": INK,
            "activecolor": COLOURS["iod"],
            "orientation": "v",
        },
    }
    layout = base | layout
    return {"data": [_with_units(trace, layout) for trace in traces], "layout": layout}


def _with_units(trace: Trace, layout: dict[str, Any]) -> Trace:
    """Unless a trace words its own hover, that gives its values in the units of its axes."""
    if "hovertemplate" in trace or trace.get("hoverinfo") in ("skip", "text", "text+name"):
        return trace
    values = []
    for letter in "xy":
        title = layout.get(f"{letter}axis{trace.get(f'{letter}axis', '')[1:]}", {}).get("title", {})
        if unit := re.search(r"\((.+)\)$", title.get("text", "")):
            values.append(f"%{{{letter}:,.4~r}} {unit[1]}")
    return trace | {"hovertemplate": ", ".join(values)} if values else trace


def axis(title: str, **options: Any) -> dict[str, Any]:
    """An axis. Its title ends with its unit in brackets, which hovers repeat."""
    lines = {"gridcolor": GRID, "zerolinecolor": GRID, "automargin": True, "ticklabelstandoff": 4}
    return {"title": {"text": title, "standoff": 8}} | lines | options


def literal(text: object, width: int = 90, *, keep_end: bool = False) -> str:
    """Users' text for a label. Plotly reads a subset of HTML in every string."""
    shown = str(text)
    if len(shown) > width:
        shown = f"…{shown[1 - width :]}" if keep_end else f"{shown[: width - 1]}…"
    return html.escape(shown, quote=False)


def numbers(values: ArrayLike, decimals: int = 2) -> list[float | None]:
    """Short JSON numbers, with null for NaN."""
    return [
        None if value != value else value for value in np.round(np.asarray(values, float), decimals).tolist()
    ]


def fade(colour: str, opacity: float) -> str:
    return f"rgba({int(colour[1:3], 16)},{int(colour[3:5], 16)},{int(colour[5:7], 16)},{opacity})"


def time_unit(span_s: float) -> tuple[str, float]:
    """The unit in which to show a span, and how many of it make a second."""
    return ("s", 1.0) if span_s >= 2 else ("ms", 1e3) if span_s >= 1e-3 else ("µs", 1e6)


def energy_unit(most_j: float) -> tuple[str, float]:
    """The unit in which to show energies up to `most_j`, and its size in joules."""
    if most_j >= 1e6:
        return "kWh", 3.6e6
    return ("kJ", 1e3) if most_j >= 1e4 else ("J", 1.0)


def stack_of(components: Sequence[str]) -> list[str]:
    """What to stack, from the bottom: the dies where they are known, else the total alone."""
    if "xcd" in components:
        return [part for part in NAMES if part in components and part != "total"]
    return ["total"] if "total" in components else list(components[:1])


def level(name: str, x: Sequence[float], y: float, colour: str = LIMIT, **options: Any) -> Trace:
    """A dashed horizontal line, with its name in the legend."""
    line = {"color": colour, "dash": "dash", "width": 1.5}
    return {
        "name": name,
        "x": list(x),
        "y": [y, y],
        "mode": "lines",
        "line": line,
        "hoverinfo": "name+y",
    } | options


def whiskers(values: Sequence[float], intervals: Sequence[Sequence[float] | None]) -> dict[str, Any]:
    pairs = [
        (0, 0) if each is None else (value - each[0], each[1] - value)
        for value, each in zip(values, intervals, strict=True)
    ]
    below, above = ([pair[side] for pair in pairs] for side in (0, 1))
    return {"type": "data", "array": above, "arrayminus": below, "color": INK, "thickness": 1, "width": 3}
