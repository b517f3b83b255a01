"""Telling whether two recordings, profiles or sweeps differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import msgspec

from comppow.allocate.subjects import subjects
from comppow.analysis.differences import Figure, difference, margin_of_mean
from comppow.analysis.run_figures import run_figures
from comppow.core.errors import InputError
from comppow.core.origin import weakest
from comppow.core.profile import KernelProfile
from comppow.core.results.comparison import Compared, Comparison, Difference
from comppow.core.results.recording import RecordingSummary
from comppow.core.signals import TOTAL
from comppow.models.pooling import half_widths, pool, scaled
from comppow.operations.browse.like_runs import cost_of, runs_like
from comppow.store import recommendations
from comppow.store.item import Item
from comppow.store.profiles import read_profile
from comppow.store.recordings import read_recording
from comppow.store.results import get_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

Subjects = dict[str, list[Figure]]
"""Figures by the kernel or workload that they describe."""

KINDS = ("recording", "profile", "sweep")
_LEAST_RUNS = 3
_MOST_KERNELS = 8


def compare_items(store: Store, a: str, b: str) -> Comparison:
    """How B differs from A. Advice stands for the sweep, or else the recording, that it was drawn from."""
    first, second = _measured(store, a), _measured(store, b)
    if first.kind != second.kind:
        raise InputError(
            f"{a!r} is a {first.kind} and {b!r} is a {second.kind}. Compare two items of one kind."
        )
    if first.kind == "recording":
        rows, notes = _recordings(store, first, second)
    else:
        read = _kernels if first.kind == "profile" else _settings
        rows, notes = _by_subject(read(first), read(second)), []
    if not rows:
        raise InputError(
            f"{first.id} and {second.id} have no figure in common, so there is nothing to compare. "
            "`comppow show ID` prints what each holds."
        )
    return Comparison(
        compared=first.kind,
        a=msgspec.convert(first.header(), Compared),
        b=msgspec.convert(second.header(), Compared),
        origin=weakest([first.meta.origin, second.meta.origin]),
        rows=tuple(rows),
        notes=tuple(notes),
        warnings=tuple(_doubts(first, second)),
    )


def _measured(store: Store, reference: str) -> Item:
    item = store.get(reference)
    if item.kind in recommendations.KINDS:
        advice = recommendations.read_advising(item)
        return store.get(advice.sweep_id or advice.recording_id or reference, *KINDS)
    return item if item.kind in KINDS else store.get(reference, *KINDS)


def _doubts(a: Item, b: Item) -> Iterator[str]:
    if a.id == b.id:
        yield f"A and B are both {a.id}."
    if a.meta.origin != b.meta.origin:
        yield f"A is {a.meta.origin} and B is {b.meta.origin}."
    if a.kind == "recording" and len(a.meta.devices) != len(b.meta.devices):
        yield f"Figures are sums over the GPUs: {len(a.meta.devices)} in A, and {len(b.meta.devices)} in B."
    for letter, item in (("A", a), ("B", b)):
        failed = item.kind == "recording" and get_result(item, RecordingSummary).exit_status
        if item.meta.partial or failed:
            yield f"{letter} was cut short, so it may cover less work."


def _recordings(store: Store, a: Item, b: Item) -> tuple[list[Difference], list[str]]:
    names = [each.name for each in get_result(a, RecordingSummary).top_kernels[:_MOST_KERNELS]]
    within = _paired(*(run_figures(read_recording(each), _busiest(each), names) for each in (a, b)))
    runs = [runs_like(store, each, each.meta.setting) for each in (a, b)]
    margins = _run_to_run(runs)
    totals = _paired(*(_totals(each, margins or _from_steps(within)) for each in (a, b)))
    if margins:
        note = "The intervals of duration and energy come from repeated runs of the same command."
    else:
        note = (
            "Intervals come from the variation within each run. With three recordings of one command, "
            "duration and energy are judged by the variation between runs."
        )
    return totals + within, [note]


def _busiest(item: Item) -> int:
    gpus = get_result(item, RecordingSummary).gpus
    return max(range(len(gpus)), key=lambda index: (gpus[index].kernels, gpus[index].mean_power_w or 0))


def _run_to_run(groups: Sequence[Sequence[Item]]) -> dict[str, float]:
    """The margin of one run, from the larger group of repeats."""
    runs = max(groups, key=len)
    if len(runs) < _LEAST_RUNS:
        return {}
    columns = zip(("Energy", "Duration"), zip(*map(cost_of, runs), strict=True), strict=True)
    return {metric: (margin_of_mean(values) or 0) * math.sqrt(len(runs)) for metric, values in columns}


def _from_steps(rows: Sequence[Difference]) -> dict[str, float]:
    """A run of steps is at least as uncertain as its mean step. Each run takes half of the variance."""
    totals = {"Time per step": "Duration", "Energy per step": "Energy"}
    return {
        totals[row.metric]: (row.interval_pct[1] - row.interval_pct[0]) / 200 / math.sqrt(2)
        for row in rows
        if row.metric in totals and row.interval_pct
    }


def _totals(item: Item, margins: Mapping[str, float]) -> list[Figure]:
    energy_j, duration_s = cost_of(item)
    totals = (("Duration", "s", duration_s), ("Energy", "J", energy_j))
    figures = [Figure(metric, unit, value, margins.get(metric)) for metric, unit, value in totals if value]
    exposed_s = [gpu.exposed_comm_s for gpu in get_result(item, RecordingSummary).gpus if gpu.exposed_comm_s]
    if exposed_s:
        figures.append(Figure("Exposed communication", "s", fmean(exposed_s)))
    return figures


def _kernels(item: Item) -> Subjects:
    kernels = read_profile(item).kernels
    several = len({(each.host, each.gpu) for each in kernels}) > 1
    return {
        f"{each.name} on GPU {each.gpu}" if several else each.name: list(_kernel_figures(each))
        for each in kernels
    }


def _kernel_figures(kernel: KernelProfile) -> Iterator[Figure]:
    yield Figure("time", "s", kernel.duration_s)
    for part, watts in (kernel.power_w or {}).items():
        ends = (kernel.interval_w or {}).get(part)
        margin = (ends[1] - ends[0]) / 2 / watts if ends and watts else None
        yield Figure("power" if part == TOTAL else f"{part.upper()} power", "W", watts, margin)
        if part == TOTAL and kernel.energy_j:
            yield Figure("energy", "J", kernel.energy_j[TOTAL], margin)


def _settings(item: Item) -> Subjects:
    found: Subjects = {}
    for subject in (each for each in subjects(read_sweep(item)) if each.readings):
        name = f"{subject.workload} on {subject.device}" if subject.workload in found else subject.workload
        figures = found[name] = []
        for choice, whole in pool(subject.readings).measurements.items():
            measured = scaled(whole, 1 / (whole.work or 1), 1 / (whole.work or 1))
            time_margin, energy_margin = half_widths(measured)
            figures.append(Figure(f"time at {choice}", "s", measured.time_s, time_margin))
            figures.append(Figure(f"energy at {choice}", "J", measured.energy_j, energy_margin))
    return found


def _by_subject(a: Subjects, b: Subjects) -> list[Difference]:
    """Subjects pair by name. Two items with one subject each pair whatever their names."""
    pairs = {name: (a[name], b[name]) for name in a if name in b}
    if not pairs and len(a) == len(b) == 1:
        pairs = {f"{next(iter(a))} / {next(iter(b))}": (next(iter(a.values())), next(iter(b.values())))}
    return [
        msgspec.structs.replace(row, metric=f"{name}: {row.metric}", subject=name)
        for name, sides in pairs.items()
        for row in _paired(*sides)
    ]


def _paired(a: Sequence[Figure], b: Sequence[Figure]) -> list[Difference]:
    others = {each.metric: each for each in b}
    return [difference(each, others[each.metric]) for each in a if each.metric in others]
