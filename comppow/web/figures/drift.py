"""How baselines moved from one scheduled sweep to the next."""

from collections.abc import Callable, Sequence

from comppow.core.results.schedule import BaselinePoint, BaselineTrend
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal

_LEAST_RANGE_PCT = 5
"""What a plan calls drift by default. An axis fitted to the data would make noise look like it."""


def drift_figure(
    trends: Sequence[BaselineTrend], value: Callable[[BaselinePoint], float], title: str
) -> Figure:
    """Each workload's baseline against its first sweep. Results that were flagged are drawn as crosses."""
    traces = []
    for place, trend in enumerate(trends):
        points = trend.points
        gpu = f", GPU {trend.gpu}" if trend.gpu else ""
        traces.append(
            {
                "name": literal(f"{trend.workload}{gpu}", 44),
                "x": [point.started for point in points],
                "y": [100 * value(point) / value(points[0]) - 100 for point in points],
                "mode": "lines+markers",
                "line": {"color": style.SERIES[place % len(style.SERIES)]},
                "marker": {"size": 9, "symbol": ["x" if point.drifted else "circle" for point in points]},
                "hovertext": [literal(f"driver {point.driver or 'unknown'}") for point in points],
                "hovertemplate": "%{x}: %{y:+.1f}%, %{hovertext}",
            }
        )
    least = {"include": [-_LEAST_RANGE_PCT, _LEAST_RANGE_PCT]}
    yaxis = axis(f"{title} against the first sweep (%)", zerolinecolor=style.INK, autorangeoptions=least)
    return style.figure(
        traces, showlegend=True, xaxis=axis("Start of the sweep (date)", type="date"), yaxis=yaxis
    )
