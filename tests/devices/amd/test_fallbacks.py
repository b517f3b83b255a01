"""GPUs without `pm_metrics`, and the faults that users of AMD's tools have reported."""

import sys
import threading
import time

import pytest

from comppow.core.errors import DeviceError
from comppow.devices.amd import smi
from tests.rigs import amd_tree, fake_amdsmi


@pytest.fixture
def gpu(gpu, monkeypatch):
    gpu.remove("pm_metrics")
    fake_amdsmi.install(monkeypatch)
    return gpu


def energy_j(readings):
    return readings[-1].signals["total_j"] - readings[0].signals["total_j"]


@pytest.mark.parametrize("rocm", ["6.0", "6.4", "10.1"])
@pytest.mark.parametrize("faults", [(), ("average-power-only",)])
def test_amdsmi_gives_total_power_whichever_field_holds_it(gpu, open_sensor, monkeypatch, rocm, faults):
    fake_amdsmi.install(monkeypatch, rocm)
    fake_amdsmi.set_faults(gpu.folder, *faults)
    sensor = open_sensor()
    readings = gpu.sample(sensor, 1)
    assert sensor.info.source == "amdsmi"
    assert energy_j(readings) == pytest.approx(500)
    assert [readings[-1].signals[name] for name in ("total_w", "clock_mhz", "compute_activity_pct")] == [
        500,
        132,
        0,
    ]


def test_a_library_too_old_for_the_table_is_named_with_the_version(gpu, open_sensor):
    fake_amdsmi.set_faults(gpu.folder, "too-old")
    sensor = open_sensor()
    assert sensor.read().signals["total_w"] == 500
    assert sensor.info.source == "hwmon power1_input"
    assert "too old" in sensor.info.notes[-1]
    assert "gpu_metrics 1.7" in sensor.info.notes[-1]


def test_a_library_that_fails_later_hands_over_to_hwmon(gpu, open_sensor):
    sensor = open_sensor()
    readings = gpu.sample(sensor, 0.5)
    gpu.remove("gpu_metrics")
    assert energy_j(readings + gpu.sample(sensor, 0.5)) == pytest.approx(500)
    assert sensor.info.source == "hwmon power1_input"


@pytest.mark.parametrize(
    ("scale", "reason"), [(0, "frozen"), (1 / 15, "implies 33 W"), (2, "implies 1000 W")]
)
def test_a_wrong_energy_counter_gives_way_to_power(gpu, open_sensor, scale, reason):
    gpu.gauges["socket_j"], gpu.gauge_rates["socket_j"] = 1e6, 500 * scale
    sensor = open_sensor()
    assert energy_j(gpu.sample(sensor, 3, 0.05)) == pytest.approx(1500)
    assert reason in sensor.info.notes[-1]


def test_implausible_power_is_never_reported(gpu, open_sensor):
    gpu.parts_w = (1, 0.5, 0.5)
    gpu.time.sleep(2)
    with pytest.raises(DeviceError, match="implausible 2 W"):
        open_sensor().read()


def test_hwmon_alone_gives_power_and_invents_no_counter(gpu, open_sensor, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", "/nonexistent")
    gpu.remove("gpu_metrics", "power1_input")
    for name, value in {
        "power1_average": 93_000_000,
        "freq1_input": 1_700_000_000,
        "temp2_input": 48_000,
    }.items():
        (gpu.hwmon / name).write_text(f"{value}\n")
    sensor = open_sensor()
    expected = {
        "total_w": 93,
        "clock_mhz": 1700,
        "temperature_c": 48,
        "power_limit_w": 750,
        "compute_activity_pct": 0,
    }
    assert sensor.read().signals == expected
    assert sensor.info.source == "hwmon power1_average"


@pytest.mark.parametrize(
    "error", ["KeyError('libamd_smi.so')", "AttributeError('undefined symbol: amdsmi_x')"]
)
def test_a_wrapper_without_its_library_is_silent_and_harmless(
    gpu, open_sensor, monkeypatch, tmp_path, capfd, error
):
    (tmp_path / "amdsmi.py").write_text(f"print('Unable to find libamd_smi.so')\nraise {error}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    sensor = open_sensor()
    assert sensor.read().signals["total_w"] == 500
    assert error.partition("(")[0] in sensor.info.notes[-1]
    assert capfd.readouterr().out == ""


def test_rocms_own_wrapper_is_preferred_and_leaves_the_jobs_alone(gpu, monkeypatch, tmp_path):
    (tmp_path / "amdsmi.py").write_text("raise AttributeError('undefined symbol')\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(smi.load().handles) == [amd_tree.pci_address(0)]
    assert "amdsmi" not in sys.modules


def test_a_library_that_lists_no_gpu_leaves_sensing_to_hwmon(gpu, open_sensor):
    smi.load().handles.clear()
    sensor = open_sensor()
    assert sensor.read().signals["total_w"] == 500
    assert "does not list this GPU" in sensor.info.notes[-1]


def test_calls_from_several_threads_never_overlap(gpu):
    library, inside, seen = smi.load(), [], []

    def unsafe():
        inside.append(1)
        time.sleep(0.005)
        seen.append(len(inside))
        inside.pop()

    library.module.amdsmi_unsafe = unsafe
    threads = [threading.Thread(target=library.call, args=["unsafe"]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [1, 1, 1, 1]
