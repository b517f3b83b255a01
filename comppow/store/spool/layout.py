"""The layout of a spool: a recording in progress, in `<store>/.spool/<id>/`.

`header.json`  what is known at the start, written once
`state.json`   the tracks and warnings so far, replaced whole
`samples`      blocks: a line of `name:type` or `name:type*scale`, then each column's bytes
`index`        one `ENTRY` per block, written after it, so that a block is whole or unseen
`marks`        lines that the job appends
`heartbeat`    touched by the sampler, and locked by every process that uses the spool
"""

import json
import struct
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from comppow.core.gpu import Gpu, SensorInfo, gpu_order

SPOOL_VERSION = 1
SPOOLS = ".spool"
HEADER = "header.json"
STATE = "state.json"
SAMPLES = "samples"
INDEX = "index"
MARKS = "marks"
HEARTBEAT = "heartbeat"
TRACES = "traces"

ENTRY_FIELDS = {
    "offset": "q",
    "reach_ns": "q",  # The latest time in this block or any before it, so that the index can be bisected.
    "size": "I",
    "rows": "I",
    "crc": "I",  # CRC-32 of the block, started from `rows`.
    "track": "H",
    "restarts": "H",
}
ENTRY = struct.Struct("<" + "".join(ENTRY_FIELDS.values()))


@dataclass
class TrackState:
    """One GPU of a spool."""

    spec: str
    gpu: Gpu
    sensor: SensorInfo | None = None
    notes: list[str] = field(default_factory=list)
    """The sampler's own warnings about this GPU."""


@dataclass
class State:
    """The content of `state.json`."""

    tracks: list[TrackState] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    restarts: int = 0
    thinned: bool = False
    """Whether samples were dropped because they could not be written."""

    def order(self) -> list[int]:
        """The tracks' numbers by GPU index. They are numbered as ranks join."""
        return sorted(range(len(self.tracks)), key=lambda number: gpu_order(self.tracks[number].gpu))

    def all_warnings(self) -> tuple[str, ...]:
        """Its own and its tracks', where GPUs with the same trouble share a line."""
        troubled: dict[str, list[str]] = {}
        for track in map(self.tracks.__getitem__, self.order()):
            for note in dict.fromkeys([*(track.sensor.notes if track.sensor else ()), *track.notes]):
                troubled.setdefault(note, []).append(track.gpu.id)
        lines = (f"GPU{'s' * (len(ids) > 1)} {', '.join(ids)}: {note}" for note, ids in troubled.items())
        return (*self.warnings, *lines)

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def decode(cls, text: bytes) -> "State":
        fields = json.loads(text)
        tracks = [
            TrackState(each["spec"], Gpu(**each["gpu"]), _sensor(each["sensor"]), each["notes"])
            for each in fields.pop("tracks")
        ]
        return cls(tracks, **fields)


def read_state(folder: Path) -> State:
    """A spool's state, which is empty until the sampler first writes it."""
    try:
        return State.decode((folder / STATE).read_bytes())
    except FileNotFoundError:
        return State()


def _sensor(fields: dict[str, Any] | None) -> SensorInfo | None:
    if fields is None:
        return None
    return SensorInfo(notes=tuple(fields.pop("notes")), **fields)
