"""A validation bundle: `doctor`'s report, with the recording of its known loads inside."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from comppow.core import signals
from comppow.core.encoding import text_of
from comppow.core.errors import InputError
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.core.results.doctor import Bundled, Report
from comppow.formats.files import read_bytes
from comppow.formats.notes import UnknownKindError
from comppow.formats.reading import Reading

MAX_BYTES = 2**27
"""Ten times what two minutes at 1 kHz come to."""

_START = re.compile(r'\s*\{\s*"kind":\s*"doctor-report"')
_CLOCKS = (signals.TIME, signals.DEVICE_TIME)


def recognises(head: str) -> bool:
    """Whether a file's first text is that of a `doctor` report."""
    return bool(_START.match(head))


def pack(recording: Recording) -> Bundled:
    """One GPU's recording. Times and counters start at 0, so they give away neither the date nor the GPU's age."""
    (track,), marks = recording.tracks, recording.marks
    assert track.kernels is not None
    assert marks is not None
    samples = pd.DataFrame() if track.samples is None else track.samples
    zero_ns = int(samples[signals.TIME].iloc[0] if len(samples) else marks["start_ns"].min())
    rising = [name for name in map(str, samples) if name in _CLOCKS or signals.is_counter(name)]
    samples = samples.assign(**{name: samples[name] - samples[name].min() for name in rising})
    return Bundled(
        sensor=track.sensor,
        samples={str(name): samples[name].astype(float).round(6).tolist() for name in samples},
        kernels=_from_zero(track.kernels[["name", "burst", "iteration", "start_ns", "end_ns"]], zero_ns),
        loads=_from_zero(marks, zero_ns),
    )


def read(path: Path) -> Reading[Recording]:
    """The recording in a bundle."""
    report, recording = read_report(path)
    if report.validation:
        recording = replace(recording, warnings=report.validation.doubts)
    return Reading(path, "validation bundle", recording)


def read_report(path: Path) -> tuple[Report, Recording]:
    """A bundle's report, and its recording unpacked."""
    try:
        report = msgspec.json.decode(text_of(read_bytes(path, MAX_BYTES)), type=Report)
        if report.recording is msgspec.UNSET:
            raise UnknownKindError(
                f"{path} is a report with no recording. `comppow doctor --validate` makes one."
            )
        return report, _unpack(report, report.recording)
    except (msgspec.MsgspecError, ValueError, KeyError, OverflowError) as error:
        raise InputError(
            f"{path} is a damaged validation bundle ({error}). Copy it again, unchanged."
        ) from error


def _from_zero(spans: pd.DataFrame, zero_ns: int) -> list[Any]:
    shifted = spans.assign(start_ns=spans["start_ns"] - zero_ns, end_ns=spans["end_ns"] - zero_ns)
    return list(shifted.itertuples(index=False, name=None))


def _unpack(report: Report, packed: Bundled) -> Recording:
    (status,) = report.gpus
    facts = {
        field: getattr(status, field) for field in Gpu.__dataclass_fields__ if field not in ("id", "host")
    }
    samples = None
    if packed.samples:
        samples = pd.DataFrame({name: np.array(values, float) for name, values in packed.samples.items()})
        samples = samples.astype({name: "int64" for name in _CLOCKS if name in samples})
        samples = samples.sort_values(signals.TIME, kind="stable", ignore_index=True)
    kernels = pd.DataFrame(packed.kernels, columns=["name", "burst", "iteration", "start_ns", "end_ns"])
    kernels = kernels.astype({"name": "category", "start_ns": "int64", "end_ns": "int64"})
    track = Track(gpu=Gpu(id=status.gpu, **facts), sensor=packed.sensor, samples=samples, kernels=kernels)
    return Recording(tracks=[track], marks=pd.DataFrame(packed.loads, columns=["name", "start_ns", "end_ns"]))
