"""Adding the kernels that a job's processes traced to its recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import msgspec
import pandas as pd

from comppow.core.errors import ComppowError
from comppow.core.gpu import Gpu, gpu_order
from comppow.core.recording import Alignment, Recording, Track
from comppow.core.results.recording import TraceCost
from comppow.core.text import counted
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats import traces
from comppow.formats.traces.host_operators import read_host_operators
from comppow.store.recordings import LazyTracks

_NOTHING = (
    "No kernels were traced. --trace needs a job that runs PyTorch on its main thread, on Python 3.10 or "
    "later, keeps PYTHONPATH, and is still at work when the window opens."
)
_ON_CPU = "This PyTorch has no GPU, so the trace holds CPU operators, in tracks of their own."
_ATTACHED = (
    "CUDA's profiler stays attached after the window, which has been reported to slow jobs by 10-20%, so the rest "
    "of this recording may be slower than the job. It detaches from CUDA 12.6 on, unless TEARDOWN_CUPTI=0."
)
_CLOCK_SLACK_NS = NS_PER_S // 10


class _Window(msgspec.Struct):
    start_ns: int
    end_ns: int
    steps: int


class _Report(msgspec.Struct):
    """What `injected.comppow_trace` writes beside a process's trace."""

    host: str
    rank: int | None
    on_gpu: bool
    current: int | None
    pci: list[str | None]
    window: _Window | None
    paused_s: float
    traced_steps_s: list[float]
    untraced_steps_s: list[float]
    failure: str | None
    node: str | None = None
    peak_bytes: list[int] = []
    stays_attached: bool = False


def add_kernels(
    recording: Recording, folder: Path, gpus: Sequence[Gpu]
) -> tuple[Recording, TraceCost | None]:
    """The recording with kernels, and what tracing cost. `gpus` are its tracks' GPUs, in order."""
    kernels: dict[Gpu, list[pd.DataFrame]] = {gpu: [] for gpu in gpus}
    reports, warnings = [], []
    for path in sorted(folder.glob("*.json")):
        try:
            report = msgspec.json.decode(path.read_bytes(), type=_Report)
            if report.failure:
                warnings.append(f"Tracing stopped in a process: {report.failure}.")
            if report.stays_attached:
                warnings.append(_ATTACHED)
            if report.window:
                for gpu, frame in _read(path.with_suffix(".trace"), report, report.window, gpus, warnings):
                    kernels.setdefault(gpu, []).append(frame)
                reports.append(report)
        except (ComppowError, OSError, msgspec.DecodeError) as error:
            warnings.append(f"A process's trace was left out: {error}")
    if not any(kernels.values()):
        return replace(recording, warnings=(*recording.warnings, *warnings, _NOTHING)), None
    order = [*gpus, *sorted((gpu for gpu in kernels if gpu not in gpus), key=gpu_order)]

    def load(index: int) -> Track:
        track = recording.tracks[index] if index < len(gpus) else Track(gpu=order[index])
        return replace(track, kernels=_joined(kernels[order[index]]))

    traced = replace(
        recording,
        tracks=LazyTracks(len(order), load),
        alignment=Alignment(offset_s=0.0, uncertainty_s=None, method="same clock"),
        warnings=(*recording.warnings, *warnings),
    )
    return traced, _cost(reports)


def _read(
    path: Path, report: _Report, window: _Window, gpus: Sequence[Gpu], warnings: list[str]
) -> Iterator[tuple[Gpu, pd.DataFrame]]:
    trace = traces.read(path) if report.on_gpu else read_host_operators(path)
    # The file's name is ours, and means nothing to the user.
    warnings += [text.replace(path.name, "The trace") for text in trace.warnings if report.on_gpu]
    tracks = trace.tracks
    for place, track in enumerate(tracks):
        frame = track.kernels
        if frame is None or frame.empty:
            continue
        first_ns = int(frame["start_ns"].min())
        if not window.start_ns - _CLOCK_SLACK_NS <= first_ns <= window.end_ns + _CLOCK_SLACK_NS:
            warnings.append(
                "PyTorch's profiler kept another clock, so kernels are placed only roughly in time."
            )
            shift_ns = window.start_ns - first_ns
            frame = frame.assign(start_ns=frame["start_ns"] + shift_ns, end_ns=frame["end_ns"] + shift_ns)
        if not report.on_gpu:
            warnings.append(_ON_CPU)
            yield Gpu(id=f"cpu{report.rank or 0}", host=report.host, model="CPU"), frame
        elif gpu := _sampled(place, len(tracks), report, gpus):
            yield gpu, frame
        else:
            warnings.append("Some traced kernels ran on GPUs that were not sampled, or could not be matched.")
            yield Gpu(id=f"rank{report.rank or 0}.{track.gpu.id}", host=report.host), frame


def _sampled(place: int, used: int, report: _Report, gpus: Sequence[Gpu]) -> Gpu | None:
    """The sampled GPU behind one of the `used` devices in a process's trace.

    A trace's own numbers are no guide: ROCm's count the CPUs first, and PyTorch's order need not be ours.
    """
    if not {report.host, report.node or report.host} & {gpu.host for gpu in gpus}:
        return None
    indices = _devices_used(report, used)
    if len(indices) != used:
        return None
    address = report.pci[indices[place]]
    if address is None:
        return gpus[0] if len(gpus) == len(report.pci) == 1 else None
    return next((gpu for gpu in gpus if address in (gpu.pci or "").lower()), None)


def _devices_used(report: _Report, count: int) -> list[int]:
    """PyTorch's indices of the `count` GPUs on which a process held the most memory, in order."""
    holding = [index for index, size in enumerate(report.peak_bytes) if size]
    if holding:
        return sorted(sorted(holding, key=lambda index: -report.peak_bytes[index])[:count])
    if count == 1 and report.pci:
        return [report.current or 0]
    return list(range(len(report.pci)))


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame | None:
    if not frames:
        return None
    frame = pd.concat(frames).sort_values("start_ns", kind="stable", ignore_index=True)
    return frame.astype({"name": "category"})


def _cost(reports: Sequence[_Report]) -> TraceCost:
    windows = [report.window for report in reports if report.window]
    ratios = [
        median(report.traced_steps_s) / median(report.untraced_steps_s)
        for report in reports
        if report.traced_steps_s and report.untraced_steps_s
    ]
    window_s = max(window.end_ns - window.start_ns for window in windows) / NS_PER_S
    steps = max(window.steps for window in windows)
    paused_s = max(report.paused_s for report in reports)
    if ratios:
        overhead_pct = 100 * (median(ratios) - 1)
        slowdown = f"traced steps took {overhead_pct:+.1f}% against the others"
    else:
        overhead_pct = None
        slowdown = "its slowdown within the window is unknown, for want of untraced steps to compare"
    length = format_seconds(window_s) + (f" ({counted(steps, 'step')})" if steps else "")
    return TraceCost(
        processes=len(reports),
        start_ns=min(window.start_ns for window in windows),
        window_s=window_s,
        steps=steps or None,
        paused_s=paused_s,
        overhead_pct=overhead_pct,
        summary=f"Traced {length} of {counted(len(reports), 'rank')}. "
        f"Tracing held the job up for {format_seconds(paused_s)}, and {slowdown}.",
    )
