"""What each setting saves, and what it costs in time."""

from collections.abc import Sequence

from comppow.allocate.pick import Outcome
from comppow.core.recommendation import Recommendation
from comppow.core.sweep import Changes, format_changes
from comppow.operations.browse.frontier import Frontier
from comppow.web.figures import style
from comppow.web.figures.style import Figure, Trace, axis, literal

FOCUS_PCT = 12
CUS: Changes = ("comm_cus",)
_KNOB_ORDER: list[Changes] = [
    ("clock_mhz",),
    ("power_cap_w",),
    ("clock_mhz", "power_cap_w"),
    CUS,
    ("clock_mhz", "comm_cus"),
]
"""So that a knob keeps its colour from chart to chart."""
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "hexagon")
_HOVER = "%{hovertext}<br>%{y:.1f}% less energy, %{x:.1f}% slower<extra></extra>"


def frontier_figure(frontier: Frontier, pick: Recommendation, budget_pct: float | None) -> Figure:
    """Saving against slowdown for each knob, with the pick ringed and the budget as a line."""
    traces: list[Trace] = []
    order = list(dict.fromkeys([*_KNOB_ORDER, *frontier.measured]))
    for knobs in (knobs for knobs in order if knobs and knobs in frontier.measured):
        place = order.index(knobs)
        label = format_changes(knobs)
        colour, name = style.SERIES[place % len(style.SERIES)], label[0].upper() + label[1:]
        if predicted := frontier.predicted.get(knobs):
            curve = _points(
                [(each.slowdown, each.saving, f"{each.setting} (predicted)") for each in predicted]
            )
            traces.append(
                curve
                | {"name": f"{name}, predicted", "mode": "lines", "line": {"color": colour, "dash": "dot"}}
            )
        # The legend shows the first point's symbol.
        tried = sorted(frontier.measured[knobs], key=lambda each: not each.allowed)
        symbol = _SYMBOLS[place % len(_SYMBOLS)]
        symbols = [symbol if each.allowed else f"{symbol}-open" for each in tried]
        marker = {"color": colour, "size": 9, "symbol": symbols, "line": {"width": 1.5, "color": colour}}
        traces.append(_measured(tried) | {"name": f"{name}, measured", "marker": marker})
    default = {
        "name": "Default",
        "marker": {
            "color": style.INK,
            "size": 11,
            "symbol": "x-thin",
            "line": {"width": 2, "color": style.INK},
        },
    }
    ring = {"color": style.LIMIT, "size": 21, "symbol": "circle-open", "line": {"width": 2.5}}
    picked = [(pick.slowdown_pct / 100, pick.energy_saving_pct / 100, f"The pick: {pick.setting}")]
    traces += [_points([(0, 0, "Default")]) | default, _points(picked) | {"name": "The pick", "marker": ring}]
    xaxis, yaxis = _focus(traces, max(FOCUS_PCT, 2.5 * (budget_pct or 0), 1.5 * pick.slowdown_pct))
    return style.figure(
        traces,
        height=400,
        xaxis=axis("Slowdown (%)", **xaxis),
        yaxis=axis("Energy saved (%)", **yaxis),
        **({} if budget_pct is None else _budget_line(budget_pct)),
    )


def partition_figure(frontier: Frontier) -> Figure:
    """Time and energy against the collective's CUs, under the default caps."""
    tried = sorted(frontier.measured[CUS], key=lambda each: each.choice.setting.comm_cus or 0)
    counts = [each.choice.setting.comm_cus for each in tried]
    changes = {
        "Time": [100 * each.slowdown for each in tried],
        "Energy": [-100 * each.saving for each in tried],
    }
    traces = [
        {
            "name": name,
            "x": counts,
            "y": style.numbers(values),
            "mode": "lines+markers",
            "line": {"color": colour},
        }
        for (name, values), colour in zip(changes.items(), style.SERIES, strict=False)
    ]
    xaxis = axis("Compute units for the collective (CUs)", tickvals=counts)
    yaxis = axis("Change from the default (%)", rangemode="tozero", zerolinecolor=style.INK)
    return style.figure(traces, height=280, xaxis=xaxis, yaxis=yaxis)


def _focus(traces: Sequence[Trace], most_pct: float) -> tuple[Trace, Trace]:
    """Axes that leave out settings far past the budget, which would squeeze the useful ones into a corner."""
    points = [point for trace in traces for point in zip(trace["x"], trace["y"], strict=True)]
    near = [point for point in points if point[0] <= most_pct]
    if len(near) == len(points) or len(near) < 4:
        return {}, {}
    slowdowns, savings = zip(*near, strict=True)
    margin = 0.12 * (max(savings) - min(savings)) + 0.1
    return {"range": [min(slowdowns) - 0.05 * most_pct, most_pct]}, {
        "range": [min(savings) - margin, max(savings) + margin]
    }


def _measured(tried: Sequence[Outcome]) -> Trace:
    trace = _points([(each.slowdown, each.saving, _described(each)) for each in tried])
    if any(each.saving_interval for each in tried):
        trace["error_x"] = style.whiskers(trace["x"], [_percent(each.slowdown_interval) for each in tried])
        trace["error_y"] = style.whiskers(trace["y"], [_percent(each.saving_interval) for each in tried])
    return trace


def _described(outcome: Outcome) -> str:
    objection = outcome.fault.text if outcome.fault else outcome.breach
    return f"{outcome.choice}: {objection}" if objection else str(outcome.choice)


def _points(rows: Sequence[tuple[float, float, str]]) -> Trace:
    return {
        "x": [100 * slowdown for slowdown, _, _ in rows],
        "y": [100 * saving for _, saving, _ in rows],
        "hovertext": [literal(text, 140) for _, _, text in rows],
        "hovertemplate": _HOVER,
        "mode": "markers",
    }


def _budget_line(budget_pct: float) -> dict[str, object]:
    line = {"type": "line", "x0": budget_pct, "x1": budget_pct, "y0": 0, "y1": 1, "yref": "paper"}
    label = {"text": f"{budget_pct:g}% budget", "x": budget_pct, "y": 0, "yref": "paper", "showarrow": False}
    return {
        "shapes": [line | {"line": {"color": style.LIMIT, "dash": "dash", "width": 1.5}}],
        "annotations": [label | {"xanchor": "left", "yanchor": "bottom"}],
    }


def _percent(interval: tuple[float, float] | None) -> tuple[float, float] | None:
    return interval and (100 * interval[0], 100 * interval[1])
