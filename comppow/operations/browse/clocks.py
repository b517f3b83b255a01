"""The clock through one kernel of a profile, from the recording behind it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comppow.core import signals
from comppow.core.errors import StoreError
from comppow.core.profile import KernelProfile
from comppow.core.results.profile import ProfileSummary
from comppow.core.units import NS_PER_S
from comppow.store.item import Item
from comppow.store.recordings import read_part, track_entries
from comppow.store.results import get_result
from comppow.store.store import Store

DIE_CLOCKS = tuple(map(signals.die_clock, range(8)))

_MOST_BINS = 40
_FEWEST_READINGS = 5
"""In a bin. Its median is then not that of a warm-up."""


class KernelClocks(NamedTuple):
    """Median clocks between `edges_s` of an execution: the mean of the XCDs, and each where it was read."""

    edges_s: NDArray[np.float64]
    mhz: dict[str, NDArray[np.float64]]


def clocks_through(store: Store, profile: Item, index: int) -> KernelClocks | None:
    """The clocks of a profile's kernel. None where its recording is gone, or read no clock within it."""
    try:
        recording = store.get(next(iter(profile.meta.sources), ""), "recording")
    except StoreError:
        return None
    return _clocks(recording, profile, index)


@lru_cache(maxsize=64)
def _clocks(recording: Item, profile: Item, index: int) -> KernelClocks | None:
    kernel = get_result(profile, ProfileSummary).kernels[index]
    for track, entry in enumerate(track_entries(recording)):
        if (entry.gpu.host, entry.gpu.id) == (kernel.host, kernel.gpu) and entry.samples and entry.kernels:
            return _folded(recording, track, kernel)
    return None


def _folded(recording: Item, track: int, kernel: KernelProfile) -> KernelClocks | None:
    """Place each reading at its time since the latest execution began."""
    samples = read_part(recording, "samples", track, columns=[signals.TIME, signals.CLOCK, *DIE_CLOCKS])
    executions = read_part(recording, "kernels", track, columns=["name", "start_ns"])
    name = kernel.parts[0].name if kernel.parts else kernel.name
    starts_ns = np.sort(executions.loc[executions["name"] == name, "start_ns"].to_numpy())
    if signals.CLOCK not in samples or not len(starts_ns):
        return None
    samples = samples[samples[signals.CLOCK].notna() & (samples[signals.TIME] >= starts_ns[0])]
    time_ns = samples.pop(signals.TIME).to_numpy()
    if len(time_ns) < 2:
        return None
    since_s = (time_ns - starts_ns[np.searchsorted(starts_ns, time_ns, "right") - 1]) / NS_PER_S
    # A reading stands for the time since the one before, so finer bins would show nothing more.
    count = int(np.clip(kernel.duration_s * NS_PER_S / max(np.median(np.diff(time_ns)), 1), 1, _MOST_BINS))
    bins = samples.groupby((since_s / kernel.duration_s * count).astype(int))
    medians = bins.median()[bins.size() >= _FEWEST_READINGS].reindex(range(count))
    if medians[signals.CLOCK].isna().all():
        return None
    edges_s = np.linspace(0, kernel.duration_s, count + 1)
    return KernelClocks(edges_s, {str(column): medians[column].to_numpy(float) for column in medians})
