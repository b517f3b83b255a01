from dataclasses import replace

import numpy as np
import pytest

from comppow.collect.profiling import profile_runs
from comppow.core.gpu import SensorInfo
from comppow.core.setting import Setting
from comppow.core.workload import parse_workload
from comppow.devices.energy_meter import EnergyMeter
from comppow.devices.interfaces import Reading
from tests.rigs.profiling import COMPONENTS, trial
from tests.rigs.simulation import (
    TWO_PHASE,
    TWO_PHASE_LIGHT,
    node_of,
    random_chip,
    simulated_device,
    true_measurement,
)

GEMM = "gemm:8192x8192x10240"


@pytest.mark.parametrize(
    "workload",
    ["gemm:2560x2560x2560", "all-gather:11MB", GEMM, "gemm:16384x106496x8192", "all-gather:26.5GB"],
)
def test_energy_per_execution_is_within_1_percent_from_50_us_to_70_ms(workload):
    run = trial(workload, seed=11, budget_s=1.0)
    for component in COMPONENTS:
        low_w, high_w = run.kernel.interval_w[component]
        assert run.kernel.energy_j[component] == pytest.approx(run.true_j(component), rel=0.01)
        assert low_w <= run.true_w(component) <= high_w


@pytest.mark.parametrize("workload", [TWO_PHASE, TWO_PHASE_LIGHT])
def test_a_two_phase_shape_is_within_3_percent_of_peak(workload):
    run = trial(workload, seed=12)
    assert run.done.runs == 200
    assert run.kernel.resolution_s <= 200e-6
    assert max(run.shape_error(each, run.shape_w(each, 10)) for each in COMPONENTS) < 0.03


def test_the_steady_state_is_that_of_an_endless_run_and_not_the_overshoot():
    run = trial(GEMM, seed=13, budget_s=3.0)
    endless = true_measurement(random_chip(13), GEMM, Setting())
    assert run.kernel.energy_j["total"] == pytest.approx(endless.energy_j, rel=0.01)
    assert run.kernel.clock_mhz == pytest.approx(endless.achieved_clock_mhz, rel=0.02)
    assert run.kernel.sse_power_w["total"] > 1.05 * 750
    assert set(run.done.profile.bins["state"]) == set(run.done.profile.points["state"]) == {"ssp", "sse"}


@pytest.mark.parametrize("workload", ["gemm:4096x4096x4096", "all-gather:1GB"])
def test_the_slow_start_of_a_burst_after_idle_is_left_out(workload):
    endless = true_measurement(random_chip(5), workload, Setting())
    node = node_of(simulated_device(chip=random_chip(5, idle_dip=0.45)))
    (kernel,) = profile_runs(node, parse_workload(workload), budget_s=1.0).profile.kernels
    assert kernel.duration_s == pytest.approx(endless.time_s, rel=0.02)  # An endless run is also hotter.
    assert kernel.energy_j["total"] == pytest.approx(endless.energy_j, rel=0.01)


def test_only_the_stitched_gpu_is_read():
    device, peer = simulated_device(1), simulated_device(2)
    peer.open_sensor = lambda: pytest.fail("The second GPU was read.")
    done = profile_runs(
        replace(node_of(device), devices=(device, peer)), parse_workload("all-gather:1GB"), budget_s=0.3
    )
    assert [each.resolved for each in done.profile.kernels] == [True]


def test_disturbed_runs_are_left_out():
    calm = true_measurement(random_chip(3), "all-gather:1GB", Setting())
    node = node_of(simulated_device(chip=random_chip(3, outlier_share=0.35)))
    (kernel,) = profile_runs(node, parse_workload("all-gather:1GB"), budget_s=2.0).profile.kernels
    assert kernel.duration_s == pytest.approx(calm.time_s, rel=0.005)


def test_a_pair_is_one_execution_with_two_parts():
    kernel = trial(f"{GEMM}+all-gather:160MB", seed=14, budget_s=1.0).kernel
    assert [part.name for part in kernel.parts] == [GEMM, "all-gather:160MB"]
    assert kernel.parts[1].end_s < kernel.parts[0].end_s == pytest.approx(kernel.duration_s)
    assert (kernel.flops, kernel.bytes_origin) == (2 * 8192 * 8192 * 10240, "measured")


class SlowSensor:
    """The simulator's energy as NVML would give it: no stamp, no traffic, and a new value every 100 ms."""

    info = SensorInfo(source="slow", origin="simulated")

    def __init__(self, sensor, signal):
        self._sensor, self._signal = sensor, signal
        self._counts_j, self._tick = [], None

    def read(self):
        reading = self._sensor.read()
        if (tick := reading.device_ns // 100_000_000) != self._tick:
            self._tick = tick
            self._counts_j.append(reading.signals["total_j"])
        recent_j = self._counts_j[-11:]
        value = (
            recent_j[-1] if self._signal == "total_j" else np.ptp(recent_j) / max(len(recent_j) - 1, 1) * 10
        )
        return Reading(reading.time_ns, None, {self._signal: value})

    def close(self):
        self._sensor.close()


@pytest.mark.parametrize("signal", ["total_j", "total_w"])
def test_runs_are_long_enough_for_a_100_ms_sensor(signal):
    device = simulated_device(15)
    sensor = SlowSensor(device.open_sensor(), signal)
    device.open_sensor, device.gpu = lambda: sensor, replace(device.gpu, vendor="nvidia")
    device.clock.sleep(0.01)
    (kernel,) = profile_runs(node_of(device), parse_workload(GEMM), budget_s=10.0).profile.kernels
    assert kernel.energy_j["total"] == pytest.approx(
        true_measurement(random_chip(15), GEMM, Setting()).energy_j, rel=0.02
    )
    assert (kernel.memory_bytes, kernel.bytes_origin) == (2 * (2 * 8192 * 10240 + 8192**2), "theoretical")


class MeteredSensor(SlowSensor):
    """As a real card's: the total is summed from power at first, and the period is known only later."""

    def __init__(self, sensor):
        super().__init__(sensor, "total_j")
        self._meter = EnergyMeter()

    @property
    def info(self):
        return SensorInfo(source="slow", origin="simulated", update_period_s=self._meter.update_period_s)

    def read(self):
        time_ns, _, counted = super().read()
        power_w = self._sensor.read().signals["total_w"]
        return Reading(
            time_ns, None, {"total_j": self._meter.update(time_ns / 1e9, counted["total_j"], power_w)}
        )


def test_a_counters_first_moments_do_not_pass_for_a_quick_sensor():
    device = simulated_device(15)
    sensor = MeteredSensor(device.open_sensor())
    device.open_sensor, device.gpu = lambda: sensor, replace(device.gpu, vendor="nvidia")
    device.clock.sleep(0.01)
    done = profile_runs(node_of(device), parse_workload("all-gather:1GB"), budget_s=5.0)
    assert done.executions_per_run * done.profile.kernels[0].duration_s > 1
