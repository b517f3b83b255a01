"""`comppow.search`: the best setting from a few measurements."""

from collections.abc import Callable, Iterable

from comppow.allocate.recommend import recommend
from comppow.allocate.search.exploration import Search
from comppow.core.arguments import require
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.measurement import Measurement
from comppow.core.recommendation import Recommendation
from comppow.core.setting import Setting
from comppow.core.sweep import Choice, Point, Sweep

_OBJECTIVES = ("energy", "edp", "time")


def search(
    measure: Callable[[Setting], Measurement],
    candidates: Iterable[Setting],
    *,
    max_slowdown: float | None,
    max_points: int,
    objective: str = "energy",
) -> Recommendation:
    """Measure at most `max_points` distinct candidates, the baseline included, and recommend the best of those.

    The baseline is `Setting()` if that is a candidate, else the highest clock and cap. `max_slowdown` is a
    fraction of its time: 0.02 is 2%, and None is no bound. `objective` is `energy`, `edp` or `time`.

    The baseline is read twice. If the readings differ, repeats of it and of the pick size the noise, which
    counts against the budget. For a setting that fails, return a time of NaN: the search then stays above
    it. An exception from `measure` ends the search and reaches the caller.
    """
    if not callable(measure):
        raise InputError(f"measure must be a function from a Setting to a Measurement, not {measure!r:.80}.")
    if not isinstance(candidates, Iterable):
        raise InputError(f"candidates must be a list of comppow.Setting, not {candidates!r:.80}.")
    if objective not in _OBJECTIVES:
        raise InputError(f"{objective!r:.80} is not an objective of search. Use {', '.join(_OBJECTIVES)}.")
    goal = Goal(objective=objective, max_slowdown=max_slowdown)
    choices = list(dict.fromkeys(Choice(require(each, Setting, "Each candidate")) for each in candidates))

    def read(choice: Choice) -> Measurement:
        try:
            measured = measure(choice.setting)
        except Exception as error:
            error.add_note(
                f"comppow.search was measuring: {choice}. To pass over a setting that fails, "
                "return Measurement(math.nan, math.nan)."
            )
            raise
        return require(measured, Measurement, "What measure returns")

    readings = Search(choices=choices, goal=goal, max_points=max_points).run(read)
    points = (Point.of("", *reading) for reading in readings)
    # The search has sized the noise by repeats, and found none where they agreed to the last digit.
    return recommend(Sweep(points=tuple(points)), goal, trend=False)[0]
