import random
import shutil
import struct
import subprocess
import sys
from itertools import pairwise

import pytest

from comppow.core.errors import DeviceError
from comppow.devices.amd.discovery import find_devices
from comppow.devices.batches import batched
from tests.rigs import amd_tree, fake_amdsmi


def mean_w(readings, signal):
    first, last = readings[0], readings[-1]
    return (last.signals[signal] - first.signals[signal]) / (last.time_ns - first.time_ns) * 1e9


def rises(readings, signal):
    return all(
        a <= b for a, b in pairwise(each.signals[signal] for each in readings if signal in each.signals)
    )


def notes(sensor):
    return " ".join(sensor.info.notes)


def test_a_healthy_table_gives_each_component_and_gauge_in_its_unit(gpu, open_sensor):
    gpu.gauges = {"clock_mhz": 1750, "temperature_c": 71}
    gpu.gauge_rates = {"busy_s": 0.8, "hbm_bytes": 2.13e12, "link_bytes": 5e10}
    gpu.time.sleep(0.01)
    sensor = open_sensor()
    readings = gpu.sample(sensor, 1)
    assert (sensor.info.source, sensor.info.update_period_s, sensor.info.notes) == ("pm_metrics", 0.001, ())
    assert sensor.witnesses == ("gpu_metrics", "hwmon")
    rates = {
        "total_j": 500,
        "xcd_j": 300,
        "iod_j": 120,
        "hbm_j": 80,
        "memory_bytes": 2.13e12,
        "link_bytes": 1e11,
    }
    assert {signal: mean_w(readings, signal) for signal in rates} == pytest.approx(rates, rel=1e-4)
    gauges = {
        "clock_mhz": 1750,
        "xcd7_mhz": 1750,
        "memory_clock_mhz": 1300,
        "temperature_c": 71,
        "total_w": 500,
    }
    gauges |= {
        "memory_temperature_c": 61,
        "compute_activity_pct": 80,
        "memory_activity_pct": 40,
        "power_limit_w": 750,
    }
    assert {signal: readings[-1].signals[signal] for signal in gauges} == pytest.approx(gauges, rel=1e-3)
    assert readings[-1].device_ns == gpu.ticks * 10**6
    assert "ccd_j" not in readings[-1].signals


def test_an_mi300a_adds_its_cpu_dies_and_has_six_clocks(gpu, open_sensor):
    def as_mi300a(values):
        xcd, iod, hbm = values["parts_j"]
        table = amd_tree.pm_metrics(**values | {"parts_j": (xcd * 0.75, iod, hbm)})
        struct.pack_into("<Q", table, 84, round(xcd * 0.25 * 2**16))
        struct.pack_into("<8I", table, 1388, 0, 0, *(1024 * mhz for mhz in range(1000, 1600, 100)))
        return table

    gpu.spoil = as_mi300a
    gpu.time.sleep(0.01)
    readings = gpu.sample(open_sensor(), 0.3)
    assert mean_w(readings, "ccd_j") == pytest.approx(75, rel=1e-3)
    clocks = {
        name: value
        for name, value in readings[-1].signals.items()
        if name.startswith(("xcd0", "xcd5", "xcd6", "clock"))
    }
    assert clocks == {"xcd0_mhz": 1000, "xcd5_mhz": 1500, "clock_mhz": 1250}


@pytest.mark.parametrize(("parts_w", "share"), [((20, 88, 32), 0), ((550, 120, 75), 1)])
def test_throttle_residency_counts_only_near_the_limit_and_across_its_wrap(gpu, open_sensor, parts_w, share):
    gpu.parts_w, gpu.spot_w, gpu.ticks = parts_w, sum(parts_w), 2**32 - 300
    gpu.gauges, gpu.gauge_rates = {"limited_ticks": 2**32 - 200}, {"limited_ticks": 1000}
    gpu.time.sleep(0.01)
    assert mean_w(gpu.sample(open_sensor(), 1), "limited_s") == pytest.approx(share)


@pytest.mark.parametrize(("temperature_c", "share"), [(45, 0), (99, 0.25)])
def test_thermal_residency_counts_only_while_the_gpu_is_hot(gpu, open_sensor, temperature_c, share):
    gpu.gauges, gpu.gauge_rates = {"temperature_c": temperature_c}, {"hot_ticks": 250}
    gpu.time.sleep(0.01)
    assert mean_w(gpu.sample(open_sensor(), 1), "thermal_limited_s") == pytest.approx(share, abs=0.002)


def scaled(values):
    values.update(parts_j=[2 * joules for joules in values["parts_j"]], socket_j=2 * values["socket_j"])


def xcd_twice(values):
    values["parts_j"] = [2 * values["parts_j"][0] - 6e5, *values["parts_j"][1:]]


FAULTS = {
    "component counters read 0": lambda values: values.update(parts_j=(0, 0, 0)),
    "only zeros": lambda values: bytes(2316),
    "holds only 900 bytes": lambda values: amd_tree.pm_metrics(**values)[:900],
    "IP 14.0.2": lambda values: values.update(ip=(14, 0, 2)),
    "components sum to": xcd_twice,
    "gpu_metrics has|reset": scaled,
    "frozen|backwards": lambda values: amd_tree.pm_metrics(),
    "do not rise for HBM|backwards": lambda values: values.update(parts_j=[*values["parts_j"][:2], 1.5e5]),
}


@pytest.mark.parametrize("library", [False, True], ids=["hwmon", "amdsmi"])
@pytest.mark.parametrize("reason", FAULTS)
def test_a_bad_table_gives_total_power_only_and_says_why(gpu, open_sensor, monkeypatch, reason, library):
    if library:
        fake_amdsmi.install(monkeypatch)
    gpu.spoil = FAULTS[reason]
    gpu.time.sleep(0.01)
    sensor = open_sensor()
    assert reason.split("|")[0] in notes(sensor)
    assert sensor.info.source == ("amdsmi" if library else "hwmon power1_input")
    readings = gpu.sample(sensor, 0.5)[1:]
    assert not any("xcd_j" in each.signals for each in readings)
    assert mean_w(readings, "total_j") == pytest.approx(500, rel=1e-4)


@pytest.mark.parametrize("reason", [reason for reason in FAULTS if FAULTS[reason] is not scaled])
def test_a_table_that_goes_bad_ends_the_components_while_the_total_stays_true(gpu, open_sensor, reason):
    sensor = open_sensor()
    before = gpu.sample(sensor, 0.6)
    gpu.spoil, gpu.parts_w = FAULTS[reason], (500, 120, 80)
    readings = before + gpu.sample(sensor, 1.2)
    assert "stopped passing its checks" in notes(sensor)
    assert sensor.info.source == "pm_metrics, then hwmon power1_input"
    assert [each for each in readings if "xcd_j" in each.signals] == before
    assert readings[-1].signals["total_j"] == pytest.approx(sum(gpu.parts_j), abs=0.01)
    assert rises(readings, "total_j")
    assert all(a.device_ns < b.device_ns for a, b in pairwise(readings))


def test_counters_that_drift_from_gpu_metrics_lose_their_trust(gpu, open_sensor):
    sensor = open_sensor()
    gpu.sample(sensor, 0.3)
    start_j = list(gpu.parts_j)

    def too_fast(values):
        parts_j = [1.3 * now - 0.3 * start for now, start in zip(values["parts_j"], start_j, strict=True)]
        values.update(parts_j=parts_j, socket_j=sum(parts_j))

    gpu.spoil = too_fast
    readings = gpu.sample(sensor, 3)
    assert "where gpu_metrics has" in notes(sensor)
    assert "xcd_j" not in readings[-1].signals


def test_without_gpu_metrics_hwmon_is_the_second_source(gpu, open_sensor):
    gpu.remove("gpu_metrics")
    assert open_sensor().witnesses == ("hwmon",)
    gpu.hwmon_scale = 0.5
    gpu.time.sleep(0.01)
    assert "implies 500 W where hwmon reads 250 W" in notes(open_sensor())
    gpu.remove("power1_input")
    assert "no second source" in notes(open_sensor())


def test_a_reset_is_bridged_at_the_power_before_it(gpu, open_sensor):
    sensor = open_sensor()
    readings = gpu.sample(sensor, 0.5)
    gpu.parts_j, gpu.ticks = [0, 0, 0], 0
    readings += gpu.sample(sensor, 2)
    assert (sensor.info.source, "were reset" in notes(sensor)) == ("pm_metrics", True)
    assert [mean_w(readings, name) for name in ("total_j", "xcd_j", "hbm_j")] == pytest.approx(
        [500, 300, 80], rel=1e-3
    )
    assert readings[-1].device_ns - readings[0].device_ns == readings[-1].time_ns - readings[0].time_ns


def test_a_reset_after_a_long_outage_leaves_energy_unknown(gpu, open_sensor):
    sensor = open_sensor()
    gpu.sample(sensor, 0.3)
    gpu.remove("pm_metrics", "gpu_metrics", "power1_input")
    gpu.sample(sensor, 5, 0.1)
    gpu.parts_j, gpu.stopped = [0, 0, 0], set()
    last = gpu.sample(sensor, 0.5)[-1]
    assert not {"total_j", "total_w", "xcd_j"} & set(last.signals)
    assert "total energy is unknown" in notes(sensor)


def test_one_garbled_read_costs_nothing(gpu, open_sensor):
    sensor = open_sensor()
    readings = gpu.sample(sensor, 0.2)
    gpu.spoil = lambda values: values.update(socket_j=9e9)
    readings += gpu.sample(sensor, 0.01)
    gpu.spoil = lambda values: None
    readings += gpu.sample(sensor, 0.2)
    assert sensor.info.notes == ()
    assert max(each.signals["total_j"] for each in readings) == pytest.approx(sum(gpu.parts_j))


@pytest.mark.parametrize("outage", ["frozen", "refused"])
def test_components_come_back_whole_after_an_outage(gpu, open_sensor, outage):
    sensor = open_sensor()
    readings = gpu.sample(sensor, 0.2)
    gpu.remove("gpu_metrics")
    gpu.remove("pm_metrics") if outage == "refused" else gpu.stopped.add("pm_metrics")
    gpu.hwmon_scale = 1.1
    readings += gpu.sample(sensor, 1)
    assert "xcd_j" not in readings[-1].signals
    gpu.stopped.remove("pm_metrics")
    readings += gpu.sample(sensor, 0.5)
    assert (sensor.info.source, len(sensor.info.notes)) == ("pm_metrics", 1)
    assert [mean_w(readings, name) for name in ("total_j", "iod_j")] == pytest.approx([500, 120])
    assert rises(readings, "total_j")


def test_firmware_that_paused_is_not_taken_for_a_gpu_that_drew_nothing(gpu, open_sensor):
    sensor = open_sensor()
    gpu.sample(sensor, 0.2)
    gpu.time.now_ns += 3 * 10**9
    assert "xcd_j" not in gpu.sample(sensor, 0.5)[-1].signals


@pytest.mark.parametrize("healthy_s", [0, 0.3])
def test_when_every_source_is_frozen_there_is_no_number(gpu, open_sensor, healthy_s):
    sensor = open_sensor()
    if healthy_s:
        gpu.sample(sensor, healthy_s)
    gpu.stopped = {"pm_metrics", "gpu_metrics", "power1_input"}
    assert not any(each.signals for each in gpu.sample(sensor, 1.5))
    with pytest.raises(DeviceError, match=r"GPU 0 .* firmware has stopped"):
        sensor.read()


def test_a_gpu_that_vanishes_gives_blank_rows(gpu, open_sensor):
    sensor = open_sensor()
    gpu.sample(sensor, 0.2)
    gpu.stopped = {"pm_metrics", "gpu_metrics", "power1_input"}
    shutil.rmtree(gpu.folder)
    readings = gpu.sample(sensor, 0.5)
    assert readings
    assert all(not each.signals and each.device_ns for each in readings)
    with pytest.raises(DeviceError, match="vanished"):
        sensor.read()


def test_the_probes_of_several_sensors_wait_together(gpu, open_sensor):
    started_ns = gpu.time.now_ns
    sensors = [open_sensor() for _ in range(8)]
    assert {sensor.info.source for sensor in sensors} == {"pm_metrics"}
    assert gpu.time.now_ns - started_ns <= 30 * 10**6


def test_reads_that_block_for_2_ms_lose_no_energy(emulate, open_sensor):
    node = emulate(1)
    node.fault(0, "slow")
    sensor = open_sensor()
    first, *_, last = (sensor.read() for _ in range(50))
    true_j = node.true_energy_j(0, "iod", first.device_ns, last.device_ns, clock="device_ns")
    assert last.signals["iod_j"] - first.signals["iod_j"] == pytest.approx(true_j, rel=0.005)
    assert true_j > 0


def test_sensing_loads_no_heavy_library(tree):
    tree()
    code = "import sys; from comppow.devices.amd import discovery, sensor, socket_sensor"
    code += "; discovery.find_devices()[0].visible"
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True
    ).split()
    assert not {"numpy", "pandas", "pynvml", "amdsmi", "_comppow_amdsmi"} & set(loaded)


def test_opening_for_the_sampler_waits_for_nothing_so_that_a_nodes_gpus_are_checked_together(gpu):
    before_ns = gpu.time.now_ns
    batched(find_devices()[0].open_sensor()).close()
    assert gpu.time.now_ns == before_ns


def test_a_freeze_too_recent_for_a_fallback_is_told_until_it_ends(gpu, open_sensor):
    sensor = open_sensor()
    gpu.sample(sensor, 0.3)
    gpu.stopped.add("pm_metrics")
    gpu.sample(sensor, 0.2)
    assert (sensor.info.source, "frozen" in notes(sensor)) == ("pm_metrics", True)
    gpu.stopped.clear()
    gpu.sample(sensor, 0.1)
    assert notes(sensor) == ""


@pytest.mark.parametrize("library", [False, True])
@pytest.mark.parametrize("fault_at", [0, 10])
@pytest.mark.parametrize("period_s", [0.01, 0.1])
def test_a_fallbacks_total_is_exact_under_a_load_that_fools_power_readings(
    gpu, open_sensor, monkeypatch, library, fault_at, period_s
):
    if library:
        fake_amdsmi.install(monkeypatch)
    sensor = None
    for step in range(50):
        if step == fault_at:
            gpu.spoil = lambda values: values.update(parts_j=(0, 0, 0))
            gpu.time.sleep(0.001)
        sensor = sensor or open_sensor()
        for share, busy in ((0.4, True), (0.6, step % 3 == 0)):
            gpu.parts_w = (550, 120, 80) if busy else (30, 80, 30)
            gpu.time.sleep(period_s * share)
        reading = sensor.read()
    assert "xcd_j" not in reading.signals
    assert reading.signals["total_j"] == pytest.approx(sum(gpu.parts_j), abs=0.01)


IDLE_W, BUSY_W = (20, 88, 32), (550, 120, 80)


@pytest.mark.parametrize("witness", ["both", "hwmon"])
@pytest.mark.parametrize("lag_s", [0.1, 0.17])
@pytest.mark.parametrize(("before", "after"), [(IDLE_W, BUSY_W), (BUSY_W, IDLE_W)], ids=["starts", "ends"])
def test_a_load_that_changes_as_the_probe_starts_costs_no_components(
    gpu, open_sensor, before, after, lag_s, witness
):
    gpu.parts_w, gpu.lag_s = before, lag_s
    gpu.time.sleep(2)
    if witness == "hwmon":
        gpu.remove("gpu_metrics")
    gpu.parts_w, started_ns = after, gpu.time.now_ns
    sensor = open_sensor()
    assert (sensor.info.source, sensor.info.notes) == ("pm_metrics", ())
    assert gpu.time.now_ns - started_ns < 0.6e9


@pytest.mark.parametrize("scale", [0.5, 2])
def test_a_counter_that_both_tables_scale_wrongly_is_refused_for_good(gpu, open_sensor, scale):
    gpu.hwmon_scale = scale
    gpu.time.sleep(0.01)
    sensor = open_sensor()
    assert f"implies 500 W where hwmon reads {500 * scale:.0f} W" in notes(sensor)
    for watts in [IDLE_W, BUSY_W] * 12:
        gpu.parts_w = watts
        assert not any("xcd_j" in each.signals for each in gpu.sample(sensor, 0.4, 0.05))


@pytest.mark.parametrize("counter", [True, False], ids=["gpu_metrics", "power-only"])
@pytest.mark.parametrize("reason", ["component counters read 0", "only zeros", "components sum to"])
def test_a_table_that_was_bad_at_the_start_is_probed_again(gpu, open_sensor, reason, counter):
    gpu.spoil = FAULTS[reason]
    if not counter:
        gpu.remove("gpu_metrics")
    gpu.time.sleep(0.01)
    sensor = open_sensor()
    readings = gpu.sample(sensor, 3, 0.05)
    assert not any("xcd_j" in each.signals for each in readings)
    gpu.spoil = lambda values: None
    readings += gpu.sample(sensor, 6, 0.05)
    assert sensor.info.source.endswith("then pm_metrics")
    assert "at first" in notes(sensor)
    assert reason in notes(sensor)
    assert mean_w(readings[-40:], "xcd_j") == pytest.approx(300, rel=1e-3)
    assert mean_w(readings[1:], "total_j") == pytest.approx(500, rel=1e-3)
    assert rises(readings, "total_j")


def test_the_clock_is_the_mean_since_the_last_read_and_not_the_lagging_spot_value(gpu, open_sensor):
    gpu.gauges, gpu.gauge_rates = {"clock_mhz": 2100}, {"clock_sum_mhz": 2100 * 1000}
    sensor = open_sensor()
    gpu.sample(sensor, 0.1)
    gpu.gauge_rates = {"clock_sum_mhz": 1200 * 1000}
    (reading,) = gpu.sample(sensor, 0.01)
    assert [reading.signals[name] for name in ("clock_mhz", "xcd3_mhz")] == pytest.approx([1200, 1200])


def test_an_mi400_gives_hbm_energy_alone(gpu, open_sensor):
    def as_mi400(values, hbm_scale=1):
        """Offsets by `offsetof` on smu_v15_0_8_pmfw.h, after the 16-byte header."""
        table = bytearray(1200)
        struct.pack_into("<HHIIIQ", table, 0, 1200, 0, 15 << 24 | 8 << 8, 0x7D0000, 15, values["ticks"])
        counts = [round(joules * 2**16) for joules in (values["socket_j"], hbm_scale * values["parts_j"][2])]
        struct.pack_into("<IIQQQ", table, 240, 2000 * 1024, 500 * 1024, values["ticks"] * 10**5, *counts)
        struct.pack_into("<8Q8I", table, 292, *[values["ticks"] * 1024 * 1900] * 8, *[2100 * 1024] * 8)
        return table

    gpu.spoil = as_mi400
    gpu.time.sleep(0.01)
    readings = gpu.sample(open_sensor(), 1)
    assert [mean_w(readings, name) for name in ("total_j", "hbm_j")] == pytest.approx([500, 80], rel=1e-3)
    assert (readings[-1].signals["clock_mhz"], readings[-1].signals["power_limit_w"]) == (1900, 2000)
    assert not {"xcd_j", "iod_j", "link_bytes"} & set(readings[-1].signals)
    gpu.spoil = lambda values: as_mi400(values, 10)
    gpu.time.sleep(0.01)
    assert "160% of the socket's" in notes(open_sensor())


def test_every_one_of_100_probes_under_a_bursty_load_keeps_its_components(gpu, open_sensor):
    rng, advance = random.Random(0), gpu.time._on_sleep

    def bursty(duration_s):
        advance(duration_s)
        if rng.random() < duration_s / 0.08:
            gpu.parts_w = IDLE_W if gpu.parts_w == BUSY_W else BUSY_W

    gpu.time._on_sleep = bursty
    sources = []
    for _ in range(100):
        gpu.time.sleep(rng.uniform(0, 0.3))
        sources.append(open_sensor().info.source)
    assert sources == ["pm_metrics"] * 100
