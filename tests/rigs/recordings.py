"""Small tracks, written out by hand."""

import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta

EPOCH_NS = 1_750_000_000 * 10**9


def kernels(*rows, **columns):
    """Rows of a name, a start and an end, in seconds."""
    names, starts, ends = zip(*sorted(rows, key=lambda row: row[1]), strict=True)
    return pd.DataFrame(
        {"name": pd.Categorical(names), "start_ns": at(starts), "end_ns": at(ends), **columns}
    )


def samples(period_s=1.0, **signals):
    frame = pd.DataFrame(signals, dtype="float64")
    frame.insert(0, "time_ns", at(np.arange(len(frame)) * period_s))
    return frame


def at(seconds):
    return EPOCH_NS + np.rint(np.asarray(seconds) * 1e9).astype(np.int64)


def track(id_="0", *, samples=None, kernels=None, **gpu):
    return Track(gpu=Gpu(id=str(id_), **gpu), samples=samples, kernels=kernels)


def saved(store, *tracks, marks=None):
    return save_recording(store, Recording(tracks=tracks, marks=marks), Meta(kind="recording"))
