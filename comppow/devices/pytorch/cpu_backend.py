"""Threads in place of a GPU's streams, so that the runner can be exercised on PyTorch's CPU build."""

import threading
import time
from queue import Queue

from comppow.core.errors import DeviceError
from comppow.devices.pytorch.backend import Launch


class CpuEvent:
    """Stands for a timing `torch.cuda.Event`."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.time_ns = 0

    def query(self) -> bool:
        return self.reached.wait(0.001)

    def elapsed_time(self, end: "CpuEvent") -> float:
        return (end.time_ns - self.time_ns) / 1e6


class CpuStream:
    """A `Stream` that is a thread with a queue."""

    def __init__(self) -> None:
        self._queue: Queue[Launch] = Queue()
        self._error: BaseException | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def launch(self, work: Launch) -> None:
        self._queue.put(lambda: self._error or work())

    def record(self, event: CpuEvent) -> None:
        event.reached = reached = threading.Event()

        def stamp() -> None:
            event.time_ns = time.perf_counter_ns()
            reached.set()

        self._queue.put(stamp)

    def wait(self, event: CpuEvent) -> None:
        self._queue.put(event.reached.wait)

    def capture(self, work: Launch, count: int) -> None:
        return None

    def synchronize(self) -> None:
        self._queue.join()
        error, self._error = self._error, None
        if error:
            raise error

    def _run(self) -> None:
        while True:
            try:
                self._queue.get()()
            except BaseException as error:
                self._error = error
            self._queue.task_done()


class CpuBackend:
    """The `Backend` of the CPU."""

    device = "cpu"
    collectives = "gloo"

    def __init__(self) -> None:
        self._streams: list[CpuStream] = []

    def stream(self, compute_units: int | None = None) -> CpuStream:
        if compute_units is not None:
            raise DeviceError("A CU mask needs a GPU.")
        self._streams.append(CpuStream())
        return self._streams[-1]

    def event(self) -> CpuEvent:
        return CpuEvent()

    def synchronize(self) -> None:
        for stream in self._streams:
            stream.synchronize()
