"""Runs workloads on the simulated GPUs."""

import random
from collections.abc import Mapping, Sequence

from comppow.core.errors import DeviceError
from comppow.core.workload import Workload
from comppow.devices.interfaces import Burst, Execution
from comppow.devices.simulated.chip import COMPUTE_UNITS, DEFAULT_COMM_CUS
from comppow.devices.simulated.clock import SimulatedClock
from comppow.devices.simulated.engine import Engine, Stream
from comppow.devices.simulated.phases import Phase, phases_of

MAX_COMM_CUS = 128


class SimulatedRunner:
    """Every GPU runs the workload, and the next execution starts when the slowest has ended. Times are the first's."""

    def __init__(
        self,
        engines: Sequence[Engine],
        clock: SimulatedClock,
        rng: random.Random,
        kernels: Mapping[str, Sequence[Phase]],
    ) -> None:
        self._engines = engines
        self._engine = engines[0]
        self._clock = clock
        self._rng = rng
        self._kernels = kernels

    def run(
        self, workload: Workload, bursts: Sequence[Burst], *, comm_cus: int | None = None
    ) -> list[Execution]:
        if comm_cus and comm_cus > MAX_COMM_CUS:
            raise DeviceError(
                f"A collective can take up to {MAX_COMM_CUS} of the {COMPUTE_UNITS} CUs, not {comm_cus}."
            )
        for engine in self._engines:
            engine.comm_cus = comm_cus or DEFAULT_COMM_CUS
        operators = [
            (str(each), self._kernels.get(str(each)) or phases_of(each)) for each in workload.operators
        ]
        executions = []
        for number, burst in enumerate(bursts):
            self._clock.sleep(burst.delay_s)
            pace = self._burst_pace()
            for iteration in range(burst.executions):
                start_ns, ends_ns = self._execute([phases for _, phases in operators], pace, iteration)
                for (name, _), end_ns in zip(operators, ends_ns, strict=True):
                    executions.append(Execution(name, number, iteration, start_ns, end_ns))
        return executions

    def close(self) -> None:
        """There is nothing to release."""

    def _burst_pace(self) -> float:
        chip = self._engine.chip
        disturbed = self._rng.random() < chip.outlier_share
        return self._rng.uniform(1.1, 1.35) if disturbed else self._rng.gauss(1, chip.burst_noise)

    def _execute(
        self, operators: Sequence[Sequence[Phase]], pace: float, iteration: int
    ) -> tuple[int, list[int]]:
        engine, chip = self._engine, self._engine.chip
        self._clock.sleep(chip.launch_s)
        start_s = engine.now_s
        pace *= 1 + (0.04, 0.015, 0.004, 0.0)[min(iteration, 3)]  # The first executions find cold caches.
        for each in self._engines:
            each.start(
                [Stream(phases, pace * self._rng.gauss(1, chip.execution_noise)) for phases in operators]
            )
        streams = engine.streams
        self._clock.drain()
        times_s = [start_s, *(stream.end_s for stream in streams)]
        start_ns, *ends_ns = (self._clock.at_ns(time_s + chip.event_offset_s) for time_s in times_s)
        return start_ns, ends_ns
