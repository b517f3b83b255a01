"""A live sweep of one workload: the order of its readings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from comppow.allocate.search.exploration import Search
from comppow.core.measurement import Measurement
from comppow.core.progress import Progress, quiet
from comppow.core.sweep import Choice
from comppow.models.binding import may_bind
from comppow.models.pooling import Reading, baseline_of, pool


def sweep_live(
    measure: Callable[[Choice], Measurement],
    search: Search,
    known: Sequence[Reading] = (),
    *,
    grid: bool = False,
    progress: Progress = quiet,
) -> Iterator[Reading]:
    """Yield each new reading as it is taken. `known` are those of an earlier run, which this one continues.

    The baseline is read before and after every other choice, so that drift and noise both show. A `grid`
    measures every choice that can bind, in place of a search.
    """
    baseline = baseline_of(search.choices)
    readings = list(known)
    total = len(search.choices) if grid else min(search.max_points, len(search.choices))
    next_choice = partial(_next_of_grid, search.choices) if grid else search.next_choice
    choice: Choice | None = baseline
    while choice is not None:
        done = len({each for each, _ in readings})
        progress(f"Measuring {search.workload}: {choice}", min(done / (total + 1), 1.0))
        readings.append((choice, measure(choice)))
        yield readings[-1]
        choice = next_choice(readings) if choice == baseline else baseline


def _next_of_grid(choices: Sequence[Choice], readings: Sequence[Reading]) -> Choice | None:
    pooled = pool(readings)
    return next(
        (each for each in choices if each not in pooled.measurements and may_bind(each, pooled)), None
    )
