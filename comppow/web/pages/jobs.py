"""Which jobs, users and accounts used and wasted the most energy."""

import time
from collections.abc import Mapping
from typing import cast

from dash import html
from dash.development.base_component import Component

from comppow.core.moments import parse_moment
from comppow.core.results.jobs import Grouping, JobAccounts, Ranking
from comppow.present import jobs as words
from comppow.store.jobs import PREFIX, job_name
from comppow.web import blocks, controls, tables
from comppow.web.figures.jobs import energy_figure
from comppow.web.page import Page, Parts, Request, href

_PERIODS = {"7d": "Week", "1d": "Day", "30d": "30 days", "365d": "Year", "all": "All"}
_GROUPINGS = {"job": "Jobs", "user": "Users", "account": "Accounts"}
_RANKINGS = {"waste": "Waste", "energy": "Energy"}
_FILTERS = ("user", "account", "job")
_SHOWN = 50


def parts(result: JobAccounts, view: Mapping[str, str] | None = None) -> Parts:
    """The page's body. Its rows link on from `view`, which is a URL's query."""
    found = [*blocks.render(words.summary(result)), *map(blocks.warning, result.warnings)]
    if result.total.jobs == 1:
        return [*found, *blocks.render([words.details(result.jobs[0]), *words.worth_testing(result)])]
    if result.over_time:
        note = "The jobs that ended in the period, each with its energy spread evenly over its time."
        found.append(
            blocks.card("Energy over time", blocks.chart(energy_figure(result.over_time)), note=note)
        )
    found += blocks.render(words.worth_testing(result))
    if result.total.jobs:
        found.append(_ranking(result, view or {}))
    return found


def _ranking(result: JobAccounts, view: Mapping[str, str]) -> Component:
    """A user or an account leads to its jobs, and a job to its details."""
    table = words.ranking(result)
    rows = [
        [first and blocks.link(str(first), href("jobs", **{**view, "by": "job", result.by: first})), *rest]
        for first, *rest in table.rows
    ]
    return blocks.card(
        words.ranking_title(result), tables.table(table.columns, rows), note=words.legend(result).text
    )


def _controls(request: Request) -> Parts:
    return [
        controls.switch("Period", "since", _PERIODS, request),
        controls.switch("Rank", "by", _GROUPINGS, request),
        controls.switch("By", "rank", _RANKINGS, request),
    ]


def _body(request: Request) -> Parts:
    from comppow.operations.jobs.ranking import Query, rank_jobs

    period = request.choice("since", list(_PERIODS))
    filters = {key: request.query[key] for key in _FILTERS if request.query.get(key)}
    query = Query(
        since_s=None if period == "all" else parse_moment(period, time.time()),
        user=filters.get("user"),
        account=filters.get("account"),
        job=filters.get("job"),
        by=cast(Grouping, request.choice("by", list(_GROUPINGS))),
        rank=cast(Ranking, request.choice("rank", list(_RANKINGS))),
        top=_SHOWN,
        price_per_kwh=request.number("price", 0, low=0) or None,
        co2_g_per_kwh=request.number("co2", 0, low=0) or None,
    )
    result = rank_jobs(request.store, query)
    view = {key: request.query[key] for key in ("since", "rank", "price", "co2") if key in request.query}
    found = parts(result, view | filters)
    if filters:
        chosen = ", ".join(f"{key} {value}" for key, value in filters.items())
        found.insert(0, html.P([f"Only {chosen}. ", blocks.link("Show all", href("jobs", **view))]))
    if result.total.jobs == 1:
        recorded = f"{PREFIX}{result.jobs[0].job_id or result.jobs[0].job}"
        if any(job_name(item) == recorded for item in request.store.items("recording")):
            found.append(html.P(blocks.link("Open this job's recording", href("timeline", id=recorded))))
    return found


PAGE = Page(
    title="Jobs",
    about="Which of the cluster's jobs used the most energy, which wasted it, and which are worth testing.",
    controls=_controls,
    body=_body,
)
