"""Where a sweep gets its work: a recorded table, or a job's own kernels."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from comppow.core.errors import InputError
from comppow.core.sweep import Sweep
from comppow.core.workload import Workload, parse_workload
from comppow.formats.detection import read_file
from comppow.formats.hints import Hints
from comppow.store.item import Item
from comppow.store.recordings import read_part, track_entries
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

TOP_WORKLOADS = 5
_LISTED = 8


def recorded_sweep(store: Store, table: str, workload: str | None) -> tuple[Sweep, str]:
    """A sweep table, or a stored sweep, cut down to `workload` if one is given; and what to call its source."""
    if Path(table).exists() or "." in table or "/" in table:
        sweep, source = read_file(Path(table), Hints()).content, table
        if not isinstance(sweep, Sweep):
            raise InputError(
                f"{table} is a log or a trace. --replay needs time and energy against a clock or a cap."
            )
    else:
        item = store.get(table, "sweep")
        sweep, source = read_sweep(item), item.id
    if workload is None:
        return sweep, source
    if points := tuple(point for point in sweep.points if point.workload == workload):
        return replace(sweep, points=points), source
    names = list(dict.fromkeys(point.workload for point in sweep.points))
    listed = ", ".join(names[:_LISTED]) + (", ..." if len(names) > _LISTED else "")
    raise InputError(f"{table} has no workload {workload!r}. It has: {listed}.")


def top_workloads(item: Item) -> dict[Workload, float]:
    """A recording's GEMMs and collectives that take the most time, with each one's share of all kernel time."""
    times_ns: Counter[str] = Counter()
    total_ns = 0
    for index, entry in enumerate(track_entries(item)):
        if entry.kernels:
            kernels = read_part(item, "kernels", index, columns=["workload", "start_ns", "end_ns"])
            durations_ns = kernels["end_ns"] - kernels["start_ns"]
            total_ns += int(durations_ns.sum())
            if "workload" in kernels:
                sums = durations_ns.groupby(kernels["workload"], observed=True).sum()
                times_ns.update({str(name): int(time_ns) for name, time_ns in sums.items()})
    # A stored name must never choose code to run, so a user's own function is not taken from a file.
    named = [
        (name, time_ns) for name, time_ns in times_ns.most_common() if time_ns and "py:" not in name.lower()
    ]
    if not named:
        raise InputError(
            f"Recording {item.id} has no kernel of a known shape. `comppow record --trace -- COMMAND` "
            "captures shapes, and so does PyTorch's profiler with record_shapes=True."
        )
    return {parse_workload(name): time_ns / total_ns for name, time_ns in named[:TOP_WORKLOADS]}
