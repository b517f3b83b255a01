"""Spools with known contents, written without a sampler."""

import os
from array import array

from comppow.core.gpu import Gpu, SensorInfo
from comppow.store.item import Meta
from comppow.store.spool.folders import create_spool
from comppow.store.spool.layout import TrackState
from comppow.store.spool.writer import SpoolWriter

START_NS = 1_800_000_000 * 10**9


def open_spool(store_path, gpus=("0",), host="a", **meta):
    """A writer, which is the spool's only holder."""
    spool, held = create_spool(store_path, Meta(kind="recording", **meta), 1000)
    writer = SpoolWriter(spool.path)
    os.close(held)
    sensor = SensorInfo(source="counter")
    writer.state.tracks += [TrackState(f"amd:{gpu}", Gpu(id=gpu, host=host), sensor) for gpu in gpus]
    writer.flush()
    return writer


def append_steady(writer, track, first_ms, rows, *, power_w=500, base_j=0):
    """One block of samples, a millisecond apart."""
    times_ms = range(int(first_ms), int(first_ms) + rows)
    columns = {
        "time_ns": array("q", [START_NS + each * 10**6 for each in times_ms]),
        "total_j": array("d", [base_j + power_w * each / 1000 for each in times_ms]),
    }
    writer.append(track, columns)
