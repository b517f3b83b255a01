"""One rank, in the user's interpreter. It answers each line of JSON from the runner with one of its own."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from datetime import timedelta
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn

from comppow.core.errors import ComppowError, DeviceError
from comppow.core.workload import Collective, Copy, Gemm, Operator, parse_workload
from comppow.devices.pytorch.bursts import BurstTimer, Lane

if TYPE_CHECKING:
    from comppow.devices.pytorch.backend import Backend

COLLECTIVE_TIMEOUT = timedelta(minutes=10)


class Worker:
    """Runs one rank's workloads, and keeps the last one set up."""

    def __init__(self, options: dict[str, Any]) -> None:
        try:
            import torch.distributed
        except ImportError as error:
            raise DeviceError(
                f"{sys.executable} cannot import PyTorch ({error}). Name the interpreter that your jobs use "
                "with --python."
            ) from error
        self._dist = torch.distributed
        self._options = options
        self._backend = _open_backend(options)
        self._streams: dict[tuple[int, int | None], Any] = {}
        self._groups: list[Any] = []
        self._host_group: Any = None
        self._workload = ""
        self._timer: BurstTimer | None = None

    def run(self, workload: str, bursts: list[tuple[float, int]]) -> dict[str, Any]:
        """The reply to one request. Only rank 0 sends its executions."""
        if self._timer is None or workload != self._workload:
            self._timer = None  # Free the last workload's buffers first.
            self._timer, self._workload = self._set_up(workload), workload
        executions = self._timer.run(bursts)
        return {
            "executions": executions if self._options["rank"] == 0 else [],
            "starved": self._timer.starved,
            "graph_executions": self._timer.graph_executions,
        }

    def _set_up(self, workload: str) -> BurstTimer:
        from comppow.devices.pytorch.operators import prepare

        operators = parse_workload(workload).operators
        if self._options["ranks"] > 1 and self._host_group is None:
            self._meet()
        lanes = []
        for place, operator in enumerate(operators):
            launch = prepare(operator, self._backend.device, self._group(place, operator))
            lanes.append(Lane(self._stream(place, operator), launch, isinstance(operator, Gemm | Copy)))
        self._backend.synchronize()
        return BurstTimer(self._backend, lanes, self._barrier)

    def _meet(self) -> None:
        rank, ranks = self._options["rank"], self._options["ranks"]
        store = self._dist.FileStore(self._options["rendezvous"], ranks)
        self._dist.init_process_group(
            self._backend.collectives, store=store, rank=rank, world_size=ranks, timeout=COLLECTIVE_TIMEOUT
        )
        self._host_group = self._dist.new_group(backend="gloo", timeout=COLLECTIVE_TIMEOUT)
        # Collectives of one group take turns, so a second that is to run beside the first needs its own.
        self._groups = [None, self._dist.new_group(timeout=COLLECTIVE_TIMEOUT)]

    def _group(self, place: int, operator: Operator) -> Any:
        return self._groups[place] if isinstance(operator, Collective) else None

    def _stream(self, place: int, operator: Operator) -> Any:
        units = None if isinstance(operator, Collective) else self._options["compute_cus"]
        if (place, units) not in self._streams:
            self._streams[place, units] = self._backend.stream(units)
        return self._streams[place, units]

    def _barrier(self) -> None:
        """On the host, so that no kernel spins on a GPU while it waits."""
        if self._host_group is not None:
            self._dist.barrier(self._host_group)


def main() -> NoReturn:
    """Answer requests until the runner goes."""
    options = json.loads(sys.argv[1])
    requests: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_listen, args=(options["requests"], requests), daemon=True).start()
    worker = None
    with open(options["replies"], "w") as replies:
        while True:
            request = json.loads(requests.get())
            try:
                worker = worker or Worker(options)
                reply = worker.run(**request)
            except ComppowError as error:
                reply = {"error": str(error)}
            except (Exception, SystemExit) as error:
                reply = {"error": _describe(error, request["workload"])}
            print(json.dumps(reply), file=replies, flush=True)


def _listen(descriptor: int, requests: SimpleQueue[str]) -> None:
    """When the runner goes, however it goes, the GPU is released at once."""
    os.set_inheritable(descriptor, False)
    with open(descriptor) as lines:
        for line in lines:
            requests.put(line)
    os._exit(0)


def _open_backend(options: dict[str, Any]) -> Backend:
    if options["cpu"]:
        from comppow.devices.pytorch.cpu_backend import CpuBackend

        return CpuBackend()
    from comppow.devices.pytorch.gpu_backend import GpuBackend

    return GpuBackend(options["rank"], options["pci"])


def _describe(error: BaseException, workload: str) -> str:
    cause = " ".join(str(error).split())[:400]
    if "out of memory" in cause or "can't allocate memory" in cause:
        return f"{workload} does not fit in memory. Use smaller sizes, or free the GPU. ({cause})"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{workload} failed with {type(error).__name__}: {cause} ({place.filename}, line {place.lineno})."
