"""`comppow iterations`: a recording's iterations, the energy of each, and the affinity that they show."""

import numpy as np
import pandas as pd

from comppow.allocate.affinity import profiled
from comppow.analysis.energy import cumulative_j, spanned_j
from comppow.analysis.iterations.recorded import LEAST_UPDATES, Loop, aliasing, find_loop, update_period_s
from comppow.core import signals
from comppow.core.progress import Progress, quiet
from comppow.core.recording import Track
from comppow.core.results.iterations import GpuIterations, LearnedAffinity, RecordingIterations
from comppow.core.units import NS_PER_S
from comppow.models.job import Floats
from comppow.store.recordings import read_recording
from comppow.store.store import Store

SETTLED_SHARE = 0.02
"""An affinity is learned once no component's share moves further than this."""
_MOST_WARNINGS = 8


def recording_iterations(store: Store, reference: str, progress: Progress = quiet) -> RecordingIterations:
    """Find each GPU's iterations, and warn where its sensor is too slow for them."""
    item = store.get(reference, "recording")
    recording = read_recording(item)
    gpus, warnings = [], []
    for index, track in enumerate(recording.tracks):
        progress("Finding iterations", index / len(recording.tracks))
        loop = find_loop(track, recording.marks)
        update_s = None if track.samples is None else update_period_s(track.samples)
        gpus.append(_describe(track, loop, update_s))
        if loop and update_s and track.samples is not None:
            warnings.append(aliasing(track.samples, loop, update_s))
    return RecordingIterations(
        recording_id=item.id,
        origin=item.meta.origin,
        gpus=gpus,
        warnings=tuple(dict.fromkeys(filter(None, warnings)))[:_MOST_WARNINGS],
    )


def _describe(track: Track, loop: Loop | None, update_s: float | None) -> GpuIterations:
    if loop is None:
        return GpuIterations(gpu=track.gpu.id, host=track.gpu.host, update_period_s=update_s)
    energies = {} if track.samples is None else _energies_j(track.samples, loop)
    resolved = signals.TOTAL in energies and loop.period_s >= LEAST_UPDATES * (update_s or 0)
    return GpuIterations(
        gpu=track.gpu.id,
        host=track.gpu.host,
        update_period_s=update_s,
        source=loop.source,
        period_s=loop.period_s,
        iterations=len(loop.start_ns),
        start_ns=int(loop.start_ns[0]),
        starts_s=((loop.start_ns - loop.start_ns[0]) / NS_PER_S).tolist(),
        time_s=((loop.end_ns - loop.start_ns) / NS_PER_S).tolist(),
        mean_energy_j={part: float(np.nanmean(each)) for part, each in energies.items()} or None,
        energy_j=energies[signals.TOTAL].tolist() if resolved else None,
        affinity=_learned_affinity(energies),
    )


def _energies_j(samples: pd.DataFrame, loop: Loop) -> dict[str, Floats]:
    """Each component's energy in each iteration: NaN in those that the samples do not span."""
    energies = {}
    for part in signals.components_in(map(str, samples)):
        if counter := cumulative_j(samples, part):
            each_j = spanned_j(samples, counter, loop.start_ns, loop.end_ns)
            if np.isfinite(each_j).any():
                energies[part] = each_j
    return energies


def _learned_affinity(energies: dict[str, Floats]) -> LearnedAffinity | None:
    """The affinity of all iterations, and after how many a running estimate had come to stay near it."""
    dies = {part: np.nancumsum(energies[part]) for part in signals.DIES if part in energies}
    affinity = profiled({part: float(running[-1]) for part, running in dies.items()})
    if affinity is None or affinity.shares is None:
        return None
    running = np.array([dies[part] for part in affinity.shares])
    shares = running / np.maximum(running.sum(axis=0), 1e-300)
    astray = np.abs(shares - shares[:, -1:]).max(axis=0) > SETTLED_SHARE
    astray |= shares.argmax(axis=0) != shares[:, -1].argmax()
    learned_after = int(np.flatnonzero(astray).max(initial=-1)) + 2
    return LearnedAffinity(
        component=affinity.component, shares=dict(affinity.shares), learned_after=learned_after
    )
