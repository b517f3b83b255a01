"""Simulated GPUs with random hidden parameters, and the truth that analysis must recover from them."""

import dataclasses
import random
from array import array

import numpy as np

from comppow.core.measurement import Measurement
from comppow.core.setting import CAPS
from comppow.core.workload import parse_workload
from comppow.devices.factory import Node
from comppow.devices.interfaces import Burst
from comppow.devices.simulated.chip import COMPUTE_UNITS, Chip
from comppow.devices.simulated.device import SimulatedDevice, SimulatedNode
from comppow.devices.simulated.phases import Phase

SPREADS = {
    0.03: ["floor_v", "top_v", "matrix_efficiency"],
    0.08: ["cache_bytes_s", "hbm_bytes_s", "link_bytes_s", "peak_over_limit"],
    0.15: ["knee_mhz", "matrix_w", "iod_idle_w", "hbm_idle_w", "copy_bytes_s_per_cu", "ambient_c"],
    0.25: [
        "clock_tree_w",
        "copy_w",
        "leakage_w_per_v",
        "cache_j_per_byte",
        "hbm_j_per_byte",
        "link_j_per_byte",
    ],
    0.4: ["manager_gain", "thermal_s", "launch_s", "read_s", "fabric_trim"],
    0.6: ["burst_noise", "execution_noise", "power_noise", "outlier_share"],
}

TWO_PHASE = "py:rig:two_phase"
"""About 2 ms at the power limit: matrix work, then streaming from HBM."""
TWO_PHASE_LIGHT = "py:rig:two_phase_light"
"""The same shape, under the limit."""
KERNELS = {
    TWO_PHASE: [
        Phase(matrix_cycles=COMPUTE_UNITS * 1.45e6, cache_bytes=2e9, hbm_bytes=3e8),
        Phase(cache_bytes=2.4e9, hbm_bytes=2.4e9, wait_s=3e-4),
    ],
    TWO_PHASE_LIGHT: [
        Phase(matrix_cycles=COMPUTE_UNITS * 0.6e6, cache_bytes=5e8, wait_s=9e-4),
        Phase(cache_bytes=1.2e9, hbm_bytes=1.2e9, wait_s=5e-4),
    ],
}


def random_chip(seed, **fixed):
    rng = random.Random(f"chip {seed}")
    varied = {
        name: getattr(Chip, name) * rng.uniform(1 - spread, 1 + spread)
        for spread, names in SPREADS.items()
        for name in names
    }
    clocks = {"drift_ppm": rng.uniform(-50, 50), "event_offset_s": rng.uniform(-40e-6, 50e-6)}
    return Chip(**varied | clocks | fixed)


def simulated_device(seed=0, chip=None):
    return SimulatedDevice(seed=seed, chip=chip or random_chip(seed), kernels=KERNELS)


def node_of(device):
    return Node((device,), device.clock, device.open_runner, "simulated")


def unlike_chips(count, seed=0):
    """Changes to `Chip` for one node's GPUs. They need unlike voltages and run unlike hot, so at a limit their
    clocks differ by several percent."""
    rng = random.Random(f"node {seed}")
    chips = []
    for _ in range(count):
        volts = rng.uniform(0.96, 1.04)
        chips.append(
            {"floor_v": Chip.floor_v * volts, "top_v": Chip.top_v * volts}
            | {
                "leakage_w_per_v": Chip.leakage_w_per_v * rng.uniform(0.75, 1.25),
                "ambient_c": rng.uniform(27, 42),
            }
        )
    return chips


def simulated_node(count=8, seed=0, **changes):
    """A node of unlike chips on one virtual clock. Its runner ends each execution with a barrier."""
    chips = [Chip(**own | changes) for own in unlike_chips(count, seed)]
    node = SimulatedNode(chips, seed=seed, kernels=KERNELS)
    return Node(node.devices, node.clock, node.open_runner, "simulated")


class Truth:
    """Follows a device from now on. Its times are those that the device's runner reports."""

    def __init__(self, device):
        self._zero_ns = device.clock.at_ns(device.engine.chip.event_offset_s)
        self._steps = array("d")
        device.engine.on_step = lambda *step: self._steps.extend(step)

    def energy_j(self, component, start_ns, end_ns):
        steps = np.array(self._steps).reshape(-1, 4)
        joules = (
            steps[:, 1:].sum(1)
            if component == "total"
            else steps[:, 1 + ("xcd", "iod", "hbm").index(component)]
        )
        start, end = (
            np.interp((np.asarray(at, np.int64) - self._zero_ns) / 1e9, steps[:, 0], joules)
            for at in (start_ns, end_ns)
        )
        return end - start

    def power_w(self, component, start_ns, end_ns):
        return self.energy_j(component, start_ns, end_ns) / (
            (np.asarray(end_ns) - np.asarray(start_ns)) / 1e9
        )


def true_measurement(chip, workload, setting):
    """One steady iteration, free of noise, on a chip that has finished warming up."""
    calm = {"burst_noise": 0, "execution_noise": 0, "power_noise": 0, "outlier_share": 0, "thermal_s": 0.02}
    device = simulated_device(chip=dataclasses.replace(chip, **calm))
    for cap in CAPS:
        if getattr(setting, cap):
            device.open_control().set(cap, getattr(setting, cap))
    truth, runner, workload = Truth(device), device.open_runner(), parse_workload(workload)
    probe = runner.run(workload, [Burst(0.005, 1)], comm_cus=setting.comm_cus)
    count = 4 + int(0.15e9 / max(each.end_ns - each.start_ns for each in probe))
    executions = runner.run(workload, [Burst(0, 2 * count + 1)], comm_cus=setting.comm_cus)
    starts = {each.iteration: each.start_ns for each in executions}
    span = (starts[count], starts[2 * count])
    parts = {part: float(truth.energy_j(part, *span)) / count for part in ("xcd", "iod", "hbm")}
    return Measurement(
        (span[1] - span[0]) / 1e9 / count,
        sum(parts.values()),
        component_energy_j=parts,
        achieved_clock_mhz=device.engine.manager.clock_mhz,
    )
