"""A training job in virtual time, as awkward as a real one, whose true cost under each cap is a table.

It prints a line for each step, and the real step counter, bench and experiment loop run on it.
"""

import math
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from comppow.analysis.pace import Load
from comppow.collect.job.counter import StepCounter
from comppow.collect.job.signal_relay import Relay
from comppow.collect.sweep.job.experiment import JobExperiment
from comppow.collect.sweep.job.session import DEFAULT, HaltError, LaunchError, Session
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.setting import Setting
from comppow.operations.advise.request import DEFAULT_WINDOW_S
from tests.rigs.public_sweeps import level

EPOCH_NS = 1_700_000_000 * 10**9
IDLE_W, DEFAULT_W, TOP_MHZ = 80.0, 350.0, 1410


@dataclass(frozen=True)
class Habits:
    step_s: float = 0.5
    noise: float = 0.02
    wander: float = 0.01
    """Of the pace, and as much again of the power, each forgetting itself in `wander_s`."""
    wander_s: float = 60.0
    loading_s: float = 20.0
    slow_start: float = 0.5
    """The first step is this much slower, which wears off over about five."""
    pause_every: int = 200
    pause_s: float = 10.0
    stall_share: float = 0.02
    """Of the steps wait for their input, for 0.2 to 3 times as long as a step."""


CALM = Habits(noise=0.001, wander=0, loading_s=1, pause_every=10**9, stall_share=0)


def curve(slowdown_at, power_at, clocks_mhz=range(600, TOP_MHZ + 1, 15)):
    """A truth from two functions of the clock's share of the top one."""
    top = max(clocks_mhz)
    return {
        Setting(clock_mhz=None if clock == top else clock): (
            1 + slowdown_at(clock / top),
            power_at(clock / top),
        )
        for clock in sorted(clocks_mhz, reverse=True)
    }


# A tenth of the time follows the clock down to a knee, and all of it below. Power falls with the clock.
KNEE = curve(lambda share: 0.1 * (1 / share - 1) + max(0.8 / share - 1, 0), lambda share: share**1.2)


def truth_of(table):
    """From a real clock set: time and power under each setting, over those at the top clock, which is the default."""
    top = max(table, key=level)
    return {
        Setting() if setting == top else setting: (
            each.time_s / table[top].time_s,
            each.power_w / table[top].power_w,
        )
        for setting, each in reversed(table.items())
    }


def effect(truth, setting):
    """The true slowdown and saving."""
    time, power = truth[setting]
    return time - 1, 1 - time * power


def best_saving(truth, budget):
    return max(saving for slowdown, saving in (effect(truth, each) for each in truth) if slowdown <= budget)


class VirtualJob:
    """The clock, the caps and the meter of one job. A cap reaches the reports a step late, as the host runs ahead."""

    def __init__(self, truth, habits=None, seed=0, reports_clock=False):
        self.truth, self.habits, self.rng = truth, habits or Habits(), np.random.default_rng(seed)
        self.setting = self.queued = Setting()
        self.on_line = lambda line: None
        self.zero_ns = self.now = EPOCH_NS + seed
        self.steps, self.wandered = 0, self.rng.normal(0, self.habits.wander, 2)
        self.reports_clock, self.capped_s = reports_clock, 0.0
        self.edges_ns, self.joules = [self.now], [0.0]
        self.spend(self.habits.loading_s, IDLE_W)
        self._begin_step()

    @property
    def elapsed_s(self):
        return (self.now - self.zero_ns) / 1e9

    def now_ns(self):
        return self.now

    def sleep(self, duration_s):
        self.capped_s += duration_s * (self.setting != Setting())
        end_ns = self.now + round(duration_s * 1e9)
        while self.edges_ns[-1] <= end_ns:
            self.now, self.steps = self.edges_ns[-1], self.steps + 1
            self.on_line(f"step {self.steps} loss 2.5")
            self._begin_step()
        self.now = end_ns

    def change(self, setting):
        self.setting = setting

    def loads(self, spans):
        first = max(bisect_left(self.edges_ns, spans[0][0]) - 1, 0)
        edges_ns, spans_ns = np.array(self.edges_ns[first:]) - self.zero_ns, np.array(spans) - self.zero_ns
        joules = np.diff(np.interp(spans_ns, edges_ns, self.joules[first:])).sum()
        clock_mhz = (self.setting.clock_mhz or TOP_MHZ) if self.reports_clock else None
        return [Load(power_w={"total": joules / np.diff(spans_ns).sum() * 1e9}, clock_mhz=clock_mhz)]

    def _begin_step(self):
        habits, rng = self.habits, self.rng
        (time, power), self.queued = self.truth[self.queued], self.setting
        kept = math.exp(-habits.step_s / habits.wander_s)
        self.wandered = kept * self.wandered + rng.normal(0, habits.wander * math.sqrt(1 - kept**2), 2)
        if self.steps and self.steps % habits.pause_every == 0:
            self.spend(habits.pause_s, 2 * IDLE_W)
        if rng.random() < habits.stall_share:
            self.spend(habits.step_s * rng.uniform(0.2, 3), IDLE_W)
        pace = (
            1 + self.wandered[0] + rng.normal(0, habits.noise) + habits.slow_start * math.exp(-self.steps / 5)
        )
        self.spend(habits.step_s * time * pace, DEFAULT_W * power * (1 + self.wandered[1]))

    def spend(self, duration_s, power_w):
        self.edges_ns.append(self.edges_ns[-1] + round(duration_s * 1e9))
        self.joules.append(self.joules[-1] + duration_s * power_w)


def rigged(job, max_time_s=600, block_s=DEFAULT_WINDOW_S):
    """A session and a bench on the job."""

    counter = StepCounter(job, None)
    job.on_line = counter.on_line
    session = Session(job, job, Relay(), max_time_s=max_time_s)
    return session, StepBench(session, job, lambda choice, like: counter, Pacing(block_s))


def experiment_on(job, goal=None, max_time_s=600, gpu=None, **options):
    """The finished experiment."""
    experiment = JobExperiment(*rigged(job, max_time_s), [gpu or Gpu(id="0")], **options)
    with suppress(HaltError, LaunchError):
        experiment.open(DEFAULT)
        experiment.test(goal or Goal(), list(job.truth))
    return experiment
