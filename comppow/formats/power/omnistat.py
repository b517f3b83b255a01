"""`omnistat-query --export`: a pandas frame with a header row for the metric, and one for each of its labels.

Its titles are joined as Prometheus spells a series, and `prometheus.tables` reads the columns.
"""

from collections.abc import Sequence

from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect, Layout, split

_MOST_HEADER_ROWS = 20
_OUTER_ROWS = ("metric", "timestamp")
"""What the index column holds in the first and the last row of the header."""


def _layout(lines: Sequence[str]) -> Layout | None:
    for separator in ",;\t":
        grid = [split(line, separator) for line in lines]
        top = [[cell.lower() for cell in row] for row in grid[:_MOST_HEADER_ROWS]]
        first, last = (next((at for at, row in enumerate(top) if name in row), None) for name in _OUTER_ROWS)
        if first is None or last is None or len(metrics := grid[first]) == 1:
            continue
        index = top[first].index("metric")
        labels = [row for row in grid[first + 1 : last] if len(row) == len(metrics) and row[index]]
        titles = [
            metric + "{" + ", ".join(f'{row[index].lower()}="{row[at]}"' for row in labels) + "}"
            for at, metric in enumerate(metrics)
        ]
        titles[index] = "timestamp"
        if rows := [row for row in grid[last + 1 :] if len(row) == len(metrics)]:
            return Layout(separator, len(metrics), rows, tuple(titles), header_line=last + 1)
    return None


TOOL = Tool(
    name="Omnistat export",
    signature=r'^[ "]*metric[ "]*[,;\t][ ",;\t]*(?:rocm|omnistat)_'
    r'|\b(?:rocm|omnistat)_\w+[ "]*[,;\t][ "]*metric\b',
    vendor="amd",
    dialect=Dialect(
        layout=_layout,
        no_layout="it starts as an Omnistat export, but has no rows of readings under a whole header. That has "
        "`metric`, each label's name and `timestamp` in its first column, and then the times. Export it again.",
    ),
)
