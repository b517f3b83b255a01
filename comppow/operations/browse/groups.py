"""Recordings that share a group, such as a Slurm job's nodes, seen as one job."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any

from comppow.core.origin import weakest
from comppow.core.signals import TOTAL
from comppow.core.text import counted
from comppow.core.units import format_joules
from comppow.store.item import Item

PREFIX = "job:"

Document = dict[str, Any]
_Place = tuple[str | None, str]


def group_of(item: Item) -> str | None:
    return item.meta.group if item.kind == "recording" else None


def job_header(members: Sequence[Item]) -> Document:
    """As `Item.header`, for a group's recordings, which come newest first."""
    gpus, doubled = _gpus(members)
    total_j = (_energy_j(gpus) or {}).get(TOTAL)
    energy = f", {format_joules(total_j)}" if total_j else ""
    devices = set(map(_place, gpus))
    hosts = {host for host, _ in devices}
    names = {member.name for member in members}
    warnings = [f"{member.meta.host}: {warning}" for member in members for warning in member.meta.warnings]
    return members[0].header() | {
        "id": f"{PREFIX}{members[0].meta.group}",
        "name": names.pop() if len(names) == 1 else None,
        "headline": f"{counted(len(devices), 'GPU')} on {counted(len(hosts), 'host')}{energy}",
        "origin": weakest(member.meta.origin for member in members),
        "partial": any(member.meta.partial for member in members),
        "warnings": list(dict.fromkeys(warnings + doubled)),
        "members": [member.header() | {"host": member.meta.host} for member in members],
    }


def job_document(members: Sequence[Item]) -> Document:
    """As a recording's document. Each of `gpus` and `findings` names the recording that it is from."""
    gpus, _ = _gpus(members)
    used = {gpu["recording"] for gpu in gpus}
    counting = [member for member in members if member.id in used]
    findings = [
        finding | {"recording": member.id, "host": member.meta.host}
        for member in counting
        for finding in member.details["findings"]
    ]
    durations_s: Counter[_Place] = Counter()
    for gpu in gpus:
        durations_s[_place(gpu)] += gpu["duration_s"] or 0
    # Ranks run the same kernels, so the recording that traced the most stands for all.
    traced = max(counting, key=lambda member: sum(gpu["kernels"] for gpu in member.details["gpus"]))
    return job_header(members) | {
        "gpus": gpus,
        "duration_s": max(durations_s.values()) or None,
        "energy_j": _energy_j(gpus),
        "slowest_gpu": _slowest(counting, gpus),
        "top_kernels": traced.details["top_kernels"],
        "unclassified_kernels": traced.details["unclassified_kernels"],
        "marks": _marks(counting),
        "findings": sorted(findings, key=lambda finding: -(finding["energy_j"] or 0)),
        "alignment": None,
    }


def _place(gpu: Document) -> _Place:
    return gpu["host"], gpu["pci"] or gpu["gpu"]


def _energy_j(gpus: Sequence[Document]) -> dict[str, float | None] | None:
    """A component is summed only where every GPU with power has it."""
    energies = [gpu["energy_j"] for gpu in gpus if gpu["energy_j"]]
    parts = {part: [each.get(part) for each in energies] for gpu in energies for part in gpu}
    return {part: None if None in values else sum(values) for part, values in parts.items()} or None


def _slowest(members: Sequence[Item], gpus: Sequence[Document]) -> Document | None:
    """Of each recording's slowest GPU, the one that held the lowest clock, against the whole job's median."""
    slowest = [each for member in members if (each := member.details["slowest_gpu"])]
    if not slowest:
        return None
    clocks = {(gpu["host"], gpu["gpu"]): gpu["clock_mhz"] for gpu in gpus if gpu["clock_mhz"]}
    by_clock = [
        each for each in slowest if each["basis"] == "clock" and (each["host"], each["gpu"]) in clocks
    ]
    if len(by_clock) < len(slowest) or len(clocks) < len(gpus) or len(clocks) < 2:
        return dict(max(slowest, key=lambda each: each["behind_pct"]))
    last = min(by_clock, key=lambda each: clocks[each["host"], each["gpu"]])
    clock_mhz = clocks.pop((last["host"], last["gpu"]))
    return dict(last, behind_pct=100 * (median(clocks.values()) / clock_mhz - 1))


def _marks(members: Sequence[Item]) -> list[Document]:
    """Nodes mark the same steps side by side, while runs on the same GPUs follow one another."""
    by_name: dict[str, list[tuple[object, Document]]] = {}
    for member in members:
        for mark in member.details["marks"]:
            by_name.setdefault(mark["name"], []).append(((member.meta.host, member.meta.devices), mark))
    merged = []
    for name, marks in by_name.items():
        counts: Counter[object] = Counter()
        for place, mark in marks:
            counts[place] += mark["count"]
        count, energies = max(counts.values()), [mark["energy_j"] for _, mark in marks]
        energy_j = None if None in energies else sum(energies)
        mean_time_s = sum(mark["mean_time_s"] * mark["count"] for _, mark in marks) / counts.total()
        merged.append(
            {"name": name, "count": count, "mean_time_s": mean_time_s, "energy_j": energy_j}
            | {"mean_energy_j": energy_j and energy_j / count}
        )
    return merged


def _gpus(members: Sequence[Item]) -> tuple[list[Document], list[str]]:
    """All GPUs by host, then index. Where two recordings watched a GPU at once, the longer one counts."""
    watched = [
        (
            gpu | {"recording": member.id, "host": gpu["host"] or member.meta.host},
            track["start_ns"] or 0,
            track["end_ns"] or 0,
        )
        for member in members
        for gpu, track in zip(member.details["gpus"], member.details["tracks"], strict=True)
    ]
    spans: dict[_Place, list[tuple[int, int]]] = {}
    kept, warnings = [], []
    for gpu, start_ns, end_ns in sorted(watched, key=lambda each: each[1] - each[2]):
        taken = spans.setdefault(_place(gpu), [])
        if any(start_ns < other_end and other_start < end_ns for other_start, other_end in taken):
            warnings.append(
                f"Recording {gpu['recording']} overlaps a longer one of the same GPUs, which alone is counted."
            )
        else:
            taken.append((start_ns, end_ns))
            kept.append(((gpu["host"] or "", gpu["gpu"].rjust(8), start_ns), gpu))
    return [gpu for _, gpu in sorted(kept, key=lambda each: each[0])], warnings
