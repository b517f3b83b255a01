"""Stitches a recording, one GPU at a time."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from comppow.analysis.alignment import GUESS
from comppow.analysis.stitching.packages import by_sensor
from comppow.analysis.stitching.shapes import Rows
from comppow.analysis.stitching.track_stitcher import TrackStitcher
from comppow.core.errors import InputError
from comppow.core.gpu import Gpu
from comppow.core.profile import ClassProfile, KernelProfile, Profile, SensorFit
from comppow.core.progress import Progress, quiet
from comppow.core.recording import Recording

_KEYS = {"kernel": "int64", "state": "str", "component": "str"}
_BINS = (
    _KEYS
    | {"start_ns": "int64", "end_ns": "int64"}
    | dict.fromkeys(("power_w", "low_w", "high_w"), "float64")
)
_POINTS = _KEYS | {"time_ns": "int64", "power_w": "float64"}
_UNALIGNED = (
    "Nothing ties the power log's clock to the kernels' clock. "
    "Import the files again with --offset, which is added to the log's times."
)


def stitch(recording: Recording, *, progress: Progress = quiet) -> Profile:
    """Each GPU's kernels, the one that takes most time first, and its classes of time."""
    # On matrices this small, BLAS threads only wait for each other: several times longer on a busy node.
    with threadpool_limits(1, user_api="blas"):
        return _stitch(recording, progress)


def _stitch(recording: Recording, progress: Progress) -> Profile:
    alignment = recording.alignment
    obstacle = _UNALIGNED if alignment and alignment.method == GUESS else None
    slack_s = (alignment and alignment.uncertainty_s) or 0.0
    gpus: list[Gpu] = []
    kernels: list[KernelProfile] = []
    classes: list[ClassProfile] = []
    sensors: list[SensorFit] = []
    families: list[ClassProfile] = []
    warnings: list[str] = []
    bins, points, powered = [], [], False
    for index, track in enumerate(by_sensor(recording.tracks, warnings)):
        progress(f"Stitching GPU {track.gpu.id}", index / len(recording.tracks))
        if track.kernels is None:
            continue
        timed = track.kernels[track.kernels["end_ns"] > track.kernels["start_ns"]]
        if timed.empty:
            continue
        powered |= track.samples is not None
        stitcher = TrackStitcher(track, timed, slack_s, obstacle)
        for kernel, its_bins, its_points in stitcher.kernels():
            bins += [rows | {"kernel": len(kernels)} for rows in its_bins]
            points += [rows | {"kernel": len(kernels)} for rows in its_points]
            kernels.append(kernel)
        gpus.append(track.gpu)
        classes += stitcher.classes()
        families += stitcher.families()
        sensors += stitcher.sensors()
        warnings += stitcher.warnings
    if not powered:
        lack = "no power readings for the GPUs that ran its kernels" if gpus else "no kernel times"
        raise InputError(
            f"The recording has {lack}, and stitching needs both. Import a power log together with its "
            "kernel trace, or run `comppow profile WORKLOAD`."
        )
    return Profile(
        kernels=tuple(kernels),
        bins=_table(bins, _BINS),
        points=_table(points, _POINTS),
        classes=tuple(classes),
        families=tuple(families),
        sensors=tuple(sensors),
        gpus=tuple(gpus),
        warnings=tuple(warnings),
    )


def _table(parts: list[Rows], columns: dict[str, str]) -> pd.DataFrame:
    filled = [np.broadcast_arrays(*(part[name] for name in columns)) for part in parts]
    values = (
        dict(zip(columns, map(np.concatenate, zip(*filled, strict=True)), strict=True)) if parts else None
    )
    return pd.DataFrame(values, columns=list(columns)).astype(columns)
