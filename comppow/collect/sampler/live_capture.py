"""Sampling real GPUs, in a process of its own, for a procedure that keeps no recording."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from comppow.collect.sampler.link import SamplerLink, check_rate
from comppow.core.errors import DeviceError, StoreError
from comppow.core.recording import Track
from comppow.devices.factory import Node
from comppow.store.item import Meta
from comppow.store.spool.folders import Spool, create_spool
from comppow.store.spool.reader import read_track


class LiveCapture:
    """A `Capture` that reads the sampler's spool."""

    def __init__(self, link: SamplerLink, node: Node) -> None:
        self._link = link
        self._specs = [device.spec for device in node.devices]

    def tracks(self, since_ns: int | None = None) -> Sequence[Track]:
        """One track per GPU, in the node's order, with the samples from `since_ns` up to this call."""
        self._link.sync()
        if self._link.failure:
            raise DeviceError(self._link.failure)
        spool = self._link.spool
        state = spool.state()
        numbers = {track.spec: number for number, track in enumerate(state.tracks)}
        tracks = []
        for spec in self._specs:
            track = read_track(spool.path, state, numbers[spec], since_ns)
            notes = state.tracks[numbers[spec]].notes
            sensor = track.sensor and replace(track.sensor, notes=(*track.sensor.notes, *notes))
            tracks.append(replace(track, sensor=sensor))
        return tracks


@contextmanager
def live_capture(node: Node, rate_hz: float) -> Iterator[LiveCapture]:
    """Sample a node's GPUs into a temporary spool until the block ends."""
    check_rate(rate_hz)
    with tempfile.TemporaryDirectory(prefix="comppow-") as folder:

        def create() -> tuple[Spool, int]:
            try:
                return create_spool(Path(folder), Meta(kind="recording"), rate_hz)
            except OSError as error:
                raise StoreError(
                    f"Cannot keep samples in {folder}: {error.strerror}. Set TMPDIR to another folder."
                ) from error

        with closing(SamplerLink(node, create)) as link:
            try:
                yield LiveCapture(link, node)
            finally:
                link.leave()
