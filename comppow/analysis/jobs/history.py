"""Each job's energy, cut from a history of its nodes by the times that sacct gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from comppow.analysis.energy import cumulative_j, known_ns, power_w, rise_between, series
from comppow.core import signals
from comppow.core.errors import InputError
from comppow.core.gpu import Gpu
from comppow.core.holes import holes
from comppow.core.host import short_name
from comppow.core.job_usage import GpuUse, JobUsage, estimated, with_use
from comppow.core.origin import Origin
from comppow.core.recording import Track
from comppow.core.units import NS_PER_S
from comppow.formats.sacct import Run

_MOST_UNSEEN = 0.01
"""Of a job's time. With more of it missing from the history, its energy is unknown."""
_FEWEST_READINGS = 4
"""The readings at a job's two ends also hold its neighbours' power, which with fewer is most of the answer."""
_IDLE_PEAK_POWER = 0.3
"""Of its full power. A GPU that stays below this is idle: an MI300X then draws 0.19 of it."""
_STAMP_NS = NS_PER_S
"""sacct's times are whole seconds."""

_OWNERS_UNKNOWN = "It shared a node, and sacct does not tell which GPUs were whose."
_OWNERS_INFERRED = (
    "It had part of a node. Any GPUs that worked there, and idle ones up to its count, are taken as its own."
)
_NOT_COVERED = "The history does not cover its time."
_GPUS_MISSING = "The history lacks some of its nodes or GPUs."
_RUNNING = "It is still running, and is counted to the end of the history."
_SHORT = "It is short beside the time between the history's readings."

_Times = NDArray[np.int64]


@dataclass
class _Seen:
    """One GPU during each run on its node. None is a run that the history does not cover."""

    gpu: Gpu
    step_ns: int
    lowest_w: float
    highest_w: float
    limit_w: float
    """0 where the history does not say."""
    peaks_w: dict[int, float] = field(default_factory=dict)
    uses: dict[int, GpuUse | None] = field(default_factory=dict)


def usages_in(runs: Sequence[Run], tracks: Iterable[Track], last_ns: int, origin: Origin) -> list[JobUsage]:
    """One row for each run, in order of their start. The history's last reading is at `last_ns`."""
    start_ns = np.array([round(run.start_s * NS_PER_S) for run in runs], np.int64)
    end_ns = np.array(
        [last_ns if run.end_s is None else round(run.end_s * NS_PER_S) for run in runs], np.int64
    )
    end_ns = np.maximum(start_ns, end_ns)
    runs_on: dict[str, list[int]] = {}
    for place, run in enumerate(runs):
        for node in run.nodes:
            runs_on.setdefault(node, []).append(place)
    seen = _watch(tracks, runs_on, start_ns, end_ns)
    crowded = {place for places in runs_on.values() for place in _overlapping(places, start_ns, end_ns)}
    numbers: dict[str, int] = {}
    restarts: dict[str, int] = {}
    rows = []
    for place, run in enumerate(runs):
        restarts[run.job] = restarts.get(run.job, -1) + 1
        usage = JobUsage(
            # sacct's JobID is no number in an array. Negative ones stand in, since no real job has them.
            job_id=numbers.setdefault(run.job, -1 - len(numbers)),
            job=run.job,
            restarts=restarts[run.job],
            node=run.nodes[0],
            nodes=len(run.nodes),
            nodes_in_row=len(run.nodes),
            user=run.user,
            account=run.account,
            partition=run.partition,
            name=run.name,
            gpus=run.gpus,
            start_ns=int(start_ns[place]),
            end_ns=int(end_ns[place]),
            origin=origin,
            note=_RUNNING if run.end_s is None else None,
        )
        rows.append(_filled(usage, place, [seen.get(node, []) for node in run.nodes], place in crowded))
    return rows


def _watch(
    tracks: Iterable[Track], runs_on: Mapping[str, list[int]], start_ns: _Times, end_ns: _Times
) -> dict[str, list[_Seen]]:
    """What each node's GPUs did during its runs. Only one track is in memory at a time."""
    nodes = {short_name(node): node for node in runs_on} | {node: node for node in runs_on}
    seen: dict[str, list[_Seen]] = {}
    hosts = set()
    for track in tracks:
        host = track.gpu.host
        if host is None and len(runs_on) > 1:
            raise InputError(
                f"The history does not name its host, and the jobs ran on {len(runs_on):,} nodes. "
                "Give sacct --nodelist with that host's name, or import a log that has a column of hosts."
            )
        hosts.add(host)
        node = nodes.get(host, nodes.get(short_name(host))) if host else next(iter(runs_on), None)
        if node and track.samples is not None:
            places = runs_on[node]
            if gpu := _watch_gpu(track.gpu, track.samples, places, start_ns[places], end_ns[places]):
                seen.setdefault(node, []).append(gpu)
    if runs_on and not seen:
        known = ", ".join(sorted(filter(None, hosts))[:3]) or "no host"
        raise InputError(
            f"The history has no power for the jobs' nodes, such as {next(iter(runs_on))}. It has: {known}."
        )
    _mark_low_power([gpu for gpus in seen.values() for gpu in gpus])
    return seen


def _watch_gpu(
    gpu: Gpu, samples: pd.DataFrame, places: list[int], start_ns: _Times, end_ns: _Times
) -> _Seen | None:
    time_ns, watts = power_w(samples, signals.TOTAL)
    total = cumulative_j(samples, signals.TOTAL)
    if total is None or not len(watts):
        return None
    step_ns = int(np.median(np.diff(total[0])))
    lowest_w, highest_w = np.quantile(watts, [0.02, 0.995])
    limit_w = np.max(series(samples, signals.POWER_LIMIT)[1], initial=gpu.power_limit_w or 0.0)
    seen = _Seen(gpu, step_ns, lowest_w, highest_w, float(limit_w))
    energies_j = {
        part: _energy_j(samples, part, start_ns, end_ns, step_ns) for part in (signals.TOTAL, *signals.DIES)
    }
    # The readings next to a job's ends may belong to its neighbours.
    margin_ns = np.minimum(step_ns + _STAMP_NS, (end_ns - start_ns) // 4)
    activity_pct = _mean(samples, signals.COMPUTE_ACTIVITY, start_ns + margin_ns, end_ns - margin_ns)
    limited = series(samples, signals.LIMITED)
    limited_s = rise_between(limited, start_ns, end_ns) if len(limited[0]) > 1 else None
    firsts, lasts = np.searchsorted(time_ns, [start_ns + margin_ns, end_ns - margin_ns])
    for row, place in enumerate(places):
        energy_j = {part: float(each[row]) for part, each in energies_j.items() if np.isfinite(each[row])}
        seen.uses[place] = None
        if signals.TOTAL in energy_j:
            if firsts[row] < lasts[row]:
                seen.peaks_w[place] = watts[firsts[row] : lasts[row]].max()
            seen.uses[place] = GpuUse(
                energy_j=energy_j,
                activity_pct=None if np.isnan(activity_pct[row]) else float(activity_pct[row]),
                limited_s=None if limited_s is None else float(limited_s[row]),
            )
    return seen


def _energy_j(
    samples: pd.DataFrame, component: str, start_ns: _Times, end_ns: _Times, step_ns: int
) -> NDArray[np.float64]:
    """A component's energy over each span; NaN where too much of the span was not seen."""
    counter = cumulative_j(samples, component)
    if counter is None:
        return np.full(len(start_ns), np.nan)
    time_ns = counter[0]
    duration_ns = end_ns - start_ns
    within_ns = np.clip(end_ns, time_ns[0], time_ns[-1]) - np.clip(start_ns, time_ns[0], time_ns[-1])
    in_holes = time_ns, np.append(0.0, np.cumsum(np.diff(time_ns) * holes(time_ns)))
    # A counter runs on through a hole, but does not tell how much of it fell before a job's start or end.
    first_ns = time_ns[np.minimum(np.searchsorted(time_ns, start_ns), len(time_ns) - 1)]
    last_ns = time_ns[np.maximum(np.searchsorted(time_ns, end_ns, "right") - 1, 0)]
    inner_ns = np.maximum(rise_between(in_holes, first_ns, last_ns), 0)
    at_the_ends_ns = rise_between(in_holes, start_ns, end_ns) - inner_ns
    unseen_ns = np.maximum(at_the_ends_ns, within_ns - known_ns(samples, counter, start_ns, end_ns))
    allowed_ns = _MOST_UNSEEN * duration_ns
    # A history ends up to one reading before the moment that it was asked for.
    covered = (unseen_ns <= allowed_ns) & (duration_ns - within_ns <= np.maximum(allowed_ns, step_ns))
    covered &= 2 * within_ns >= duration_ns
    energy_j = rise_between(counter, start_ns, end_ns) * duration_ns / np.maximum(within_ns, 1)
    return np.where(covered, energy_j, np.nan)


def _mean(samples: pd.DataFrame, signal: str, start_ns: _Times, end_ns: _Times) -> NDArray[np.float64]:
    time_ns, values = series(samples, signal)
    first, last = np.searchsorted(time_ns, start_ns), np.searchsorted(time_ns, end_ns, "right")
    sums = np.append(0.0, np.cumsum(values))
    return np.where(last > first, (sums[last] - sums[first]) / np.maximum(last - first, 1), np.nan)


def _mark_low_power(gpus: Sequence[_Seen]) -> None:
    """A GPU's full power is its limit, or else its model's highest, if the history shows that model idle too."""
    for model in {each.gpu.model for each in gpus}:
        alike = [each for each in gpus if each.gpu.model == model]
        highest_w = max(each.highest_w for each in alike)
        seen_idle = min(each.lowest_w for each in alike) < _IDLE_PEAK_POWER * highest_w
        for gpu in alike:
            if not gpu.limit_w and not seen_idle:
                continue
            for place, peak_w in gpu.peaks_w.items():
                if use := gpu.uses[place]:
                    low = peak_w < _IDLE_PEAK_POWER * (gpu.limit_w or highest_w)
                    gpu.uses[place] = replace(use, low_power=bool(low))


def _overlapping(places: list[int], start_ns: _Times, end_ns: _Times) -> list[int]:
    """Those of a node's runs, which come in order of their start, that had it at the same time as another."""
    starts, ends = start_ns[places], end_ns[places]
    lasting = np.flatnonzero(ends - starts > _STAMP_NS)
    starts, ends = starts[lasting] + _STAMP_NS, ends[lasting]
    overlaps = np.zeros(len(lasting), bool)
    overlaps[1:] |= starts[1:] < np.maximum.accumulate(ends)[:-1]
    overlaps[:-1] |= starts[1:] < ends[:-1]
    return [places[each] for each in lasting[overlaps]]


def _filled(usage: JobUsage, place: int, nodes: Sequence[list[_Seen]], crowded: bool) -> JobUsage:
    """A run's row, with the figures of its GPUs if it can be told which they were."""
    gpus = [gpu for node in nodes for gpu in node]
    if not all(nodes) or len(gpus) < usage.gpus:
        return replace(usage, note=_GPUS_MISSING)
    usage = replace(usage, model=gpus[0].gpu.model)
    uses = [[use for gpu in node if (use := gpu.uses[place])] for node in nodes]
    if sum(map(len, uses)) < len(gpus):
        return replace(usage, note=_NOT_COVERED)
    if len(gpus) > usage.gpus or crowded:
        count, rest = divmod(usage.gpus, len(nodes))
        most_working = 0 if crowded else count
        told = all(len(node) > count and sum(not use.idle for use in node) <= most_working for node in uses)
        if rest or not told:
            return replace(usage, note=_OWNERS_UNKNOWN)
        uses = [sorted(node, key=lambda use: bool(use.idle))[:count] for node in uses]
        usage = estimated(usage, _OWNERS_INFERRED)
    if (usage.end_ns or 0) - (usage.start_ns or 0) < _FEWEST_READINGS * max(gpu.step_ns for gpu in gpus):
        usage = estimated(usage, _SHORT)
    return with_use(usage, [use for node in uses for use in node])
