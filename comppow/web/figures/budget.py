"""A rack's caps, and what they cost against equal caps."""

from collections.abc import Sequence
from typing import Any

from comppow.core.results.budget import BudgetPlan, JobShare
from comppow.web.figures import style
from comppow.web.figures.style import Figure, Trace, axis, literal

_NAMED_JOBS = 60
"""More names than this cannot be read along an axis, and are left to the hovers."""


def caps_figure(plan: BudgetPlan) -> Figure:
    """Each job's caps, against equal caps."""
    jobs = plan.jobs
    highest = [job.caps_w[1] for job in jobs]
    bars = _bars("Highest cap in the job", jobs, highest, "W", style.SERIES[0])
    bars["error_y"] = style.whiskers(highest, [job.caps_w for job in jobs])
    equal = style.level("Equal caps", [-0.5, len(jobs) - 0.5], plan.equal_cap_w, style.INK)
    return style.figure([bars, equal], xaxis=_jobs_axis(jobs), yaxis=axis("Power cap per GPU (W)"))


def slowdown_figure(plan: BudgetPlan) -> Figure:
    """Each swept job's slowdown, under these caps and under equal ones."""
    jobs = [job for job in plan.jobs if job.slowdown_pct is not None]
    traces = [
        _bars("These caps", jobs, [job.slowdown_pct or 0 for job in jobs], "%", style.SERIES[0]),
        _bars("Equal caps", jobs, [job.equal_slowdown_pct or 0 for job in jobs], "%", style.COLOURS["total"]),
    ]
    return style.figure(traces, xaxis=_jobs_axis(jobs), yaxis=axis("Slowdown (%)", rangemode="nonnegative"))


def _bars(name: str, jobs: Sequence[JobShare], values: Sequence[float], unit: str, colour: str) -> Trace:
    return {
        "type": "bar",
        "name": name,
        "y": style.numbers(values),
        "marker": {"color": style.fade(colour, 0.6), "line": {"color": colour, "width": 1}},
        "hovertext": [literal(job.name) for job in jobs],
        "hovertemplate": f"%{{hovertext}}: %{{y}} {unit}",
    }


def _jobs_axis(jobs: Sequence[JobShare]) -> dict[str, Any]:
    if len(jobs) > _NAMED_JOBS:
        return axis("Job", showticklabels=False)
    return axis("Job", tickvals=list(range(len(jobs))), ticktext=[literal(job.name, 20) for job in jobs])
