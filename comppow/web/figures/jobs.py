"""The energy of a cluster's jobs over time, stacked by component."""

from datetime import datetime

import numpy as np

from comppow.core.results.jobs import EnergyOverTime
from comppow.core.signals import TOTAL
from comppow.core.units import JOULES, format_seconds
from comppow.web.figures.style import COLOURS, NAMES, Figure, axis, figure, numbers


def energy_figure(energy: EnergyOverTime) -> Figure:
    """One bar for each step of time, on this host's clock."""
    traces = []
    for part, joules in energy.energy_j.items():
        middles_s = energy.start_s + (np.arange(len(joules)) + 0.5) * energy.step_s
        unsplit = "Not split" if len(energy.energy_j) > 1 else NAMES[TOTAL]
        traces.append(
            {
                "type": "bar",
                "name": NAMES.get(part, unsplit),
                "x": [datetime.fromtimestamp(each).isoformat() for each in middles_s],
                "y": numbers(np.array(joules) / JOULES["kwh"], 7),
                "marker": {"color": COLOURS.get(part, COLOURS[TOTAL])},
                "hovertemplate": "%{y:.3~r} kWh",
            }
        )
    return figure(
        traces,
        barmode="stack",
        bargap=0.1,
        hovermode="x unified",
        showlegend=True,
        xaxis=axis("", type="date"),
        yaxis=axis(f"Energy in each {format_seconds(energy.step_s)} (kWh)"),
    )
