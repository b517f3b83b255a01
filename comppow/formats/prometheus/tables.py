"""Tables with a column for each labelled series, as Grafana, Omnistat and Weights & Biases export them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from comppow.core.recording import Recording
from comppow.formats.hints import ROLES, Hints, map_option
from comppow.formats.notes import quoted
from comppow.formats.power import generic, timeline, wandb
from comppow.formats.power.plausibility import stray_times
from comppow.formats.power.roles import is_measure, time_columns
from comppow.formats.power.values import UNITS, role_numbers
from comppow.formats.prometheus.exporters import EXPORTERS, Exporter, Labels, Metric
from comppow.formats.prometheus.series import Series, to_recording
from comppow.formats.reading import Reading
from comppow.formats.tables.columns import Column, listing, matching
from comppow.formats.tables.dates import NO_TIME
from comppow.formats.tables.numbers import MISSING, Floats, stated_unit
from comppow.formats.tables.table import Rows, Table

_SERIES = re.compile(r"(?P<name>[\w:]*) ?\{(?P<labels>.*=.*)\}")
_LABEL = re.compile(r'(\w+) ?= ?"((?:[^"\\]|\\.)*)"')
_UNNAMED = "series"
"""The name of a query's result that has none."""
_MAY_BE_POWER = f"(?!.*(percent|limit|cap|violation)).*(power|watts).*|{_UNNAMED}"
_GPU_LABELS = ("gpu", "gpu_id", "card", "accel", "minor_number", "index", "device", "uuid")
# HPE Cray's counters, which Omnistat exports to a file of their own.
_OMNISTAT_VENDOR = Exporter(
    title="Omnistat",
    gpu="accel",
    facts={},
    metrics=(
        Metric("omnistat_vendor_accel_power_watts", "power"),
        Metric("omnistat_vendor_accel_energy_joules", "energy"),
    ),
)


@dataclass(frozen=True)
class SeriesTable:
    """A table whose titles name their series."""

    table: Table
    labels: Mapping[Column, Labels]
    exporters: Sequence[Exporter]
    """Those whose series it may hold, in order of preference."""
    format: str
    times: Sequence[str] = ()


def series_table(table: Table, hints: Hints, tool_name: str | None) -> SeriesTable | None:
    """None for any other table, and where `--map` names the power by a column and not by its metric."""
    if found := {each: labels for each in table.columns if (labels := wandb.labels_of(each.title))}:
        own = SeriesTable(table, _runs_as_hosts(found), [wandb.EXPORTER], wandb.EXPORTER.title, wandb.TIMES)
    elif found := {each: labels for each in table.columns if (labels := _labels_of(each.title))}:
        own = SeriesTable(table, found, [*EXPORTERS.values(), _OMNISTAT_VENDOR], tool_name or "Grafana CSV")
    else:
        return None
    if matching((each for each in table.columns if each not in found), generic.COLUMNS["power"]):
        return None
    metrics = {labels["__name__"] for labels in found.values()}
    by_column = (each for each in hints.named if each.role in UNITS and each.column not in metrics)
    return None if any(each.find(table) for each in by_column) else own


def read_series(source: SeriesTable, hints: Hints) -> Reading[Recording]:
    """One track for each GPU, from the series of one exporter."""
    table, notes = source.table, source.table.notes
    exporter = _exporter(source, hints)
    ranks = {column: exporter.rank_of(labels) for column, labels in source.labels.items()}
    # What a title's last word says is of its last label, and no unit.
    metrics = {
        replace(each, unit=None): exporter.metrics[rank] for each, rank in ranks.items() if rank is not None
    }
    labels = {column.index: labels for column, labels in source.labels.items()}
    stamps = time_columns(table, source.times, hints)
    rows = table.read([*stamps, *metrics])
    time_ns, zoned = timeline.row_times(rows, stamps, hints) or (
        timeline.at_interval(table, len(rows), hints),
        True,
    )
    timed = time_ns != NO_TIME
    rows.drop(~timed, "with no readable time", next(reversed(stamps), None))
    kept = np.flatnonzero(timed)
    stray = stray_times(time_ns[kept])
    rows.take(kept).drop(stray, "with a time far outside the rest")
    kept = kept[~stray]
    time_ns, order = timeline.in_order(time_ns[kept], rows.lines[kept], notes, zoned=zoned)
    rows = rows.take(kept if order is None else kept[order])
    series = [
        Series(labels[column.index], (time_ns + 500_000) // 10**6, _values(rows, column, metric))
        for column, metric in metrics.items()
    ]
    recording = to_recording(exporter, series, through=source.format, notes=notes)
    if not recording.tracks:
        raise notes.error(f"no GPU in it has two readings of power.{notes.losses_told}")
    if (
        len(runs := {each.labels.get("run") for each in series}) > 1
        and exporter.title == wandb.EXPORTER.title
    ):
        notes.warn(
            f"it holds {len(runs)} runs. Each is shown as a host, and the totals are over all of them."
        )
    recording = replace(recording, warnings=(*notes.warnings, *recording.warnings))
    return Reading(notes.path, source.format, recording, notes.dropped, zoned=zoned)


def _labels_of(title: str) -> Labels | None:
    match = _SERIES.fullmatch(title)
    if not match:
        return None
    labels = dict(_LABEL.findall(match["labels"]))
    # A spreadsheet's titles may have been put in capitals.
    return {"__name__": match["name"] or _UNNAMED} | {name.lower(): labels[name] for name in labels} | labels


def _runs_as_hosts(found: Mapping[Column, Labels]) -> Mapping[Column, Labels]:
    if len({labels["run"] for labels in found.values()}) == 1:
        return found
    return {
        each: {**labels, "host": f"{labels['run']} {labels['host']}".strip()}
        for each, labels in found.items()
    }


def _exporter(source: SeriesTable, hints: Hints) -> Exporter:
    """The first exporter with power among the columns, after the metrics that `--map` names."""
    every = list(source.labels.values())
    names = dict.fromkeys(labels["__name__"] for labels in every)
    named = [each for each in hints.named if each.role in UNITS and each.column in names]
    hints.used.update(named)
    mapped = [Metric(each.column, each.role, ROLES[each.role].get(each.unit or "", 1.0)) for each in named]
    has_measure = any(is_measure(each.role) for each in named)
    for exporter in source.exporters:
        own = (each for each in exporter.metrics if not (has_measure and is_measure(each.role or "")))
        exporter = replace(exporter, metrics=(*mapped, *own))
        if len(mapped) < len(exporter.metrics) and _has_power(exporter, every, known_from=len(mapped)):
            return exporter
    gpu = next((name for name in _GPU_LABELS if any(name in labels for labels in every)), None)
    if gpu and has_measure:
        return Exporter(title=named[0].column, gpu=gpu, facts={}, metrics=tuple(mapped))
    likely = next((name for name in names if re.fullmatch(_MAY_BE_POWER, name.lower())), "METRIC")
    if gpu:
        advice = f"If one is power in watts, name it as in --map power={likely}."
    else:
        advice = f"No label names a GPU. If each is one, give {map_option(source.table, 'power_w', source.labels)}."
    metrics = [Column(0, name, "") for name in names]
    raise source.table.notes.unknown_kind(
        f"none of its series is known as a GPU's power. They are {listing(metrics)}. {advice}"
    )


def _has_power(exporter: Exporter, every: Sequence[Labels], known_from: int) -> bool:
    """Whether it has power among these series, and some of them are its own rather than mapped."""
    ranks = {rank for rank in map(exporter.rank_of, every) if rank is not None}
    return any(is_measure(exporter.metrics[rank].role or "") for rank in ranks) and max(ranks) >= known_from


def _values(rows: Rows, column: Column, metric: Metric) -> Floats:
    """In the metric's own unit. Grafana writes formatted values, such as `1.2 kW`, unless it is told not to."""
    cells, role = rows[column], metric.role or ""
    values = role_numbers(cells, role, UNITS.get(role, {})).astype(np.float64)
    if is_measure(role) and (unread := np.isnan(values) & ~cells.matches(f"{MISSING}|undefined")).any():
        rows.notes.warn(f"some cells are no reading, such as {quoted(cells.at(int(unread.argmax())))}.")
    return values / metric.scale if stated_unit(cells) else values
