"""Joining several files of one kind: sweeps with sweeps, logs with logs, traces with traces."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.holes import holes
from comppow.core.origin import weakest
from comppow.core.recording import GAP_UNTRACED, Recording, Track
from comppow.core.sweep import Point, Sweep
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.reading import Reading
from comppow.formats.traces.counters import joined

_MAX_PAUSE_S = 60
"""Between two pieces of one log; or 20 of its sampling periods, if that is longer."""
_MOST_UNTRACED = 0.1
"""Of the span of several traces together."""

Piece = tuple[Reading[Recording], Track]


def join_sweeps(readings: Sequence[Reading[Sweep]]) -> Sweep:
    """Files that measure one workload at one setting may be of different GPUs, so their names are kept apart."""
    sweeps = [each.content for each in readings]
    keys = [{(point.workload, point.gpu, point.setting) for point in sweep.points} for sweep in sweeps]
    # Files of one point each are runs, and two of them at one setting are repeats.
    clash = any(len(sweep.points) > 1 for sweep in sweeps) and sum(map(len, keys)) > len(set().union(*keys))
    points: list[Point] = []
    for reading, label in zip(readings, _labels(readings), strict=True):
        own = reading.content.points
        points += [replace(point, workload=f"{point.workload} ({label})") for point in own] if clash else own
    warnings = [warning for sweep in sweeps for warning in sweep.warnings]
    if clash:
        warnings.append(
            "The files measure the same workloads, perhaps on different GPUs, so each workload is named with its "
            "file. To pool repeats, put them in one table."
        )
    return Sweep(
        points=tuple(points),
        gpus=tuple(dict.fromkeys(gpu for sweep in sweeps for gpu in sweep.gpus)),
        origin=weakest(sweep.origin for sweep in sweeps),
        warnings=tuple(warnings),
    )


def join_tracks(readings: Sequence[Reading[Recording]], warnings: list[str]) -> list[Track]:
    """Pieces of a GPU that follow one another become one track. Pieces that overlap are different GPUs."""
    by_gpu: dict[tuple[str | None, str], list[Piece]] = {}
    for reading in readings:
        for track in reading.content.tracks:
            _add_piece(by_gpu.setdefault((track.gpu.host, track.gpu.id), []), reading, track)
    labels = dict(zip((each.path for each in readings), _labels(readings), strict=True))
    tracks = []
    for pieces in by_gpu.values():
        ordered = sorted(pieces, key=lambda piece: _span(piece[1]))
        spans = [_span(track) for _, track in ordered]
        one_model = len({track.gpu.model for _, track in pieces} - {None}) <= 1
        if one_model and all(
            later[0] >= earlier[1] and later != earlier for earlier, later in pairwise(spans)
        ):
            tracks.append(_in_sequence(ordered))
            warnings += _untraced_time(ordered, spans)
            continue
        if len(by_gpu) == 1 and (numbers := _numbers_in_names(pieces)):
            tracks += [
                replace(track, gpu=replace(track.gpu, id=number))
                for (_, track), number in zip(pieces, numbers, strict=True)
            ]
            continue
        for reading, track in pieces:
            label = labels[reading.path]
            gpu = replace(track.gpu, id=f"{track.gpu.id} ({label})" if reading.names_gpus else label)
            tracks.append(replace(track, gpu=gpu))
        warnings.append(
            "Several files cover the same time on a GPU of the same number. Each is kept as a GPU of its own, "
            "named with its file; if they are one GPU, import only one of them."
            if one_model
            else "The files are of different GPU models, so each is kept as a GPU of its own, named with its file."
        )
    return tracks


def _untraced_time(pieces: Sequence[Piece], spans: Sequence[tuple[int, int]]) -> list[str]:
    pauses_ns = [later[0] - earlier[1] for earlier, later in pairwise(spans)]
    if pieces[0][1].samples is not None or sum(pauses_ns) <= _MOST_UNTRACED * (spans[-1][1] - spans[0][0]):
        return []
    at = int(np.argmax(pauses_ns))
    return [
        f"Nothing was traced for {format_seconds(pauses_ns[at] / NS_PER_S)} between {pieces[at][0].path.name} and "
        f"{pieces[at + 1][0].path.name}, so findings leave that time out."
    ]


def _numbers_in_names(pieces: Sequence[Piece]) -> list[str] | None:
    """`0` and `1`, for `power_gpu0.csv` and `power_gpu1.csv` that do not name their GPUs themselves."""
    found = [re.search(r"(?:gpu|card)[_-]?(\d{1,4})(?!\d)", each.path.name.lower()) for each, _ in pieces]
    numbers = [str(int(match[1])) for match in found if match]
    apart = len(set(numbers)) == len(pieces) and not any(each.names_gpus for each, _ in pieces)
    return numbers if apart else None


def _add_piece(pieces: list[Piece], reading: Reading[Recording], track: Track) -> None:
    """A profiler's file of counters adds to the kernels of its trace, and is no further piece."""
    for at, (source, earlier) in enumerate(pieces):
        if both := joined(earlier, track):
            pieces[at] = (source, both)
            return
    pieces.append((reading, track))


def _labels(readings: Sequence[Reading[Recording]] | Sequence[Reading[Sweep]]) -> list[str]:
    """The shortest form of the files' names that tells them apart."""
    paths = [each.path for each in readings]
    forms = (
        [path.name.split(".")[0] for path in paths],
        [path.name for path in paths],
        [path.parent.name for path in paths],
    )
    return next((form for form in forms if len(set(form)) == len(paths)), [str(path) for path in paths])


def _span(track: Track) -> tuple[int, int]:
    if track.samples is not None:
        return int(track.samples[signals.TIME].iloc[0]), int(track.samples[signals.TIME].iloc[-1])
    if track.kernels is None or not len(track.kernels):
        return 0, 0
    return int(track.kernels["start_ns"].min()), int(track.kernels["end_ns"].max())


def _in_sequence(pieces: Sequence[Piece]) -> Track:
    first = pieces[0][1]
    if len(pieces) == 1:
        return first
    if first.samples is None:
        frames = [track.kernels for _, track in pieces if track.kernels is not None]
        kernels = pd.concat(frames, ignore_index=True).astype({"name": "category"})
        # The time between two traces is unknown, and not idle.
        pauses_ns = [later["start_ns"].min() - earlier["end_ns"].max() for earlier, later in pairwise(frames)]
        firsts = np.cumsum([len(frame) for frame in frames[:-1]])
        kernels[GAP_UNTRACED] = pd.Series(np.divide(pauses_ns, NS_PER_S), index=firsts)
        return replace(first, kernels=kernels)
    frames = [track.samples for _, track in pieces if track.samples is not None]
    periods = [np.median(np.diff(frame[signals.TIME])) for frame in frames if len(frame) > 1]
    for (before, earlier), (after, later) in pairwise(pieces):
        pause_ns = _span(later)[0] - _span(earlier)[1]
        if periods and pause_ns > max(_MAX_PAUSE_S * NS_PER_S, 20 * max(periods)):
            raise InputError(
                f"{before.path} and {after.path} do not overlap in time: {format_seconds(pause_ns / NS_PER_S)} "
                "lie between them, so they are not of one run. Import them one at a time."
            )
    return replace(first, samples=_continued(frames))


def _continued(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Each file's counters start at 0, and go on from the file before.

    They cross a short pause at that file's mean rate. A hole, or the time between windows, adds nothing.
    """
    samples = pd.concat(frames, ignore_index=True)
    lengths = list(map(len, frames))
    starts, ends = (np.array([frame[signals.TIME].iloc[at] for frame in frames]) for at in (0, -1))
    pauses_ns = starts[1:] - ends[:-1]
    unknown = holes(samples[signals.TIME].to_numpy())[np.cumsum(lengths[:-1]) - 1] | (
        signals.UNMEASURED in samples
    )
    for name in filter(signals.is_counter, map(str, samples.columns)):
        if not all(name in frame for frame in frames):
            del samples[name]
            continue
        rises = np.array([frame[name].max() for frame in frames])[:-1]
        if name == signals.UNMEASURED:
            bridges = pauses_ns / NS_PER_S
        else:
            bridges = np.where(unknown, 0, rises / np.maximum(ends - starts, 1)[:-1] * pauses_ns)
        samples[name] += np.repeat(np.append(0.0, np.cumsum(rises + bridges)), lengths)
    return samples
