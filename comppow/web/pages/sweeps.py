"""Scheduled sweeps: what comes next, what happened, and what has drifted."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from dash import html
from dash.development.base_component import Component

from comppow.operations.schedule.status import schedule_status
from comppow.web import blocks, controls
from comppow.web.figures.change import drift_figure
from comppow.web.page import NothingStored, Page, Parts, Request, href

MAX_SERIES = 8

Rows = Sequence[Mapping[str, Any]]


def _drifting_plans(status: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(each["plan"] for each in status["drift"]))


def _controls(request: Request) -> Parts:
    names = _drifting_plans(schedule_status(request.store))
    if len(names) < 2:
        return []
    return [
        controls.dropdown(
            "Drift of plan", "plan", {name: name for name in names}, request.choice("plan", names)
        )
    ]


def _body(request: Request) -> Parts:
    status = schedule_status(request.store)
    if not status["plans"] and not status["history"]:
        raise NothingStored("No plan has been scheduled or run on this store yet.")
    parts = list(map(blocks.warning, status["warnings"]))
    if status["plans"]:
        parts.append(_schedule(status["plans"], status["running"]))
    if names := _drifting_plans(status):
        plan = request.choice("plan", names)
        parts.append(_drift([each for each in status["drift"] if each["plan"] == plan]))
    return parts + ([_history(status["history"])] if status["history"] else [])


def _schedule(plans: Rows, running: bool) -> Component:
    rows = (
        [
            plan["name"],
            plan["cron"],
            plan["time_zone"],
            plan["executor"],
            plan["error"] or ", ".join(map(_when, plan["next_runs"])),
        ]
        for plan in plans
    )
    note = "The scheduler is running." if running else "The scheduler is not running, so these will not fire."
    return blocks.card(
        "Schedule", blocks.table(["Plan", "Cron", "Time zone", "Executor", "Next runs"], rows), note=note
    )


def _drift(series: Rows) -> Component:
    flagged_first = sorted(series, key=lambda each: not any(point["drifted"] for point in each["points"]))[
        :MAX_SERIES
    ]
    note = "At the default setting. A cross marks a result that drifted."
    origins = [blocks.badge(origin) for origin in dict.fromkeys(each["origin"] for each in flagged_first)]
    return blocks.columns(
        *(
            blocks.card(
                f"Drift in {title.lower()}",
                *origins,
                blocks.chart(drift_figure(flagged_first, key, title)),
                note=note,
            )
            for key, title in (("time_s", "Time"), ("energy_j", "Energy"))
        )
    )


def _history(runs: Rows) -> Component:
    rows = (
        [
            _when(run["started"]),
            run["plan"],
            blocks.badge(run["status"]),
            blocks.link(run["item_id"], href("recommendations", id=run["item_id"]))
            if run["item_id"]
            else None,
            html.Div([html.Div(text) for text in _troubles(run)]),
        ]
        for run in runs
    )
    return blocks.card(
        "History", blocks.table(["Started", "Plan", "Status", "Advice", "Failures and flags"], rows)
    )


def _troubles(run: Mapping[str, Any]) -> list[str]:
    tasks = [f"{task['workload']}, {task['setting']}: {task['error']}" for task in run["failed_tasks"][:10]]
    return [text for text in (run["error"], *tasks, *run["flags"]) if text]


def _when(stamp: str) -> str:
    return datetime.fromisoformat(stamp).strftime("%a %Y-%m-%d %H:%M %Z")


PAGE = Page(
    title="Sweeps",
    about="Sweeps that run on a schedule, and whether the hardware still behaves as it did.",
    hint="comppow schedule --help\ncomppow sweep PLAN.toml",
    controls=_controls,
    body=_body,
)
