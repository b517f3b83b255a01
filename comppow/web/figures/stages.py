"""The clock of each stage, through one iteration."""

from comppow.core.results.stages import StagePlan
from comppow.core.units import format_clock_cap
from comppow.web.figures import style
from comppow.web.figures.style import Figure, axis, literal, numbers

_KINDS = {True: ("Follows the clock", style.SERIES[0]), False: ("Barely follows it", style.SERIES[2])}


def stages_figure(plan: StagePlan, default_mhz: float) -> Figure:
    """Each stage as a bar. One without a cap is drawn at `default_mhz`."""
    unit, scale = style.time_unit(plan.iteration_s)
    traces = []
    for sensitive, (name, colour) in _KINDS.items():
        stages = [stage for stage in plan.stages if stage.sensitive == sensitive]
        traces.append(
            {
                "type": "bar",
                "name": name,
                "x": numbers([scale * stage.start_s for stage in stages], 6),
                "width": numbers([scale * stage.time_s for stage in stages], 6),
                "offset": 0,
                "y": [stage.clock_mhz or default_mhz for stage in stages],
                "hovertext": [f"{literal(each.name)}: {format_clock_cap(each.clock_mhz)}" for each in stages],
                "hoverinfo": "text",
                "text": [literal(stage.name, 40) for stage in stages],
                "textposition": "inside",
                "insidetextanchor": "middle",
                "marker": {"color": style.fade(colour, 0.7), "line": {"color": colour, "width": 1}},
            }
        )
    span = [0, scale * plan.iteration_s]
    traces.append(style.level("Best single cap", span, plan.static.clock_mhz or default_mhz, style.INK))
    return style.figure(
        traces,
        xaxis=axis(f"Time within the iteration ({unit})", range=span),
        yaxis=axis("Clock cap (MHz)"),
        barmode="overlay",
        uniformtext={"mode": "hide", "minsize": 10},
    )
