"""Splitting a sweep into the parts that each get one recommendation."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from comppow.core.gpu import Gpu
from comppow.core.setting import Setting
from comppow.core.sweep import Choice, Point, Sweep
from comppow.core.text import counted
from comppow.models.pooling import Reading, baseline_of, scaled, usable


@dataclass(frozen=True, kw_only=True)
class Subject:
    """One workload on one model of GPU."""

    workload: str
    device: str | None
    readings: Sequence[Reading]
    """Usable ones only, so there may be none."""
    notes: tuple[str, ...] = ()


def subjects(sweep: Sweep) -> list[Subject]:
    """Each workload on each model of GPU, in the order swept."""
    by_workload: dict[str, list[Point]] = {}
    for point in sweep.points:
        by_workload.setdefault(point.workload, []).append(point)
    models = _models(sweep.gpus)
    return [each for name, points in by_workload.items() for each in _split(name, points, models)]


def _models(gpus: Sequence[Gpu]) -> dict[str | None, str | None]:
    """Each GPU's model, by what `Point.gpu` may call it; under None, the model that all share."""
    shared = {gpu.model for gpu in gpus}
    models: dict[str | None, str | None] = {None: shared.pop() if len(shared) == 1 else None}
    return models | {name: gpu.model for gpu in gpus for name in (gpu.id, f"{gpu.host}:{gpu.id}")}


def _split(workload: str, points: list[Point], models: dict[str | None, str | None]) -> list[Subject]:
    by_gpu: dict[str | None, list[Reading]] = {}
    for point in points:
        if usable(point.measurement):
            by_gpu.setdefault(point.gpu, []).append((point.choice, point.measurement))
    notes = []
    if dropped := len(points) - sum(map(len, by_gpu.values())):
        notes.append(f"Left out: {counted(dropped, 'row')} without a positive time and energy.")
    baselines = {gpu: baseline_of(dict(readings)) for gpu, readings in by_gpu.items()}
    default = Choice(Setting())
    if default in baselines.values() and (orphans := [gpu for gpu in by_gpu if baselines[gpu] != default]):
        notes.append(
            f"Left out: {counted(len(orphans), 'GPU')} with no baseline of its own, such as {orphans[0]}."
        )
        baselines = {gpu: default for gpu in by_gpu if baselines[gpu] == default}
    fleets: dict[tuple[str | None, Choice], list[str | None]] = {}
    for gpu, baseline in baselines.items():
        fleets.setdefault((models.get(gpu, models[None]), baseline), []).append(gpu)
    return [
        Subject(
            workload=workload,
            device=model or (", ".join(map(str, gpus)) if len(fleets) > 1 else None),
            readings=_on_one_scale([by_gpu[gpu] for gpu in gpus], baseline),
            notes=tuple(notes),
        )
        for (model, baseline), gpus in fleets.items()
    ] or [Subject(workload=workload, device=models[None], readings=(), notes=tuple(notes))]


def _on_one_scale(fleet: list[list[Reading]], baseline: Choice) -> list[Reading]:
    """Scale each GPU's readings so that its own baseline becomes the fleet's mean baseline."""
    if len(fleet) == 1:
        return fleet[0]
    bases = [[each for choice, each in readings if choice == baseline] for readings in fleet]
    times = [median(each.time_s / (each.work or 1) for each in base) for base in bases]
    energies = [median(each.energy_j / (each.work or 1) for each in base) for base in bases]
    mean_s, mean_j = fmean(times), fmean(energies)
    # A GPU's only baseline lands exactly on the mean, and many of those would pass for an absence of noise.
    kept = {index for index, base in enumerate(bases) if len(base) > 1} or {0}
    merged = [
        (choice, scaled(each, mean_s / times[index], mean_j / energies[index]))
        for index, readings in enumerate(fleet)
        for choice, each in readings
        if choice != baseline or index in kept
    ]
    return sorted(merged, key=lambda reading: reading[0] != baseline)
