"""Running the loads whose power is known in kind, for `doctor --validate`."""

import math
import random
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import pandas as pd

from comppow.analysis.energy import mean_of
from comppow.collect.sampler.capture import Capture, capture
from comppow.control.lease import allowed_range, hold
from comppow.core import signals
from comppow.core.progress import Progress
from comppow.core.recording import Recording
from comppow.core.results.doctor import Load
from comppow.core.setting import Setting
from comppow.core.units import NS_PER_S
from comppow.core.workload import Copy, Gemm, Operator, Workload
from comppow.devices.factory import Node
from comppow.devices.interfaces import Burst, Runner

GEMM = Gemm(8192, 8192, 4096, "fp16")
"""Bound by arithmetic, and shorter than an MI300X's 1 ms tick. Every GPU since Volta has fp16 matrix units."""
COPY = Copy(10**9)
"""Far more than any cache holds."""
CACHED_COPY = Copy(10**8)
"""Both buffers fit in the 256 MB cache on an MI300's I/O dies."""

_RATE_HZ = 1000.0
# A load is judged by its second half, so its first outlasts a lag of 170 ms, or NVML's 1 s average.
_LOAD_S, _LOAD_UPDATES = 2.0, 30
_CACHED_COPY_S = 0.1
"""Only GPUs with a 1 ms counter have an IOD, and this is already thousands of launches."""
# A pulse outlasts the 50 ms dip after idle, and spans enough updates to have a steady part.
_PULSES, _PULSE_S, _PULSE_UPDATES = 12, 0.15, 15
_TIMING_EXECUTIONS = 40
_CAP_SHARE = 0.6
"""Of the clock that the GEMM achieved: low enough that an obeyed cap slows it beyond doubt."""


def run_loads(
    node: Node, period_s: float, *, cached: bool, capped: bool, progress: Progress
) -> tuple[Recording, float | None]:
    """Run each load on a node of one GPU, whose sensor updates about every `period_s`.

    Gives the recording, with a mark for each load, and the clock cap that was tried.
    """
    load_s = max(_LOAD_S, _LOAD_UPDATES * period_s)
    steady: dict[Load, tuple[Operator, float]] = {"gemm": (GEMM, load_s), "copy": (COPY, load_s)}
    if cached:
        steady["cached_copy"] = CACHED_COPY, _CACHED_COPY_S
    progress("Starting PyTorch", None)
    with closing(node.open_runner()) as runner:
        cycles_s = {operator: _cycle_s(runner, operator) for operator, _ in steady.values()}
        with capture(node, _RATE_HZ) as sampling:
            log = _Log(node, runner, cycles_s)
            progress("Idling", 0)
            log.idle(load_s)
            for number, (load, (operator, duration_s)) in enumerate(steady.items(), 1):
                progress(f"Running {operator}", number / 6)
                log.run(load, operator, [load_s / 4], duration_s)
            progress("Running pulses", 4 / 6)
            pulse_s, rng = max(_PULSE_S, _PULSE_UPDATES * period_s), random.Random(0)
            # Random rests let the sensor's updates fall all over the kernel.
            log.run("pulses", GEMM, [pulse_s * rng.uniform(0.4, 1) for _ in range(_PULSES)], pulse_s)
            node.clock.sleep(load_s / 4)
            cap_mhz, warnings = None, []
            if capped:
                progress("Trying a clock cap", 5 / 6)
                cap_mhz = _binding_cap_mhz(node, sampling, log.loads["gemm"])
                with hold(node.devices, Setting(clock_mhz=cap_mhz)) as lease:
                    log.run("capped", GEMM, [0], load_s)
                warnings += lease.notes
            (track,) = sampling.tracks()
        warnings += getattr(runner, "warnings", ())
    kernels = pd.concat(log.kernels, ignore_index=True).astype({"name": "category"})
    marks = pd.DataFrame(
        [(load, *span) for load, span in log.loads.items()], columns=["name", "start_ns", "end_ns"]
    )
    return Recording(tracks=[replace(track, kernels=kernels)], marks=marks, warnings=tuple(warnings)), cap_mhz


class _Log:
    """Runs loads, and keeps their times."""

    def __init__(self, node: Node, runner: Runner, cycles_s: Mapping[Operator, float]) -> None:
        self.loads: dict[Load, tuple[int, int]] = {}
        self.kernels: list[pd.DataFrame] = []
        self._clock, self._runner, self._cycles_s = node.clock, runner, cycles_s
        self._bursts = 0

    def idle(self, duration_s: float) -> None:
        start_ns = self._clock.now_ns()
        self._clock.sleep(duration_s)
        self.loads["idle"] = start_ns, self._clock.now_ns()

    def run(self, load: Load, operator: Operator, rests_s: Sequence[float], duration_s: float) -> None:
        """One burst of about `duration_s` after each rest."""
        count = math.ceil(duration_s / self._cycles_s[operator])
        executions = self._runner.run(Workload((operator,)), [Burst(rest_s, count) for rest_s in rests_s])
        self.loads[load] = executions[0].start_ns, executions[-1].end_ns
        kernels = pd.DataFrame(executions)
        self.kernels.append(kernels.assign(burst=kernels["burst"] + self._bursts))
        self._bursts += len(rests_s)


def _cycle_s(runner: Runner, operator: Operator) -> float:
    """From one execution's start to the next, a little low so that no load falls short for a slow start."""
    executions = runner.run(Workload((operator,)), [Burst(0, _TIMING_EXECUTIONS)])
    return max(float(pd.Series([each.start_ns for each in executions]).diff().quantile(0.1)) / NS_PER_S, 1e-6)


def _binding_cap_mhz(node: Node, sampling: Capture, gemm_ns: tuple[int, int]) -> float:
    allowed, samples = allowed_range(node.devices, "clock_mhz"), sampling.tracks()[0].samples
    achieved_mhz = None if samples is None else mean_of(samples, signals.CLOCK, *gemm_ns)
    return min(max(round(_CAP_SHARE * (achieved_mhz or allowed.high)), allowed.low), allowed.high)
