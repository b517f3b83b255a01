"""The SQLite export of Nsight Systems."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.recording import Track
from comppow.formats.notes import Notes
from comppow.formats.traces.ranges import marks_of
from comppow.formats.traces.sqlite import Database
from comppow.formats.traces.tracks import Codes, Columns, integers, named, spans_table, tracks_of

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_COPIES = ("CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET")
_GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_RANGES = "NVTX_EVENTS"


def read(database: Database, notes: Notes) -> list[Track]:
    """One track for each GPU with kernels."""
    rows = Columns(notes)
    names: Codes[Any] = Codes()
    owners: Codes[tuple[Any, Any]] = Codes()
    name_column = "demangledName" if "demangledName" in database.columns(KERNELS) else "shortName"
    for batch in database.batches(KERNELS, "globalPid", "deviceId", name_column, "start", "end", "streamId"):
        process, device, name, start, end, stream = zip(*batch, strict=True)
        rows.add(
            gpu=owners.of(zip(process, device, strict=True)),
            name=names.of(name),
            start_ns=integers(start),
            end_ns=integers(end),
            stream=integers(stream, 0).astype(np.int32),
        )
    if not rows.count:
        return []
    strings = {id_: value for id_, value in database.rows("StringIds", "id", "value") if id_ in names}
    kernels = rows.take()
    kernels["name"] = named(kernels["name"], (str(strings.get(id_, f"kernel {id_}")) for id_ in names))
    gpus: Codes[Gpu] = Codes()
    codes = gpus.of(_gpus(database, owners))
    kernels["gpu"] = codes[kernels["gpu"].to_numpy()]
    code_of = dict(zip(owners, codes.tolist(), strict=True))

    def spans(*tables: str) -> pd.DataFrame | None:
        found = (
            row for table in tables for row in database.rows(table, "globalPid", "deviceId", "start", "end")
        )
        return spans_table(((code_of.get(row[:2]), *row[2:]) for row in found), notes)

    graphs = spans(_GRAPHS)
    if graphs is not None:
        notes.warn(
            "CUDA graphs were traced whole, so their kernels are missing. Use --cuda-graph-trace=node."
        )
    return tracks_of(kernels, list(gpus), notes, _epoch_ns(database), copies=spans(*_COPIES), graphs=graphs)


def read_marks(database: Database, notes: Notes) -> pd.DataFrame | None:
    """NVTX ranges. A name that the job registered is in `StringIds`."""
    registered = {id_ for (id_,) in database.rows(_RANGES, "textId")}
    strings = {id_: value for id_, value in database.rows("StringIds", "id", "value") if id_ in registered}
    batches = (
        [
            (name, _pid(thread), start, end)
            for text, id_, thread, start, end in batch
            if (name := text or strings.get(id_))
        ]
        for batch in database.batches(_RANGES, "text", "textId", "globalTid", "start", "end")
    )
    return marks_of(batches, notes, _epoch_ns(database))


def _epoch_ns(database: Database) -> int:
    (epoch_ns,) = integers(next(database.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs"), (0,)), 0)
    return max(int(epoch_ns), 0)


def _gpus(database: Database, owners: Iterable[tuple[Any, Any]]) -> list[Gpu]:
    """Each process numbers the GPUs that it sees from 0. Where those numbers clash, the host's are used."""
    seen = database.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
    physical = {(pid, index): id_ for pid, index, id_ in seen if id_ is not None}
    listed = {
        row[0]: row[1:] for row in database.rows("TARGET_INFO_GPU", "id", "name", "busLocation", "smCount")
    }
    pairs = [(device, physical.get((_pid(process), device))) for process, device in owners]
    clash = len({device for device, _ in pairs}) != len(set(pairs)) or (
        len({id_ for _, id_ in pairs if id_ is not None})
        < len({pair for pair in pairs if pair[1] is not None})
    )
    gpus = []
    for device, id_ in pairs:
        model, pci, units = listed.get(device if id_ is None else id_, (None, None, None))
        gpus.append(
            Gpu(
                id=str(id_ if clash and id_ is not None else device or 0),
                pci=str(pci).lower()[-12:] if pci and id_ is not None else None,
                vendor="nvidia",
                model=str(model) if model else None,
                compute_units=units if isinstance(units, int) else None,
            )
        )
    return gpus


def _pid(global_pid: Any) -> int | None:
    """Bits 24 to 47 of a serialised ID."""
    return global_pid >> 24 & 0xFFFFFF if isinstance(global_pid, int) else None
