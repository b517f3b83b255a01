"""How figures changed between two runs."""

from collections.abc import Sequence

from comppow.core.results.comparison import Difference
from comppow.present.comparison import is_firm, verdict_in_words
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal


def difference_figure(rows: Sequence[Difference]) -> Figure:
    """Rows of a comparison. A change without a firm verdict is drawn hollow."""
    changes = [row.change_pct or 0.0 for row in rows]
    trace = {
        "x": changes,
        "y": list(range(len(rows))),
        "error_x": style.whiskers(changes, [row.interval_pct for row in rows]),
        "mode": "markers",
        "marker": {
            "size": 10,
            "color": style.SERIES[0],
            "symbol": ["circle" if is_firm(row) else "circle-open" for row in rows],
        },
        "hovertext": [verdict_in_words(row) for row in rows],
        "hovertemplate": "%{x:+.2f}%, %{hovertext}<extra></extra>",
    }
    ticks = {"tickvals": trace["y"], "ticktext": [literal(row.metric, 56, keep_end=True) for row in rows]}
    return style.figure(
        [trace],
        height=110 + 28 * len(rows),
        xaxis=axis("Change from A to B (%)", rangemode="tozero", zerolinecolor=style.INK),
        yaxis=axis("", range=[len(rows) - 0.5, -0.5], zeroline=False, **ticks),
    )
