"""The SQLite files of AMD's rocmProfileData tracer, `*.rpd`."""

from typing import Any

import numpy as np

from comppow.core.gpu import Gpu
from comppow.core.recording import Track
from comppow.formats.notes import Notes
from comppow.formats.traces.sqlite import Database
from comppow.formats.traces.tracks import Codes, Columns, integers, named, spans_table, tracks_of

_KERNEL_KINDS = ("KernelExecution", "Task")
"""Kernels that a graph launches are tasks."""
_COPY_KINDS = ("Copy", "Fill")


def read(database: Database, notes: Notes) -> list[Track]:
    """One track for each GPU with kernels."""
    rows = Columns(notes)
    names: Codes[Any] = Codes()
    gpus: Codes[Any] = Codes()
    for batch in database.batches("op", "opType", "description", "gpuId", "start", "end", "queueId"):
        if kernels := [row[1:] for row in batch if row[0] in _KERNEL_KINDS and row[1]]:
            name, gpu, start, end, queue = zip(*kernels, strict=True)
            rows.add(
                gpu=gpus.of(gpu),
                name=names.of(name),
                start_ns=integers(start),
                end_ns=integers(end),
                stream=integers(queue, 0).astype(np.int32),
            )
    if not rows.count:
        return []
    frame = rows.take()
    frame["name"] = named(frame["name"], map(str, names))
    others = database.rows("op", "opType", "gpuId", "start", "end")
    copies = spans_table(
        (
            (gpus.get(gpu), start, end)
            for kind, gpu, start, end in others
            if str(kind).startswith(_COPY_KINDS)
        ),
        notes,
    )
    return tracks_of(frame, [Gpu(id=str(each), vendor="amd") for each in gpus], notes, copies=copies)
