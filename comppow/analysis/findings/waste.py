"""Waste that one recording shows, each with what to do about it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from msgspec import UNSET

from comppow.analysis.findings.in_step import JointSwing, SummedPower
from comppow.analysis.findings.stitched import with_stitched_power
from comppow.analysis.findings.stragglers import Slowest, slowest_gpu
from comppow.analysis.findings.usage import Portion, Usage, usage_of
from comppow.analysis.findings.windows import caveats, traced
from comppow.analysis.swings import BAND_HZ
from comppow.core import signals
from comppow.core.finding import Finding
from comppow.core.gpu_labels import GpuNames
from comppow.core.job_usage import IDLE_ACTIVITY_PCT
from comppow.core.origin import weakest
from comppow.core.profile import ClassProfile
from comppow.core.recording import Recording
from comppow.core.text import counted
from comppow.core.units import format_seconds, format_watts, significant

LEAST_SHARE = 0.1
"""Of a GPU's time. Less is not worth a user's attention."""
STRAGGLER_PCT = 5.0
"""Healthy GPUs of one node differ by up to about 4% at their limit, in public MI300X logs."""
IDLE_ACTIVE_SHARE = 0.02
"""Of the time. A GPU that shows any activity more often than this has work, however little."""
LIGHT_ACTIVITY_PCT = 10.0
"""Several such loads fit on one GPU with room to spare."""
_ENOUGH_READ_S = 60.0
"""A log that is mostly holes still shows what a GPU did, if it covers this long."""
_NAMED_LIMITS = 4

_Portions = list[tuple[Usage, Portion]]


class _Waste(NamedTuple):
    kind: str
    portions: _Portions
    summary: str
    action: str


def find_waste(recording: Recording, classes: Sequence[ClassProfile] = ()) -> list[Finding]:
    """Findings, largest first: by joules over the whole log, or by time in a trace without power.

    `classes` are those of the recording's stitched profile, if it has one.
    """
    usages, power = [], SummedPower()
    for track in recording.tracks:
        usages.append(with_stitched_power(usage_of(track), classes))
        power.add(track)
    return findings_of(usages, power.swing())


def findings_of(usages: Sequence[Usage], swing: JointSwing | None) -> list[Finding]:
    """As `find_waste`, from what was kept of each track."""
    if any(each.designed for each in usages):
        return []
    usages = [each for each in usages if each.on_gpu]
    names = GpuNames(each.gpu for each in usages)
    idle, light, active = _by_use(usages)
    found = [*_idle_gpus(idle, len(usages), names), *_light_use(light, names)]
    for look in (_thermal_limit, _stalls, _power_limit, _straggler, _exposed, _copies, _high_clock):
        found += look(active, names)
    found.sort(key=_rank)
    findings = [_finding(waste, usages, names) for waste in found]
    if swing:
        findings.append(_power_swing(swing, usages, names))
    return findings


def _rank(waste: _Waste) -> tuple[bool, float, float]:
    """A cap that only the clock points to is a weak sign, and a straggler that heat slows is a symptom."""
    usages = [each for each, _ in waste.portions]
    weak = waste.kind == "power-limit" and all(each.limit_source == "clock" for each in usages)
    weak |= waste.kind == "straggler" and _any_large(each.thermal for each in usages)
    portions = [portion for _, portion in waste.portions]
    at_stake_j = sum((each.energy_j or 0) + each.beyond_j for each in portions)
    return weak, -at_stake_j, -sum(each.time_s for each in portions)


def _finding(waste: _Waste, usages: Sequence[Usage], names: GpuNames) -> Finding:
    total_j = sum(each.whole.energy_j or 0 for each in usages if each.whole)
    trace = traced(waste.portions, usages)
    energies = [portion.energy_j for _, portion in waste.portions if portion.energy_j is not None]
    rails = sorted({each.rail for each, _ in waste.portions} - {signals.TOTAL})
    sentences = [waste.summary, *caveats(trace, sum(energies))]
    if rails:
        sentences.append(f"Its energy is that of {', '.join(rails)} alone.")
    return Finding(
        kind=waste.kind,
        gpus=tuple(names.label(each.gpu) for each, _ in waste.portions),
        energy_j=sum(energies) if energies else None,
        share_pct=100 * sum(energies) / total_j if energies and total_j else None,
        origin=weakest(portion.origin for _, portion in waste.portions),
        summary=" ".join(sentences),
        action=waste.action,
        trace=trace or UNSET,
    )


def _by_use(usages: Sequence[Usage]) -> tuple[_Portions, _Portions, list[Usage]]:
    """The idle GPUs, the lightly used ones, and the rest. One that was hardly seen is among the rest."""
    longest_s = max((each.logged_s for each in usages), default=0)
    peaks_w: dict[object, float] = {}
    for each in usages:
        peaks_w[_peers(each)] = max(peaks_w.get(_peers(each), 0), each.ceiling_w or 0)
    idle, light, active = [], [], []
    for each in usages:
        seen = each.whole if _well_seen(each, longest_s) and not each.kernels else None
        if seen and _is_idle(each, peaks_w[_peers(each)]):
            idle.append((each, seen))
        elif seen and _is_light(each, seen):
            light.append((each, seen))
        else:
            active.append(each)
    return idle, light, active


def _peers(usage: Usage) -> object:
    """What the GPUs have in common whose power shows how low this one's is. Another run's mean does not."""
    return usage.gpu.model, usage.gpu.host if usage.means_only else None


def _well_seen(usage: Usage, longest_s: float) -> bool:
    read_s = usage.whole.time_s if usage.whole else 0
    return usage.logged_s >= longest_s / 2 and read_s > min(usage.logged_s / 2, _ENOUGH_READ_S)


def _is_idle(usage: Usage, peers_peak_w: float) -> bool:
    """Flat power alone proves nothing, since a steady load is flat too: it must also be low."""
    if usage.floor_w is None or not usage.ceiling_w:
        return False
    if usage.activity is None:
        full_w = max(usage.limit_w or 0, peers_peak_w)
        return usage.ceiling_w <= 1.5 * usage.floor_w and usage.ceiling_w < 0.3 * full_w
    low_w = 0.4 * usage.limit_w if usage.limit_w else 2 * usage.floor_w
    still = usage.activity.mean_pct < IDLE_ACTIVITY_PCT and usage.activity.any_share < IDLE_ACTIVE_SHARE
    return still and usage.ceiling_w <= low_w


def _is_light(usage: Usage, whole: Portion) -> bool:
    """Activity can miss work, such as that of a partition or a video engine, so power must agree."""
    if usage.activity is None or not usage.activity.any_share:
        return False
    low_w = 0.5 * usage.limit_w if usage.limit_w else 2 * (usage.floor_w or 0)
    return usage.activity.in_use_pct < LIGHT_ACTIVITY_PCT and _mean_w([(usage, whole)]) <= low_w


def _large(usages: Sequence[Usage], pick: Callable[[Usage], Portion | None]) -> _Portions:
    picked = ((each, pick(each)) for each in usages)
    return [(each, portion) for each, portion in picked if portion and portion.share >= LEAST_SHARE]


def _who(portions: _Portions, names: GpuNames) -> str:
    return names.phrase(each.gpu for each, _ in portions)


def _extent(portions: _Portions) -> str:
    time_s, of_s = sum(each.time_s for _, each in portions), sum(each.of_s for _, each in portions)
    each = " each" if len(portions) > 1 else ""
    whole = "the traced time" if all(portion.traced for _, portion in portions) else "the time"
    return f"{time_s / of_s:.0%} of {whole} ({format_seconds(significant(time_s / len(portions), 3))}{each})"


def _mean_w(portions: _Portions) -> float:
    return sum(each.energy_j or 0 for _, each in portions) / sum(each.time_s for _, each in portions)


def _idle_gpus(idle: _Portions, gpus: int, names: GpuNames) -> Iterator[_Waste]:
    if not idle:
        return
    busy = gpus - len(idle)
    action = "Check that the job ran on these GPUs while they were logged. If none is needed, release them."
    if busy:
        action = (
            f"Ask for {counted(busy, 'GPU')} (in Slurm, --gpus={busy}) so that other jobs get the rest, "
            "or spread the work over all of them with more replicas or ranks."
        )
    summary = (
        f"{len(idle)} of {counted(gpus, 'GPU')} did no work, at {format_watts(_mean_w(idle))} each: "
        f"{_who(idle, names)}."
    )
    yield _Waste("idle-gpu", idle, summary, action)


def _light_use(light: _Portions, names: GpuNames) -> Iterator[_Waste]:
    if light:
        mean_pct = fmean(each.activity.mean_pct for each, _ in light if each.activity)
        yield _Waste(
            "light-use",
            light,
            f"{_who(light, names)} had only light work: {mean_pct:.1f}% activity, at "
            f"{format_watts(_mean_w(light))}{' each' if len(light) > 1 else ''}.",
            "Put more on each GPU: batch requests, or share it between jobs (MPS, MIG or a compute partition). "
            "Or move the work to a smaller GPU.",
        )


def _thermal_limit(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    found = _large(usages, lambda each: each.thermal)
    if not found:
        return
    summary = f"{_who(found, names)} slowed down for heat for {_extent(found)}."
    clocked = [each for each, _ in found if each.loaded_clock_mhz]
    if clocked:
        slowest = min(clocked, key=lambda each: each.loaded_clock_mhz or 0)
        subject = f"{names.phrase([slowest.gpu])} was slowest, at" if len(found) > 1 else "Its clock had"
        summary += f" {subject} a median of {slowest.loaded_clock_mhz:,.0f} MHz."
    if any(portion.origin == "estimated" for _, portion in found):
        summary += " This is inferred from temperature and clock: log the throttle reasons to be sure."
    yield _Waste(
        "thermal-limit",
        found,
        summary,
        "Have the cooling checked: airflow, inlet temperature, fans or coolant. Until then, "
        "`comppow advise -- COMMAND` tests lower caps, which can hold the clock steadier.",
    )


def _stall_of(usage: Usage) -> Portion | None:
    """Power can show stalls outside a trace's window. Within it, the trace knows better."""
    quiet, gaps, times = usage.quiet, usage.gaps, usage.times
    if not (quiet and gaps and times):
        return gaps or quiet
    return quiet if quiet.time_s > times.time_s["idle"] and quiet.share >= LEAST_SHARE else gaps


def _stalls(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    found = _large(usages, _stall_of)
    if not found:
        return
    if all(portion is each.gaps for each, portion in found):
        action = (
            "Look at what the host does in the gaps. Prefetch input, save checkpoints in the background, "
            "and use larger batches or graph capture where the gaps are between short kernels."
        )
    else:
        action = (
            "Keep work queued: prefetch input, save checkpoints in the background, or batch requests. "
            "`comppow record --trace -- COMMAND` shows which kernels the gaps follow."
        )
    yield _Waste("stall", found, f"{_who(found, names)} had no work for {_extent(found)}.", action)


def _power_limit(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    found = _large(usages, lambda each: each.limited)
    if not found:
        return
    limits = _shares_by_limit(found)
    sources = {each.limit_source for each, _ in found}
    about = "about " if "clock" in sources else ""
    if len(limits) == 1:
        summary = f"ran at a power limit of {about}{format_watts(next(iter(limits)))} for {_extent(found)}."
    else:
        summary = f"ran at the power limit for {_extent(found)}{_listed(limits)}."
    if "clock" in sources:
        summary += " The log gives no limit, but power stays level there while the clock is held down."
    elif "board" in sources:
        summary += " The log gives no limit, so it is taken from where power levels off."
    yield _Waste(
        "power-limit",
        found,
        f"{_who(found, names)} {summary}",
        "Test lower caps against your slowdown budget with `comppow advise -- COMMAND`, "
        "since the last watts before a limit buy the least speed.",
    )


def _shares_by_limit(portions: _Portions) -> dict[float, float]:
    """The share of the time at each limit. One that rounds to 0% is a moment's change between two others."""
    of_s = sum(portion.of_s for _, portion in portions)
    shares: dict[float, float] = {}
    for each, _ in portions:
        for limit_w, time_s in each.limited_s_by_w.items():
            shares[limit_w] = shares.get(limit_w, 0) + time_s / of_s
    return {limit_w: share for limit_w, share in shares.items() if share >= 0.005}


def _listed(shares: dict[float, float]) -> str:
    if not shares:
        return ""
    named = sorted(Counter(shares).most_common(_NAMED_LIMITS))
    listed = ", ".join(f"{format_watts(limit_w)} for {share:.0%}" for limit_w, share in named)
    more = len(shares) - len(named)
    return f": {listed}" + (f", and {counted(more, 'other limit')}" if more else "")


def _straggler(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    slowest = slowest_gpu(usages)
    if slowest is None or slowest.behind_pct < STRAGGLER_PCT:
        return
    waits = [(within, wait_s) for within, wait_s in _waits(slowest) if wait_s > 0]
    if not waits:
        return
    energies = [within.energy_j * wait_s / within.time_s for within, wait_s in waits if within.energy_j]
    wait = Portion(
        sum(wait_s for _, wait_s in waits),
        sum(within.of_s for within, _ in waits),
        sum(energies) if energies else None,
        weakest([slowest.usage.origin, "estimated"]),
        traced=slowest.basis == "kernel time",
        rough=any(within.rough for within, _ in waits),
        beyond_j=sum(within.beyond_j * wait_s / within.time_s for within, wait_s in waits),
    )
    if slowest.basis == "clock":
        peers_mhz = median(each.loaded_clock_mhz or 0 for each in slowest.peers)
        lag = f"ran at {slowest.usage.loaded_clock_mhz:,.0f} MHz, against {peers_mhz:,.0f} MHz for its peers"
    else:
        lag = f"took {slowest.behind_pct:.1f}% longer than its peers in compute kernels"
    summary = f"{names.phrase([slowest.usage.gpu])} {lag}. In a synchronous job they wait for it."
    yield _Waste("straggler", [(slowest.usage, wait)], summary, _straggler_action(slowest.usage))


def _waits(slowest: Slowest) -> Iterator[tuple[Portion, float]]:
    """For each peer, the time within which it waits, and for how long."""
    for peer in slowest.peers:
        if slowest.basis == "clock" and peer.working:
            yield peer.working, peer.working.time_s * slowest.behind_pct / (100 + slowest.behind_pct)
        elif peer.exposed and peer.times and slowest.usage.times:
            # A rank waits inside its collectives, so it cannot have waited for longer than they were exposed.
            ahead_s = slowest.usage.times.computing_s - peer.times.computing_s
            yield peer.exposed, min(peer.exposed.time_s, ahead_s)


def _straggler_action(usage: Usage) -> str:
    """Only a GPU that its power limit holds back, and that is cool, gains from more watts."""
    if _any_large([usage.thermal, usage.hot]):
        return "Have its cooling checked, or keep synchronous jobs off it: it runs hot."
    if _any_large([usage.limited]):
        return (
            "Check its cooling and its share of the work. If both are as its peers', "
            "`comppow budget` moves watts to it from the GPUs that wait."
        )
    return "Check its share of the work, its cooling, and whether a cap was left on it: `comppow doctor`."


def _any_large(portions: Iterable[Portion | None]) -> bool:
    return any(each and each.share >= LEAST_SHARE for each in portions)


def _exposed(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    if found := _large(usages, lambda each: each.exposed):
        yield _Waste(
            "exposed-communication",
            found,
            f"{_who(found, names)} only communicated, with nothing overlapped, for {_extent(found)}.",
            "Overlap collectives with compute (smaller gradient buckets, or prefetched all-gathers). "
            "`comppow sweep all-reduce:SIZE` tests a clock cap for the rest.",
        )


def _copies(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    if found := _large(usages, lambda each: each.copying):
        yield _Waste(
            "exposed-copies",
            found,
            f"{_who(found, names)} only copied memory, with no kernel running, for {_extent(found)}.",
            "Keep data on the GPU, or copy from pinned memory on a stream of its own, so that copies overlap kernels.",
        )


def _high_clock(usages: Sequence[Usage], names: GpuNames) -> Iterator[_Waste]:
    if found := _large(usages, lambda each: each.memory_bound):
        worker = "IOD and HBM drew more than XCD" if found[0][0].components else "memory did the work"
        yield _Waste(
            "high-clock",
            found,
            f"{_who(found, names)} kept a high compute clock while {worker}, for {_extent(found)}.",
            "Cap the clock: work that waits on memory or links loses little. "
            "`comppow advise -- COMMAND` tests how far.",
        )


def _power_swing(joint: JointSwing, usages: Sequence[Usage], names: GpuNames) -> Finding:
    """A swing strains the supply and wastes no energy of its own, so it has none, and comes last."""
    swing = joint.swing
    summary = (
        f"{names.phrase(joint.gpus)} swing by {format_watts(swing.range_w)} in step, every "
        f"{format_seconds(swing.period_s)}. Seen in steps of {format_seconds(swing.step_s)}, the steepest ramp "
        f"is {format_watts(swing.ramp_w_per_s)}/s"
    )
    if swing.band_share_pct is not None:
        summary += (
            f", and {swing.band_share_pct:.0f}% of the spectrum lies in {BAND_HZ[0]:g}-{BAND_HZ[1]:g} Hz"
        )
    return Finding(
        kind="power-swing",
        gpus=tuple(map(names.label, joint.gpus)),
        energy_j=None,
        share_pct=None,
        origin=weakest(each.origin for each in usages),
        summary=f"{summary}.",
        action=f"If the site limits swings, cap power: {joint.cap_w:,.0f} W on each GPU would take about "
        f"{format_watts(round(joint.cut_w, -1))} off the range, and `comppow advise -- COMMAND` tests what "
        "caps cost. Overlapping communication with compute fills the troughs.",
        swing_w=swing.range_w,
        period_s=swing.period_s,
    )
