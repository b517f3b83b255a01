import os
import re
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.errors import ControlError, DeviceError
from comppow.devices import caps
from comppow.devices.factory import open_node
from comppow.devices.nvidia import sensor as sensor_module
from comppow.devices.nvidia.counter_audit import CounterAudit
from comppow.devices.nvidia.discovery import find_devices
from comppow.operations.record.recorder import recording
from comppow.store.item import Meta
from tests.rigs import fake_nvml
from tests.rigs.fake_nvml import GPU_IS_LOST, NO_PERMISSION, NOT_SUPPORTED, gpu
from tests.rigs.waiting import until


@pytest.fixture
def install(monkeypatch, tmp_path):
    monkeypatch.setattr(caps, "_SETTLE_S", 0.02)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return lambda *gpus: fake_nvml.install(monkeypatch, tmp_path, *gpus)


@pytest.fixture
def sample(monkeypatch):
    """Read every 10 ms of made-up time, which the fake driver follows too."""

    class Time:
        now_s = time.time() + 1
        time = monotonic = staticmethod(lambda: Time.now_s)
        time_ns = staticmethod(lambda: round(Time.now_s * 1e9))

    def run(sensor, duration_s):
        readings = []
        for _ in range(round(duration_s * 100) + 1):
            readings.append(sensor.read().signals)
            Time.now_s += 0.01
        return readings

    monkeypatch.setattr(fake_nvml, "time", Time)
    monkeypatch.setattr(sensor_module, "time", Time)
    return run


def rise(readings, signal):
    return readings[-1][signal] - readings[0][signal]


def test_identity(install):
    install(gpu(), gpu())
    found = find_devices()[1].gpu
    assert (found.id, found.pci, found.vendor, found.model) == (
        "1",
        "0000:3b:00.0",
        "nvidia",
        "H100 80GB HBM3",
    )
    assert (found.driver, found.firmware, found.power_limit_w, found.max_clock_mhz) == (
        "570.86.15",
        "96.00.74.00.01",
        700,
        1980,
    )


def test_a_gpu_that_gives_no_handle_keeps_the_others_their_numbers(install):
    install(gpu(errors={"DeviceGetHandleByIndex": NO_PERMISSION}), gpu())
    assert [device.spec for device in find_devices()] == ["nvidia:1"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2,0", [0, 2]),
        ("", []),
        ("1,-1,0", [1]),
        ("GPU-2b5e", [1]),
        (fake_nvml.uuid(0), [0]),
        ("MIG-22c0ffee-0000", [2]),
    ],
)
def test_visibility(install, monkeypatch, value, expected):
    install(gpu(), gpu(), gpu(mig_slices=3))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert [index for index, device in enumerate(find_devices()) if device.visible] == expected


def test_unlike_gpus_are_all_sampled_unless_their_order_is_known(install, monkeypatch):
    install(gpu(name="NVIDIA T4"), gpu())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert [device.visible for device in find_devices()] == [True, True]
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert [device.visible for device in find_devices()] == [True, False]


def test_a_gpu_is_selected_by_uuid_and_a_mig_gpu_by_a_slice(install):
    install(gpu(), gpu(mig_slices=2))
    assert [device.select()["CUDA_VISIBLE_DEVICES"] for device in find_devices()] == [
        fake_nvml.uuid(0),
        "MIG-11c0ffee-0000",
    ]


def test_the_sensor_follows_the_counter_and_measures_its_period(install, sample):
    install(gpu(counter_w=420, reasons=0x4, since_s=fake_nvml.time.time() - 0.005))
    sensor = find_devices()[0].open_sensor()
    readings = sample(sensor, 2)
    assert rise(readings, "total_j") == pytest.approx(840)
    assert rise(readings, "limited_s") == pytest.approx(2, abs=0.06)
    assert rise(readings[7:9], "limited_s") == pytest.approx(0.01, rel=1e-3)
    gauges = {"total_w": 400, "hbm_w": 60, "clock_mhz": 1980, "memory_clock_mhz": 2619, "temperature_c": 61}
    gauges |= {
        "memory_temperature_c": 55,
        "power_limit_w": 700,
        "compute_activity_pct": 90,
        "memory_activity_pct": 35,
    }
    assert gauges.items() <= readings[-1].items()
    assert (sensor.info.update_period_s, sensor.info.notes) == (0.1, ())
    assert sensor.info.source.startswith("NVML energy counter, instant power (field 186)")


def test_a_window_shorter_than_the_counters_period_does_not_read_zero(install, sample):
    install(gpu(period_s=0.5, since_s=fake_nvml.time.time()))
    assert rise(sample(find_devices()[0].open_sensor(), 0.05), "total_j") == pytest.approx(20, rel=1e-3)


@pytest.mark.parametrize("changes", [{"memory_w": 0}, {"ignores_scope": True}])
def test_memory_power_is_never_invented(install, changes):
    install(gpu(**changes))
    assert "hbm_w" not in find_devices()[0].open_sensor().read().signals


def test_an_old_gpu_gives_power_alone_and_says_which(install):
    install(
        gpu(errors=dict.fromkeys(["DeviceGetFieldValues", "DeviceGetTotalEnergyConsumption"], NOT_SUPPORTED))
    )
    sensor = find_devices()[0].open_sensor()
    signals = sensor.read().signals
    assert (signals["total_w"], "total_j" in signals, sensor.info.source) == (400, False, "NVML power usage")
    assert len(sensor.info.notes) == 2


def test_thermal_throttling_is_told_and_not_counted_as_the_power_limit(install, sample):
    install(gpu(reasons=0x20))
    sensor = find_devices()[0].open_sensor()
    readings = sample(sensor, 0.2)
    assert (rise(readings, "limited_s"), rise(readings, "thermal_limited_s")) == (
        0,
        pytest.approx(0.2, rel=1e-3),
    )
    assert "too hot" in sensor.info.notes[0]


@pytest.mark.parametrize("gone", ["DeviceGetTemperature", "DeviceGetTemperatureV"])
def test_either_temperature_call_is_enough(install, gone):
    install(gpu(errors={gone: 13}))
    assert find_devices()[0].open_sensor().read().signals["temperature_c"] == 61


def test_a_light_load_is_not_at_the_power_limit_whatever_the_driver_says(install, sample):
    install(gpu(power_w=80, reasons=0x4))
    assert rise(sample(find_devices()[0].open_sensor(), 0.2), "limited_s") == 0


@pytest.mark.parametrize(("counter_w", "kept"), [(384, True), (330, False)])
def test_a_counter_that_loses_energy_within_the_range_of_power_is_given_up(install, sample, counter_w, kept):
    install(gpu(counter_w=counter_w, instant_w=350))
    sensor = find_devices()[0].open_sensor()
    last = sample(sensor, 16)[-1]
    assert (last["total_w"], "total_j" in last, "counter" in sensor.info.source) == (350, kept, kept)
    assert [bool(re.search("fell 1[78]% short", note)) for note in sensor.info.notes] == [True] * (not kept)


@given(st.lists(st.tuples(st.integers(1, 40), st.sampled_from([70, 300, 700])), min_size=1, max_size=12))
def test_a_true_counter_passes_its_audit_under_any_load_however_late_the_average(phases):
    """Steps are 50 ms. Both figures change every 100 ms, and the average is that of the last second."""
    watts = [phases[-1][1]] * 20 + [power_w for steps, power_w in phases for _ in range(steps)]
    audit = CounterAudit()
    for now in range(20, len(watts)):
        seen = now - now % 2
        assert audit.shortfall(now / 20, sum(watts[:seen]) / 20, sum(watts[seen - 20 : seen]) / 20) is None


def test_the_odd_refusal_of_the_counter_costs_no_sample_and_no_warning(install, sample):
    library = install(gpu(since_s=fake_nvml.time.time() - 0.005))
    sensor = find_devices()[0].open_sensor()
    readings = sample(sensor, 0.5)
    library.change(0, errors={"DeviceGetTotalEnergyConsumption": NOT_SUPPORTED})
    readings += sample(sensor, 0.2)
    library.change(0, errors={})
    readings += sample(sensor, 0.28)
    assert (rise(readings, "total_j"), sensor.info.notes) == (pytest.approx(400), ())


def test_a_recording_drops_all_of_a_counter_that_proved_wrong(monkeypatch, tmp_path, store):
    fake_nvml.install(monkeypatch, tmp_path, gpu(counter_w=100))
    with recording(store, open_node(), Meta(kind="recording")) as run:
        until(lambda: "counter" not in run.tracks()[0].sensor.source)
    assert run.item.details["gpus"][0]["mean_power_w"] == pytest.approx(400)


def test_a_lost_gpu_is_an_error(install):
    library = install()
    sensor = find_devices()[0].open_sensor()
    library.change(0, errors={"*": GPU_IS_LOST})
    with pytest.raises(DeviceError, match=r"GPU 0 .* fallen off the bus"):
        sensor.read()


def test_a_clock_cap_is_a_ceiling_on_a_supported_step(install):
    library = install()
    control = find_devices()[0].open_control()
    saved = control.save("clock_mhz")
    control.set("clock_mhz", 1400)
    assert (saved, library.load()[0]["lock"]) == ({"value": None}, [345, 1395])
    control.restore("clock_mhz", {"value": 1710})
    assert library.load()[0]["lock"] == [345, 1710]
    find_devices()[0].open_control().restore("clock_mhz", saved)
    assert library.load()[0]["lock"] is None


@pytest.mark.parametrize(
    ("cap", "value", "words"),
    [("power_cap_w", 500, "power cap to 500 W"), ("clock_mhz", 1400, "clock cap to 1400 MHz")],
)
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ignores": True}, "reported success but"),
        ({"virtualization": 2}, "virtual GPU"),
        (
            {
                "errors": dict.fromkeys(
                    [
                        "DeviceSetPowerManagementLimit",
                        "DeviceSetGpuLockedClocks",
                        "DeviceResetGpuLockedClocks",
                    ],
                    NO_PERMISSION,
                )
            },
            "permission denied",
        ),
    ],
)
def test_a_failed_write_is_named_and_leaves_nothing_to_restore(install, cap, value, words, changes, cause):
    library = install(gpu(**changes))
    before, control = library.load(), find_devices()[0].open_control()
    saved = control.save(cap)
    with pytest.raises(ControlError, match=f"GPU 0's {words}: .*{cause}"):
        control.set(cap, value)
    control.restore(cap, saved)
    assert library.load() == before


def test_obstacles(install, monkeypatch):
    install(gpu(capability=6), gpu(errors={"DeviceGetSupportedMemoryClocks": NOT_SUPPORTED}), gpu())
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    found = [device.open_control().obstacle("clock_mhz") for device in find_devices()]
    assert found == ["the driver offers no clock cap for it"] * 2 + ["that needs root"]


@pytest.mark.parametrize(
    ("capabilities", "users", "cause"),
    [
        ("00000000a80425fb", "0 0 4294967295", "--cap-add SYS_ADMIN"),  # Docker's default set.
        ("000001ffffffffff", "0 1000 1", "the host's root"),
        ("00000000a82425fb", "0 0 4294967295", None),
    ],
)
def test_a_containers_root_may_set_no_cap(install, tmp_path, capabilities, users, cause):
    install()
    (process := tmp_path / "proc/self").mkdir(parents=True)
    (process / "status").write_text(f"CapPrm:\t{capabilities}\nCapEff:\t{capabilities}\n")
    (process / "uid_map").write_text(f"   {users}\n")
    obstacle = find_devices()[0].open_control().obstacle("power_cap_w")
    assert cause in obstacle if cause else obstacle is None


def test_a_clock_that_takes_a_second_to_fall_is_not_taken_for_an_ignored_write(install, monkeypatch):
    library, slept_s = install(gpu(ignores=True)), []

    def sleep(duration_s):
        slept_s.append(duration_s)
        if sum(slept_s) >= 1:
            library.change(0, lock=[345, 1395])

    monkeypatch.setattr(caps, "_SETTLE_S", 0.5)
    monkeypatch.setattr(caps, "time", SimpleNamespace(monotonic=lambda: sum(slept_s), sleep=sleep))
    find_devices()[0].open_control().set("clock_mhz", 1400)
    assert sum(slept_s) == pytest.approx(1, abs=0.02)
