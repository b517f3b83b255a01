"""The log of a `ZeusMonitor`: a row for each window as it ends, with every GPU's joules within it."""

import numpy as np

from comppow.core.gpu import Gpu, SensorInfo
from comppow.core.recording import Recording, Track
from comppow.core.text import counted
from comppow.formats.gpu_names import place
from comppow.formats.hints import Hints
from comppow.formats.power import windows
from comppow.formats.reading import Reading
from comppow.formats.tables.dates import Times
from comppow.formats.tables.table import Table

NAME = "Zeus"
_SAME_MOMENT_NS = 1000
"""Its times are floats, which hold a Unix time to a quarter of a microsecond."""


def recognises(table: Table) -> bool:
    """Whether the table has Zeus's columns."""
    return all(table.find(key) for key in ("start_time", "window_name", "elapsed_time", "energy"))


def read(table: Table, hints: Hints) -> Reading[Recording]:
    """Windows may nest, as steps do in an epoch. Each moment counts once, in the first window that covers it."""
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
    from_ns = _first_uncovered_ns(spans)
    counted_rows = spans.sound & (spans.end_ns - from_ns > _SAME_MOMENT_NS)
    if nested := int((spans.sound & ~counted_rows).sum()):
        notes.warn(
            f"{counted(nested, 'window')} within others added no energy, which those others hold already."
        )
    share = (spans.end_ns - from_ns) / (spans.end_ns - spans.start_ns)
    tracks = []
    for at, (column, role) in enumerate(measures.items()):
        energy_j = windows.energies_j(rows, column, role, spans) * share
        rows.drop(counted_rows & np.isnan(energy_j), "with no energy", column)
        if (own := counted_rows & np.isfinite(energy_j)).any():
            samples = windows.window_samples(from_ns[own], spans.end_ns[own], energy_j[own], notes)
            sensor = SensorInfo(source=f"{NAME}: {column.title}")
            tracks.append(Track(gpu=Gpu(id=column.gpu or str(at)), sensor=sensor, samples=samples))
    if not tracks:
        raise notes.error(f"no window has a start, a length and an energy.{notes.losses_told}")
    tracks.sort(key=lambda track: place(track.gpu))
    marks = windows.window_marks(rows, names, spans, counted_rows)
    return Reading(
        notes.path, NAME, Recording(tracks=tracks, marks=marks, warnings=notes.warnings), notes.dropped
    )


def _first_uncovered_ns(spans: windows.Windows) -> Times:
    """For each window, when the ones that began before it have all ended; its own start, if that is later."""
    order = np.lexsort((-spans.end_ns, spans.start_ns))
    covered_ns = np.maximum.accumulate(spans.end_ns[order])
    from_ns = spans.start_ns.copy()
    from_ns[order[1:]] = np.maximum(from_ns[order[1:]], covered_ns[:-1])
    return from_ns
