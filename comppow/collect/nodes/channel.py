"""Files in the shared store by which a job's processes talk. Each appends to its own, and reads the others'.

It needs no locks, no network service and no agreement between clocks. A reader opens a file afresh each time,
which makes NFS fetch what another host has written.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from comppow.collect.nodes.launchers import Launch
from comppow.collect.nodes.messages import Beat, Hello, Message
from comppow.core.errors import StoreError
from comppow.core.units import NS_PER_S
from comppow.devices.interfaces import Clock
from comppow.store.draft import to_json
from comppow.store.location import new_id, shared_folder

POLL_S = 0.05
BEAT_S = 1.0
SILENCE_S = 15.0
"""After this long a process counts as lost. It leaves time to restore within 30 s of a failure."""
MEETING_S = 120.0
"""How long the nodes wait for each other. NFS can hide another node's new file for a minute."""

_FOLDER = ".nodes"
_BEATS_KEPT = 60
_LONGEST_LOOK_S = 3.0
"""A longer gap between two looks was our own, as when Slurm suspends the whole job, and is no one's silence."""
_DECODER: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


class Peer:
    """Another process, as its file shows it."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self.path = path
        self.id = path.name
        self.hello: Hello | None = None
        self.inbox: deque[Message] = deque()
        """What it has said, apart from its greeting and its beats."""
        self.alive = False
        """Whether its file has been seen to grow. One from an earlier launch never does."""
        self.silent_s = 0.0
        self._clock = clock
        self._looked_ns = clock.now_ns()
        self._offset = 0
        self._lags_ns: deque[int] = deque(maxlen=_BEATS_KEPT)

    @property
    def rank(self) -> int | None:
        """Its rank, if the launcher gave it one."""
        rank = self.id.split(".")[1]
        return int(rank) if rank.isdecimal() else None

    @property
    def offset_ns(self) -> int:
        """What to add to its times to get ours. The promptest of its recent beats shows that to a few ms."""
        return min(self._lags_ns, default=0)

    def read(self) -> None:
        """Take in what it has written since the last call."""
        text = b""
        with suppress(OSError), open(self.path, "rb") as file:
            file.seek(self._offset)
            text = file.read()
        now_ns = self._clock.now_ns()
        self.silent_s += min(max(now_ns - self._looked_ns, 0) / NS_PER_S, _LONGEST_LOOK_S)
        self._looked_ns = now_ns
        self.alive |= bool(text and self._offset)
        for line in text.split(b"\n")[:-1]:
            try:
                message = _DECODER.decode(line)
            except msgspec.DecodeError:
                return  # NFS can show a file's new length before its new content.
            self._offset += len(line) + 1
            self.silent_s = 0.0
            if isinstance(message, Beat):
                self._lags_ns.append(now_ns - message.sent_ns)
            elif isinstance(message, Hello):
                self.hello = message
            else:
                self.inbox.append(message)


class Channel:
    """This process's own file, and the way to the others of its launch."""

    def __init__(self, store_path: Path, launch: Launch, hello: Hello, clock: Clock) -> None:
        self.launch, self.clock = launch, clock
        self._prefix = sha256(launch.key.encode(errors="replace")).hexdigest()[:16]
        self.id = f"{self._prefix}.{launch.rank}.{new_id()}"
        self.path = store_path / _FOLDER / self.id
        self._peers: dict[str, Peer] = {}
        self._writing = threading.Lock()
        try:
            shared_folder(self.path.parent)
            self.path.touch(0o600)
            self._owner = self.path.stat().st_uid
        except OSError as error:
            raise StoreError(
                f"Cannot write to the store {store_path}, where the job's nodes meet: {error.strerror}."
            ) from error
        self.send(hello)
        self.beat()

    def send(self, message: Message) -> None:
        """Append a message. If that fails, the others take this process for lost."""
        with self._writing, suppress(OSError), open(self.path, "r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(to_json(message) + b"\n")

    def beat(self) -> None:
        """Give a sign of life. Call it every `BEAT_S`."""
        self.send(Beat(self.clock.now_ns()))

    def look_around(self, rank: int | None = None) -> list[Peer]:
        """The launch's other processes, or those of one rank, freshly read. Other users' files are passed over."""
        prefix = f"{self._prefix}." if rank is None else f"{self._prefix}.{rank}."
        with suppress(OSError):
            for path in self.path.parent.glob(f"{prefix}*"):
                if path.name not in self._peers and path != self.path and path.lstat().st_uid == self._owner:
                    self._peers[path.name] = Peer(path, self.clock)
        for peer in self._peers.values():
            peer.read()
        return list(self._peers.values())


def remove(path: Path) -> None:
    """Delete the file of a process that has nothing more to say."""
    with suppress(OSError):
        path.unlink()


@contextmanager
def each_beat(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` from another thread, every `BEAT_S`, during the block."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(BEAT_S):
            action()

    thread = threading.Thread(target=repeat, name="comppow nodes", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
