"""From labelled series to one track for each GPU."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.gpu import Gpu, SensorInfo, gpu_order
from comppow.core.recording import Recording, Track
from comppow.core.text import counted
from comppow.formats.gpu_names import pci_address
from comppow.formats.hints import MAX_GPUS
from comppow.formats.notes import Notes
from comppow.formats.power.plausibility import without_marks
from comppow.formats.power.samples import Readings, make_samples
from comppow.formats.prometheus.exporters import Exporter, Labels

# In Kubernetes dcgm-exporter's own Hostname is often its pod's, which a relabelled `node` mends.
_HOST_LABELS = ("node", "kubernetes_node", "host", "hostname", "Hostname")
_NEVER_ZERO = ("power", "temperature", "memory_temperature")
"""Exporters give 0 for a field that a GPU lacks, such as the power of an MI250's second die."""


class Series(NamedTuple):
    labels: Labels
    time_ms: NDArray[np.int64]
    values: NDArray[np.float64]


@dataclass
class _Gathered:
    labels: dict[str, str] = field(default_factory=dict)
    by_rank: dict[int, list[Series]] = field(default_factory=dict)


def to_recording(
    exporter: Exporter, found: Iterable[Series], *, through: str = "Prometheus", notes: Notes | None = None
) -> Recording:
    """A track for each GPU. Its series are joined whatever their other labels, which change with each job.

    What there is to say goes to the `notes` of a file, or else into the recording's warnings.
    """
    gpus: dict[tuple[str | None, str], _Gathered] = {}
    for series in found:
        if (rank := exporter.rank_of(series.labels)) is not None:
            gathered = gpus.setdefault((_host(series.labels), series.labels[exporter.gpu]), _Gathered())
            gathered.labels |= series.labels
            gathered.by_rank.setdefault(rank, []).append(series)
    if len(gpus) > MAX_GPUS and notes:
        raise notes.error(f"it holds more than {MAX_GPUS:,} GPUs, the limit. Split it by host.")
    tracks, warnings, powerless = [], list[str](), []
    for (host, index), gathered in gpus.items():
        own = Notes(Path(f"{host or ''} GPU {index}".strip().replace("/", " ")))
        gpu = _gpu(exporter, host, index, gathered.labels)
        if track := _track(exporter, gpu, gathered, through, notes or own):
            tracks.append(track)
            warnings += own.warnings
        else:
            powerless.append(str(own.path))
    if powerless:
        warnings.append(
            f"Left out {counted(len(powerless), 'GPU')} without two readings of power, such as {powerless[0]}."
        )
    return Recording(tracks=sorted(tracks, key=lambda track: gpu_order(track.gpu)), warnings=tuple(warnings))


def _host(labels: Labels) -> str | None:
    named = next((labels[name] for name in _HOST_LABELS if labels.get(name)), None)
    return named or re.sub(r":\d+$", "", labels.get("instance", "")) or None


def _gpu(exporter: Exporter, host: str | None, index: str, labels: Labels) -> Gpu:
    facts: dict[str, Any] = {"vendor": exporter.vendor}
    facts |= {fact: labels[label] for label, fact in exporter.facts.items() if labels.get(label)}
    if "pci" in facts:
        facts["pci"] = pci_address(facts["pci"])
    if "model" in facts:
        facts["model"] = re.sub("^(NVIDIA|AMD Instinct) ", "", facts["model"])
    return Gpu(id=index, host=host, **facts)


def _track(exporter: Exporter, gpu: Gpu, gathered: _Gathered, through: str, notes: Notes) -> Track | None:
    columns: dict[str, pd.Series[float]] = {}
    for rank, pieces in sorted(gathered.by_rank.items()):
        metric = exporter.metrics[rank]
        if metric.role and metric.role not in columns and len(column := _column(metric.role, pieces)) > 1:
            columns[metric.role] = column * metric.scale
    if "power" not in columns and "energy" not in columns:
        return None
    frame = pd.concat(columns, axis=1).sort_index()
    time_ns = frame.index.to_numpy(np.int64) * 10**6
    values = {role: frame[role].to_numpy(np.float64) for role in columns}
    try:
        samples = make_samples(Readings(time_ns=time_ns, values=values), notes)
    except InputError:  # No power, and a counter that does not count.
        return None
    if signals.TOTAL not in signals.components_in(map(str, samples)):
        return None
    sensor = SensorInfo(
        source=exporter.title if through == exporter.title else f"{exporter.title}, through {through}",
        origin="simulated" if gathered.labels.get("origin") == "simulated" else "measured",
        update_period_s=float(np.median(np.diff(time_ns))) / 1e9,
    )
    return Track(gpu=gpu, sensor=sensor, samples=samples)


def _column(role: str, pieces: list[Series]) -> "pd.Series[float]":
    """The mean at each time: MIG slices repeat their GPU's value, and AMD gives a clock for each die."""
    time_ms = np.concatenate([each.time_ms for each in pieces])
    values = without_marks(np.concatenate([each.values for each in pieces]), role)
    sound = (values >= 0) & np.isfinite(values)
    if role in _NEVER_ZERO:
        sound &= values != 0
    return pd.Series(values[sound], index=time_ms[sound]).groupby(level=0).mean()
