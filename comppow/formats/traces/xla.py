"""JAX's and TensorFlow's traces, which have Chrome's outline too, and tell kernels by their threads' names."""

import re
from collections.abc import Sequence

import numpy as np

from comppow.core.gpu import Gpu
from comppow.core.recording import Track
from comppow.formats.notes import Notes
from comppow.formats.traces.events import Event, Label, times_of
from comppow.formats.traces.tracks import Codes, Columns, named, tracks_of

_DEVICE = re.compile(r"(?:(\S{1,200}) )?/device:GPU:(\d{1,9})\b")
_STREAM = re.compile(r"Stream #(\d{1,9})")
"""A GPU's other threads, such as `XLA Ops` and `Steps`, repeat what its streams hold."""
_COPY = re.compile(r"Mem(cpy|set)|Memory|__amd_rocclr_")
_MOST_EVENTS = 1_000_000
"""XLA writes only the earliest of more events than this."""


class XlaTrace:
    """Gathers events that have no category, and the names of processes and threads, in any order."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._rows = Columns(notes)
        self._names: Codes[str] = Codes()
        self._threads: Codes[tuple[Label, Label]] = Codes()
        self._gpus: dict[Label, Gpu] = {}
        self._streams: dict[tuple[Label, Label], int] = {}

    def add(self, events: Sequence[Event], metadata: Sequence[Event]) -> None:
        """Take in one batch."""
        for each in metadata:
            title = str(each.arguments().get("name"))
            if each.name == "process_name" and (device := _DEVICE.match(title)):
                self._gpus[each.pid] = Gpu(id=device[2], host=device[1])
            elif each.name == "thread_name" and (stream := _STREAM.match(title)):
                self._streams[each.pid, each.tid] = int(stream[1])
        if events:
            self._rows.add(
                thread=self._threads.of((event.pid, event.tid) for event in events),
                name=self._names.of(event.name for event in events),
                **times_of(events),
            )

    def tracks(self) -> list[Track]:
        """One for each GPU with kernels. None if the trace is not XLA's."""
        if not (self._gpus and self._rows.count):
            return []
        if self._rows.count >= _MOST_EVENTS:
            self._notes.warn("it has a million events, where XLA stops writing, so its end may be missing.")
        gpus: Codes[Gpu] = Codes()
        owners = [
            gpus[self._gpus[pid]] if pid in self._gpus and (pid, tid) in self._streams else -1
            for pid, tid in self._threads
        ]
        rows = self._rows.take()
        thread = rows.pop("thread").to_numpy()
        rows["gpu"] = np.array(owners)[thread]
        rows["stream"] = np.array([self._streams.get(each, 0) for each in self._threads], np.int32)[thread]
        rows = rows[rows["gpu"] >= 0]
        moves = np.array([bool(_COPY.match(name)) for name in self._names])[rows["name"]]
        kernels = rows[~moves].reset_index(drop=True)
        kernels["name"] = named(kernels["name"], self._names).remove_unused_categories()
        return tracks_of(kernels, list(gpus), self._notes, copies=rows[moves])
