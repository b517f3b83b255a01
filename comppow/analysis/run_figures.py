"""The figures by which one recording is compared with another."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.differences import Figure
from comppow.analysis.energy import Series, cumulative_j, known_ns, rise_between, spanned_j
from comppow.analysis.iterations.recorded import Loop, find_loop
from comppow.core import signals
from comppow.core.recording import Recording, Track
from comppow.core.units import NS_PER_S

BLOCKS = 10
"""Neighbouring readings are alike, so noise is judged between long parts of a run, not between readings."""
_LEAST_READINGS = BLOCKS + 5
MEAN_POWER, STEP_TIME, STEP_ENERGY = "Mean power", "Time per step", "Energy per step"

_Blocks = tuple[NDArray[np.float64], NDArray[np.float64]]
"""For each block, its joules and the seconds for which they are known."""


def run_figures(recording: Recording, busiest: int, kernel_names: Collection[str]) -> list[Figure]:
    """Power by component, the cost of a step, and the time of the named kernels. `busiest` is a track's index."""
    loop = find_loop(recording.tracks[busiest], recording.marks)
    step_edges_ns = _step_edges_ns(loop)
    readings: dict[tuple[str | None, str], dict[str, list[_Blocks]]] = {}
    steps_j: dict[tuple[str | None, str], NDArray[np.float64]] = {}
    kernels: list[Figure] = []
    for index, track in enumerate(recording.tracks):
        counters, place = _counters(track), (track.gpu.host, track.gpu.id)
        for part, counter in counters.items():
            # A job holds a GPU once for each of its recordings, one after another.
            pieces = readings.setdefault(place, {}).setdefault(part, [])
            pieces.append(_in_blocks(track, counter))
        if step_edges_ns is not None and track.samples is not None and signals.TOTAL in counters:
            each_j = spanned_j(track.samples, counters[signals.TOTAL], *step_edges_ns)
            steps_j[place] = np.fmax(steps_j.get(place, each_j), each_j)
        if index == busiest and track.kernels is not None:
            kernels = list(_kernel_times(track.kernels, kernel_names))
    gpus = list(readings.values())
    parts = signals.in_order({part for gpu in gpus for part in gpu if all(part in other for other in gpus)})
    figures = [_summed([_power(part, gpu[part]) for gpu in gpus]) for part in parts]
    if step_edges_ns is not None:
        figures.append(_mean(STEP_TIME, "s", (step_edges_ns[1] - step_edges_ns[0]) / NS_PER_S))
    return [*figures, *_step_energy(list(steps_j.values())), *kernels]


def _step_energy(gpus_j: Sequence[NDArray[np.float64]]) -> Iterator[Figure]:
    """Over the steps that were read whole on every GPU."""
    if gpus_j:
        steps_j = np.sum(gpus_j, axis=0)
        if np.isfinite(steps_j).any():
            yield _mean(STEP_ENERGY, "J", steps_j[np.isfinite(steps_j)])


def _step_edges_ns(loop: Loop | None) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """The first step warms up, and the last has no sure end."""
    return (loop.start_ns[1:-1], loop.end_ns[1:-1]) if loop and len(loop.start_ns) > 3 else None


def _counters(track: Track) -> dict[str, Series]:
    samples = track.samples
    if samples is None:
        return {}
    found = {part: cumulative_j(samples, part) for part in signals.components_in(map(str, samples))}
    return {part: counter for part, counter in found.items() if counter and counter[0][-1] > counter[0][0]}


def _in_blocks(track: Track, counter: Series) -> _Blocks:
    assert track.samples is not None
    time_ns = counter[0]
    count = BLOCKS if len(time_ns) >= _LEAST_READINGS else 1
    edges_ns = time_ns[0] + np.linspace(0, time_ns[-1] - time_ns[0], count + 1).astype(np.int64)
    starts_ns, ends_ns = edges_ns[:-1], edges_ns[1:]
    return rise_between(counter, starts_ns, ends_ns), known_ns(
        track.samples, counter, starts_ns, ends_ns
    ) / NS_PER_S


def _power(component: str, pieces: Sequence[_Blocks]) -> Figure:
    """One GPU's mean over the time that was read. Only an unbroken run has blocks to pair with another's."""
    energy_j, known_s = (np.concatenate(each) for each in zip(*pieces, strict=True))
    metric = MEAN_POWER if component == signals.TOTAL else f"Mean {component.upper()} power"
    blocks = tuple((energy_j / known_s).tolist()) if len(known_s) == BLOCKS and known_s.all() else ()
    return Figure(metric, "W", float(energy_j.sum() / known_s.sum()), blocks=blocks)


def _summed(gpus: list[Figure]) -> Figure:
    blocks = tuple(map(sum, zip(*(each.blocks for each in gpus), strict=False)))
    return Figure(gpus[0].metric, gpus[0].unit, sum(each.value for each in gpus), blocks=blocks)


def _mean(metric: str, unit: str, values: NDArray[np.float64]) -> Figure:
    parts = np.array_split(values, BLOCKS) if len(values) >= BLOCKS else []
    return Figure(metric, unit, float(values.mean()), blocks=tuple(float(part.mean()) for part in parts))


def _kernel_times(kernels: pd.DataFrame, names: Collection[str]) -> Iterator[Figure]:
    for name in names:
        rows = kernels[kernels["name"] == name]
        if len(rows):
            times_s = (rows["end_ns"] - rows["start_ns"]).to_numpy(np.float64) / NS_PER_S
            yield _mean(f"Time of {name}", "s", times_s)
