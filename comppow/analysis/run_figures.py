"""The figures by which one recording is compared with another."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.analysis.differences import Figure
from comppow.analysis.energy import Series, cumulative_j, rise_between
from comppow.analysis.iterations.recorded import Loop, find_loop
from comppow.core import signals
from comppow.core.recording import Recording, Track
from comppow.core.units import NS_PER_S

BLOCKS = 10
"""Neighbouring readings are alike, so noise is judged between long parts of a run, not between readings."""
_LEAST_READINGS = BLOCKS + 5
MEAN_POWER, STEP_TIME, STEP_ENERGY = "Mean power", "Time per step", "Energy per step"


def run_figures(recording: Recording, busiest: int, kernel_names: Collection[str]) -> list[Figure]:
    """Power by component, the cost of a step, and the time of the named kernels. `busiest` is a track's index."""
    loop = find_loop(recording.tracks[busiest], recording.marks)
    step_edges_ns = _step_edges_ns(loop)
    powers: list[dict[str, Figure]] = []
    step_energies_j = []
    kernels: list[Figure] = []
    for index, track in enumerate(recording.tracks):
        if counters := _counters(track):
            powers.append({part: _power(part, counter) for part, counter in counters.items()})
        if step_edges_ns is not None and signals.TOTAL in counters:
            step_energies_j.append(rise_between(counters[signals.TOTAL], *step_edges_ns))
        if index == busiest and track.kernels is not None:
            kernels = list(_kernel_times(track.kernels, kernel_names))
    parts = [part for part in signals.COMPONENTS if powers and all(part in gpu for gpu in powers)]
    figures = [_summed([gpu[part] for gpu in powers]) for part in parts]
    if step_edges_ns is not None:
        figures.append(_mean(STEP_TIME, "s", (step_edges_ns[1] - step_edges_ns[0]) / NS_PER_S))
    if step_energies_j:
        figures.append(_mean(STEP_ENERGY, "J", np.sum(step_energies_j, axis=0)))
    return figures + kernels


def _step_edges_ns(loop: Loop | None) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """The first step warms up, and the last has no sure end."""
    return (loop.start_ns[1:-1], loop.end_ns[1:-1]) if loop and len(loop.start_ns) > 3 else None


def _counters(track: Track) -> dict[str, Series]:
    samples = track.samples
    if samples is None:
        return {}
    found = {part: cumulative_j(samples, part) for part in signals.components_in(map(str, samples))}
    return {part: counter for part, counter in found.items() if counter and counter[0][-1] > counter[0][0]}


def _power(component: str, counter: Series) -> Figure:
    time_ns = counter[0]
    edges_ns = time_ns[0] + np.linspace(0, time_ns[-1] - time_ns[0], BLOCKS + 1).astype(np.int64)
    span_s = (time_ns[-1] - time_ns[0]) / NS_PER_S
    watts = rise_between(counter, edges_ns[:-1], edges_ns[1:]) / (span_s / BLOCKS)
    metric = MEAN_POWER if component == signals.TOTAL else f"Mean {component.upper()} power"
    blocks = tuple(watts.tolist()) if len(time_ns) >= _LEAST_READINGS else ()
    return Figure(metric, "W", float(watts.mean()), blocks=blocks)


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
