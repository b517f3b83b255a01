"""The charts that set a study's workloads against each other."""

from collections.abc import Sequence

from comppow.core.results.study import CapEffect, Partition, StudiedWorkload
from comppow.core.signals import DIES, TOTAL
from comppow.core.sweep import format_changes
from comppow.web.figures import style
from comppow.web.figures.style import Figure, Trace, axis, literal, numbers


def against_reference(workloads: Sequence[StudiedWorkload], reference: StudiedWorkload) -> Figure:
    """Each component's power in each workload, as a share of its power in the reference."""
    base_w = reference.kernel.power_w or {}
    traces = [
        _bars(
            style.name_of(part),
            [100 * (each.kernel.power_w or {}).get(part, float("nan")) / base_w[part] for each in workloads],
            style.colour_of(part),
            [literal(each.workload) for each in workloads],
        )
        for part in (*DIES, TOTAL)
        if base_w.get(part)
    ]
    same = {"type": "line", "x0": 100, "x1": 100, "y0": 0, "y1": 1, "yref": "paper"}
    return style.figure(
        traces,
        height=110 + (12 + 8 * len(traces)) * len(workloads),
        showlegend=True,
        xaxis=axis("Power against the reference (%)"),
        yaxis=_rows([each.workload for each in workloads]),
        shapes=[same | {"line": {"color": style.INK, "dash": "dash", "width": 1}}],
    )


def caps_figure(effects: Sequence[CapEffect]) -> Figure:
    """The mean and the best saving of each combination of caps, for each kind of workload."""
    labels = [f"{effect.kind}: {format_changes(effect.caps)}" for effect in effects]
    means = [f"For {effect.mean_slowdown_pct:.1f}% more time" for effect in effects]
    bests = [f"For {effect.best_slowdown_pct:.1f}% more time" for effect in effects]
    traces = [
        _bars("Mean", [effect.mean_saving_pct for effect in effects], style.SERIES[0], means),
        _bars("Best", [effect.best_saving_pct for effect in effects], style.SERIES[2], bests),
    ]
    xaxis = axis("Energy saved (%)", rangemode="nonnegative")
    return style.figure(traces, height=110 + 32 * len(effects), xaxis=xaxis, yaxis=_rows(labels))


def partition_figure(partition: Partition) -> Figure:
    """When each operator of a pair ends, against the collective's CUs. Dashed lines are the default's."""
    unit, per_s = style.time_unit(max(max(point.ends_s) for point in partition.points))
    moved = [point for point in partition.points if point.comm_cus]
    counts = [point.comm_cus or 0 for point in moved]
    traces = []
    for place, name in enumerate(partition.operators):
        colour = style.SERIES[place]
        ends = numbers([per_s * point.ends_s[place] for point in moved], 4)
        traces.append(
            {
                "name": literal(name, 40),
                "x": counts,
                "y": ends,
                "mode": "lines+markers",
                "line": {"color": colour},
            }
        )
        for default in (point for point in partition.points if counts and not point.comm_cus):
            span = [counts[0], counts[-1]]
            traces.append(
                style.level("By default", span, per_s * default.ends_s[place], colour, showlegend=False)
            )
    xaxis = axis("Compute units for the collective (CUs)", tickvals=counts)
    return style.figure(
        traces, height=280, xaxis=xaxis, yaxis=axis(f"Ends after ({unit})", rangemode="tozero")
    )


def _bars(name: str, values: Sequence[float], colour: str, hovers: Sequence[str]) -> Trace:
    return {
        "type": "bar",
        "orientation": "h",
        "name": name,
        "x": numbers(values, 1),
        "marker": {"color": colour},
        "hovertext": list(hovers),
        "hovertemplate": "%{x}%<br>%{hovertext}",
    }


def _rows(labels: Sequence[str]) -> Trace:
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [literal(label, 48) for label in labels]}
    return axis("", autorange="reversed", showgrid=False, zeroline=False, **ticks)
