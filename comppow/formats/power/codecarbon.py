"""CodeCarbon's `emissions.csv`: a row for each run, stamped at its end, with the kWh of all its GPUs together."""

import heapq
from typing import NamedTuple

import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu, SensorInfo
from comppow.core.origin import Origin
from comppow.core.recording import Recording, Track
from comppow.core.units import NS_PER_S
from comppow.formats.hints import MAX_GPUS, Hints
from comppow.formats.power import windows
from comppow.formats.reading import Reading
from comppow.formats.tables.columns import Column
from comppow.formats.tables.numbers import Floats, numbers
from comppow.formats.tables.table import Mask, Rows, Table

NAME = "CodeCarbon"
_EXTRAS = ("run_id", "task_name", "project_name", "gpu_count", "gpu_model", "pue")
_STAMP_NS = NS_PER_S
"""Its stamps are in whole seconds, so runs that follow one another may seem to overlap by this much."""


class _Machine(NamedTuple):
    name: str
    model: str | None
    gpus: int
    rows: list[int]


def recognises(table: Table) -> bool:
    """Whether the table has CodeCarbon's columns."""
    return all(table.find(key) for key in ("time_stamp", "duration", "emissions", "energy_consumed"))


def read(table: Table, hints: Hints) -> Reading[Recording]:
    """The GPUs' energy, without the CPU's and the memory's, and without the data centre's overhead."""
    notes = table.notes
    stamp, length = hints.find(table, "time", "time_stamp"), hints.find(table, "duration", "duration")
    measures = windows.mapped_measures(table, hints) or dict.fromkeys(table.find_all("gpu_energy"), "energy")
    if not (stamp and length and len(measures) == 1):
        raise notes.error(
            "CodeCarbon's rows are read by a timestamp, a duration and one energy, and it has no gpu_energy or "
            "--map names others. For the whole machine's energy, give --map energy_kwh=energy_consumed."
        )
    ((column, role),) = measures.items()
    extras = {name: found for name in _EXTRAS if (found := table.find(name))}
    rows = table.read([stamp, length, column, *extras.values()])
    spans = windows.read_windows(rows, stamp, length, hints, stamped_at_end=True)
    energy_j = windows.energies_j(rows, column.assuming("w" if role == "power" else "kwh"), role, spans)
    pue = _at_least_one(rows, extras.get("pue"))
    if (pue > 1).any():
        notes.warn("CodeCarbon multiplied its energy by the data centre's PUE. That was undone.")
    runs = spans.sound & _last_of_each_run(rows, extras, spans)
    rows.drop(runs & ~(energy_j > 0), "with no GPU energy", column)
    runs &= energy_j > 0
    if not runs.any():
        raise notes.error(f"CodeCarbon measured no GPU in any of its runs.{notes.losses_told}")
    counts = _at_least_one(rows, extras.get("gpu_count")).round()
    if counts[runs].max() > 1:
        notes.warn(
            "CodeCarbon gives one sum for a run's GPUs. The total is measured, and each has an even share."
        )
    machines = _machines(rows, extras.get("gpu_model"), counts, spans, runs)
    shares_j = energy_j / pue / counts
    tracks = []
    for machine in machines:
        own = machine.rows
        samples = windows.window_samples(spans.start_ns[own], spans.end_ns[own], shares_j[own], notes)
        origin: Origin = "estimated" if machine.gpus > 1 else "measured"
        sensor = SensorInfo(source=f"{NAME}: {column.title}", origin=origin)
        host = machine.name if len(machines) > 1 else None
        gpus = (Gpu(id=str(index), host=host, model=machine.model) for index in range(machine.gpus))
        tracks += [Track(gpu=gpu, sensor=sensor, samples=samples) for gpu in gpus]
    marks = windows.window_marks(rows, extras.get("task_name") or extras.get("project_name"), spans, runs)
    if _overlap(spans, runs):
        notes.warn(
            "some of its runs overlap, and are shown on machines of their own. "
            "If they shared a GPU, the total counts its energy twice."
        )
        marks = None
    recording = Recording(tracks=tracks, marks=marks, warnings=notes.warnings)
    return Reading(notes.path, NAME, recording, notes.dropped, zoned=False, names_gpus=False)


def _at_least_one(rows: Rows, column: Column | None) -> Floats:
    return np.fmax(numbers(rows[column]), 1) if column else np.ones(len(rows))


def _last_of_each_run(rows: Rows, extras: dict[str, Column], spans: windows.Windows) -> Mask:
    """Each flush adds a row with the run's total so far. The rows of tasks share a run, and are separate."""
    if "run_id" not in extras or "task_name" in extras:
        return np.ones(len(rows), bool)
    longest_last = np.argsort(spans.length_s, kind="stable")
    run_ids = pd.Series(rows[extras["run_id"]].labels()[longest_last], index=longest_last)
    return (~run_ids.duplicated(keep="last") | (run_ids == "")).sort_index().to_numpy()


def _machines(
    rows: Rows, column: Column | None, counts: Floats, spans: windows.Windows, runs: Mask
) -> list[_Machine]:
    """The fewest machines that can have done the runs. The file names none, only their `4 x NVIDIA A100`."""
    models = pd.Series(rows[column].labels() if column else "", index=range(len(rows)), dtype="str")
    kinds = pd.DataFrame({"model": models.str.replace(r"^\d+ x (NVIDIA )?", "", regex=True), "gpus": counts})
    machines, all_gpus = [], 0
    for _, kind in kinds[runs].groupby(["model", "gpus"]):
        model, gpus = kind["model"].iloc[0] or None, int(kind["gpus"].iloc[0])
        for at, own in enumerate(_in_turns(kind.index.tolist(), spans)):
            all_gpus += gpus
            if all_gpus > MAX_GPUS:
                raise rows.notes.error(f"it holds more than {MAX_GPUS:,} GPUs, the limit.")
            name = f"{gpus} x {model or 'GPU'}" + (f" ({at + 1})" if at else "")
            machines.append(_Machine(name, model, gpus, own))
    return machines


def _in_turns(runs: list[int], spans: windows.Windows) -> list[list[int]]:
    """Rows in groups within which one run follows another. Each joins the group that was free first."""
    groups: list[list[int]] = []
    free_from: list[tuple[int, int]] = []
    for row in sorted(runs, key=lambda each: spans.start_ns[each]):
        if free_from and free_from[0][0] - spans.start_ns[row] <= _STAMP_NS:
            _, group = heapq.heappop(free_from)
        else:
            group = len(groups)
            groups.append([])
        groups[group].append(row)
        heapq.heappush(free_from, (int(spans.end_ns[row]), group))
    return groups


def _overlap(spans: windows.Windows, runs: Mask) -> bool:
    starts, ends = np.sort(spans.start_ns[runs]), np.sort(spans.end_ns[runs])
    return bool((ends[:-1] - starts[1:] > _STAMP_NS).any())
