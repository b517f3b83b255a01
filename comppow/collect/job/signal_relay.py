"""Getting each signal to a job exactly once.

The job shares our process group, so that it keeps the terminal. Ctrl-C and a scheduler therefore reach it
without us, while `kill PID` reaches only us; and a second interrupt makes many jobs abandon a checkpoint.
A witness, an idle shell in the same group, tells the two cases apart: only the first kind ends it.
"""

import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

_RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_WITNESS = "trap exit INT TERM HUP QUIT USR1 USR2; read _"
_SETTLE_S = 0.25
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Relay:
    def __init__(self) -> None:
        self.interrupted = False
        self._received: SimpleQueue[int | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._witness: subprocess.Popen[bytes] | None = None

    def handle(self, number: int, frame: object) -> None:
        self.interrupted |= number in STOPPING
        self._received.put(number)

    def connect(self, send: Callable[[int], None]) -> None:
        """Call once the job has started. Signals that came before are passed on too."""
        self._replace_witness()
        self._thread = threading.Thread(target=self._run, args=(send,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._received.put(None)
        if self._thread:
            self._thread.join()
        self._dismiss_witness()

    def _run(self, send: Callable[[int], None]) -> None:
        while (number := self._received.get()) is not None:
            if self._witnessed():
                self._replace_witness()
            else:
                send(number)

    def _witnessed(self) -> bool:
        with suppress(subprocess.TimeoutExpired):
            return self._witness is not None and self._witness.wait(_SETTLE_S) is not None
        return False

    def _replace_witness(self) -> None:
        self._dismiss_witness()
        with suppress(OSError):
            self._witness = subprocess.Popen(
                ["/bin/sh", "-c", _WITNESS],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def _dismiss_witness(self) -> None:
        witness, self._witness = self._witness, None
        if witness:
            witness.kill()
            witness.communicate()


@contextmanager
def relay_signals() -> Iterator[Relay]:
    """Take over the signals that would end this process. One that is ignored, as under nohup, stays so."""
    relay = Relay()
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in _RELAYED:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, relay.handle)
    try:
        yield relay
    finally:
        relay.close()
        for number, handler in previous.items():
            signal.signal(number, handler)
