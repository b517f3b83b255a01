"""How figures changed: between two runs, or from one scheduled sweep to the next."""

from collections.abc import Mapping, Sequence
from typing import Any

from comppow.core.results.comparison import Difference
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal

Rows = Sequence[Mapping[str, Any]]


def difference_figure(rows: Sequence[Difference]) -> Figure:
    """Rows of a comparison. A change without a firm verdict is drawn hollow."""
    changes = [row.change_pct or 0.0 for row in rows]
    clear = [row.verdict in ("higher", "lower") for row in rows]
    trace = {
        "x": changes,
        "y": list(range(len(rows))),
        "error_x": style.whiskers(changes, [row.interval_pct for row in rows]),
        "mode": "markers",
        "marker": {
            "size": 10,
            "color": style.SERIES[0],
            "symbol": ["circle" if each else "circle-open" for each in clear],
        },
        "hovertext": [literal(row.verdict) for row in rows],
        "hovertemplate": "%{x:+.2f}%, %{hovertext}<extra></extra>",
    }
    ticks = {"tickvals": trace["y"], "ticktext": [literal(row.metric, 56, keep_end=True) for row in rows]}
    return style.figure(
        [trace],
        height=110 + 28 * len(rows),
        xaxis=axis("Change from A to B (%)", rangemode="tozero", zerolinecolor=style.INK),
        yaxis=axis("", range=[len(rows) - 0.5, -0.5], zeroline=False, **ticks),
    )


def drift_figure(series: Rows, key: str, title: str) -> Figure:
    """Each workload's baseline against its first sweep. Results that were flagged are drawn as crosses."""
    traces = []
    for place, each in enumerate(series):
        points = each["points"]
        gpu = f", GPU {each['gpu']}" if each["gpu"] else ""
        traces.append(
            {
                "name": literal(f"{each['workload']}{gpu}", 44),
                "x": [point["started"] for point in points],
                "y": [100 * point[key] / points[0][key] - 100 for point in points],
                "mode": "lines+markers",
                "line": {"color": style.SERIES[place % len(style.SERIES)]},
                "marker": {"size": 9, "symbol": ["x" if point["drifted"] else "circle" for point in points]},
                "hovertext": [literal(f"driver {point['driver'] or 'unknown'}") for point in points],
            }
        )
    yaxis = axis(f"{title} against the first sweep (%)", zerolinecolor=style.INK)
    return style.figure(
        traces, showlegend=True, xaxis=axis("Start of the sweep (date)", type="date"), yaxis=yaxis
    )
