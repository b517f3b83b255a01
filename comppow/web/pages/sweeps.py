"""Scheduled sweeps: what comes next, what happened, and what has drifted."""

from collections.abc import Sequence

from dash.development.base_component import Component

from comppow.core.results.schedule import BaselineTrend, ScheduleStatus
from comppow.operations.schedule.status import schedule_status
from comppow.present.schedule import history, plans
from comppow.web import blocks, controls
from comppow.web.figures import style
from comppow.web.figures.drift import drift_figure
from comppow.web.page import NothingStored, Page, Parts, Request


def _drifting_plans(status: ScheduleStatus) -> list[str]:
    return list(dict.fromkeys(trend.plan for trend in status.drift))


def _controls(request: Request) -> Parts:
    names = _drifting_plans(schedule_status(request.store))
    if len(names) < 2:
        return []
    options = {name: name for name in names}
    return [controls.dropdown("Drift of plan", "plan", options, request.choice("plan", names))]


def _body(request: Request) -> Parts:
    status = schedule_status(request.store)
    if not status.plans and not status.history:
        raise NothingStored("No plan has been scheduled or run on this store yet.")
    parts = [*map(blocks.warning, status.warnings), *blocks.render(plans(status))]
    if names := _drifting_plans(status):
        plan = request.choice("plan", names)
        parts.append(_drift([trend for trend in status.drift if trend.plan == plan]))
    if status.history:
        parts += blocks.render([history(status.history)])
    return parts


def _drift(trends: Sequence[BaselineTrend]) -> Component:
    flagged_first = sorted(trends, key=lambda trend: not any(point.drifted for point in trend.points))
    drawn = flagged_first[: len(style.SERIES)]
    note = "At the default setting. A cross marks a result that drifted."
    if len(drawn) < len(trends):
        note += f" {len(drawn)} of {len(trends)} baselines are drawn, those that drifted first."
    origins = [blocks.badge(origin) for origin in dict.fromkeys(trend.origin for trend in drawn)]
    time = drift_figure(drawn, lambda point: point.time_s, "Time")
    energy = drift_figure(drawn, lambda point: point.energy_j, "Energy")
    return blocks.columns(
        blocks.card("Drift in time", *origins, blocks.chart(time), note=note),
        blocks.card("Drift in energy", *origins, blocks.chart(energy), note=note),
    )


PAGE = Page(
    title="Sweeps",
    about="Sweeps that run on a schedule, and whether the hardware still behaves as it did.",
    hint="comppow schedule --help\ncomppow sweep PLAN.toml",
    controls=_controls,
    body=_body,
)
