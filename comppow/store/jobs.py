"""The recordings that share a group, such as a Slurm job's nodes, opened as one item."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from comppow.core.finding import Finding, of_job
from comppow.core.gpu import Gpu, gpu_order
from comppow.core.origin import weakest
from comppow.core.results.recording import (
    GpuSummary,
    JobMember,
    MarkSummary,
    RecordingSummary,
    SlowestGpu,
    TrackEntry,
    summed_energy_j,
)
from comppow.core.signals import TOTAL
from comppow.core.text import counted
from comppow.core.units import format_joules
from comppow.store.draft import to_json
from comppow.store.item import Item

if TYPE_CHECKING:
    import pandas as pd

PREFIX = "job:"

_OF_THE_COMMAND = (
    "rate_hz",
    "exit_status",
    "trace",
    "tuning",
    "balance",
    "stage_clocks",
    "promised",
    "held_s",
)
"""A job has these from its newest recording, which in a run on several nodes is the leader's."""

_Place = tuple[str | None, str]
_Summaries = dict[Item, RecordingSummary]


class Part(NamedTuple):
    """One GPU in one recording of a job."""

    recording: Item
    track: int
    gpu: GpuSummary
    entry: TrackEntry


class Job(Item):
    """A job's recordings, which read as one recording whose ID is `job:GROUP`. It has no folder."""

    def __init__(self, members: Sequence[Item]) -> None:
        """`members` come newest first."""
        summaries = {member: member.details_as(RecordingSummary) for member in members}
        self.members = tuple(members)
        self.parts, overlaps = _parts(summaries)
        self.id = f"{PREFIX}{members[0].meta.group}"
        self.path = members[0].path.parent / self.id
        fields = _merged(summaries, self.parts)
        names = {member.name for member in members}
        settings = {member.meta.setting for member in members}
        warnings = [f"{member.meta.host}: {text}" for member in members for text in member.meta.warnings]
        self.meta = replace(
            members[0].meta,
            name=names.pop() if len(names) == 1 else None,
            setting=settings.pop() if len(settings) == 1 else None,
            headline=_headline([part.gpu for part in self.parts]),
            origin=weakest(member.meta.origin for member in members),
            devices=tuple(part.entry.gpu for part in self.parts),
            partial=any(member.meta.partial for member in members),
            warnings=tuple(dict.fromkeys(warnings + overlaps)),
            details=msgspec.Raw(to_json(fields)),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self._folders() == other._folders()

    def __hash__(self) -> int:
        return hash((self.path, len(self.members)))

    @property
    def tables(self) -> list[str]:
        return sorted({name for member in self.members for name in member.tables})

    def table(
        self,
        name: str,
        *,
        columns: Sequence[str] | None = None,
        filters: Sequence[tuple[str, str, Any]] | None = None,
    ) -> pd.DataFrame:
        """The rows of all recordings. Nodes mark the same steps side by side, so `marks` are one node's."""
        import pandas as pd

        counted_in = dict.fromkeys(part.recording for part in self.parts)
        holders = [member for member in counted_in if name in member.tables] or self.members[:1]
        if name == "marks":
            holders = [member for member in holders if member.meta.host == holders[0].meta.host]
        frames = [member.table(name, columns=columns, filters=filters) for member in holders]
        return pd.concat(frames, ignore_index=True)

    def _folders(self) -> list[object]:
        return [member.path for member in self.members]


def job_name(item: Item) -> str | None:
    """`job:GROUP` for a recording that is in a group."""
    return f"{PREFIX}{item.meta.group}" if item.kind == "recording" and item.meta.group else None


def whole_job(members: Sequence[Item]) -> Item:
    """One item for a group's recordings, which come newest first. A lone recording is its own job."""
    return Job(members) if len(members) > 1 else members[0]


def member_entry(member: Item) -> JobMember:
    """A recording as its job lists it."""
    return msgspec.convert(member.header() | {"host": member.meta.host}, JobMember)


def _parts(summaries: _Summaries) -> tuple[list[Part], list[str]]:
    """All GPUs by host, then index, and warnings. Where two recordings watched one at once, the longer counts."""
    taken: dict[_Place, list[tuple[int, int]]] = {}
    kept, warnings = [], []
    for part in sorted(_all_parts(summaries), key=lambda each: _span_ns(each)[0] - _span_ns(each)[1]):
        start_ns, end_ns = _span_ns(part)
        spans = taken.setdefault(_place(part.gpu), [])
        if any(start_ns < other_end and other_start < end_ns for other_start, other_end in spans):
            warnings.append(
                f"Recording {part.recording.id} overlaps a longer one of the same GPUs, which alone is counted."
            )
        else:
            spans.append((start_ns, end_ns))
            kept.append(part)
    kept.sort(
        key=lambda part: (gpu_order(Gpu(id=part.gpu.gpu, host=part.gpu.host)), part.gpu.gpu, _span_ns(part))
    )
    return kept, warnings


def _all_parts(summaries: _Summaries) -> Iterator[Part]:
    for member, summary in summaries.items():
        for track, (gpu, entry) in enumerate(zip(summary.gpus, summary.tracks, strict=True)):
            yield Part(
                member, track, replace(gpu, recording=member.id, host=gpu.host or member.meta.host), entry
            )


def _span_ns(part: Part) -> tuple[int, int]:
    return part.entry.start_ns or 0, part.entry.end_ns or 0


def _place(gpu: GpuSummary) -> _Place:
    return gpu.host, gpu.pci or gpu.gpu


def _headline(gpus: Sequence[GpuSummary]) -> str:
    places = set(map(_place, gpus))
    headline = f"{counted(len(places), 'GPU')} on {counted(len({host for host, _ in places}), 'host')}"
    total_j = (summed_energy_j(gpus) or {}).get(TOTAL)
    return f"{headline}, {format_joules(total_j)}" if total_j else headline


def _merged(summaries: _Summaries, parts: Sequence[Part]) -> dict[str, object]:
    """The job's own fields of `RecordingSummary`."""
    used = {part.recording for part in parts}
    counting = {member: summary for member, summary in summaries.items() if member in used} or summaries
    gpus = [part.gpu for part in parts]
    durations_s: dict[_Place, float] = {}
    for gpu in gpus:
        durations_s[_place(gpu)] = durations_s.get(_place(gpu), 0) + (gpu.duration_s or 0)
    # Ranks run the same kernels, so the recording that traced the most stands for all.
    traced = max(counting.values(), key=lambda summary: sum(gpu.kernels for gpu in summary.gpus))
    newest = next(iter(summaries.values()))
    command_fields = {key: getattr(newest, key) for key in _OF_THE_COMMAND}
    # Only the node on which the launcher runs can see its command line.
    launchers = [
        each.launcher for each in summaries.values() if each.launcher and each.command == newest.command
    ]
    command_fields["launcher"] = max(launchers, key=lambda each: bool(each.words), default=msgspec.UNSET)
    return {
        **{key: value for key, value in command_fields.items() if value is not msgspec.UNSET},
        "members": [member_entry(member) for member in summaries],
        "gpus": gpus,
        "duration_s": max(durations_s.values(), default=0) or None,
        "energy_j": summed_energy_j(gpus),
        "slowest_gpu": _slowest(counting, gpus),
        "top_kernels": traced.top_kernels,
        "unclassified_kernels": traced.unclassified_kernels,
        "marks": _marks(counting),
        "findings": _findings(counting, (summed_energy_j(gpus) or {}).get(TOTAL)),
        "alignment": None,
        "tracks": [part.entry for part in parts],
    }


def _findings(summaries: _Summaries, total_j: float | None) -> list[Finding]:
    found = (
        dataclasses.replace(finding, recording=member.id, host=member.meta.host)
        for member, summary in summaries.items()
        for finding in summary.findings
    )
    return of_job(found, total_j)


def _slowest(summaries: _Summaries, gpus: Sequence[GpuSummary]) -> SlowestGpu | None:
    """Of each recording's slowest GPU, the one that held the lowest clock, against the whole job's median."""
    slowest = [summary.slowest_gpu for summary in summaries.values() if summary.slowest_gpu]
    if not slowest:
        return None
    clocks = {(gpu.host, gpu.gpu): gpu.clock_mhz for gpu in gpus if gpu.clock_mhz}
    by_clock = all(each.basis == "clock" and (each.host, each.gpu) in clocks for each in slowest)
    if not by_clock or len(clocks) < max(len(gpus), 2):
        return max(slowest, key=lambda each: each.behind_pct)
    last = min(slowest, key=lambda each: clocks[each.host, each.gpu])
    clock_mhz = clocks.pop((last.host, last.gpu))
    return replace(last, behind_pct=100 * (median(clocks.values()) / clock_mhz - 1))


def _marks(summaries: _Summaries) -> list[MarkSummary]:
    """Nodes mark the same steps side by side, while runs on the same GPUs follow one another."""
    by_name: dict[str, list[MarkSummary]] = {}
    counts: dict[str, Counter[tuple[str | None, object]]] = {}
    for member, summary in summaries.items():
        for mark in summary.marks:
            by_name.setdefault(mark.name, []).append(mark)
            counts.setdefault(mark.name, Counter())[member.meta.host, member.meta.devices] += mark.count
    hosts = {member.meta.host for member in summaries}
    merged = []
    for name, marks in by_name.items():
        count = max(counts[name].values())
        known = [mark.energy_j for mark in marks if mark.energy_j is not None]
        # Some nodes' energy would pass for the whole job's.
        whole = len(known) == len(marks) and {host for host, _ in counts[name]} == hosts
        energy_j = sum(known) if whole else None
        merged.append(
            MarkSummary(
                name=name,
                count=count,
                mean_time_s=sum(mark.mean_time_s * mark.count for mark in marks) / counts[name].total(),
                energy_j=energy_j,
                mean_energy_j=energy_j and energy_j / count,
            )
        )
    return merged
