"""The search, with a recorded sweep in place of a GPU."""

from collections.abc import Iterator
from dataclasses import replace

from comppow.allocate.search.exploration import Search
from comppow.allocate.subjects import Subject, subjects
from comppow.core.goal import Goal
from comppow.core.progress import Progress, quiet
from comppow.core.sweep import Choice, Sweep
from comppow.models.pooling import pool


def replay(
    sweep: Sweep, goal: Goal, max_points: int, *, critical: str | None = None, progress: Progress = quiet
) -> Sweep:
    """The rows that a search would have measured, in the table's order. It sees no others."""
    parts = subjects(sweep)
    seen: set[tuple[str, Choice]] = set()
    for index, subject in enumerate(parts):
        progress(f"Searching {subject.workload}", index / len(parts))
        seen.update((subject.workload, choice) for choice in _visited(subject, goal, max_points, critical))
    # A workload with no usable row keeps its rows, and is told so.
    empty = {subject.workload for subject in parts if not subject.readings}
    points = (each for each in sweep.points if (each.workload, each.choice) in seen or each.workload in empty)
    return replace(sweep, points=tuple(points))


def _visited(subject: Subject, goal: Goal, max_points: int, critical: str | None) -> Iterator[Choice]:
    if subject.readings:
        table = pool(subject.readings).measurements
        search = Search(
            choices=list(table),
            goal=goal,
            max_points=max_points,
            workload=subject.workload,
            critical=critical,
        )
        yield from (choice for choice, _ in search.run(table.get))
