"""The sampler process. It writes one spool for as long as any member is connected to its socket.

Members (`sampler_link`) send lines of JSON, and each line gets one in return:

    {"do": "sync"}                                            {"spool": path, "failure": null}
    {"do": "join", "gpus": [[spec, identity]], "spool": ...}  the same, or {"spool": null} for a refusal
    {"do": "leave"}                                           the same, and "last"
"""

import gc
import json
import os
import selectors
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

from comppow.collect.sampler.channel import Channel
from comppow.collect.sampler.paced import PacedSensor
from comppow.collect.sampler.polling import DRAIN_EVERY_S, Poller
from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.gpu import Gpu
from comppow.devices.factory import VENDORS, find_devices
from comppow.devices.interfaces import Device, Sensor
from comppow.store.spool.layout import TrackState
from comppow.store.spool.writer import SpoolWriter

Message = dict[str, Any]


class Sampler:
    """Moves each GPU's readings from the polling thread to the spool."""

    def __init__(self, folder: Path, rate_hz: float) -> None:
        self._writer = SpoolWriter(folder)
        self._state = self._writer.state
        self._poller = Poller(rate_hz)
        if self._state.tracks:
            self._state.restarts += 1
            self._writer.warn("The sampler was killed and had to be restarted, so the samples have a gap.")
        self._poller.channels += [Channel(partial(_open_sensor, track.spec)) for track in self._state.tracks]

    def join(self, request: Message) -> Message:
        """Add a member's GPUs, unless they are out of this process's reach."""
        known = {track.gpu.pci or track.spec for track in self._state.tracks}
        wanted = [TrackState(spec, Gpu(**identity)) for spec, identity in request["gpus"]]
        new = [track for track in wanted if (track.gpu.pci or track.spec) not in known]
        if request["spool"] not in (None, str(self._writer.folder)) or (
            known and not all(map(_in_reach, new))
        ):
            return {"spool": None}
        self._state.tracks += new
        self._poller.channels += [Channel(partial(_open_sensor, track.spec)) for track in new]
        return self.sync()

    def sync(self) -> Message:
        """Put a reading from after this call on disk, for every GPU that answers."""
        self._poller.sample_now()
        self.flush()
        return {"spool": str(self._writer.folder), "failure": self._writer.failure}

    def finish(self) -> Message:
        """The last sync. Samples that the store's disk still refuses go to a temporary folder."""
        self.sync()
        self._poller.stop()
        if self._writer.failure:
            import shutil
            import tempfile

            with suppress(OSError):
                refuge = Path(tempfile.mkdtemp(prefix="comppow-"))
                try:
                    self._writer.move_to(refuge)
                except OSError:
                    shutil.rmtree(refuge)
        return {"spool": str(self._writer.folder), "failure": self._writer.failure, "last": True}

    def flush(self) -> None:
        """Write the batches that are ready, and what the sensors say of themselves."""
        self._poller.watch()
        for number, (track, channel) in enumerate(
            zip(self._state.tracks, self._poller.channels, strict=True)
        ):
            while channel.batches:
                time_ns, device_ns, values, scales = channel.batches.popleft()
                stamps = {} if device_ns is None else {signals.DEVICE_TIME: device_ns}
                self._writer.append(number, {signals.TIME: time_ns, **stamps, **values}, scales)
            track.sensor = channel.info or track.sensor
            track.notes = list(dict.fromkeys([*track.notes, *channel.notes.copy().values()]))
        self._writer.flush()


def serve(sampler: Sampler, listener: socket.socket) -> None:
    """Answer members until the last has left or died, and flush between times."""
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    members: set[socket.socket] = set()
    flush_s = time.monotonic() + DRAIN_EVERY_S
    while True:
        for key, _ in selector.select(max(flush_s - time.monotonic(), 0)):
            if key.data is None:
                connection, _ = listener.accept()
                if peer_uid(connection) == os.geteuid():
                    selector.register(connection, selectors.EVENT_READ, connection)
                else:
                    connection.close()
            elif not _answer(sampler, key.data, members):
                members.discard(key.data)
                selector.unregister(key.data)
                key.data.close()
                if not members:
                    return
        if time.monotonic() >= flush_s:
            sampler.flush()
            flush_s = time.monotonic() + DRAIN_EVERY_S


def peer_uid(connection: socket.socket) -> int:
    """The user at the other end of a Unix socket."""
    return int(struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1])


def main() -> NoReturn:
    """Serve the spool, rate and listening socket named on the command line."""
    # A scheduler signals all of a job's processes, and the job may go on to save its work. This
    # process ends when its members do.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(50_000)  # Readings come and go in thousands, and hold no cycles.
    folder, rate_hz, descriptor = sys.argv[1:]
    serve(Sampler(Path(folder), float(rate_hz)), socket.socket(fileno=int(descriptor)))
    os._exit(0)  # A thread may be stuck in a driver, and vendors' libraries would wait for it at exit.


def _answer(sampler: Sampler, connection: socket.socket, members: set[socket.socket]) -> bool:
    """Whether the connection stays."""
    try:
        with connection.makefile("rb") as file:
            request = json.loads(file.readline())
    except (OSError, ValueError):
        sampler.sync()
        return False
    if request["do"] == "join":
        reply = sampler.join(request)
        if reply["spool"]:
            members.add(connection)
    elif request["do"] == "leave" and members == {connection}:
        reply = sampler.finish()
    else:
        reply = sampler.sync() | {"last": False}
    try:
        connection.sendall(json.dumps(reply).encode() + b"\n")
    except OSError:
        return False
    return request["do"] != "leave" and connection in members


@cache
def _devices(vendor: str) -> dict[str, Device]:
    return {device.spec: device for device in find_devices(vendor)}


def _open_sensor(spec: str) -> Sensor:
    vendor = spec.partition(":")[0]
    if vendor not in VENDORS:
        return PacedSensor(spec)
    if spec not in _devices(vendor):
        raise DeviceError("It is no longer on this host.")
    return _devices(vendor)[spec].open_sensor()


def _in_reach(track: TrackState) -> bool:
    """NVML shows a process only the GPUs of its control group, numbered from 0. Sysfs shows them all."""
    if not track.spec.startswith("nvidia"):
        return True
    device = _devices("nvidia").get(track.spec)
    return device is not None and device.gpu.pci == track.gpu.pci
