"""From repeated windows of steady work to one measurement with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean, median

import numpy as np
import pandas as pd

from comppow.analysis.energy import Series, power_w, series
from comppow.analysis.jostling import jostling
from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.intervals import half_width_of_mean
from comppow.core.measurement import Measurement
from comppow.core.recording import Track
from comppow.core.sweep import JOSTLING, OPERATOR_ENDS
from comppow.core.units import NS_PER_S
from comppow.core.workload import Workload
from comppow.devices.interfaces import Execution
from comppow.models.pooling import means

_GAUGES = {
    "achieved_clock_mhz": signals.CLOCK,
    "temperature_c": signals.TEMPERATURE,
    "compute_activity_pct": signals.COMPUTE_ACTIVITY,
    "memory_activity_pct": signals.MEMORY_ACTIVITY,
}
_DISTURBED = 0.04
_STEADY = 0.03


class TooFewReadingsError(DeviceError):
    """A window fell between two of the sensor's readings."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """Executions back to back. Figures are for one execution, and a mean over the GPUs."""

    start_ns: int
    end_ns: int
    time_s: float
    power_w: Mapping[str, float]
    gauges: Mapping[str, float]
    metrics: Mapping[str, float]


def windows_of(executions: Sequence[Execution], tracks: Sequence[Track], workload: Workload) -> list[Window]:
    """One for each burst, less those that something else disturbed."""
    bursts = groupby(sorted(executions, key=lambda each: each.burst), lambda each: each.burst)
    gpus = [_Signals(track) for track in tracks]
    windows = [_window(list(burst), gpus, workload) for _, burst in bursts]
    usual_s = median(each.time_s for each in windows)
    spread_s = median(abs(each.time_s - usual_s) for each in windows)
    return [each for each in windows if each.time_s - usual_s <= max(_DISTURBED * usual_s, 6 * spread_s)]


def steady(windows: Sequence[Window]) -> bool:
    """False where the first window stands apart from the last, as when a cap has not yet taken hold."""
    for values in ([each.time_s for each in windows], [each.power_w[signals.TOTAL] for each in windows]):
        jitter = median(np.abs(np.diff(values)).tolist())
        if abs(values[0] - values[-1]) > max(_STEADY * values[-1], 5 * jitter):
            return False
    return True


def measurement_of(windows: Sequence[Window], first: Track) -> Measurement:
    """It takes at least two windows. Jostling is that of the `first` GPU."""
    times_s = [each.time_s for each in windows]
    energies_j = [each.time_s * each.power_w[signals.TOTAL] for each in windows]
    parts_j = means([{part: watts * each.time_s for part, watts in each.power_w.items()} for each in windows])
    gauges, metrics = means([each.gauges for each in windows]), means([each.metrics for each in windows])
    if first.samples is not None:
        loaded = first.samples[first.samples[signals.TIME].between(windows[0].start_ns, windows[-1].end_ns)]
        if found := jostling(loaded, first.gpu.power_limit_w):
            metrics[JOSTLING] = max(0.0, -(found.correlation or 0.0))
    return Measurement(
        fmean(times_s),
        fmean(energies_j),
        achieved_clock_mhz=gauges.get("achieved_clock_mhz"),
        temperature_c=gauges.get("temperature_c"),
        compute_activity_pct=gauges.get("compute_activity_pct"),
        memory_activity_pct=gauges.get("memory_activity_pct"),
        component_energy_j={part: joules for part, joules in parts_j.items() if part != signals.TOTAL},
        repeats=len(windows),
        time_interval_s=_interval(times_s),
        energy_interval_j=_interval(energies_j),
        metrics=metrics,
    )


def _window(burst: list[Execution], gpus: Sequence["_Signals"], workload: Workload) -> Window:
    start_ns, end_ns = min(each.start_ns for each in burst), max(each.end_ns for each in burst)
    return Window(
        start_ns=start_ns,
        end_ns=end_ns,
        time_s=(end_ns - start_ns) / NS_PER_S / len({each.iteration for each in burst}),
        power_w=means([each.power_w(start_ns, end_ns) for each in gpus]),
        gauges=means([each.gauges(start_ns, end_ns) for each in gpus]),
        metrics=_operator_ends(burst, workload),
    )


class _Signals:
    """One GPU's power by component, and its gauges."""

    def __init__(self, track: Track) -> None:
        samples = pd.DataFrame() if track.samples is None else track.samples
        self._gpu = track.gpu.id
        self._power = {part: power_w(samples, part) for part in signals.components_in(map(str, samples))}
        self._gauges = {name: series(samples, signal) for name, signal in _GAUGES.items()}

    def power_w(self, start_ns: int, end_ns: int) -> dict[str, float]:
        # A reading covers the time since the one before, so the first in the span starts outside it.
        spans = {part: _between(readings, start_ns, end_ns) for part, readings in self._power.items()}
        power = {
            part: float(np.average(watts[1:], weights=np.diff(time_ns) + 1))
            for part, (time_ns, watts) in spans.items()
            if len(watts) > 1
        }
        if not power.get(signals.TOTAL, 0) > 0:
            raise TooFewReadingsError(
                f"GPU {self._gpu} gave too few power readings while the workload ran. "
                "`comppow doctor` checks its sensor, and a longer --duration helps a slow one."
            )
        return power

    def gauges(self, start_ns: int, end_ns: int) -> dict[str, float]:
        spans = {name: _between(readings, start_ns, end_ns)[1] for name, readings in self._gauges.items()}
        return {name: float(values.mean()) for name, values in spans.items() if len(values)}


def _between(readings: Series, start_ns: int, end_ns: int) -> Series:
    first, last = np.searchsorted(readings[0], [start_ns, end_ns])
    return readings[0][first:last], readings[1][first:last]


def _operator_ends(burst: list[Execution], workload: Workload) -> dict[str, float]:
    names = [str(operator) for operator in workload.operators]
    if len(set(names)) != 2:
        return {}
    starts_ns: dict[int, int] = {}
    for each in burst:
        starts_ns[each.iteration] = min(each.start_ns, starts_ns.get(each.iteration, each.start_ns))
    metric_of = dict(zip(names, OPERATOR_ENDS, strict=True))
    return means(
        [{metric_of[each.name]: (each.end_ns - starts_ns[each.iteration]) / NS_PER_S} for each in burst]
    )


def _interval(values: Sequence[float]) -> tuple[float, float]:
    half = half_width_of_mean(values)
    return fmean(values) - half, fmean(values) + half
