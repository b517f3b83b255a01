"""Checks an averaging sensor's timing against a kernel's whole shape, which the window search knows only roughly."""

from collections.abc import Callable, Sequence

import numpy as np

from comppow.analysis.stitching.executions import Executions
from comppow.analysis.stitching.least_squares import Prior, Problem
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.response import Response, weights
from comppow.analysis.stitching.timeline import Timeline
from comppow.analysis.ticks import Floats

_LONG_UPDATES = 100
"""A kernel that lasts this many updates can have phases of its own that pass for the sensor's response."""
_CLEARLY = 0.5
"""Of a misfit: how far another response must bring it down to count."""
_LAGS = 8
_EVALUATIONS = 80


def with_shape_known(
    timeline: Timeline,
    executions: Executions,
    prior: Prior,
    readings: Readings,
    responses: Sequence[Response],
) -> list[Response]:
    """The window search's responses, best first, with any that suit the kernel's whole shape much better."""

    def problem(response: Response, trust: Floats | None = None) -> Problem:
        return Problem(weights(timeline, readings, response), readings, prior, trust)

    best = responses[0]
    if executions.duration_s[0] >= _LONG_UPDATES * readings.period_s:
        # The readings that a kernel's own phases disturb are trusted less, so its ends decide.
        trust = problem(best).earned_trust()

        def misfit(response: Response) -> float:
            return problem(response, trust).misfit

        refitted = _refitted(misfit, readings.period_s, executions.duration_s[0])
        if misfit(refitted) < _CLEARLY * misfit(best):
            return [refitted, *(each for each in responses if _CLEARLY * misfit(each) < misfit(refitted))]
    blur_s = best.window_s + best.lag_s
    delays_s = sorted({0.0, best.delay_s / 2, best.delay_s, best.delay_s + blur_s / 2})
    sharper = [Response(delay_s, blur_s / parts) for delay_s in delays_s for parts in (1, 2, 4)]
    rival = min(sharper, key=lambda each: problem(each).misfit)
    if problem(rival).misfit < _CLEARLY * problem(best).misfit:
        return [*responses, rival]
    return list(responses)


def _refitted(misfit: Callable[[Response], float], period_s: float, duration_s: float) -> Response:
    """The response that fits best, from a start at the best of several plain lags."""
    from scipy.optimize import minimize

    lags_s = np.geomspace(period_s, duration_s / 4, _LAGS)
    lag_s = min(lags_s, key=lambda each: misfit(Response(0.0, period_s, each)))
    start = np.array([0.0, period_s, lag_s])
    simplex = np.vstack([start, start + np.eye(3) * lag_s / 4])

    def misfit_at(timing: Floats) -> float:
        return misfit(Response(*timing))

    found = minimize(
        misfit_at,
        start,
        method="Nelder-Mead",
        bounds=[(-duration_s / 4, duration_s / 4), (period_s / 10, duration_s / 4), (0, duration_s / 4)],
        options={"initial_simplex": simplex, "maxfev": _EVALUATIONS},
    )
    return Response(*map(float, found.x))
