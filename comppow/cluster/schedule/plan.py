"""A plan: the TOML file that defines a sweep and its schedule."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from comppow.cluster.schedule.cron import Cron, find_zone
from comppow.collect.sweep.candidates import parse_knobs
from comppow.core.errors import InputError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN, Goal
from comppow.core.setting import Knob, Setting
from comppow.core.toml_file import Table, read_toml
from comppow.core.units import parse_fraction, parse_seconds
from comppow.core.workload import Workload, parse_workload
from comppow.export.slurm import sbatch_flags

MAX_ARRAY = 1000
"""Slurm's default limit on the tasks of one array."""
_MAX_SETTINGS = 1000
_DEVICES = re.compile(r"sim(:\d{1,9})?|(amd|nvidia)(:\d{1,3}(-\d{1,3})?(, *\d{1,3}(-\d{1,3})?)*)?", re.ASCII)
_OWN_FLAGS = (
    "array",
    "comment",
    "job-name",
    "output",
    "error",
    "wrap",
    "wait",
    "nodes",
    "gres",
    "gpus",
    "gpu-freq",
)

Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_ARRAY)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Quantity = str | float


class _Setting(Table, frozen=True, kw_only=True):
    clock_mhz: Positive | None = None
    power_cap_w: Positive | None = None
    comm_cus: Count | None = None


class _Budget(Table, frozen=True, kw_only=True):
    max_slowdown: Quantity | None = None
    objective: Literal["energy", "edp", "time"] = "energy"
    max_points: Count | None = None
    duration: Quantity | None = None


class _Schedule(Table, frozen=True, kw_only=True):
    cron: str
    time_zone: str


class _Slurm(Table, frozen=True, kw_only=True):
    gpus: Count = 1
    repeats: Count = 1
    flags: tuple[str, ...] = ()
    template: str | None = None
    wait: Quantity = "12h"


class _File(Table, frozen=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=200)] | None = None
    workloads: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_ARRAY)]
    knobs: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    settings: Annotated[list[_Setting], msgspec.Meta(max_length=_MAX_SETTINGS)] = msgspec.field(
        default_factory=list
    )
    devices: str | None = None
    python: str | None = None
    drift: Quantity = "5%"
    budget: _Budget = _Budget()
    schedule: _Schedule | None = None
    slurm: _Slurm | None = None


@dataclass(frozen=True, kw_only=True)
class SlurmOptions:
    gpus: int
    """For each task."""
    repeats: int
    flags: tuple[str, ...]
    template: str | None
    wait_s: float


@dataclass(frozen=True, kw_only=True)
class Plan:
    path: Path
    name: str
    workloads: tuple[Workload, ...]
    knobs: tuple[Knob, ...] | None
    settings: tuple[Setting, ...]
    """Measured in place of a search. The default is never among them, and always measured."""
    devices: str | None
    python: str | None
    goal: Goal
    max_points: int | None
    duration_s: float | None
    drift: float
    """The fraction by which a baseline may move before it is flagged."""
    cron: Cron | None
    slurm: SlurmOptions | None


def read_plan(path: Path) -> Plan:
    """Every error names its key."""
    file = read_toml(path, _File)

    @contextmanager
    def key(name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{path}, at `{name}`: {error}") from error

    workloads = []
    for index, text in enumerate(file.workloads):
        with key(f"workloads[{index}]"):
            workloads.append(parse_workload(text))
    with key("knobs"):
        knobs = tuple(parse_knobs(",".join(file.knobs))) if file.knobs else None
    with key("settings"):
        settings = _settings(file, workloads)
    with key("devices"):
        devices = _devices(file)
    with key("budget.max_slowdown"):
        goal = _goal(file.budget)
    with key("budget.duration"):
        duration_s = None if file.budget.duration is None else parse_seconds(str(file.budget.duration))
    with key("drift"):
        drift = parse_fraction(str(file.drift))
    cron = slurm = None
    if file.schedule:
        with key("schedule.time_zone"):
            find_zone(file.schedule.time_zone)
        with key("schedule.cron"):
            cron = Cron(file.schedule.cron, file.schedule.time_zone)
    if table := file.slurm:
        with key("slurm.flags"):
            _check_flags(table.flags)
        with key("slurm.template"):
            for setting in settings:
                sbatch_flags(setting, table.template)
        with key("slurm.gpus"):
            if table.gpus < 2 and any(each.communicates for each in workloads):
                raise InputError("a collective needs two GPUs or more in each task.")
        with key("slurm.repeats"):
            if table.repeats * len(workloads) > MAX_ARRAY:
                raise InputError(f"workloads times repeats is over {MAX_ARRAY:,}, the limit for one array.")
        with key("slurm.wait"):
            wait_s = parse_seconds(str(table.wait))
        slurm = SlurmOptions(
            gpus=table.gpus, repeats=table.repeats, flags=table.flags, template=table.template, wait_s=wait_s
        )
    return Plan(
        path=path.absolute(),
        name=file.name or path.stem.encode(errors="replace").decode(),
        workloads=tuple(dict.fromkeys(workloads)),
        knobs=knobs,
        settings=settings,
        devices=devices,
        python=file.python and _beside(path, file.python),
        goal=goal,
        max_points=file.budget.max_points,
        duration_s=duration_s,
        drift=drift,
        cron=cron,
        slurm=slurm,
    )


def _settings(file: _File, workloads: list[Workload]) -> tuple[Setting, ...]:
    listed = dict.fromkeys(Setting(**msgspec.structs.asdict(each)) for each in file.settings)
    settings = tuple(each for each in listed if each != Setting())
    if settings and (file.knobs or file.budget.max_points):
        raise InputError("listed settings are all measured, so drop `knobs` and `budget.max_points`.")
    if file.slurm and not settings:
        raise InputError("Slurm's tasks cannot search, so list what to measure, as in [{clock_mhz = 1400}].")
    if any(each.comm_cus for each in settings) and not all(each.communicates for each in workloads):
        raise InputError("comm_cus sets a collective's CUs, and a workload here has no collective.")
    return settings


def _devices(file: _File) -> str | None:
    if file.devices is None:
        return None
    if file.slurm:
        raise InputError("Slurm chooses the GPUs, so drop this key and set `slurm.gpus`.")
    if not _DEVICES.fullmatch(spec := file.devices.strip().lower()):
        raise InputError(f"{file.devices[:100]!r} is not a device. Use sim, amd:0, amd:0-7 or nvidia:0,1.")
    return spec


def _goal(budget: _Budget) -> Goal:
    default = DEFAULT_MAX_SLOWDOWN if budget.objective == "energy" else None
    bound = default if budget.max_slowdown is None else parse_fraction(str(budget.max_slowdown))
    return Goal(objective=budget.objective, max_slowdown=bound)


def _check_flags(flags: tuple[str, ...]) -> None:
    for flag in flags:
        if not (match := re.fullmatch(r"--([\w-]+)(=[^\0]*)?", flag)):
            raise InputError(f"{flag[:100]!r} is not of the form --name=value.")
        if match[1] in _OWN_FLAGS:
            raise InputError(f"--{match[1]} is comppow's to set. `slurm.gpus` gives each task its GPUs.")


def _beside(path: Path, program: str) -> str:
    """A relative path starts at the plan, since a service has no working folder of the user's."""
    return str(path.absolute().parent / os.path.expanduser(program)) if "/" in program else program
