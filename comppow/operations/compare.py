"""Telling whether two recordings, profiles or sweeps differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

import msgspec
from msgspec import UNSET

from comppow.allocate.subjects import subjects
from comppow.analysis.differences import Figure, difference
from comppow.analysis.run_figures import MEAN_POWER, STEP_ENERGY, STEP_TIME, run_figures
from comppow.core.errors import InputError
from comppow.core.intervals import student_t
from comppow.core.origin import weakest
from comppow.core.profile import KernelProfile
from comppow.core.results.comparison import Compared, Comparison, Difference
from comppow.core.results.recording import RecordingSummary
from comppow.core.signals import TOTAL
from comppow.core.units import format_seconds
from comppow.models.pooling import half_widths, pool, scaled
from comppow.operations.browse.like_runs import cost_of, holed_coverage, runs_like
from comppow.store import recommendations
from comppow.store.item import Item
from comppow.store.jobs import Job
from comppow.store.profiles import read_profile
from comppow.store.recordings import read_part, read_recording
from comppow.store.results import get_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

Subjects = dict[str, list[Figure]]
"""Figures by the kernel or workload that they describe."""

KINDS = ("recording", "profile", "sweep")
_DURATION, _ENERGY = "Duration", "Energy"
_LEAST_RUNS = 3
"""Of two, Student's t is 12.7, and the interval says nothing."""
_MOST_KERNELS = 8
_ASSUMED = (
    "Intervals hold the variation within each run, and assume that time and power vary by 1% between runs."
)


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
        rows, notes = _by_subject(read(first), read(second)), [_ASSUMED]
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
        summary = get_result(item, RecordingSummary) if item.kind == "recording" else None
        if item.meta.partial or (summary and summary.exit_status):
            yield f"{letter} was cut short, so it may cover less work."
        if summary and summary.held_s is not UNSET:
            held = f"{format_seconds(round(summary.held_s))} of {format_seconds(summary.duration_s)}"
            yield f"{letter} was under its setting for only {held}, so it shows only part of the effect."
        if isinstance(item, Job) and len({member.meta.setting for member in item.members}) > 1:
            yield f"{letter}'s recordings were made under different settings, which `comppow show {item.id}` lists."
        covered = holed_coverage(item) if item.kind == "recording" else None
        if covered:
            yield (
                f"{letter}'s readings cover only {covered:.1%} of its time, so total energy is not compared. "
                "Mean power is that of the time covered, and energy per step that of the steps read whole."
            )


def _recordings(store: Store, a: Item, b: Item) -> tuple[list[Difference], list[str]]:
    names = _kernels_by_time(a)
    groups = [runs_like(store, each, each.meta.setting) for each in (a, b)]
    between = _between_runs(groups)
    # B may run the same command after an edit, and would then make its own change look like noise.
    without_b = _between_runs([[run for run in group if run.id != b.id] for group in groups])
    sides = (run_figures(read_recording(each), _busiest(each), names[:_MOST_KERNELS]) for each in (a, b))
    within = [[replace(each, between_runs=without_b.get(each.metric)) for each in side] for side in sides]
    totals = [_totals(item, figures, between) for item, figures in zip((a, b), within, strict=True)]
    if without_b:
        note = (
            "Intervals of totals, of steps and of mean power hold the variation between repeated runs of the same "
            "command. The others assume 1% between runs."
        )
    elif between:
        note = "Intervals of duration and energy come from repeated runs. The others assume 1% between runs."
    else:
        note = f"{_ASSUMED} Three recordings of A's command would measure it."
    notes = [note]
    if len(names) > _MOST_KERNELS:
        notes.append(
            f"Of the {len(names):,} kernels on A's busiest GPU, the {_MOST_KERNELS} that took the most time "
            "are compared, where B has them too."
        )
    return _paired(*totals) + _paired(*within), notes


def _kernels_by_time(item: Item) -> list[str]:
    """The busiest GPU's kernels, the longest in total first. The summary's names would not do, since it cuts them."""
    track = _busiest(item)
    if not get_result(item, RecordingSummary).gpus[track].kernels:
        return []
    kernels = read_part(item, "kernels", track, columns=["name", "start_ns", "end_ns"])
    times_ns = (kernels["end_ns"] - kernels["start_ns"]).groupby(kernels["name"], observed=True).sum()
    return [str(name) for name in times_ns.sort_values(ascending=False, kind="stable").index]


def _busiest(item: Item) -> int:
    gpus = get_result(item, RecordingSummary).gpus
    return max(range(len(gpus)), key=lambda index: (gpus[index].kernels, gpus[index].mean_power_w or 0))


def _between_runs(groups: Sequence[Sequence[Item]]) -> dict[str, float]:
    """By metric, the margin of one run, from the larger group of repeats. A step is taken to vary as its run does."""
    costs = [cost_of(run) for run in max(groups, key=len)]
    if len(costs) < _LEAST_RUNS:
        return {}
    energy = _margin_of_one([energy_j for energy_j, _ in costs])
    time = _margin_of_one([duration_s for _, duration_s in costs])
    power = _margin_of_one([energy_j / duration_s for energy_j, duration_s in costs])
    return {_ENERGY: energy, STEP_ENERGY: energy, _DURATION: time, STEP_TIME: time, MEAN_POWER: power}


def _margin_of_one(values: Sequence[float]) -> float:
    return student_t(len(values) - 1) * stdev(values) / fmean(values)


def _totals(item: Item, within: Sequence[Figure], between: Mapping[str, float]) -> list[Figure]:
    """Without repeats, a run of steps is at least as uncertain as its mean step."""
    energy_j, duration_s = cost_of(item)
    if holed_coverage(item):
        energy_j = 0
    blocks = {} if between else {each.metric: each.blocks for each in within}
    totals = ((_DURATION, "s", duration_s, STEP_TIME), (_ENERGY, "J", energy_j, STEP_ENERGY))
    figures = [
        Figure(metric, unit, value, blocks=blocks.get(step, ()), between_runs=between.get(metric))
        for metric, unit, value, step in totals
        if value
    ]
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
