"""The tasks of a plan on Slurm, and the files by which they and their submitter talk."""

import hashlib
from dataclasses import replace
from pathlib import Path

import msgspec

from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.setting import Setting
from comppow.core.sweep import Point, Sweep
from comppow.store.draft import to_json
from comppow.store.ledger import read_record, write_record


class Place(msgspec.Struct, frozen=True):
    """GPUs by PCI address, since a job's cgroup renumbers them."""

    node: str
    addresses: tuple[str, ...]


class Task(msgspec.Struct, frozen=True, kw_only=True):
    workload: str
    setting: Setting
    repeat: int = 0
    duration_s: float | None = None
    place: Place | None = None
    """Where a baseline must run. Other tasks take what Slurm gives."""

    @property
    def key(self) -> str:
        return hashlib.sha256(to_json(self)).hexdigest()[:24]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """One array. Each of its jobs does the tasks at its own index."""

    jobs: list[list[Task]]
    python: str | None


class Result(msgspec.Struct, frozen=True, kw_only=True):
    place: Place
    gpus: tuple[Gpu, ...]
    measurement: Measurement
    warnings: tuple[str, ...] = ()


class Workspace:
    """One run's folder in the shared store. Each task writes a file of its own, so nothing is locked."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def result(self, task: Task) -> Result | None:
        return read_record(self.folder / f"{task.key}.result.json", Result)

    def finish(self, task: Task, result: Result) -> None:
        write_record(self.folder / f"{task.key}.result.json", result)

    def error(self, task: Task) -> str | None:
        return read_record(self.folder / f"{task.key}.error.json", str)

    def fail(self, task: Task, error: str) -> None:
        write_record(self.folder / f"{task.key}.error.json", error)

    def forget_error(self, task: Task) -> None:
        (self.folder / f"{task.key}.error.json").unlink(missing_ok=True)

    def baselines_for(self, tasks: list[Task]) -> dict[Task, list[Task]]:
        """The finished tasks, by the baseline that they need: the same workload, on the same GPUs."""
        needed: dict[Task, list[Task]] = {}
        for task in tasks:
            if result := self.result(task):
                baseline = msgspec.structs.replace(task, setting=Setting(), repeat=0, place=result.place)
                needed.setdefault(baseline, []).append(task)
        return needed

    def discard_across_drivers(self, tasks: list[Task]) -> None:
        """A rerun can come after an upgrade, and a baseline must have had the driver that its tasks had."""
        for baseline, members in self.baselines_for(tasks).items():
            group = [baseline, *members]
            if len({result.gpus[0].driver for result in map(self.result, group) if result}) > 1:
                for task in group:
                    self.fail(task, "The driver changed between a task and its baseline.")
                    (self.folder / f"{task.key}.result.json").unlink(missing_ok=True)

    def sweep(self, tasks: list[Task]) -> Sweep:
        """The results that have a baseline. GPUs that worked together count as one, named as in `n1:0,1`."""
        points, gpus, warnings = [], {}, list[str]()
        for baseline, members in self.baselines_for(tasks).items():
            if not (base := self.result(baseline)):
                continue
            unit = replace(base.gpus[0], id=",".join(gpu.id for gpu in base.gpus))
            name = f"{unit.host}:{unit.id}"
            gpus[name] = unit
            for task in (baseline, *members):
                result = self.result(task)
                assert result is not None
                warnings += result.warnings
                points.append(
                    Point(
                        workload=task.workload, setting=task.setting, measurement=result.measurement, gpu=name
                    )
                )
        return Sweep(
            points=tuple(points),
            gpus=tuple(gpus[name] for name in sorted(gpus)),
            warnings=tuple(dict.fromkeys(warnings)),
        )
