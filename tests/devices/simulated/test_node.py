"""The habits of real cards and nodes that the rigs must have."""

import math
import time

import pytest

from comppow.control.lease import hold
from comppow.core.setting import Setting
from comppow.core.workload import parse_workload
from comppow.devices.factory import open_node
from comppow.devices.interfaces import Burst
from comppow.devices.simulated.chip import Chip
from tests.rigs import fake_amdsmi
from tests.rigs.simulation import simulated_device, simulated_node

GEMM = parse_workload("gemm:8192x8192x10240")


def test_spot_power_has_covered_63_percent_of_a_step_after_100_ms():
    device = simulated_device(chip=Chip())
    device.open_runner().run(GEMM, [Burst(0, 500)])
    sensor = device.open_sensor()
    device.clock.sleep(0.1)
    assert sensor.read().signals["total_w"] == pytest.approx(140 + 610 / math.e, rel=0.02)


def test_the_dip_after_idle_is_over_by_50_ms_and_comes_back_after_a_gap():
    device = simulated_device(chip=Chip(idle_dip=0.45, outlier_share=0))
    executions = device.open_runner().run(parse_workload("copy:1GB"), [Burst(0, 150), Burst(0.005, 150)])
    for burst in executions[:150], executions[150:]:
        times_ns = [each.end_ns - each.start_ns for each in burst]
        assert times_ns[15] / times_ns[-1] == pytest.approx(1.45, rel=0.02)
        assert times_ns[110] / times_ns[-1] == pytest.approx(1, rel=0.02)


def test_unlike_chips_wait_for_the_slowest_which_alone_gains_from_more_watts():
    node = simulated_node(4, outlier_share=0)
    runner = node.open_runner()

    def step_s(caps_w):
        with hold(node.devices, Setting()) as lease:
            lease.change_each([Setting(power_cap_w=watts) for watts in caps_w])
            executions = runner.run(parse_workload("gemm:16384x16384x16384"), [Burst(0, 20)])
        return (executions[-1].start_ns - executions[9].start_ns) / 10e9

    equal_s = step_s([650] * 4)
    gains = [1 - step_s([700 if n == lucky else 650 for n in range(4)]) / equal_s for lucky in range(4)]
    assert [gain > 0.007 for gain in gains].count(True) == 1


def test_a_barrier_holds_emulated_gpus_to_the_pace_of_the_slowest(emulate):
    node = emulate(2, period_s=0.005, chips=[{}, {"hbm_bytes_s": 2e12}])
    work = node.work("copy:40GB", gpus=(0, 1), barrier=True)
    work.wait(2)
    start_ns = time.time_ns()
    work.wait(14)
    span = start_ns, time.time_ns() - 10**7
    assert node.true_energy_j(0, "hbm", *span) == pytest.approx(node.true_energy_j(1, "hbm", *span), rel=0.15)


def test_a_deaf_gpu_reads_its_limit_back_and_runs_above_it(emulate, monkeypatch):
    node = emulate(1, period_s=0.005)
    fake_amdsmi.install(monkeypatch)
    node.fault(0, "deaf")
    (device,) = open_node("amd").devices
    device.open_control().set("clock_mhz", 900)
    work, sensor = node.work("copy:40GB"), device.open_sensor()
    work.wait(3)
    sensor.read()
    work.wait(work.done() + 2)
    assert (node.caps(0)[0], sensor.read().signals["clock_mhz"] > 1500) == (900, True)
    sensor.close()
