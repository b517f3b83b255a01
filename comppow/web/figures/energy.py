"""Where energy went, by component, over several recordings."""

from collections.abc import Mapping, Sequence

from comppow.core.signals import TOTAL
from comppow.core.units import format_joules
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal


def energy_by_recording(rows: Sequence[tuple[str, Mapping[str, float]]]) -> Figure:
    """A stacked bar for each label. `total` stands for energy that was not measured by component."""
    unit, joules = style.energy_unit(max(sum(parts.values()) for _, parts in rows))
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": "Total only" if part == TOTAL else style.name_of(part),
            "x": [parts.get(part, 0) / joules for _, parts in rows],
            "hovertext": [f"{literal(label)}: {format_joules(parts.get(part))}" for label, parts in rows],
            "hoverinfo": "text+name",
            "marker": {"color": style.colour_of(part)},
        }
        for part in style.NAMES
        if any(part in parts for _, parts in rows)
    ]
    ticks = {"tickvals": list(range(len(rows))), "ticktext": [literal(label, 40) for label, _ in rows]}
    yaxis = axis("", autorange="reversed", showgrid=False, zeroline=False, **ticks)
    xaxis = axis(f"Energy ({unit})")
    return style.figure(
        traces, height=100 + 24 * len(rows), barmode="stack", showlegend=True, xaxis=xaxis, yaxis=yaxis
    )
