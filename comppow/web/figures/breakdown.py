"""Where a recording's time and energy went, GPU by GPU."""

from collections.abc import Mapping, Sequence

from comppow.core.results.recording import Energies, GpuSummary
from comppow.present.recording import TIME_TITLES, time_parts
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal
from comppow.web.figures.timeline import gpu_label

Gpus = Sequence[GpuSummary]


def time_figure(gpus: Gpus) -> Figure:
    """Each GPU's traced time, by what ran."""
    colours = style.CLASS_COLOURS | {"copy": style.SERIES[2], "unseen": style.SERIES[4]}
    return _bars(gpus, time_parts(gpus), TIME_TITLES, colours, "Time (s)")


def energy_figure(gpus: Gpus) -> Figure:
    """Each GPU's energy by component. A GPU without components shows its total, beside those that have them."""
    stacks = [_stack(gpu.energy_j or {}) for gpu in gpus]
    parts = dict.fromkeys(part for stack in stacks for part in stack)
    unit, joules = style.energy_unit(
        max((each or 0 for stack in stacks for each in stack.values()), default=0)
    )
    values = {part: [(each := stack.get(part)) and each / joules for stack in stacks] for part in parts}
    names = {part: style.name_of(part) for part in parts}
    colours = {part: style.colour_of(part) for part in parts}
    # A device's own rails may overlap, so they stand side by side.
    mode = "stack" if parts.keys() <= style.NAMES.keys() else "group"
    return _bars(gpus, values, names, colours, f"Energy ({unit})", mode)


def _stack(energy_j: Energies) -> Energies:
    known = [part for part, joules in energy_j.items() if joules is not None]
    stack = style.stack_of([part for part in known if part in style.NAMES])
    return {part: energy_j[part] for part in known if part in stack or part not in style.NAMES}


def _bars(
    gpus: Gpus,
    values: Mapping[str, Sequence[float | None]],
    names: Mapping[str, str],
    colours: Mapping[str, str],
    title: str,
    mode: str = "stack",
) -> Figure:
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": names[key],
            "x": list(each),
            "marker": {"color": colours[key]},
            "hoverinfo": "x+name",
        }
        for key, each in values.items()
    ]
    ticks = {"tickvals": list(range(len(gpus))), "ticktext": [literal(gpu_label(gpu), 26) for gpu in gpus]}
    yaxis = axis("", autorange="reversed", showgrid=False, zeroline=False, **ticks)
    bars = len(gpus) * (len(values) if mode == "group" else 1)
    bar_px = 26 if bars <= 8 else 16
    return style.figure(
        traces, height=110 + bar_px * bars, barmode=mode, showlegend=True, xaxis=axis(title), yaxis=yaxis
    )
