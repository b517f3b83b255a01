"""`omnistat-query --export`: a pandas frame with a header row for the metric, and one for each of its labels.

Its titles are joined as Prometheus spells a series, and `prometheus.tables` reads the columns.
"""

from collections.abc import Sequence

from comppow.formats.power.tool import Tool
from comppow.formats.tables.layout import Dialect, Layout, split

_MOST_HEADER_ROWS = 20


def _layout(lines: Sequence[str]) -> Layout | None:
    for separator in ",;\t":
        grid = [split(line, separator) for line in lines]
        names = [row[0].lower() for row in grid[:_MOST_HEADER_ROWS]]
        if "metric" not in names or "timestamp" not in names:
            continue
        first, last = names.index("metric"), names.index("timestamp")
        metrics = grid[first]
        labels = [row for row in grid[first + 1 : last] if row[0] and len(row) == len(metrics)]
        titles = [
            metric + "{" + ", ".join(f'{row[0].lower()}="{row[at]}"' for row in labels) + "}"
            for at, metric in enumerate(metrics)
        ]
        if rows := [row for row in grid[last + 1 :] if len(row) == len(metrics)]:
            return Layout(separator, len(metrics), rows, ("timestamp", *titles[1:]), header_line=last + 1)
    return None


TOOL = Tool(
    name="Omnistat export",
    signature=r'^"?metric"?[,;\t] ?"?(?:rocm|omnistat)_.*\n+"?instance\b',
    vendor="amd",
    dialect=Dialect(layout=_layout),
)
