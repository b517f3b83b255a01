"""Where a recording's time and energy went, GPU by GPU."""

from collections.abc import Mapping, Sequence

from comppow.core.results.recording import Energies, GpuSummary
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal
from comppow.web.figures.timeline import gpu_label

Gpus = Sequence[GpuSummary]


def time_figure(gpus: Gpus) -> Figure:
    """Each GPU's traced time, by what ran."""
    values = {name: [(gpu.time_s or {}).get(name) for gpu in gpus] for name in style.CLASS_NAMES}
    return _bars(gpus, values, style.CLASS_NAMES, style.CLASS_COLOURS, "Time (s)")


def energy_figure(gpus: Gpus) -> Figure:
    """Each GPU's energy by component. A GPU without components shows its total, beside those that have them."""
    stacks = [_stack(gpu.energy_j or {}) for gpu in gpus]
    parts = dict.fromkeys(part for stack in stacks for part in stack)
    values = {part: [stack.get(part) for stack in stacks] for part in parts}
    return _bars(gpus, values, style.NAMES, style.COLOURS, "Energy (J)")


def _stack(energy_j: Energies) -> Energies:
    known = [part for part, joules in energy_j.items() if joules is not None]
    return {part: energy_j[part] for part in style.stack_of(known)}


def _bars(
    gpus: Gpus,
    values: Mapping[str, Sequence[float | None]],
    names: Mapping[str, str],
    colours: Mapping[str, str],
    title: str,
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
    return style.figure(
        traces, height=110 + 26 * len(gpus), barmode="stack", showlegend=True, xaxis=axis(title), yaxis=yaxis
    )
