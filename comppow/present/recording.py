"""A recording or a job: what was wasted, and where its energy and its time went."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import UNSET

from comppow.core import signals
from comppow.core.finding import Finding, by_kind, energy_share, energy_size, hosts_of
from comppow.core.origin import Origin, weakest
from comppow.core.results.recording import GpuSummary, KernelTotal, RecordingSummary, SlowestGpu
from comppow.core.setting import Setting
from comppow.core.text import named_hosts, shortened
from comppow.core.units import format_joules, format_percent, format_seconds, format_watts
from comppow.present.blocks import Block, Cell, Entry, Lead, Note, Numeric, Section, Table, Text
from comppow.present.jostling import trade
from comppow.present.steering import steering


class Room(NamedTuple):
    """How many rows of each table there is room for, and how many characters of a name."""

    gpus: int
    kernels: int
    marks: int
    name: int


TERMINAL_ROOM = Room(gpus=64, kernels=5, marks=10, name=60)
PAGE_ROOM = Room(gpus=128, kernels=10, marks=50, name=120)

TIME_TITLES = {
    "gemm": "GEMM",
    "comm": "Comm",
    "overlap": "Overlap",
    "other": "Other",
    "copy": "Copies",
    "unseen": "Not traced",
    "idle": "Idle",
}


def present(result: RecordingSummary) -> Iterator[Block]:
    """What to do first, then the figures."""
    yield from outcome(result)
    yield from breakdown(result, TERMINAL_ROOM)


def outcome(result: RecordingSummary) -> Iterator[Block]:
    """The headline, what was done to the clocks, and the findings."""
    yield Lead(result.headline)
    if result.job:
        yield Text(f"This is one part of a job. `comppow show {shlex.quote(result.job)}` gives the whole.")
    yield from _setting(result)
    yield from steering(result)
    if result.findings:
        yield findings(result.findings)


def breakdown(result: RecordingSummary, room: Room) -> Iterator[Block]:
    """Energy and time by GPU, the top kernels, the marks, and notes."""
    hosts = len({gpu.host for gpu in result.gpus}) > 1
    metered = [gpu for gpu in result.gpus if gpu.energy_j or gpu.mean_power_w]
    if metered:
        yield Section("Energy", [_energy(metered[: room.gpus], hosts), *_left_out(metered, room)])
    traced = [gpu for gpu in result.gpus if gpu.time_s]
    if traced:
        yield Section("Time", [_time(traced[: room.gpus], hosts), *_left_out(traced, room)])
    if result.top_kernels:
        yield _kernels(result, room)
    if result.marks:
        yield _marks(result, room)
    yield from map(Text, _notes(result, hosts))


def findings(found: Sequence[Finding], limit: int | None = None) -> Section:
    """Findings with their actions. A job's are said once for each kind, and ranked by their sums."""
    blocks: list[Block] = []
    for place, alike in enumerate(by_kind(found)[:limit], 1):
        first = alike[0]
        example = f"On {first.host}: " if len(alike) > 1 and first.host else ""
        where = f" on {hosts_of(alike)}" if first.host else ""
        title = f"{place}. {first.kind}{where}{_size(alike)}"
        blocks.append(Entry(title, [f"{example}{first.summary}", first.action]))
    return Section("Findings", blocks)


def _setting(result: RecordingSummary) -> Iterator[Block]:
    hosts: dict[str, list[str]] = {}
    for member in reversed(result.members or []):
        hosts.setdefault(str(member.setting or Setting()), []).append(member.host or member.id)
    if len(hosts) > 1:
        each = "; ".join(f"{setting} on {named_hosts(names)}" for setting, names in hosts.items())
        yield Text(f"Settings in force: {each}.")
    elif result.setting and result.held_s is not UNSET:
        held = format_seconds(round(result.held_s))
        yield Text(f"Setting in force for {held}: {result.setting}. The rest ran without it.")
    elif result.setting:
        yield Text(f"Setting in force: {result.setting}.")


def _size(alike: Sequence[Finding]) -> str:
    if all(each.energy_j is None for each in alike):
        return ""
    size = ", ".join(filter(None, [energy_size(alike), energy_share(alike)]))
    return f": {size} ({weakest(each.origin for each in alike)})"


def _left_out(gpus: Sequence[GpuSummary], room: Room) -> Iterator[Block]:
    if len(gpus) > room.gpus:
        yield Note(f"The first {room.gpus} of {len(gpus):,} GPUs. `comppow show ID --json` has them all.")


def _energy(gpus: Sequence[GpuSummary], hosts: bool) -> Table:
    known = (part for gpu in gpus for part, joules in (gpu.energy_j or {}).items() if joules is not None)
    parts = signals.in_order(known)
    columns: dict[str, list[Cell]] = {"Time": [format_seconds(gpu.duration_s) for gpu in gpus]}
    covered: list[Cell] = [_share(gpu.covered_s, gpu.duration_s) for gpu in gpus]
    if set(covered) - {None, "100.0%"}:
        columns["Covered"] = covered
    for part in parts:
        title = "Energy" if part == signals.TOTAL else part.upper() if part in signals.COMPONENTS else part
        columns[title] = [format_joules((gpu.energy_j or {}).get(part)) for gpu in gpus]
    columns["Mean power"] = [format_watts(gpu.mean_power_w) for gpu in gpus]
    columns["Power-limited"] = [_held(gpu, gpu.power_limited_s, gpu.power_limited_origin) for gpu in gpus]
    if any(gpu.thermal_limited_s for gpu in gpus):
        columns["Heat-limited"] = [
            _held(gpu, gpu.thermal_limited_s, gpu.thermal_limited_origin) for gpu in gpus
        ]
    labels = [_label(gpu, hosts) for gpu in gpus]
    origins = [", ".join(dict.fromkeys(gpu.origin.values())) for gpu in gpus]
    rows = zip(labels, *columns.values(), origins, strict=True)
    return Table(["GPU", *map(Numeric, columns), "Origin"], list(rows))


def _held(gpu: GpuSummary, time_s: float | None, origin: Origin | None) -> str | None:
    share = _share(time_s, gpu.covered_s or gpu.duration_s)
    return f"{share} (est.)" if share and origin == "estimated" else share


def time_parts(gpus: Sequence[GpuSummary]) -> dict[str, list[float]]:
    """Each GPU's seconds in each part of its span. Copies and unseen time are taken out of `idle`."""
    parts: dict[str, list[float]] = {part: [] for part in TIME_TITLES}
    for gpu in gpus:
        own = {**(gpu.time_s or {}), "copy": gpu.copy_s or 0, "unseen": gpu.unseen_s or 0}
        own["idle"] = max(own.get("idle", 0) - own["copy"] - own["unseen"], 0)
        for part, seconds in parts.items():
            seconds.append(own.get(part, 0))
    return {
        part: seconds for part, seconds in parts.items() if part not in ("copy", "unseen") or any(seconds)
    }


def _time(gpus: Sequence[GpuSummary], hosts: bool) -> Table:
    parts = time_parts(gpus)
    rows: list[list[Cell]] = [
        [
            _label(gpu, hosts),
            f"{gpu.kernels:,}",
            format_seconds(gpu.span_s),
            *(_share(seconds[place], gpu.span_s) for seconds in parts.values()),
            _share(gpu.exposed_comm_s, gpu.span_s),
        ]
        for place, gpu in enumerate(gpus)
    ]
    titles = ["Kernels", "Span", *(TIME_TITLES[part] for part in parts), "Exposed comm"]
    return Table(["GPU", *map(Numeric, titles)], rows)


def _kernels(result: RecordingSummary, room: Room) -> Section:
    def row(kernel: KernelTotal) -> list[Cell]:
        return [
            shortened(kernel.name.removeprefix("void "), room.name),
            kernel.kernel_class,
            f"{kernel.executions:,}",
            format_seconds(kernel.time_s),
            format_percent(kernel.share_pct),
        ]

    shown = result.top_kernels[: room.kernels]
    shown += [each for each in result.unclassified_kernels if each not in shown]
    titles: list[str | Numeric] = ["Kernel", "Class", *map(Numeric, ["Runs", "Time", "Share"])]
    blocks: list[Block] = [Table(titles, [row(kernel) for kernel in shown])]
    if result.unclassified_kernels:
        blocks.append(
            Note(
                "If a large `other` kernel is a GEMM or communicates, add a rule in $COMPPOW_KERNEL_CLASSES."
            )
        )
    return Section("Top kernels", blocks)


def _marks(result: RecordingSummary, room: Room) -> Section:
    rows: list[list[Cell]] = [
        [
            shortened(mark.name, room.name),
            f"{mark.count:,}",
            format_seconds(mark.mean_time_s),
            format_joules(mark.mean_energy_j),
        ]
        for mark in result.marks[: room.marks]
    ]
    return Section("Marks", [Table(["Mark", *map(Numeric, ["Count", "Time each", "Energy each"])], rows)])


def _notes(result: RecordingSummary, hosts: bool) -> Iterator[str]:
    start_up_s = max((gpu.start_up_s or 0 for gpu in result.gpus), default=0)
    if start_up_s:
        yield f"The trace's first {format_seconds(start_up_s)} look like start-up, so findings leave them out."
    slowest = result.slowest_gpu
    if slowest and round(slowest.behind_pct, 1):
        yield (
            f"Slowest GPU: {_label(slowest, hosts)}, "
            f"{slowest.behind_pct:.1f}% behind its peers by {slowest.basis}."
        )
    jostled = {
        _label(gpu, hosts): gpu.jostling for gpu in result.gpus if gpu.jostling and gpu.jostling.present
    }
    if jostled:
        yield f"GPU {shortened(', '.join(jostled), TERMINAL_ROOM.name)}. {trade(*jostled.values())}"
    if result.alignment:
        within_s = result.alignment.uncertainty_s
        spread = f" +/- {format_seconds(within_s)}" if within_s else ""
        added = f"{result.alignment.offset_s:+.6f}".rstrip("0").rstrip(".")
        yield f"Clock offset added to the samples: {added} s{spread} ({result.alignment.method})."
    if result.trace:
        yield result.trace.summary
    if any(gpu.energy_j and gpu.time_s for gpu in result.gpus):
        yield f"`comppow stitch {shlex.quote(result.id)}` gives each kernel's power and energy."


def _label(gpu: GpuSummary | SlowestGpu, hosts: bool) -> str:
    return f"{gpu.host}:{gpu.gpu}" if hosts and gpu.host else gpu.gpu


def _share(part_s: float | None, whole_s: float | None) -> str | None:
    return f"{part_s / whole_s:.1%}" if part_s is not None and whole_s else None
