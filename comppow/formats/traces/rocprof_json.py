"""rocprofv3's JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.formats.notes import Notes
from comppow.formats.traces.counters import one_row_each, with_traffic
from comppow.formats.traces.json_stream import JsonStream, open_json
from comppow.formats.traces.tracks import Codes, Columns, integers, named, no_kernels, tracks_of

ROOT = "rocprofiler-sdk-tool"
ADVICE = "Run rocprofv3 with --kernel-trace."


class _Handle(msgspec.Struct, gc=False, frozen=True):
    handle: int = 0


class Agent(msgspec.Struct):
    id: _Handle = _Handle()
    product_name: str | None = None
    cu_count: int | None = None
    domain: int = 0
    location_id: int = 0
    max_engine_clk_fcompute: int | None = None

    def gpu(self, id_: str, host: str | None) -> Gpu:
        place = self.location_id
        return Gpu(
            id=id_,
            host=host,
            # The low bits, a PCI function, number the partitions of one GPU.
            pci=f"{self.domain:04x}:{place >> 8:02x}:{place >> 3 & 31:02x}.{place & 7}" if place else None,
            vendor="amd",
            model=self.product_name or None,
            compute_units=self.cu_count or None,
            max_clock_mhz=self.max_engine_clk_fcompute or None,
        )


class _Symbol(msgspec.Struct, gc=False):
    kernel_id: int = 0
    formatted_kernel_name: str = ""
    kernel_name: str = ""


class _Info(msgspec.Struct, gc=False):
    agent_id: _Handle
    kernel_id: int
    dispatch_id: int = 0
    queue_id: _Handle = _Handle()


class _Dispatch(msgspec.Struct, gc=False):
    dispatch_info: _Info
    start_timestamp: int | None = None
    end_timestamp: int | None = None


class _Copy(msgspec.Struct, gc=False):
    src_agent_id: _Handle = _Handle()
    dst_agent_id: _Handle = _Handle()
    start_timestamp: int | None = None
    end_timestamp: int | None = None


class _Counter(msgspec.Struct):
    id: _Handle
    name: str


class _Reading(msgspec.Struct, gc=False):
    counter_id: _Handle
    value: float


class _Collection(msgspec.Struct, gc=False):
    dispatch_data: _Dispatch
    records: list[_Reading] = []


class _Node(msgspec.Struct, frozen=True):
    hostname: str | None = None


class _Metadata(msgspec.Struct):
    node: _Node = _Node()


@dataclass
class _Process:
    """What one process's records refer to by number."""

    host: str | None = None
    agents: dict[int, Agent] = field(default_factory=dict)
    symbols: dict[int, str] = field(default_factory=dict)
    counters: dict[int, str] = field(default_factory=dict)


def recognises(text: str) -> bool:
    return text.startswith("{") and f'"{ROOT}"' in text[:1000]


def read(notes: Notes) -> Recording:
    trace = _Trace(notes)
    with open_json(notes) as stream:
        for key in stream.members():
            if key != ROOT:
                stream.skip()
                continue
            for _ in stream.elements() if stream.peek() == b"[" else [None]:
                trace.read_process(stream)
    tracks = trace.tracks()
    if not tracks:
        raise no_kernels(notes, ADVICE)
    return Recording(tracks=tracks, warnings=notes.warnings)


class _Trace:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._dispatches = Columns(notes)
        self._readings = Columns(notes)
        self._copies = Columns(notes)
        self._processes: list[_Process] = []
        self._agents: Codes[tuple[int, int]] = Codes()
        self._symbols: Codes[tuple[int, int]] = Codes()
        self._counters: Codes[tuple[int, int]] = Codes()

    def read_process(self, stream: JsonStream) -> None:
        process = _Process()
        self._processes.append(process)
        for key in stream.members():
            if key == "metadata":
                process.host = (stream.value(_Metadata) or _Metadata()).node.hostname or None
            elif key == "agents":
                process.agents = {each.id.handle: each for batch in stream.batches(Agent) for each in batch}
            elif key == "counters":
                process.counters = {
                    each.id.handle: each.name for batch in stream.batches(_Counter) for each in batch
                }
            elif key == "kernel_symbols":
                for batch in stream.batches(_Symbol):
                    process.symbols |= {
                        each.kernel_id: each.formatted_kernel_name or each.kernel_name for each in batch
                    }
            elif key in ("buffer_records", "callback_records"):
                self._read_records(stream)
            else:
                stream.skip()

    def _kernels(self) -> pd.DataFrame | None:
        kernels = self._dispatches.take() if self._dispatches.count else None
        if self._readings.count:
            readings = self._readings.take()
            names = (self._processes[at].counters.get(handle, "") for at, handle in self._counters)
            readings["counter"] = named(readings["counter"], names)
            counted = one_row_each(readings, self._notes)
            kernels = counted if kernels is None else with_traffic(kernels, counted, ["gpu", "dispatch"])
        if kernels is None:
            return None
        symbols = (self._processes[at].symbols.get(id_) or f"kernel {id_}" for at, id_ in self._symbols)
        kernels["name"] = named(kernels["name"], symbols)
        return kernels.drop(columns="dispatch")

    def tracks(self) -> list[Track]:
        """Processes on one GPU share a track."""
        kernels = self._kernels()
        if kernels is None:
            return []
        gpus: Codes[Gpu] = Codes()
        codes = gpus.of(
            self._processes[at].agents.get(handle, Agent()).gpu(str(handle), self._processes[at].host)
            for at, handle in self._agents
        )
        kernels["gpu"] = codes[kernels["gpu"].to_numpy()]
        copies = self._copies.take() if self._copies.count else None
        if copies is not None:
            copies["gpu"] = codes[copies["gpu"].to_numpy()]
        return tracks_of(
            kernels, list(gpus), self._notes, copies=copies, with_counters=self._readings.count > 0
        )

    def _read_records(self, stream: JsonStream) -> None:
        for key in stream.members():
            if key == "kernel_dispatch":
                for batch in stream.batches(_Dispatch):
                    self._dispatches.add(**self._columns(batch))
            elif key == "memory_copy":
                for copies in stream.batches(_Copy):
                    self._add_copies(copies)
            elif key == "counter_collection":
                for collections in stream.batches(_Collection):
                    self._add_readings(collections)
            else:
                stream.skip()

    def _add_copies(self, copies: Sequence[_Copy]) -> None:
        """A copy keeps the agents at both of its ends busy."""
        at = len(self._processes) - 1
        for agents in ([each.src_agent_id for each in copies], [each.dst_agent_id for each in copies]):
            self._copies.add(
                gpu=self._agents.of((at, agent.handle) for agent in agents),
                start_ns=integers([each.start_timestamp for each in copies]),
                end_ns=integers([each.end_timestamp for each in copies]),
            )

    def _add_readings(self, collections: Sequence[_Collection]) -> None:
        sums: list[tuple[_Dispatch, int, float]] = []
        for collection in collections:
            totals: dict[int, float] = {}
            for reading in collection.records:  # One for each instance of a hardware block.
                totals[reading.counter_id.handle] = totals.get(reading.counter_id.handle, 0) + reading.value
            sums += [(collection.dispatch_data, *each) for each in totals.items()]
        self._readings.add(
            **self._columns([dispatch for dispatch, _, _ in sums]),
            counter=self._counters.of((len(self._processes) - 1, handle) for _, handle, _ in sums),
            value=np.array([value for _, _, value in sums]),
        )

    def _columns(self, batch: Sequence[_Dispatch]) -> dict[str, Any]:
        at, infos = len(self._processes) - 1, [each.dispatch_info for each in batch]
        return {
            "gpu": self._agents.of((at, info.agent_id.handle) for info in infos),
            "name": self._symbols.of((at, info.kernel_id) for info in infos),
            "start_ns": integers([each.start_timestamp for each in batch]),
            "end_ns": integers([each.end_timestamp for each in batch]),
            "stream": integers([info.queue_id.handle for info in infos], 0).astype(np.int32),
            "dispatch": integers([info.dispatch_id for info in infos]),
        }
