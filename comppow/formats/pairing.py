"""Matching the GPUs of a power log to the GPUs of a kernel trace: first their hosts, then the GPUs of each."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from comppow.core import signals
from comppow.core.gpu_labels import GpuNames
from comppow.core.host import short_name
from comppow.core.recording import Track
from comppow.core.text import named_hosts, shortened

_BUSY_SWING = 0.25
"""A GPU whose power stays within this share of its peak did no work that the log shows."""
_UUID = re.compile(r"(?:gpu-)?([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})", re.IGNORECASE)
_LONGEST_LIST = 400

Pairs = dict[int, int]
"""A place on the log's side, for a place on the trace's."""


class _Machine(NamedTuple):
    """The places of the tracks that may match each other."""

    host: str
    logs: Sequence[int]
    traces: Sequence[int]


def pair(logs: Sequence[Track], traces: Sequence[Track], warnings: list[str], *, named: bool) -> list[Track]:
    """Tracks that have both samples and kernels where a match was found. `named`: the trace numbers its GPUs."""
    if not logs or not traces:
        return [*logs, *traces]
    pairs: Pairs = {}
    doubts: dict[str, list[str]] = {}
    machines = _machines(logs, traces, warnings)
    for host, in_logs, in_traces in machines:
        found, doubt = _match([logs[at] for at in in_logs], [traces[at] for at in in_traces], named)
        pairs |= {in_traces[trace]: in_logs[log] for trace, log in found.items()}
        if doubt:
            doubts.setdefault(doubt, []).append(host)
    warnings += [
        f"On {named_hosts(hosts)}: {doubt}" if len(machines) > 1 else doubt for doubt, hosts in doubts.items()
    ]
    if alone := [track for at, track in enumerate(traces) if at not in pairs]:
        warnings.append(
            f"No GPU of the power log matches the kernels of GPU {_listed(alone, among=[*logs, *traces])}, "
            "so they have no energy. Check that the log covers them, and that both files name them alike."
        )
    tracks = list(logs)
    for at, trace in enumerate(traces):
        if at in pairs:
            log = logs[pairs[at]]
            known = {name: value for name, value in asdict(log.gpu).items() if value is not None}
            tracks[pairs[at]] = replace(log, gpu=replace(trace.gpu, **known), kernels=trace.kernels)
        else:
            taken = any((log.gpu.host, log.gpu.id) == (trace.gpu.host, trace.gpu.id) for log in logs)
            tracks.append(
                replace(trace, gpu=replace(trace.gpu, id=f"{trace.gpu.id} (trace)")) if taken else trace
            )
    return tracks


def _machines(logs: Sequence[Track], traces: Sequence[Track], warnings: list[str]) -> list[_Machine]:
    """One for each host that both sides name. Where there is none, any GPU may match any other."""
    everything = [_Machine("", range(len(logs)), range(len(traces)))]
    if not all(track.gpu.host for track in (*logs, *traces)):
        return everything
    logged, traced = _places_by_host(logs), _places_by_host(traces)
    same = {host: host for host in traced if host in logged}
    other_logged, other_traced = ([host for host in side if host not in same] for side in (logged, traced))
    respelled = _by_key(map(short_name, other_logged), map(short_name, other_traced))
    same |= {other_traced[trace]: other_logged[log] for trace, log in respelled.items()}
    if not same:
        warnings.append(
            f"The kernels are from {named_hosts(traced)} and the power from {named_hosts(logged)}. These are taken "
            "for other names of the same machines, as a container's are. If not, the kernels' energy is wrong."
        )
        return everything
    return [_Machine(log, logged[log], traced[trace]) for trace, log in same.items()]


def _places_by_host(tracks: Sequence[Track]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for at, track in enumerate(tracks):
        places.setdefault(track.gpu.host or "", []).append(at)
    return places


def _match(logs: Sequence[Track], traces: Sequence[Track], named: bool) -> tuple[Pairs, str | None]:
    """Pairs, and what is doubtful about them. An address or a UUID on every GPU leaves nothing to guess."""
    for identity in (_address, _uuid):
        pairs = _by_key(map(identity, logs), map(identity, traces))
        if pairs or all(map(identity, (*logs, *traces))):
            return pairs, None
    if len(logs) == len(traces) == 1:
        return {0: 0}, None
    return _by_number_or_work(logs, traces, named)


def _address(track: Track) -> str | None:
    return track.gpu.pci.lower() if track.gpu.pci else None


def _uuid(track: Track) -> str | None:
    match = _UUID.fullmatch(track.gpu.id)
    return match[1].lower() if match else None


def _by_number_or_work(
    logs: Sequence[Track], traces: Sequence[Track], named: bool
) -> tuple[Pairs, str | None]:
    pairs: Pairs = {}
    if named or len(traces) > 1:
        pairs = _by_key((track.gpu.id for track in logs), (track.gpu.id for track in traces))
    swings = [_swing(track) for track in logs]
    busy = [at for at, swing in enumerate(swings) if swing > _BUSY_SWING]
    # A job that sees only some GPUs numbers them from 0, while the log has the node's numbers.
    if len(pairs) == len(traces) and (len(busy) != len(traces) or set(busy) == set(pairs.values())):
        if traces[0].gpu.vendor == "amd" and traces[0].gpu.id != "0" and len(busy) > len(traces):
            return pairs, (
                "The trace's GPUs were matched to the log's by number. ROCm may count CPUs first in a trace, "
                "so check that the numbers mean the same GPUs."
            )
        return pairs, None
    if len(traces) == len(logs):
        chosen, how = list(range(len(logs))), "in order"
    elif len(traces) == len(busy):
        chosen, how = busy, "which did the work"
    elif len(traces) == 1 and not named:
        chosen, how = [busy[0] if busy else int(np.argmax(swings))], "the first that was busy"
    else:
        return pairs, None
    return dict(enumerate(chosen)), (
        f"The kernels{' of GPU ' + _listed(traces, among=traces) if named else ''} were matched to "
        f"the power log's GPU {_listed([logs[at] for at in chosen], among=logs)}, {how}. "
        + ("The two files name their GPUs differently." if named else "A `gpu` column would settle it.")
    )


def _by_key(logged: Iterable[Hashable], traced: Iterable[Hashable]) -> Pairs:
    """Pairs whose key is found once on each side."""
    logs, traces = _lone_places(list(logged)), _lone_places(list(traced))
    return {at: logs[key] for key, at in traces.items() if key in logs}


def _lone_places(keys: Sequence[Hashable]) -> dict[Hashable, int]:
    counts = Counter(keys)
    return {key: at for at, key in enumerate(keys) if key and counts[key] == 1}


def _listed(tracks: Sequence[Track], *, among: Sequence[Track]) -> str:
    """Their IDs, with their hosts where it takes those to tell them from the others."""
    names = GpuNames(track.gpu for track in among if track.gpu.host)
    return shortened(", ".join(names.label(track.gpu) for track in tracks), _LONGEST_LIST)


def _swing(track: Track) -> float:
    samples = track.samples
    if samples is None or signals.power(signals.TOTAL) not in samples:
        return 0.0
    power_w = samples[signals.power(signals.TOTAL)]
    peak_w = power_w.max()
    return float(1 - power_w.min() / peak_w) if peak_w > 0 else 0.0
