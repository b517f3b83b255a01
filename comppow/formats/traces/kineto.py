"""The PyTorch profiler's JSON, for one rank or several merged. rocprof v1's and XLA's have its outline."""

import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.recording import GAP_GRAPH, RUNTIME_COPY, Recording, Track
from comppow.formats.notes import Notes
from comppow.formats.traces import torch_operators
from comppow.formats.traces.events import (
    DeviceProperties,
    Event,
    Header,
    Label,
    ids_of,
    read_events,
    times_of,
)
from comppow.formats.traces.launches import NONE, Launches
from comppow.formats.traces.tracks import (
    MAX_TIME_NS,
    Codes,
    Columns,
    integers,
    named,
    no_kernels,
    tracks_of,
    vendor_of,
)
from comppow.formats.traces.xla import XlaTrace

STEP = "ProfilerStep"

# `Runtime`, `Operator`, `Memcpy` and `Memset` are the categories of early versions.
_ROLES = {"kernel": "kernel", "": "bare"}
_ROLES |= dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), "copy")
_ROLES |= dict.fromkeys(("cuda_runtime", "cuda_driver", "runtime"), "call")
_ROLES |= dict.fromkeys(("cpu_op", "user_annotation", "operator"), "operator")
_KEYS = r'"(traceevents|deviceproperties|distributedinfo|basetimenanoseconds|ph)"\s*:|cuptiactivityprofiler'


def recognises(text: str) -> bool:
    return text.startswith(("{", "[")) and bool(re.search(_KEYS, text))


def read(notes: Notes) -> Recording:
    """One track for each GPU, and the profiler's steps as marks."""
    header, trace = Header(), _Trace(notes)
    for events in read_events(notes, header):
        trace.add(events)
    tracks = trace.tracks(header)
    if not tracks:
        raise no_kernels(notes, "Profile with ProfilerActivity.CUDA among the activities, on AMD GPUs too.")
    marks = trace.steps.marks(header, unnamed_rank=tracks[0].gpu.id)
    return Recording(tracks=tracks, marks=marks, warnings=notes.warnings)


def by_role(events: Sequence[Event]) -> dict[str, list[Event]]:
    """The events that are of use: spans by their categories' roles, and `metadata`."""
    found: dict[str, list[Event]] = {role: [] for role in (*_ROLES.values(), "metadata")}
    categories = set(map(attrgetter("cat"), events))
    roles = {category: _ROLES.get((category or "").strip().lower()) for category in categories}
    by_category = {category: found[role] for category, role in roles.items() if role}
    for event in events:
        if event.ph == "X":
            if event.cat in by_category:
                by_category[event.cat].append(event)
        elif event.ph == "M":
            found["metadata"].append(event)
    return found


class Steps:
    """The profiler's own step annotations, as the host saw them."""

    def __init__(self, notes: Notes) -> None:
        self._rows = Columns(notes)
        self._processes: Codes[Label] = Codes()

    def add(self, operators: Iterable[Event]) -> None:
        if steps := [event for event in operators if event.name.startswith(STEP)]:
            self._rows.add(rank=self._processes.of(event.pid for event in steps), **times_of(steps))

    def marks(self, header: Header, unnamed_rank: str = "0") -> pd.DataFrame | None:
        """A merged file's ranks are numbered in their order. One that gives no rank is told by its GPU."""
        if not self._rows.count:
            return None
        rows = self._rows.take()
        rows = rows[
            rows["start_ns"].between(0, rows["end_ns"]) & (rows["end_ns"] < MAX_TIME_NS - header.base_ns)
        ]
        if len(self._processes) == 1:
            rank = str(unnamed_rank if header.rank is None else header.rank)
            rows["rank"] = int(rank) if re.fullmatch("[0-9]{1,9}", rank) else 0
        rows[["start_ns", "end_ns"]] += header.base_ns
        rows.insert(0, "name", STEP)
        return rows.sort_values("start_ns", ignore_index=True)


class _Trace:
    def __init__(self, notes: Notes) -> None:
        self.steps = Steps(notes)
        self._notes = notes
        self._rows = Columns(notes)
        self._copies = Columns(notes)
        self._copiers: Codes[tuple[Label, Label]] = Codes()
        self._xla = XlaTrace(notes)
        self._launches = Launches(notes)
        self._names: Codes[str] = Codes()
        self._owners: Codes[tuple[Label, Label]] = Codes()

    def add(self, events: Sequence[Event]) -> None:
        found = by_role(events)
        self.steps.add(found["operator"])
        self._launches.add_operators(
            [each for each in found["operator"] if each.name in torch_operators.NAMES]
        )
        self._launches.add_calls([each for each in found["call"] if "Launch" in each.name])
        # ROCm's runtime copies with kernels of its own, which Kineto lists as copies only in some versions.
        self._add_copies(
            [*found["copy"], *(each for each in found["kernel"] if each.name.startswith(RUNTIME_COPY))]
        )
        kernels = [each for each in found["kernel"] if not each.name.startswith(RUNTIME_COPY)]
        if kernels:
            self._add_kernels(kernels)
        dispatches = [each for each in found["bare"] if b'"KernelName"' in bytes(each.args)]
        if dispatches:
            self._add_dispatches([each.arguments() for each in dispatches])
        if not self._rows.count:
            self._xla.add(found["bare"], found["metadata"])

    def tracks(self, header: Header) -> list[Track]:
        if not self._rows.count:
            return self._xla.tracks()
        kernels = self._rows.take()
        kernels["name"] = named(kernels["name"], self._names)
        graphs = self._launches.untraced_graphs(kernels)
        self._launches.label(kernels)
        copies = self._copies.take() if self._copies.count else None
        if copies is not None:
            copies["gpu"] = np.array([self._owners.get(each, NONE) for each in self._copiers])[copies["gpu"]]
        tracks = tracks_of(
            kernels, self._gpus(header), self._notes, header.base_ns, copies=copies, graphs=graphs
        )
        if any(track.kernels is not None and GAP_GRAPH in track.kernels for track in tracks):
            self._notes.warn(
                "it has graph launches whose kernels are missing, so what the GPU did then is unknown. "
                "Trace with graphs turned off (in vLLM, --enforce-eager), or with a later ROCm or CUDA."
            )
        return tracks

    def _gpus(self, header: Header) -> list[Gpu]:
        """Named by device. Where the ranks of a merged file share an index, by process."""
        owners = [(str(pid), str((pid or 0) if device is None else device)) for pid, device in self._owners]
        choices = ([device for _, device in owners], [pid for pid, _ in owners], [*map(":".join, owners)])
        ids = next((each for each in choices if len(set(each)) == len(owners)), choices[-1])
        # ROCm counts CPUs among its devices, so a kernel's index may be beyond those listed.
        alike = header.devices if len({each.name for each in header.devices}) == 1 else [DeviceProperties()]
        listed = {str(each.id): each for each in header.devices}
        return [
            Gpu(
                id=id_,
                host=header.host,
                model=own.name or None,
                vendor=vendor_of(own.name),
                compute_units=own.compute_units,
            )
            for id_, own in zip(ids, (listed.get(device, alike[0]) for _, device in owners), strict=True)
        ]

    def _add_copies(self, events: Sequence[Event]) -> None:
        if events:
            owners = ((event.pid, each.device) for event, each in zip(events, ids_of(events), strict=True))
            self._copies.add(gpu=self._copiers.of(owners), **times_of(events))

    def _add_kernels(self, events: Sequence[Event]) -> None:
        ids = ids_of(events)
        streams = [
            event.tid if each.stream is None else each.stream for event, each in zip(events, ids, strict=True)
        ]
        work = [self._launches.work_code(each) if "ccl" in each.name[:12] else NONE for each in events]
        self._rows.add(
            gpu=self._owners.of((event.pid, each.device) for event, each in zip(events, ids, strict=True)),
            name=self._names.of(event.name for event in events),
            **times_of(events),
            stream=integers(streams, 0).astype(np.int32),
            work=np.array(work, np.int32),
            correlation=self._launches.keys(ids, "correlation"),
            external=self._launches.keys(ids, "external"),
        )

    def _add_dispatches(self, dispatches: Sequence[dict[str, Any]]) -> None:
        """rocprof v1 keeps exact times among the `args`, as text."""

        def column(key: str) -> list[str]:
            return [str(each.get(key)) for each in dispatches]

        unknown = np.full(len(dispatches), NONE)
        self._rows.add(
            gpu=self._owners.of(
                (None, str(each.get("gpu-id", each.get("dev-id", 0)))) for each in dispatches
            ),
            name=self._names.of(str(each.get("KernelName")) for each in dispatches),
            start_ns=integers(column("BeginNs")),
            end_ns=integers(column("EndNs")),
            stream=integers(column("queue-id"), 0).astype(np.int32),
            work=unknown.astype(np.int32),
            correlation=unknown,
            external=unknown,
        )
