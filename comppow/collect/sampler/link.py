"""A process's membership of a sampler: start it or join it, restart it if it is killed, and leave.

Members meet at an abstract Unix socket that is named after their key. Whoever binds it starts the sampler.
The kernel frees the name and closes connections when a process dies, so nothing can go stale.
"""

import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

import comppow
from comppow.collect.sampler.process import Message, peer_uid
from comppow.core.errors import ComppowError, DeviceError, InputError
from comppow.devices.factory import Node
from comppow.store.location import new_id
from comppow.store.spool.folders import Spool
from comppow.store.spool.writer import hold

DEFAULT_RATE_HZ = 100.0
MIN_RATE_HZ = 0.1
MAX_RATE_HZ = 1000.0
MAX_STARTS = 6
ANSWER_WITHIN_S = 60.0

_LOG = "sampler.log"
_PROGRAM = "import sys; sys.path.append({!r}); from comppow.collect.sampler.process import main; main()"


class SamplerError(DeviceError):
    """There can be no recording, through no fault of the job's, which should run all the same."""


def check_rate(rate_hz: float) -> None:
    """Refuse a sampling rate that is out of range."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"Cannot sample at {rate_hz:g} Hz. Give a rate from {MIN_RATE_HZ:g} Hz to 1 kHz, which is as "
            "often as any GPU updates its sensors."
        )


class SamplerLink:
    """Processes with the same `key` share a sampler and its spool. `create` is called only to start one.

    When the constructor returns, the first samples are in the spool.
    """

    def __init__(self, node: Node, create: Callable[[], tuple[Spool, int]], key: str | None = None) -> None:
        self.spool: Spool
        self.failure: str | None = None
        """Why the newest samples are not in the spool."""
        self.rescued: Spool | None = None
        """A copy of the spool with the samples that a full disk refused, made as the last member left."""
        self._gpus = [(device.spec, asdict(device.gpu)) for device in node.devices]
        self._create = create
        self._key = key or new_id()
        self._held: int | None = None
        self._connection: socket.socket | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = 0
        self._left = False
        self._lock = threading.Lock()
        _links.add(self)
        try:
            self._join()
        except BaseException as error:
            if self._starts:
                self.spool.remove()
            self.close()
            if isinstance(error, OSError):
                raise SamplerError(f"The sampler could not be started: {error}.") from error
            raise
        threading.Thread(target=self._supervise, name="comppow sampler", daemon=True).start()

    def sync(self) -> None:
        """Put a fresh sample, and all before it, in the spool."""
        with self._lock:
            if not self._left:
                self._ask("sync")

    def leave(self) -> bool:
        """Whether this was the last member, whose task it is to finish the spool."""
        with self._lock:
            if self._left:
                return False
            self._left = True
            reply = self._ask("leave")
            self._disconnect()
        if reply and reply["spool"] != str(self.spool.path):
            self.rescued = Spool(Path(reply["spool"]))
        last = bool(reply.get("last", True))
        if last and self._process:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
        return last

    def close(self) -> None:
        """Let go of the spool. If it is not finished by now, a later command recovers it."""
        self._left = True
        self._disconnect()
        if self._held is not None:
            os.close(self._held)
            self._held = None

    def _ask(self, action: str) -> Message:
        try:
            while (reply := self._exchange({"do": action})) is None:
                self._join()
        except (ComppowError, OSError) as error:
            self.failure = str(error)
            return {}
        self.failure = reply["failure"] and f"Samples could not be written: {reply['failure']}."
        return reply

    def _join(self) -> None:
        deadline_s = time.monotonic() + ANSWER_WITHIN_S
        while self._starts < MAX_STARTS and time.monotonic() < deadline_s:
            self._disconnect()
            reply = self._meet()
            if reply is None:
                time.sleep(0.01)
            elif reply["spool"] is None:
                self._key += repr(self._gpus if self._held is None else self.spool.id)
            else:
                if self._held is None:
                    self.spool = Spool(Path(reply["spool"]))
                    self._held = hold(self.spool.path)
                return
        raise SamplerError(f"The sampler would not keep running{self._last_words()}.")

    def _meet(self) -> Message | None:
        digest = sha256(self._key.encode(errors="backslashreplace")).hexdigest()
        address = f"\0comppow-{os.geteuid()}-{digest[:32]}"
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                listener.bind(address)
                listener.listen(socket.SOMAXCONN)
                first = True
            except OSError:
                first = False
            self._connection = socket.socket(socket.AF_UNIX)
            self._connection.settimeout(ANSWER_WITHIN_S)
            if self._connection.connect_ex(address):
                return None
            if peer_uid(self._connection) != os.geteuid():
                return {"spool": None}
            if first and self._held is None:
                self.spool, self._held = self._create()
            spool = None if self._held is None else str(self.spool.path)
            self._send({"do": "join", "gpus": self._gpus, "spool": spool})
            if first:
                self._start(listener)
        return self._receive()

    def _start(self, listener: socket.socket) -> None:
        self._starts += 1
        program = _PROGRAM.format(str(Path(comppow.__file__).parent.parent))
        arguments = [str(self.spool.path), str(self.spool.rate_hz), str(listener.fileno())]
        # Its own session keeps it from the terminal's signals, and from those sent to a rank's group.
        with open(self.spool.path / _LOG, "wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=self._process.wait, daemon=True).start()

    def _exchange(self, request: Message) -> Message | None:
        self._send(request)
        return self._receive()

    def _send(self, request: Message) -> None:
        if self._connection:
            with suppress(OSError):
                self._connection.sendall(json.dumps(request).encode() + b"\n", socket.MSG_NOSIGNAL)

    def _receive(self) -> Message | None:
        """None if the sampler has gone."""
        if self._connection is None:
            return None
        try:
            with self._connection.makefile("rb") as file:
                return dict(json.loads(file.readline()))
        except TimeoutError as error:
            self._disconnect()
            if self._process:
                self._process.kill()
            raise SamplerError(f"The sampler gave no answer for {ANSWER_WITHIN_S:g} s.") from error
        except (OSError, ValueError):
            return None

    def _supervise(self) -> None:
        while True:
            with self._lock:
                if self._left or (connection := self._connection) is None:
                    return
                hangup = select.poll()
                hangup.register(connection, select.POLLRDHUP)
            if hangup.poll(1000):
                with self._lock:
                    if not self._left and connection is self._connection and not self._ask("sync"):
                        return

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _last_words(self) -> str:
        with suppress(OSError, IndexError, AttributeError):
            return f" ({(self.spool.path / _LOG).read_text(errors='replace').splitlines()[-1]})"
        return ""

    def _forget(self) -> None:
        """A forked child, such as a data loader, is no member, and must not keep the sampler alive."""
        self._lock = threading.Lock()
        self.close()


_links: weakref.WeakSet[SamplerLink] = weakref.WeakSet()


def _forget_links() -> None:
    for link in _links:
        link._forget()


os.register_at_fork(after_in_child=_forget_links)
