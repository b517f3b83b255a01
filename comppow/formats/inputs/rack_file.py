"""The rack file of `comppow budget`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from comppow.core.errors import InputError
from comppow.core.rack import Job, Rack, RackNode
from comppow.core.toml_file import Table, read_toml
from comppow.core.units import parse_fraction, parse_watts
from comppow.formats.host_lists import MAX_NODES, expand_names

MAX_GPUS = 100_000

_Quantity = float | str
_Watts = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
_GpuCount = Annotated[int, msgspec.Meta(ge=1, le=128)]


class _Nodes(Table, frozen=True, kw_only=True):
    name: str
    gpus: _GpuCount
    max_cap_w: _Watts
    min_cap_w: _Watts | None = None
    host_w: _Watts = 0


class JobEntry(Table, frozen=True, kw_only=True):
    name: str
    nodes: str | list[str]
    gpus: list[int] | None = None
    recording: str | list[str] = msgspec.field(default_factory=list)
    sweep: str | None = None
    workload: str | list[str] = msgspec.field(default_factory=list)
    synchronous: bool = True
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 1.0


class _File(Table, frozen=True, kw_only=True):
    nodes: Annotated[list[_Nodes], msgspec.Meta(min_length=1)]
    jobs: list[JobEntry] = msgspec.field(default_factory=list)
    watts: _Quantity | None = None
    other_w: _Watts = 0
    margin: _Quantity = 0


@dataclass(frozen=True)
class RackFile:
    """The rack, whose jobs have no curves yet, and each job's entry, which says where they are."""

    rack: Rack
    entries: list[JobEntry]
    budget_w: float | None


def read_rack_file(path: Path) -> RackFile:
    file = read_toml(path, _File)
    try:
        nodes = _read_nodes(file.nodes)
        margin = _quantity("margin", file.margin, parse_fraction)
        if margin >= 1:
            raise InputError("margin must be under 100%.")
        rack = Rack(nodes=nodes, jobs=_place_jobs(file.jobs, nodes), other_w=file.other_w, margin=margin)
        budget_w = None if file.watts is None else _quantity("watts", file.watts, parse_watts)
        return RackFile(rack, file.jobs, budget_w)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def listed(names: str | list[str]) -> list[str]:
    """A key takes one name, or a list of them."""
    return [names] if isinstance(names, str) else names


def _read_nodes(entries: list[_Nodes]) -> tuple[RackNode, ...]:
    nodes: list[RackNode] = []
    gpus = 0
    for entry in entries:
        high = entry.max_cap_w
        low = high / 2 if entry.min_cap_w is None else entry.min_cap_w
        if not 10 <= high <= 10_000:
            raise InputError(f"Nodes {entry.name!r} need a max_cap_w from 10 W to 10 kW, for one GPU.")
        if not 0 < low <= high:
            raise InputError(f"Nodes {entry.name!r} need a min_cap_w above 0, and no higher than max_cap_w.")
        names = expand_names(entry.name)
        gpus += len(names) * entry.gpus
        if len(nodes) + len(names) > MAX_NODES or gpus > MAX_GPUS:
            raise InputError(f"The limit is {MAX_NODES:,} nodes and {MAX_GPUS:,} GPUs.")
        nodes += [
            RackNode(name=name, gpus=entry.gpus, host_w=entry.host_w, min_cap_w=low, max_cap_w=high)
            for name in names
        ]
    name, count = Counter(node.name for node in nodes).most_common(1)[0]
    if count > 1:
        raise InputError(f"Node {name!r} is listed {count} times.")
    return tuple(nodes)


def _place_jobs(entries: list[JobEntry], nodes: tuple[RackNode, ...]) -> tuple[Job, ...]:
    places = {node.name: place for place, node in enumerate(nodes)}
    owners: dict[tuple[int, int], str] = {}
    jobs = []
    for entry in entries:
        if entry.workload and not entry.sweep:
            raise InputError(f"Job {entry.name!r} has a `workload`, and no `sweep` to take it from.")
        slots = []
        for name in (name for pattern in listed(entry.nodes) for name in expand_names(pattern)):
            if name not in places:
                raise InputError(f"Job {entry.name!r} is on node {name!r}, which [[nodes]] does not list.")
            present = range(nodes[places[name]].gpus)
            for gpu in present if entry.gpus is None else dict.fromkeys(entry.gpus):
                slot = (places[name], gpu)
                if gpu not in present:
                    raise InputError(
                        f"Job {entry.name!r} wants GPU {gpu} of {name}, which has 0 to {present[-1]}."
                    )
                if slot in owners:
                    raise InputError(
                        f"Jobs {owners[slot]!r} and {entry.name!r} both have GPU {gpu} of {name}. "
                        "Give each its own, as in gpus = [0, 1]."
                    )
                owners[slot] = entry.name
                slots.append(slot)
        if not slots:
            raise InputError(f"Job {entry.name!r} has no GPU.")
        jobs.append(
            Job(name=entry.name, slots=tuple(slots), synchronous=entry.synchronous, weight=entry.weight)
        )
    return tuple(jobs)


def _quantity(key: str, value: _Quantity, parse: Callable[[str], float]) -> float:
    try:
        return parse(str(value))
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
