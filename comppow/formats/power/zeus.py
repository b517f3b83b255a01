"""The log of a `ZeusMonitor`: a row for each window as it ends, with every GPU's joules within it."""

import numpy as np

from comppow.core.gpu import Gpu, SensorInfo, gpu_order
from comppow.core.recording import Recording, Track
from comppow.formats.hints import Hints
from comppow.formats.power import windows
from comppow.formats.power.nesting import SAME_MOMENT_NS, energy_steps
from comppow.formats.reading import Reading
from comppow.formats.tables.table import Table

NAME = "Zeus"


def recognises(table: Table) -> bool:
    """Whether the table has Zeus's columns."""
    return all(table.find(key) for key in ("start_time", "window_name", "elapsed_time", "energy"))


def read(table: Table, hints: Hints) -> Reading[Recording]:
    """Windows may nest, as steps do in an epoch. Each moment counts once, and each window is a mark."""
    notes = table.notes
    stamp = hints.find(table, "start", "start_time")
    length, names = hints.find(table, "duration", "elapsed_time"), hints.find(table, "name", "window_name")
    if not (stamp and length):
        raise notes.error(
            "--map gives its start or its elapsed time another role. Leave those two as they are."
        )
    measures = windows.mapped_measures(table, hints) or dict.fromkeys(table.find_all("energy"), "energy")
    rows = table.read([stamp, length, *measures, *filter(None, [names])])
    spans = windows.read_windows(rows, stamp, length, hints, stamped_at_end=False)
    tracks = []
    for at, (column, role) in enumerate(measures.items()):
        energy_j = windows.energies_j(rows, column, role, spans)
        rows.drop(spans.sound & np.isnan(energy_j), "with no energy", column)
        own = spans.sound & np.isfinite(energy_j) & (spans.end_ns - spans.start_ns > SAME_MOMENT_NS)
        if own.any():
            steps = energy_steps(spans.start_ns[own], spans.end_ns[own], energy_j[own])
            samples, sensor = (
                windows.step_samples(*steps, notes),
                SensorInfo(source=f"{NAME}: {column.title}"),
            )
            tracks.append(Track(gpu=Gpu(id=column.gpu or str(at)), sensor=sensor, samples=samples))
    if not tracks:
        raise notes.error(f"no window has a start, a length and an energy.{notes.losses_told}")
    tracks.sort(key=lambda track: gpu_order(track.gpu))
    marks = windows.window_marks(rows, names, spans, spans.sound)
    return Reading(
        notes.path, NAME, Recording(tracks=tracks, marks=marks, warnings=notes.warnings), notes.dropped
    )
