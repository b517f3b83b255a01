"""The `cuda_gpu_trace` and `cuda_kern_exec_trace` reports of `nsys stats`, and nvprof's GPU trace, as CSV."""

import re
from typing import Any

import numpy as np

from comppow.core.gpu import Gpu
from comppow.core.recording import Recording
from comppow.formats.notes import Notes
from comppow.formats.tables import open_table
from comppow.formats.tables.dates import NO_TIME
from comppow.formats.tables.table import Rows
from comppow.formats.traces.rows import exact_lengths, exact_times, has_header, read_kernels, streams
from comppow.formats.traces.tracks import no_kernels, tracks_of

ADVICE = "Make a timeline with `nsys stats -r cuda_gpu_trace -f csv` or `nsys export --type sqlite`."

_HEADERS = (
    (r"start\w*", r"duration\w*", "corrid|grdx|gridx|strm", "name"),
    (r"\w*start\w*", "rangeid|rangestack|numgpuops"),  # NVTX ranges.
    (r"kernelstart\w*", r"kerneldur\w*", "devid"),
    (r"totaltime\w*", "instances|numcalls", r"avg\w*|average\w*"),  # A summary, which has no timeline.
)
_TRANSFER = r"\[CUDA.(Unified.Memory.)?mem.*"


def recognises(text: str) -> bool:
    return any(has_header(text, *titles) for titles in _HEADERS)


def read(notes: Notes) -> Recording:
    table = open_table(notes.path)
    notes = table.notes
    name = table.find("kernel_name", "name")
    start, length = table.find("kernel_start@ns", "start@ns"), table.find("kernel_dur@ns", "duration@ns")
    if table.find("grid_x"):  # nvprof picks its units for each run.
        start, length = table.find("start"), table.find("duration")
    # The reports of API calls and NVTX ranges have a name, a start and a length too.
    on_host = table.find("result|tid|range_id|num_gpu_ops") and not table.find("kernel_name")
    if on_host or not (name and start and length):
        raise no_kernels(notes, ADVICE)
    device, stream = table.find("device", "dev_id", "id"), table.find("strm|stream")

    def convert(rows: Rows) -> dict[str, Any]:
        start_ns, length_ns = exact_times(rows[start], "start"), exact_lengths(rows[length])
        end_ns = np.where(length_ns == NO_TIME, NO_TIME, start_ns + length_ns)
        return {
            "start_ns": start_ns,
            "end_ns": end_ns,
            "moves": rows[name].matches(_TRANSFER),
            **streams(rows, stream),
        }

    kernels, labels = read_kernels(table, name, device, (start, length, stream), convert)
    moves = kernels.pop("moves")
    copies = kernels[moves]
    if len(copies):
        kernels = kernels[~moves]
        kernels["name"] = kernels["name"].cat.remove_unused_categories()
    tracks = tracks_of(kernels, [_gpu(label) for label in labels], notes, copies=copies)
    if not tracks:
        raise no_kernels(notes, ADVICE)
    return Recording(tracks=tracks, warnings=notes.warnings)


def _gpu(label: str) -> Gpu:
    """From `NVIDIA H100 80GB HBM3 (0)`, or a bare index."""
    match = re.fullmatch(r"(.{1,200}?) ?\((\d+)\)", label)
    return Gpu(id=match[2] if match else label, model=match[1] if match else None, vendor="nvidia")
