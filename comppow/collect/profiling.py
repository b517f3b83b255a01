"""FinGraV's procedure: time a workload, find when its power settles, then repeat it after random delays."""

import math
import random
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from comppow.analysis.stitching import stitch
from comppow.analysis.stitching.readings import Readings, read
from comppow.analysis.stitching.runs import WARM_UPS, earliest_steady, find_runs, settled_from
from comppow.collect.sampler.capture import Capture, capture
from comppow.core.errors import DeviceError
from comppow.core.profile import KernelProfile, Profile
from comppow.core.progress import Progress, quiet
from comppow.core.recording import Recording
from comppow.core.units import NS_PER_S, format_seconds
from comppow.core.workload import Gemm, Workload
from comppow.devices.factory import Node
from comppow.devices.interfaces import Burst, Execution, Runner

PRECISION = 0.005
"""Runs are added until half of the interval of total power is within this share of it."""

_RATE_HZ = 1000.0
_BUDGET_S, _BUDGET_UPDATES = 12.0, 600
_MAX_EXECUTIONS = 400_000
_MIN_RUNS = 8
_PILOT_RUNS = 3
_PILOT_S, _MAX_PILOT_S = 0.15, 3.0
_REST_S = 0.015
_BATCH_S = 2.0
_PERIOD_WAITS, _PERIOD_WAIT_S = 10, 0.1


@dataclass(frozen=True)
class Profiled:
    recording: Recording
    profile: Profile
    runs: int
    executions_per_run: int


@dataclass(frozen=True)
class _Pace:
    """How the workload and the sensor keep time. `cycle_s` is from one execution's start to the next."""

    cycle_s: float
    period_s: float

    @property
    def rest_s(self) -> float:
        """Long enough for the sensor to see the GPU at rest, and for the power manager to let go."""
        return max(_REST_S, 3 * self.period_s)

    def executions_in(self, time_s: float) -> int:
        return math.ceil(time_s / self.cycle_s)


def profile_runs(
    node: Node,
    workload: Workload,
    *,
    comm_cus: int | None = None,
    budget_s: float | None = None,
    progress: Progress = quiet,
) -> Profiled:
    """Profile the node's first GPU, in about `budget_s` of runs at most. Caps are the caller's to hold."""
    progress("Setting up the workload", None)
    with closing(node.open_runner()) as runner:
        timed = runner.run(workload, [Burst(0, 2 * WARM_UPS)], comm_cus=comm_cus)
        # A read costs about 150 us, so eight GPUs cannot all be read at the rate that the stitched one needs.
        with capture(replace(node, devices=node.devices[:1]), _RATE_HZ) as sampling:
            bench = _Bench(node, runner, sampling, workload, comm_cus)
            progress("Finding when power settles", None)
            pace = _Pace(_cycle_s(timed), bench.update_period_s())
            pace, length, warnings = _pilot(bench, pace)
            done = _repeat(bench, pace, length, budget_s, progress)
        warnings += [*getattr(runner, "warnings", ()), *done.profile.warnings]
    return replace(done, profile=replace(done.profile, warnings=tuple(warnings)))


class _Bench:
    """Runs bursts, and keeps them with their samples."""

    def __init__(
        self, node: Node, runner: Runner, sampling: Capture, workload: Workload, comm_cus: int | None
    ) -> None:
        self._node, self._runner, self._sampling = node, runner, sampling
        self._workload, self._comm_cus = workload, comm_cus
        self._rng = random.Random(0)
        self.forget()

    def forget(self) -> None:
        self.runs = 0
        self._since_ns = self._node.clock.now_ns()
        self._kernels: list[pd.DataFrame] = []

    def update_period_s(self) -> float:
        """As the sensor states it, which a slow one can only after a few updates. Else the pilot runs show it."""
        for waits in range(_PERIOD_WAITS):
            sensor = self._sampling.tracks(self._since_ns)[0].sensor
            if sensor and sensor.update_period_s:
                if waits:
                    # Until its counter is trusted the total is summed, and would pass for a quicker sensor's.
                    self._node.clock.sleep(3 * sensor.update_period_s)
                    self.forget()
                return sensor.update_period_s
            self._node.clock.sleep(_PERIOD_WAIT_S)
        self.forget()
        return 1 / _RATE_HZ

    def run(self, runs: int, length: int, pace: _Pace) -> None:
        # The random part lets the sensor's ticks fall all over the kernel.
        bursts = [Burst(pace.rest_s + self._rng.uniform(0, 2 * pace.period_s), length) for _ in range(runs)]
        if not self.runs:
            self._node.clock.sleep(2 * pace.rest_s)
        frame = pd.DataFrame(self._runner.run(self._workload, bursts, comm_cus=self._comm_cus))
        self._kernels.append(frame.assign(burst=frame["burst"] + self.runs))
        self.runs += runs

    def recording(self, pace: _Pace) -> Recording:
        self._node.clock.sleep(2 * pace.rest_s)
        kernels = pd.concat(self._kernels).sort_values("start_ns", kind="stable", ignore_index=True)
        flops = {str(each): float(each.flops) for each in self._workload.operators if isinstance(each, Gemm)}
        names = pd.Categorical(kernels["name"], pd.Index(self._kernels[0]["name"].unique()))
        kernels = kernels.assign(name=names, workload=names, flops=kernels["name"].map(flops))
        (track,) = self._sampling.tracks(self._since_ns)
        return Recording(tracks=[replace(track, kernels=kernels)])


def _cycle_s(executions: Sequence[Execution]) -> float:
    starts_ns = {each.iteration: each.start_ns for each in executions if each.burst == 0}
    return max(float(np.median(np.diff(list(starts_ns.values()))[WARM_UPS:])) / NS_PER_S, 1e-6)


def _pilot(bench: _Bench, pace: _Pace) -> tuple[_Pace, int, list[str]]:
    """Lengthen a few runs until power stops moving. Gives the true pace, and the executions that a run needs."""
    pilot_s = _PILOT_S
    while True:
        length = max(2 * WARM_UPS + 2, pace.executions_in(max(pilot_s, 24 * pace.period_s)))
        bench.run(_PILOT_RUNS if pace.cycle_s < _MAX_PILOT_S else 1, length, pace)
        kernels, readings, zero_ns = _observed(bench.recording(pace))
        bench.forget()
        runs = find_runs(kernels, zero_ns)
        cycle_s = float(np.median(np.diff(runs.start_s)))
        too_short = length * cycle_s < 12 * readings.period_s
        pace, settled = _Pace(cycle_s, readings.period_s), settled_from(runs, readings)
        pilot_s = 2 * max(pilot_s, length * cycle_s)
        moving = settled > 0.6 * length
        if not (moving or too_short) or pilot_s > 2 * max(_MAX_PILOT_S, 24 * pace.period_s):
            break
    if settled > earliest_steady(cycle_s, pace.period_s):
        settled = math.ceil(1.2 * settled)
    steady = max(2, settled // 2, pace.executions_in(10 * pace.period_s))
    warning = (
        f"Power was still moving {format_seconds(length * cycle_s)} into a run. The profile is of its end."
    )
    return pace, settled + steady, [warning] * moving


def _observed(recording: Recording) -> tuple[pd.DataFrame, Readings, int]:
    track = recording.tracks[0]
    assert track.kernels is not None
    zero_ns = int(track.kernels["start_ns"].iloc[0])
    sources = [] if track.samples is None else read(track.samples, zero_ns)
    if not sources:
        raise DeviceError(
            f"GPU {track.gpu.id} gave no power readings while it ran. `comppow doctor` says why."
        )
    return track.kernels, sources[0], zero_ns


def _repeat(bench: _Bench, pace: _Pace, length: int, budget_s: float | None, progress: Progress) -> Profiled:
    run_s = length * pace.cycle_s + pace.rest_s + pace.period_s
    budget_s = budget_s or max(_BUDGET_S, _BUDGET_UPDATES * pace.period_s)
    fewest = _MIN_RUNS if _MIN_RUNS * run_s < 4 * budget_s else 2
    most = max(fewest, min(int(budget_s / run_s), _MAX_EXECUTIONS // length))
    wanted = min(most, 400 if pace.cycle_s < 50e-6 else 200)
    while True:
        while bench.runs < wanted:
            progress(f"Run {bench.runs + 1} of {wanted}", bench.runs / wanted)
            bench.run(min(wanted - bench.runs, math.ceil(_BATCH_S / run_s)), length, pace)
        recording = bench.recording(pace)
        progress("Stitching", None)
        profile = stitch(recording)
        if wanted >= most or _is_enough(profile.kernels[0], pace):
            break
        wanted = min(most, 2 * wanted)
    return Profiled(recording, profile, bench.runs, length)


def _is_enough(kernel: KernelProfile, pace: _Pace) -> bool:
    """A reading for each 5 or 10 us of the kernel, as FinGraV asks, and a narrow interval."""
    if kernel.power_w is None or kernel.interval_w is None:
        return False
    spacing_s = max(5e-6 if kernel.duration_s < 50e-6 else 10e-6, pace.period_s / 100)
    component, (low_w, high_w) = next(iter(kernel.interval_w.items()))
    covered = kernel.executions * spacing_s >= pace.period_s
    return covered and high_w - low_w <= 2 * PRECISION * kernel.power_w[component]
