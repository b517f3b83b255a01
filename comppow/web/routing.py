"""The pages, and which of them a URL or an item opens."""

import logging
from collections.abc import Callable

from dash import html

from comppow.core.errors import ComppowError
from comppow.web import blocks
from comppow.web.page import NothingStored, Page, Parts, Request
from comppow.web.pages import (
    budget,
    compare,
    details,
    jobs,
    jostling,
    offload,
    overview,
    profile,
    recommendations,
    stages,
    study,
    sweeps,
    tiles,
    timeline,
)

PAGES = {
    "overview": overview.PAGE,
    "profile": profile.PAGE,
    "jostling": jostling.PAGE,
    "timeline": timeline.PAGE,
    "recommendations": recommendations.PAGE,
    "jobs": jobs.PAGE,
    "budget": budget.PAGE,
    "compare": compare.PAGE,
    "sweeps": sweeps.PAGE,
}
"""The pages of the bar, by the URL's `view`."""
_BY_KIND = {
    kind: page
    for page in (*PAGES.values(), study.PAGE, stages.PAGE, offload.PAGE, tiles.PAGE)
    for kind in page.kinds
}


def page_for(request: Request) -> Page:
    """The URL's `view`. An `id` alone opens the page for its kind."""
    view, reference = request.query.get("view"), request.query.get("id")
    if view in PAGES or not reference:
        return PAGES.get(view or "", overview.PAGE)
    try:
        kind = request.store.get(reference).kind
    except ComppowError:
        return details.PAGE
    return _BY_KIND.get(kind, details.PAGE)


def safely(build: Callable[[Request], Parts], page: Page, request: Request) -> Parts:
    """One item's damage is shown in its place, and the other pages go on working."""
    try:
        return build(request)
    except NothingStored as error:
        drop = (
            None
            if request.read_only
            else blocks.aside("Or drop a log, a trace or a sweep table on this page.")
        )
        return [
            blocks.card(
                str(error), html.P("Any of these gives it something to show:"), html.Pre(page.hint), drop
            )
        ]
    except ComppowError as error:
        return [blocks.problem(str(error))]
    except Exception as error:
        logging.getLogger(__name__).exception("Cannot draw %s", request.query)
        return [
            blocks.problem(
                f"This item cannot be drawn, and may be damaged ({type(error).__name__}: {error})."
            )
        ]
