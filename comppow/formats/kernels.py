"""A table of kernel executions: `name,start_us,end_us`, or a duration in place of the end."""

from typing import Any

import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu, gpu_order
from comppow.core.recording import Recording, Track
from comppow.formats.gpu_names import GPU_COLUMNS, HOST_COLUMNS, by_host, by_name, split_rows
from comppow.formats.hints import MAX_GPUS, Hints
from comppow.formats.power import generic
from comppow.formats.reading import Reading
from comppow.formats.tables.columns import Column, listing
from comppow.formats.tables.dates import NO_TIME, Times
from comppow.formats.tables.numbers import numbers, stated_unit
from comppow.formats.tables.table import Rows, Table
from comppow.formats.tables.times import durations, instants

_WHEN = "(time|ts|time_stamp)?"
_COLUMNS = {
    "name": ("name|kernel_(name)?", "op_(name)?|operator|function|label|event|region|phase"),
    "start": (f"(kernel|t|time)?_(start|begin)_{_WHEN}",),
    "end": (f"(kernel|t|time)?_(end|stop|finish)_{_WHEN}",),
    "duration": ("(kernel)?_(duration|dur)",),
    "gpu": (*GPU_COLUMNS, "rank"),
    "host": HOST_COLUMNS,
    "stream": ("(stream|queue)_(id)?",),
    "workload": ("workload",),
}
_AMOUNTS = ("flops", "memory_bytes", "cache_bytes")


def is_kernel_table(table: Table, hints: Hints) -> bool:
    start, end, duration = (hints.find(table, role, *_COLUMNS[role]) for role in ("start", "end", "duration"))
    if hints.find(table, "name", *_COLUMNS["name"]):
        return bool(start or end)
    # Unnamed spans that each have a power are a log's intervals.
    powered = hints.find(table, "power", *generic.COLUMNS["power"])
    return bool(start and (end or duration) and not powered)


def read_kernels(table: Table, hints: Hints) -> Reading[Recording]:
    notes = table.notes
    found = {role: column for role, names in _COLUMNS.items() if (column := hints.find(table, role, *names))}
    found |= {name: column for name in _AMOUNTS if (column := table.find(name))}
    for role, present in (("start", "start" in found), ("end", found.keys() & {"end", "duration"})):
        if not present:
            raise notes.error(
                f"kernels need a start, and an end or a duration. Its columns are {listing(table.columns)}. "
                f"Name the missing one, as in --map {role}_us=COLUMN."
            )
    rows = table.read(found.values())
    start_ns, end_ns = _spans(rows, found, hints)
    sound = (start_ns != NO_TIME) & (end_ns >= start_ns)
    rows.drop(start_ns == NO_TIME, "with no readable start", found["start"])
    rows.drop(
        ~sound & (start_ns != NO_TIME),
        "with no end at or after the start",
        found.get("end") or found["duration"],
    )
    if not sound.any():
        raise notes.error(f"no row is a kernel with a start and an end.{notes.losses_told}")
    frame = pd.DataFrame({"name": _names(rows, found), "start_ns": start_ns, "end_ns": end_ns})
    if "stream" in found:
        streams = numbers(rows[found["stream"]])
        whole = (np.abs(streams) < 2**53).all()
        frame["stream"] = (
            streams.astype(np.int64) if whole else rows[found["stream"]].labels().codes.astype(np.int64)
        )
    if "workload" in found:
        frame["workload"] = pd.Series(rows[found["workload"]].labels()).astype("str").replace("", None)
    for name in found.keys() & set(_AMOUNTS):
        frame[name] = numbers(rows[found[name]])
    tracks = _tracks(rows, found, frame, sound)
    recording = Recording(
        tracks=sorted(tracks, key=lambda track: gpu_order(track.gpu)), warnings=notes.warnings
    )
    return Reading(notes.path, "kernel table", recording, notes.dropped, names_gpus="gpu" in found)


def _spans(rows: Rows, found: dict[str, Column], hints: Hints) -> tuple[Times, Times]:
    unit = next(
        filter(None, (stated_unit(rows[found[role]]) for role in ("start", "end") if role in found)), None
    )
    start_ns = instants(rows[found["start"].assuming(unit)], "start", hints.dates)
    if "end" in found:
        return start_ns, instants(rows[found["end"].assuming(unit)], "end", hints.dates)
    length_ns = durations(rows[found["duration"].assuming(unit)], "duration")
    return start_ns, np.where((length_ns >= 0) & (start_ns != NO_TIME), start_ns + length_ns, NO_TIME)


def _names(rows: Rows, found: dict[str, Column]) -> Any:
    if "name" not in found:
        rows.notes.warn(
            "no column names the kernels, so all are called `kernel`. --map name=COLUMN names one."
        )
        return pd.Categorical(["kernel"] * len(rows))
    labels = rows[found["name"]].labels()
    return labels if "kernel" in labels.categories else labels.rename_categories({"": "kernel"})


def _tracks(rows: Rows, found: dict[str, Column], frame: pd.DataFrame, sound: np.ndarray) -> list[Track]:
    codes, names = by_name(rows, found["gpu"]) if "gpu" in found else (np.zeros(len(rows), np.intp), [])
    if names:
        rows.drop(sound & (codes < 0), "that name no GPU")
    else:
        codes, names = np.zeros(len(rows), np.intp), ["0"]
    hosts = by_host(rows, found["host"]) if "host" in found else 0
    pieces = split_rows(np.where(sound & (codes >= 0), hosts * len(names) + codes, -1))
    if not 0 < len(pieces) <= MAX_GPUS:
        raise rows.notes.error(
            f"its kernels are of {len(pieces):,} GPUs, where 1 to {MAX_GPUS:,} are needed."
        )
    tracks = []
    for code, own in pieces.items():
        kernels = frame.take(own).sort_values("start_ns", kind="stable", ignore_index=True)
        kernels["name"] = kernels["name"].cat.remove_unused_categories()
        host = rows[found["host"]].at(own[0]) if "host" in found else ""
        tracks.append(Track(gpu=Gpu(id=names[code % len(names)], host=host or None), kernels=kernels))
    return tracks
