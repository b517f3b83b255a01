"""A loop of workloads on a simulated GPU, run bare, under the tuner or under stage clocks."""

from collections import deque
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from comppow.collect.job.counter import StepCounter
from comppow.collect.job.signal_relay import Relay
from comppow.collect.sampler.capture import capture
from comppow.collect.stage_clocks import StageClocks, Switch
from comppow.collect.sweep.candidates import candidates
from comppow.collect.sweep.gpus import LocalMeter
from comppow.collect.sweep.job.session import FinishedError, Session
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.collect.tuning import RATE_HZ, USUAL_BLOCK_S, Tuning
from comppow.control.lease import hold
from comppow.core.goal import Goal
from comppow.core.recording import Recording
from comppow.core.setting import Setting
from comppow.core.sweep import Point, Sweep
from comppow.core.workload import parse_workload
from comppow.devices.interfaces import Burst
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.store.spool.marks import Mark
from comppow.store.sweeps import put_sweep
from tests.rigs.simulation import Truth, node_of, simulated_device, true_measurement

GEMM, ALL_GATHER = "gemm:16384x106496x8192", "all-gather:26.5GB"
STAGED_LOOPS = {
    "A 40 ms GEMM, three all-gathers": [GEMM, *[ALL_GATHER] * 3],
    "A 40 ms GEMM, an all-gather": [GEMM, ALL_GATHER],
    "Twenty 2 ms GEMMs, an all-gather": [*["gemm:8192x8192x10240"] * 20, ALL_GATHER],
    "A 6 ms GEMM, an all-gather": ["gemm:16384x16384x8192", ALL_GATHER],
}
CALM = {"burst_noise": 0, "execution_noise": 0, "power_noise": 0, "outlier_share": 0, "thermal_s": 0.3}


class Loop:
    def __init__(self, chip, seed=0):
        self.device = simulated_device(seed, chip)
        self.node, self.truth, self.runner = (
            node_of(self.device),
            Truth(self.device),
            self.device.open_runner(),
        )
        self.executions = []

    def step(self, workloads, before=lambda name: None):
        """Workloads, and seconds of idling. Returns when it began."""
        start_ns = self.node.clock.now_ns()
        for each in workloads:
            if isinstance(each, str):
                before(each)
                self.executions += self.runner.run(parse_workload(each), [Burst(0, 1)])
            else:
                self.node.clock.sleep(each)
        return start_ns

    def cost(self, workloads, before=lambda name: None, *, warm=10, steps=5):
        """The true time and energy of one step."""
        starts_ns = [self.step(workloads, before) for _ in range(warm + steps + 1)]
        first, last = starts_ns[warm], starts_ns[-1]
        return np.array([(last - first) / 1e9, float(self.truth.energy_j("total", first, last))]) / steps

    def mark(self, name):
        return Mark(name, self.node.clock.now_ns(), None, None, None)


def static_cost(chip, workloads, clock_mhz):
    loop = Loop(replace(chip, **CALM, switch_s=0.001))
    with hold([loop.device], Setting(clock_mhz=clock_mhz)):
        return loop.cost(workloads)


def effect(cost, base):
    """The slowdown and the saving, as fractions."""
    return cost[0] / base[0] - 1, 1 - cost[1] / base[1]


def best_static_saving(chip, workloads, max_slowdown):
    """By bisection to the lowest cap within the budget, to 1 MHz, and a grid above it."""
    base, low, high = static_cost(chip, workloads, None), 500, 2100
    while high - low > 1:
        middle = (low + high) // 2
        fits = effect(static_cost(chip, workloads, middle), base)[0] <= max_slowdown
        low, high = (low, middle) if fits else (middle, high)
    return max(
        effect(static_cost(chip, workloads, clock), base)[1]
        for clock in range(high, high + 300, 60)
        if clock <= 2100
    )


class _Stepping:
    """A clock on which every sleep runs the loop's next step."""

    def __init__(self, loop, steps, lease, marks):
        self.loop, self.steps, self.lease, self.marking = loop, iter(steps), lease, marks
        self.now_ns, self.pending, self.caps = loop.node.clock.now_ns, deque(), []

    def sleep(self, duration_s):
        workloads = next(self.steps, None)
        if workloads is None:
            raise FinishedError("The job ended.")
        self.caps.append(self.lease.setting.clock_mhz)
        self.loop.step(workloads)
        if self.marking:
            self.pending.append(self.loop.mark("step"))

    def new_marks(self):
        return [self.pending.popleft() for _ in range(len(self.pending))]


def tuned(chip, steps, max_slowdown, *, seed=0, marks=False, until_settled=False):
    """Tune a job, given as one list of workloads per step. Returns the tuning, its bench, and each step's cap."""
    loop = Loop(chip, seed)
    with capture(loop.node, RATE_HZ) as samples, hold([loop.device], Setting()) as lease:
        wanted = takewhile(lambda _: not (until_settled and tuning.settled_ns), steps)
        clock = _Stepping(loop, wanted, lease, marks)
        session, counter = Session(lease, clock, Relay()), StepCounter(clock, samples, clock.new_marks)
        bench = StepBench(session, LocalMeter(samples), lambda *_: counter, Pacing(USUAL_BLOCK_S))
        caps = candidates([loop.device], ["clock_mhz"])
        tuning = Tuning(session, bench, loop.node.gpus, caps, Goal(max_slowdown=max_slowdown))
        tuning.run()
    return tuning, bench, clock.caps


def stored_sweep(store, chip, workloads, clocks_mhz=(None, 1900, 1700, 1400, 1250, 1150, 1050, 900)):
    settings = [Setting(clock_mhz=clock) for clock in clocks_mhz]
    points = [
        Point(workload=workload, setting=setting, measurement=true_measurement(chip, workload, setting))
        for workload in dict.fromkeys(workloads)
        for setting in settings
    ]
    return put_sweep(store, Sweep(points=tuple(points), origin="simulated"))


def stored_trace(store, chip, workloads):
    """Eight iterations at the default clock, with a mark before each workload."""
    loop, marks = Loop(replace(chip, **CALM)), []
    loop.cost(workloads, warm=4)
    loop.executions.clear()
    with capture(loop.node, 1000) as samples:
        loop.cost(workloads, lambda name: marks.append(loop.mark(name)), warm=2)
        (track,) = samples.tracks()
    kernels = pd.DataFrame(loop.executions).astype({"name": "category"})
    regions = pd.DataFrame(
        {"name": [mark.name for mark in marks], "start_ns": [mark.start_ns for mark in marks]}
    )
    regions["end_ns"] = regions["start_ns"].shift(-1, fill_value=loop.node.clock.now_ns())
    recording = Recording(tracks=[replace(track, kernels=kernels)], marks=regions)
    return save_recording(store, recording, Meta(kind="recording", origin="simulated"))


def staged_cost(chip, workloads, plan):
    """The loop under a stored plan, with a mark before each workload."""
    loop = Loop(replace(chip, **CALM))
    with hold([loop.device], Setting()) as lease:
        clocks = StageClocks([Switch(**each) for each in plan.details["switches"]], loop.node, lease)
        clocks.prepare()
        return loop.cost(workloads, lambda name: clocks.take([loop.mark(name)]))


def best_staged_savings(chip, workloads, budgets):
    """By brute force over a grid of GEMM caps and collective caps, read off where it crosses each budget."""
    loop = Loop(replace(chip, **CALM))
    control, base = loop.device.open_control(), loop.cost(workloads)

    def run(gemm_mhz, other_mhz):
        def before(name):
            control.set("clock_mhz", gemm_mhz if name.startswith("gemm") else other_mhz)

        return effect(loop.cost(workloads, before, warm=1, steps=2), base)

    best = np.zeros(len(budgets))
    for gemm_mhz in [2100, 1450, 1400, *range(1350, 975, -25)]:
        effects = []
        for other_mhz in (2100, 1400, 1250, 1150, 1100, 1050, 1000, 900, 800):
            effects.append(run(gemm_mhz, other_mhz))
            if effects[-1][0] > max(budgets):
                break
        slowdowns, savings = np.transpose(effects)
        best = np.maximum(best, np.interp(budgets, slowdowns, np.maximum.accumulate(savings), left=0))
    return best
