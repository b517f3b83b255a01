"""Measuring one workload under one setting, on live GPUs."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from comppow.analysis.energy import mean_of
from comppow.collect.sampler.capture import Capture, capture
from comppow.collect.sweep.windows import TooFewReadingsError, Window, measurement_of, steady, windows_of
from comppow.control.lease import Lease, hold
from comppow.control.verification import passes_cap
from comppow.core.errors import DeviceError
from comppow.core.measurement import Measurement
from comppow.core.recording import Track
from comppow.core.setting import Setting
from comppow.core.signals import TEMPERATURE
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S
from comppow.core.workload import Workload
from comppow.devices.factory import Node
from comppow.devices.interfaces import Burst, Execution, Runner

REPEATS = 5

_RATE_HZ = 500.0
# A real clock change can take half a second, and the simulator's takes a millisecond.
_DURATION_S = {"simulated": 0.3}
_REAL_DURATION_S = 3.0
_WARM_UP_SHARE = 0.3
_LEAST_UPDATES = 8
"""Of the sensor, in one repeat."""
_UNKNOWN_PERIOD_S = 0.1
_MOST_EXECUTIONS = 100_000
_ATTEMPTS = 3
_STRETCHES = (1, 3, 9)
_PROBES = 4
_LEAD_IN, _LEAD_IN_S = 3, 0.05
_MOST_HEATS = 10
_SETTLED_C = 0.3


class Bench:
    """Runs workloads under the caps of one lease. `duration_s` is the time for one reading."""

    def __init__(self, node: Node, sampling: Capture, lease: Lease | None, duration_s: float) -> None:
        self._node, self._sampling, self._lease, self._duration_s = node, sampling, lease, duration_s
        self._runner: tuple[object, Runner] | None = None
        self._cycles_s: dict[tuple[Workload, object], float] = {}
        self._warm_up_s = duration_s * _WARM_UP_SHARE
        self._period_s = _UNKNOWN_PERIOD_S
        self._warnings: dict[str, None] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        own = getattr(self._runner[1], "warnings", ()) if self._runner else ()
        return tuple(dict.fromkeys([*self._warnings, *own, *(self._lease.notes if self._lease else ())]))

    def measure(self, workload: Workload, choice: Choice) -> Measurement:
        """One reading: a warm-up, then repeats back to back. Without a lease, caps are the caller's to hold."""
        if self._lease:
            self._lease.change(choice.setting)
        if (workload, choice.env) not in self._cycles_s:
            self._prepare(workload, choice)
        for attempt in range(_ATTEMPTS):
            windows, measured = self._read(workload, choice, self._warm_up_s * 3**attempt)
            cap_mhz, achieved_mhz = choice.setting.clock_mhz, windows[0].gauges.get("achieved_clock_mhz")
            late = bool(cap_mhz and achieved_mhz and passes_cap(achieved_mhz, cap_mhz))
            if steady(windows) and not late:
                # A device that was slow to settle once will be slow again.
                self._warm_up_s *= 3**attempt if self._warm_up_s < self._duration_s else 1
                break
        return measured

    def close(self) -> None:
        if self._runner:
            self._warnings |= dict.fromkeys(self.warnings)
            self._runner[1].close()
            self._runner = None

    def _prepare(self, workload: Workload, choice: Choice) -> None:
        """Time the workload, and bring the GPU to its working temperature."""
        starts_ns = sorted({each.start_ns for each in self._run(workload, choice, [Burst(0, _PROBES)])})
        cycle_s = max((starts_ns[-1] - starts_ns[1]) / (len(starts_ns) - 2) / NS_PER_S, 1e-7)
        self._cycles_s[workload, choice.env] = cycle_s
        tracks = self._heat(workload, choice, Burst(0, _executions(self._duration_s, cycle_s)))
        sensors = [track.sensor for track in tracks if track.sensor]
        self._period_s = max([1 / _RATE_HZ, *(each.update_period_s or _UNKNOWN_PERIOD_S for each in sensors)])
        self._warnings |= dict.fromkeys(note for each in sensors for note in each.notes)

    def _heat(self, workload: Workload, choice: Choice, burst: Burst) -> Sequence[Track]:
        """Run until the temperature stops rising: a cold chip leaks less, and so clocks higher at its limit."""
        before_c = -math.inf
        for _ in range(_MOST_HEATS):
            since_ns = self._node.clock.now_ns()
            self._run(workload, choice, [burst])
            tracks = self._sampling.tracks(since_ns)
            samples = tracks[0].samples
            now_c = (
                None
                if samples is None
                else mean_of(samples, TEMPERATURE, since_ns, self._node.clock.now_ns())
            )
            if now_c is None or now_c < before_c + _SETTLED_C:
                break
            before_c = now_c
        return tracks

    def _read(self, workload: Workload, choice: Choice, warm_up_s: float) -> tuple[list[Window], Measurement]:
        """A busy host can keep the sampler waiting for a whole short window, so longer ones are tried."""
        *shorter, longest = _STRETCHES
        for stretch in shorter:
            with suppress(TooFewReadingsError):
                return self._repeat(workload, choice, warm_up_s, stretch)
        return self._repeat(workload, choice, warm_up_s, longest)

    def _repeat(
        self, workload: Workload, choice: Choice, warm_up_s: float, stretch: int
    ) -> tuple[list[Window], Measurement]:
        cycle_s = self._cycles_s[workload, choice.env]
        window_s = max(self._duration_s * (1 - _WARM_UP_SHARE) / REPEATS, _LEAST_UPDATES * self._period_s)
        warm_up = Burst(0, _executions(max(warm_up_s, _LEAST_UPDATES * self._period_s), cycle_s))
        # After even a short pause the first executions are slow, so each repeat has a lead-in that is not counted.
        lead_in, count = (
            min(_LEAD_IN, _executions(_LEAD_IN_S, cycle_s)),
            _executions(window_s * stretch, cycle_s),
        )
        repeat = Burst(0, max(count, lead_in + math.ceil(count * 2 / 3)))
        since_ns = self._node.clock.now_ns()
        executions = self._run(workload, choice, [warm_up, *[repeat] * REPEATS])
        tracks = self._sampling.tracks(since_ns)
        windows = windows_of(
            [each for each in executions if each.burst and each.iteration >= lead_in], tracks, workload
        )
        return windows, measurement_of(windows, tracks[0])

    def _run(self, workload: Workload, choice: Choice, bursts: list[Burst]) -> list[Execution]:
        if self._runner and self._runner[0] != choice.env:
            self.close()
        with _environment(dict(choice.env)):
            self._runner = self._runner or (choice.env, self._node.open_runner())
            executions = self._runner[1].run(workload, bursts, comm_cus=choice.setting.comm_cus)
        if not executions:
            raise DeviceError(f"{workload} ran nothing on the GPU, so there is nothing to measure.")
        return executions


@contextmanager
def open_bench(node: Node, *, duration_s: float | None = None, leased: bool = True) -> Iterator[Bench]:
    """Sample the node until the block ends. Unless `leased` is false, also set its caps, and restore them."""
    duration_s = duration_s or _DURATION_S.get(node.origin, _REAL_DURATION_S)
    with (
        hold(node.devices, Setting()) as lease,
        capture(node, _RATE_HZ) as sampling,
        closing(Bench(node, sampling, lease if leased else None, duration_s)) as bench,
    ):
        yield bench


def _executions(time_s: float, cycle_s: float) -> int:
    return min(math.ceil(time_s / cycle_s), _MOST_EXECUTIONS)


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """A runner's processes inherit this process's environment."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
