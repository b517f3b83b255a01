"""What a rack draws without caps, from its jobs' recordings."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import msgspec

from comppow.analysis.energy import Series
from comppow.analysis.rack_load import job_power, peak_and_p99_w
from comppow.analysis.swings import range_cut_w, swing_of
from comppow.core.errors import InputError
from comppow.core.host import short_name
from comppow.core.rack import Job, Rack
from comppow.core.results.budget import BudgetPlan, LoadSwing, RackLoad
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.inputs.rack_file import RackFile, listed
from comppow.store.item import Item
from comppow.store.recordings import read_recording, track_entries
from comppow.store.store import Store

_FINE_ENOUGH_S = 2.0
"""Training steps last a few seconds, so slower sampling misses their peaks."""

_Place = tuple[str, str]
"""A host without its domain, and a GPU's index there."""
_Part = tuple[Item, tuple[int, ...]]
"""Some of a recording's tracks."""


class Load(NamedTuple):
    figures: RackLoad | None
    sources: list[Item]
    warnings: list[str]


def rack_load(store: Store, file: RackFile, plan: BudgetPlan) -> Load:
    """The rack's peak and headroom. GPUs without a recording count at their limit."""
    rack = file.rack
    unrecorded_w = sum(node.gpus * node.max_cap_w for node in rack.nodes)
    named = cache(lambda reference: store.get(reference, "recording"))
    places_in = cache(_places)
    gpus_by_part: dict[_Part, float] = defaultdict(float)
    swings, swing_of_job = [], cache(_swing)
    for job, entry, share in zip(rack.jobs, file.entries, plan.jobs, strict=True):
        items = {item.id: item for item in map(named, listed(entry.recording or []))}
        if items:
            parts = _parts(rack, job, {item: places_in(item) for item in items.values()})
            recorded = sum(len(tracks) for _, tracks in parts)
            for part in parts:
                gpus_by_part[part] += len(job.slots) * len(part[1]) / recorded
            unrecorded_w -= sum(rack.nodes[place].max_cap_w for place, _ in job.slots)
            if swing := swing_of_job(tuple(parts), len(job.slots), share.caps_w[1]):
                swings.append(msgspec.structs.replace(swing, job=job.name))
    if not gpus_by_part:
        return Load(None, [], [])
    peak_w, p99_w, together = peak_and_p99_w([_power(*each) for each in gpus_by_part.items()])
    sources = list(dict.fromkeys(item for item, _ in gpus_by_part))
    all_recorded = all(math.isclose(gpus, len(tracks)) for (_, tracks), gpus in gpus_by_part.items())
    if together and all_recorded and len(swings) > 1:
        swings += filter(None, [_swing(tuple(gpus_by_part), sum(gpus_by_part.values()), None)])
    fixed_w = rack.non_gpu_w + unrecorded_w
    figures = RackLoad(
        peak_w=peak_w + fixed_w,
        p99_w=p99_w + fixed_w,
        coincident=together,
        unrecorded_w=unrecorded_w,
        swings=tuple(swings),
    )
    apart = "The jobs were not recorded at the same time, so the peak is the sum of their peaks."
    return Load(
        at_budget(figures, rack, plan.budget_w),
        sources,
        [*([] if together else [apart]), *_coarseness(sources)],
    )


def at_budget(load: RackLoad, rack: Rack, budget_w: float) -> RackLoad:
    """The load, with the headroom that a budget leaves above its peak."""
    headroom_w = budget_w * (1 - rack.margin) - load.peak_w
    node_w = (load.peak_w - rack.other_w) / len(rack.nodes)
    more_nodes = max(0, math.floor(headroom_w / node_w)) if node_w > 0 else None
    return msgspec.structs.replace(load, headroom_w=headroom_w, more_nodes=more_nodes)


def _swing(parts: Sequence[_Part], gpus: float, cap_w: float | None) -> LoadSwing | None:
    def summed(cap_w: float) -> Series | None:
        return job_power(
            (read_recording(item).tracks[index] for item, own in parts for index in own), gpus, cap_w
        )

    power = summed(math.inf)
    swing = swing_of(power) if power else None
    if swing is None:
        return None
    capped = summed(cap_w) if cap_w else None
    return LoadSwing(
        job=None,
        range_w=swing.range_w,
        period_s=swing.period_s,
        ramp_w_per_s=swing.ramp_w_per_s,
        band_share_pct=swing.band_share_pct,
        step_s=swing.step_s,
        range_cut_w=range_cut_w(swing, capped) if capped else None,
    )


def _coarseness(sources: Sequence[Item]) -> list[str]:
    periods_s = (
        (track.end_ns - track.start_ns) / (track.samples - 1) / NS_PER_S
        for item in sources
        for track in track_entries(item)
        if track.samples > 1 and track.start_ns is not None and track.end_ns is not None
    )
    if (period_s := max(periods_s, default=0)) <= _FINE_ENOUGH_S:
        return []
    return [
        f"Samples are up to {format_seconds(period_s)} apart on average, so shorter peaks are not seen and the "
        "headroom may be less. `comppow record` on the nodes sees them."
    ]


def _places(item: Item) -> dict[_Place, list[int]]:
    places = defaultdict(list)
    for index, track in enumerate(track_entries(item)):
        if track.samples:
            places[short_name(track.gpu.host or ""), track.gpu.id].append(index)
    if not places:
        raise _powerless(item)
    return dict(places)


def _parts(rack: Rack, job: Job, recorded: dict[Item, dict[_Place, list[int]]]) -> list[_Part]:
    """The job's own GPUs where the recordings have any, as one of a whole cluster does. Else all of theirs."""
    own = {(short_name(rack.nodes[place].name), str(gpu)) for place, gpu in job.slots}
    chosen = {item: [each for each in own if each in places] for item, places in recorded.items()}
    if not any(chosen.values()):
        chosen = {item: list(places) for item, places in recorded.items()}
    _refuse_repeats(job, [place for places in chosen.values() for place in places if place[0]])
    return [
        (item, tuple(sorted(index for place in places for index in recorded[item][place])))
        for item, places in chosen.items()
        if places
    ]


def _refuse_repeats(job: Job, places: Sequence[_Place]) -> None:
    seen = set()
    for host, gpu in places:
        if (host, gpu) in seen:
            raise InputError(f"Job {job.name!r} has two recordings of GPU {gpu} of {host}. Name only one.")
        seen.add((host, gpu))


def _power(part: _Part, gpus: float) -> Series:
    item, indices = part
    tracks = read_recording(item).tracks
    if (power := job_power((tracks[index] for index in indices), gpus)) is None:
        raise _powerless(item)
    return power


def _powerless(item: Item) -> InputError:
    return InputError(f"Recording {item.id} has no power samples. Name one made from a power log.")
