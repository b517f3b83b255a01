"""Waste that one recording shows, each with what to do about it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from comppow.analysis.findings.stragglers import slowest_gpu
from comppow.analysis.findings.usage import Portion, Usage, usage_of
from comppow.core.finding import Finding
from comppow.core.origin import weakest
from comppow.core.recording import Recording
from comppow.core.text import counted
from comppow.core.units import format_seconds, format_watts

LEAST_SHARE = 0.1
"""Of a GPU's time. Less is not worth a user's attention."""
STRAGGLER_PCT = 5.0
IDLE_ACTIVITY_PCT = 1.0


class _Waste(NamedTuple):
    kind: str
    portions: list[tuple[Usage, Portion]]
    summary: str
    action: str


def find_waste(recording: Recording) -> list[Finding]:
    """Findings, largest first: by joules, or by time in a trace without power."""
    return findings_of([usage_of(track) for track in recording.tracks])


def findings_of(usages: Sequence[Usage]) -> list[Finding]:
    usages = [each for each in usages if each.on_gpu]
    idle = [(each, each.whole) for each in usages if each.whole and _is_idle(each, usages)]
    active = [each for each in usages if not any(each is other for other, _ in idle)]
    found = [*_idle_gpus(idle, len(usages))]
    for look in (_stalls, _power_limit, _straggler, _exposed_communication, _high_clock):
        found += look(active)
    found.sort(key=lambda waste: -sum(portion.time_s for _, portion in waste.portions))
    findings = [_finding(waste, usages) for waste in found]
    return sorted(findings, key=lambda finding: -(finding.energy_j or 0))


def _finding(waste: _Waste, usages: Sequence[Usage]) -> Finding:
    energies = [portion.energy_j for _, portion in waste.portions if portion.energy_j is not None]
    total_j = sum(each.whole.energy_j or 0 for each in usages if each.whole)
    several_hosts = len({each.gpu.host for each in usages}) > 1
    gpus = [each.gpu for each, _ in waste.portions]
    return Finding(
        kind=waste.kind,
        gpus=tuple(f"{gpu.host}:{gpu.id}" if several_hosts and gpu.host else gpu.id for gpu in gpus),
        energy_j=sum(energies) if energies else None,
        share_pct=100 * sum(energies) / total_j if energies and total_j else None,
        origin=weakest(portion.origin for _, portion in waste.portions),
        summary=waste.summary,
        action=waste.action,
    )


def _is_idle(usage: Usage, usages: Sequence[Usage]) -> bool:
    """Flat power alone proves nothing, since a steady load is flat too: it must also be low."""
    if usage.kernels or usage.whole is None or usage.floor_w is None or not usage.ceiling_w:
        return False
    if usage.whole.time_s < max(each.whole.time_s for each in usages if each.whole) / 2:
        return False
    if usage.compute_activity_pct is not None:
        low = (
            usage.ceiling_w <= 0.4 * usage.limit_w if usage.limit_w else usage.ceiling_w <= 2 * usage.floor_w
        )
        return usage.compute_activity_pct < IDLE_ACTIVITY_PCT and low
    alike = (each.ceiling_w or 0 for each in usages if each.gpu.model == usage.gpu.model)
    full_w = max(usage.limit_w or 0, *alike)
    return usage.ceiling_w <= 1.5 * usage.floor_w and usage.ceiling_w < 0.3 * full_w


def _large(usages: Sequence[Usage], pick: Callable[[Usage], Portion | None]) -> list[tuple[Usage, Portion]]:
    return [(each, portion) for each in usages if (portion := pick(each)) and portion.share >= LEAST_SHARE]


def _extent(portions: Sequence[tuple[Usage, Portion]]) -> str:
    time_s, of_s = sum(each.time_s for _, each in portions), sum(each.of_s for _, each in portions)
    each = " each" if len(portions) > 1 else ""
    return f"{time_s / of_s:.0%} of the time ({format_seconds(time_s / len(portions))}{each})"


def _idle_gpus(idle: list[tuple[Usage, Portion]], gpus: int) -> Iterator[_Waste]:
    if idle:
        mean_w = sum(each.energy_j or 0 for _, each in idle) / sum(each.time_s for _, each in idle)
        busy = gpus - len(idle)
        yield _Waste(
            "idle-gpu",
            idle,
            f"{len(idle)} of {counted(gpus, 'GPU')} did no work, at {format_watts(mean_w)} each.",
            f"Ask for {counted(busy, 'GPU')} (in Slurm, --gpus={busy}) so that other jobs get the rest, "
            "or spread the work over all of them with more replicas or ranks."
            if busy
            else "Check that the job ran on these GPUs while they were logged. If none is needed, release them.",
        )


def _stalls(usages: Sequence[Usage]) -> Iterator[_Waste]:
    if found := _large(usages, lambda each: each.stalled):
        yield _Waste(
            "stall",
            found,
            f"{counted(len(found), 'GPU')} had no work for {_extent(found)}.",
            "Look at what the host does in the gaps. Prefetch input, save checkpoints in the background, "
            "and use larger batches or graph capture where the gaps are between short kernels."
            if any(each.kernels for each, _ in found)
            else "Keep work queued: prefetch input, save checkpoints in the background, or batch requests. "
            "`comppow record --trace -- COMMAND` shows which kernels the gaps follow.",
        )


def _power_limit(usages: Sequence[Usage]) -> Iterator[_Waste]:
    # A cap that only the clock points to is too weak a sign to outrank measured waste.
    if found := _large(usages, lambda each: None if each.limit_source == "clock" else each.limited):
        first = found[0][0]
        limit = f"the {format_watts(first.limit_w)} power limit" if first.limit_w else "the power limit"
        assumed = " The log gives no limit, so it is taken from where power levels off."
        yield _Waste(
            "power-limit",
            found,
            f"{counted(len(found), 'GPU')} ran at {limit} for {_extent(found)}."
            + (assumed if first.limit_source == "board" else ""),
            "The last watts before the limit buy the least speed. "
            "`comppow advise -- COMMAND` tests lower caps against your slowdown budget.",
        )


def _straggler(usages: Sequence[Usage]) -> Iterator[_Waste]:
    slowest = slowest_gpu(usages)
    if slowest is None or slowest.behind_pct < STRAGGLER_PCT:
        return
    traced = slowest.basis == "kernel time"
    if traced:
        # A rank waits inside its collectives, so it cannot have waited for longer than they were exposed.
        waits = [
            (
                each.exposed,
                min(each.exposed.time_s, (slowest.usage.computing_s or 0) - (each.computing_s or 0)),
            )
            for each in slowest.peers
            if each.exposed
        ]
    else:
        lag = slowest.behind_pct / (100 + slowest.behind_pct)
        waits = [(each.working, lag * each.working.time_s) for each in slowest.peers if each.working]
    if not (waits := [(within, wait_s) for within, wait_s in waits if wait_s > 0]):
        return
    energies = [within.energy_j * wait_s / within.time_s for within, wait_s in waits if within.energy_j]
    wait = Portion(
        sum(wait_s for _, wait_s in waits),
        sum(within.of_s for within, _ in waits),
        sum(energies) if energies else None,
        weakest([slowest.usage.origin, "estimated"]),
    )
    yield _Waste(
        "straggler",
        [(slowest.usage, wait)],
        f"GPU {slowest.usage.gpu.id} is {slowest.behind_pct:.1f}% slower than its peers, by {slowest.basis}. "
        "In a synchronous job they wait for it.",
        "Check its share of the work, its cooling and its power cap. "
        "`comppow budget` moves watts to it from the GPUs that wait.",
    )


def _exposed_communication(usages: Sequence[Usage]) -> Iterator[_Waste]:
    if found := _large(usages, lambda each: each.exposed):
        yield _Waste(
            "exposed-communication",
            found,
            f"{counted(len(found), 'GPU')} only communicated, with nothing overlapped, for {_extent(found)}.",
            "Overlap collectives with compute (smaller gradient buckets, or prefetched all-gathers). "
            "`comppow sweep all-reduce:SIZE` tests a clock cap for the rest.",
        )


def _high_clock(usages: Sequence[Usage]) -> Iterator[_Waste]:
    if found := _large(usages, lambda each: each.memory_bound):
        worker = "IOD and HBM drew more than XCD" if found[0][0].components else "memory did the work"
        yield _Waste(
            "high-clock",
            found,
            f"{counted(len(found), 'GPU')} kept a high compute clock while {worker}, for {_extent(found)}.",
            "Cap the clock: work that waits on memory or links loses little. "
            "`comppow advise -- COMMAND` tests how far.",
        )
