"""A synchronous job on a simulated node of several chips, bare or steered, in virtual time."""

from collections import deque
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from comppow.allocate.balance import Ceiling
from comppow.collect.balancing import Balancing
from comppow.collect.job.counter import StepCounter
from comppow.collect.job.signal_relay import Relay
from comppow.collect.nodes.leader import Allocation
from comppow.collect.nodes.share import Share
from comppow.collect.sampler.capture import capture
from comppow.collect.sweep.gpus import LocalMeter
from comppow.collect.sweep.job.session import FinishedError, Session
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.core.workload import parse_workload
from comppow.devices.factory import Node
from comppow.devices.interfaces import Burst
from comppow.devices.simulated.chip import Chip
from comppow.devices.simulated.device import SimulatedNode
from comppow.store.spool.marks import Mark
from tests.rigs.simulated_loop import CALM

GEMM = "gemm:16384x106496x8192"
GEMMS, MIXED = [GEMM, GEMM], [GEMM, GEMM, "all-gather:8GB"]


class SynchronousJob:
    """The clock of a job: each sleep runs a step, with a barrier after each workload.

    `chips` has each GPU's changes to `Chip`. `written_w` has the GPUs' power caps after each single write.
    """

    def __init__(self, chips, workloads=GEMMS, *, seed=0, found_w=None):
        self.chips = [Chip(**{"thermal_s": 1.0} | own) for own in chips]
        simulated = SimulatedNode(self.chips, seed=seed)
        self.node = Node(simulated.devices, simulated.clock, simulated.open_runner, "simulated")
        self.workloads, self.runner, self.now_ns = workloads, simulated.open_runner(), simulated.clock.now_ns
        self.controls = [device.open_control() for device in simulated.devices]
        self.marks, self.steps, self.written_w = deque(), 0, []
        self.ended = lambda: False
        for control in self.controls:
            control.set("power_cap_w", found_w or 750)
            control.set = self._noting(control.set)

    def _noting(self, write):
        def noted(cap, value):
            write(cap, value)
            self.written_w.append([control.get("power_cap_w") for control in self.controls])

        return noted

    def sleep(self, duration_s):
        if self.ended():
            raise FinishedError("The job ended.")
        for each in self.workloads:
            self.runner.run(parse_workload(each), [Burst(0, 1)])
        self.steps += 1
        self.marks.append(Mark("step", self.now_ns(), None, None, None))

    def new_marks(self):
        return [self.marks.popleft() for _ in range(len(self.marks))]

    @contextmanager
    def rigged(self, block_s):
        """The job's nodes, a session and a bench, as `tune` has them."""
        nodes = Allocation(Share(self.node))
        with capture(self.node, 200) as samples:
            nodes.share.meter = LocalMeter(samples)
            session, counter = Session(nodes, self, Relay()), StepCounter(self, None, self.new_marks)
            yield nodes, session, StepBench(session, nodes, lambda *_: counter, Pacing(block_s))
        nodes.release()

    def balanced(self, ceiling_w, *, block_s=0.5, until=lambda balancing: balancing.settled_ns):
        with self.rigged(block_s) as (nodes, session, bench):
            ceiling = Ceiling(ceiling_w, list(nodes.power_ranges().values()))
            nodes.hold_power(ceiling.start_w)
            balancing = Balancing(session, bench, ceiling, nodes.hold_power)
            self.ended = lambda: until(balancing)
            balancing.run()
        return balancing

    def true_cost(self, caps_w, clock_mhz=2100):
        """A step's time and the node's energy for it, on the same chips when warm and without noise."""
        calm = [vars(replace(chip, **CALM | {"thermal_s": 0.05})) for chip in self.chips]
        job = SynchronousJob(calm, self.workloads)
        for control, watts in zip(job.controls, caps_w, strict=True):
            control.set("power_cap_w", watts)
            control.set("clock_mhz", clock_mhz)
        sensors, ends = [device.open_sensor() for device in job.node.devices], []
        for _ in range(12):
            job.sleep(0)
            ends.append(
                [
                    (job.now_ns() - job.marks[0].start_ns) / 1e9,
                    sum(each.read().signals["total_j"] for each in sensors),
                ]
            )
        return np.subtract(ends[-1], ends[-7]) / 6
