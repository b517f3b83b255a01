"""Storing other tools' logs, traces and sweep tables as one item."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pandas as pd

from comppow.core.errors import InputError
from comppow.core.gpu import gpu_order
from comppow.core.progress import Progress, quiet
from comppow.core.recording import Alignment, Recording
from comppow.core.results.recording import ImportedFile
from comppow.core.results.sweep import SweepSummary
from comppow.core.sweep import Sweep
from comppow.core.text import counted, encodable
from comppow.core.units import NS_PER_S
from comppow.formats.detection import read_file
from comppow.formats.folders import Found, unpacked_files
from comppow.formats.hints import Hints, parse_map
from comppow.formats.joining import join_sweeps, join_tracks
from comppow.formats.notes import UnknownKindError, quoted
from comppow.formats.pairing import pair
from comppow.formats.reading import Reading
from comppow.formats.tables.dates import DateOrder
from comppow.formats.traces import NoKernelsError
from comppow.store.item import Item, Meta
from comppow.store.store import Store

_LISTED_FILES = 5


def import_files(
    store: Store,
    paths: Iterable[str | os.PathLike[str]],
    *,
    name: str | None = None,
    columns: Iterable[str] = (),
    interval_s: float | None = None,
    dates: str | None = None,
    gpus: int | None = None,
    offset_s: float | None = None,
    progress: Progress = quiet,
) -> Item:
    """Store files and folders as one recording or one sweep. `columns` holds `--map`'s ROLE=COLUMN pairs."""
    hints = Hints(
        named=parse_map(columns), interval_s=interval_s, dates=cast(DateOrder | None, dates), gpus=gpus
    )
    given = list(paths)
    with unpacked_files(given) as found:
        readings, skipped = _read_all(found, hints, progress)
    sweeps = [each for each in readings if isinstance(each.content, Sweep)]
    recordings = [each for each in readings if isinstance(each.content, Recording)]
    if sweeps and recordings:
        raise InputError(
            f"{sweeps[0].path} is a sweep table and {recordings[0].path} is a log or a trace, "
            "which cannot form one item. Import them one at a time."
        )
    sources = tuple(str(each.path) for each in readings)
    files = tuple(
        ImportedFile(
            path=source.encode(errors="replace").decode(), format=each.format, dropped_rows=each.dropped_rows
        )
        for source, each in zip(sources, readings, strict=True)
    )
    name = name or _default_name(given)
    if sweeps:
        from comppow.store.sweeps import put_sweep

        sweep = join_sweeps(sweeps)
        sweep = replace(sweep, warnings=(*sweep.warnings, *skipped))
        return put_sweep(store, sweep, SweepSummary(name=name, sources=sources, files=files))

    from comppow.operations.record.storing import save_recording

    recording = _combine(recordings, offset_s, progress)
    meta = Meta(kind="recording", name=name, sources=sources, warnings=tuple(skipped))
    return save_recording(store, recording, meta, {"files": files}, progress=progress)


def _default_name(paths: Sequence[str | os.PathLike[str]]) -> str:
    """The first file's or folder's name. It keeps its ending, so that it is seldom taken for an ID or `latest`."""
    return encodable(os.path.basename(os.path.abspath(paths[0])))


def _read_all(
    files: Sequence[Found], hints: Hints, progress: Progress
) -> tuple[list[Reading[Any]], list[str]]:
    """The readings, and a warning about the files of a folder that are of no known kind."""
    readings: list[Reading[Any]] = []
    skipped: dict[str, UnknownKindError] = {}
    for at, file in enumerate(files):
        progress(f"Reading {file.path.name}", at / len(files) if len(files) > 1 else None)
        try:
            readings.append(replace(read_file(file.path, hints), path=Path(file.source)))
        except UnknownKindError as error:
            # A profiler's side files come along with its trace in a shell's `*` too.
            if len(files) == 1 or not (file.in_folder or isinstance(error, NoKernelsError)):
                raise
            skipped[file.path.name] = error
    if not readings:
        raise InputError(
            f"No file there is a power log, a kernel trace or a sweep table. {next(iter(skipped.values()))}"
        )
    for each in hints.named:
        if each not in hints.used:
            raise InputError(
                f"--map {each.role}={quoted(each.column)} fits no file: none has such a column. Check its spelling."
            )
    names = ", ".join(list(skipped)[:_LISTED_FILES]) + (" and more" if len(skipped) > _LISTED_FILES else "")
    warning = (
        f"Skipped {counted(len(skipped), 'file')} with no power, kernels or sweep: {names}. "
        "Import one alone to see why."
    )
    return readings, [warning] if skipped else []


def _combine(readings: Sequence[Reading[Recording]], offset_s: float | None, progress: Progress) -> Recording:
    warnings = [warning for each in readings for warning in each.content.warnings]
    logs = [each for each in readings if any(track.samples is not None for track in each.content.tracks)]
    traces = [each for each in readings if each not in logs]
    if traces and not any(each.content.tracks for each in traces):
        raise InputError(f"{traces[0].path} holds only ranges. Import it with its run's *_kernel_trace.csv.")
    sides = [
        sorted(join_tracks(side, warnings), key=lambda track: gpu_order(track.gpu)) for side in (logs, traces)
    ]
    tracks = pair(sides[0], sides[1], warnings, named=all(each.names_gpus for each in traces))
    alignment = None
    if logs and (traces or offset_s is not None):
        from comppow.analysis.alignment import GUESS, align

        progress("Aligning the clocks", None)
        tracks, alignment = align(tracks, offset_s=offset_s, zoned=all(each.zoned for each in logs))
        if alignment.method == GUESS:
            warnings.append(
                "Nothing ties the power log's clock to the kernels', so their offset is a guess. "
                "Give what to add to the log's times with --offset."
            )
    elif offset_s is not None:
        warnings.append("--offset moves a power log, and there is none here.")
    return Recording(
        tracks=sorted(tracks, key=lambda track: gpu_order(track.gpu)),
        marks=_marks(logs, traces, alignment),
        alignment=alignment,
        warnings=tuple(warnings),
    )


def _marks(
    logs: Sequence[Reading[Recording]], traces: Sequence[Reading[Recording]], alignment: Alignment | None
) -> pd.DataFrame | None:
    shift_ns = round(alignment.offset_s * NS_PER_S) if alignment else 0
    frames = [
        marks.assign(start_ns=marks["start_ns"] + shift, end_ns=marks["end_ns"] + shift)
        for side, shift in ((logs, shift_ns), (traces, 0))
        for marks in (each.content.marks for each in side)
        if marks is not None and len(marks)
    ]
    return pd.concat(frames).sort_values("start_ns", kind="stable", ignore_index=True) if frames else None
