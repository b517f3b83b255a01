"""Sweeps as items: one row of the table `points` per measurement."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import msgspec
import pandas as pd

from comppow.core.measurement import Measurement
from comppow.core.results.sweep import Span, SweepSummary, SweptRange
from comppow.core.setting import KNOBS, Setting
from comppow.core.signals import COMPONENTS, energy
from comppow.core.sweep import Choice, Point, Sweep
from comppow.core.text import counted
from comppow.store.draft import drafting
from comppow.store.item import Item
from comppow.store.results import get_result, publish
from comppow.store.store import Store

_NUMBERS = (
    "time_s",
    "energy_j",
    "achieved_clock_mhz",
    "temperature_c",
    "compute_activity_pct",
    "memory_activity_pct",
    "work",
)
_INTERVALS = {
    "time_interval_s": ("time_low_s", "time_high_s"),
    "energy_interval_j": ("energy_low_j", "energy_high_j"),
}


def put_sweep(
    store: Store, sweep: Sweep, about: SweepSummary | None = None, *, labels: Mapping[str, str] | None = None
) -> Item:
    """Store a sweep. `about` has its name and the keys of whatever made it; the rest comes from its rows."""
    about = about or SweepSummary()
    workloads = tuple(dict.fromkeys(point.workload for point in sweep.points))
    subject = workloads[0] if len(workloads) == 1 else f"{len(workloads)} workloads"
    summary = msgspec.structs.replace(
        about,
        headline=about.headline or f"{subject}, {counted(len(sweep.points), 'row')}",
        origin=sweep.origin,
        warnings=sweep.warnings,
        workloads=workloads,
        points=len(sweep.points),
        ranges=_ranges(sweep),
        limits=dict(sweep.limits),
        critical=sweep.critical or about.critical,
        verdicts=sweep.verdicts or msgspec.UNSET,
    )
    with drafting(store.path) as draft:
        draft.add("points", _frame(sweep))
        return publish(draft, summary, devices=sweep.gpus, labels=labels)


def read_sweep(item: Item) -> Sweep:
    """The rows of a stored sweep."""
    summary = get_result(item, SweepSummary)
    table = item.table("points").dropna(axis="columns", how="all")
    names, known = list(map(str, table.columns)), table.notna().to_numpy().tolist()
    rows = zip(*(table[name].tolist() for name in names), strict=True)
    points = (
        _point(dict(compress(zip(names, row, strict=True), mask)))
        for row, mask in zip(rows, known, strict=True)
    )
    return Sweep(
        points=tuple(points),
        gpus=item.meta.devices,
        origin=item.meta.origin,
        warnings=item.meta.warnings,
        limits=summary.limits,
        critical=summary.critical or None,
        verdicts=summary.verdicts or (),
    )


def _ranges(sweep: Sweep) -> tuple[SweptRange, ...]:
    """For each workload, how many settings were measured, and each knob's lowest and highest value."""
    choices: dict[str, set[Choice]] = {}
    for point in sweep.points:
        choices.setdefault(point.workload, set()).add(point.choice)
    ranges = []
    for workload, tried in choices.items():
        spans: dict[str, Span] = {}
        for knob in KNOBS:
            values = {getattr(each.setting, knob) for each in tried} - {None}
            spans[knob] = (min(values), max(values)) if values else None
        ranges.append(SweptRange(workload=workload, settings=len(tried), **spans))
    return tuple(ranges)


def _frame(sweep: Sweep) -> pd.DataFrame:
    bounds = [name for pair in _INTERVALS.values() for name in pair]
    types = {"workload": "str", "gpu": "str"} | dict.fromkeys([*KNOBS, *_NUMBERS, *bounds], "float64")
    frame = pd.DataFrame([_row(point) for point in sweep.points])
    return frame.reindex(columns=[*types, *(name for name in frame.columns if name not in types)]).astype(
        types
    )


def _row(point: Point) -> dict[str, Any]:
    measured = point.measurement
    row: dict[str, Any] = {"workload": point.workload, "gpu": point.gpu, "repeats": measured.repeats}
    row |= {knob: getattr(point.setting, knob) for knob in KNOBS}
    row |= {name: getattr(measured, name) for name in _NUMBERS}
    for name, columns in _INTERVALS.items():
        row |= zip(columns, getattr(measured, name) or (None, None), strict=True)
    row |= {energy(component): value for component, value in measured.component_energy_j.items()}
    row |= {f"metric.{name}": value for name, value in measured.metrics.items()}
    return row | {f"env.{name}": value for name, value in point.env.items()}


def _point(row: dict[str, Any]) -> Point:
    intervals: dict[str, Any] = {
        name: (row[low], row[high]) for name, (low, high) in _INTERVALS.items() if low in row and high in row
    }
    measurement = Measurement(
        **{name: row[name] for name in _NUMBERS if name in row},
        **intervals,
        repeats=int(row.get("repeats", 1)),
        component_energy_j={part: row[energy(part)] for part in COMPONENTS if energy(part) in row},
        metrics=_prefixed(row, "metric."),
    )
    return Point(
        workload=row["workload"],
        setting=Setting(**{knob: row.get(knob) for knob in KNOBS}),
        measurement=measurement,
        gpu=row.get("gpu"),
        env=_prefixed(row, "env."),
    )


def _prefixed(row: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in row.items() if key.startswith(prefix)}
