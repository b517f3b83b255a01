"""Readings that no GPU can have given. Each log is of a GPU at a steady 300 W."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.formats.prometheus.exporters import EXPORTERS
from comppow.formats.prometheus.series import Series, to_recording
from comppow.operations.importing.files import import_files
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from tests.rigs.importing import energies, warned

START_S = 1_750_000_000


def log(title, values, times=None):
    times = range(START_S, START_S + len(values)) if times is None else times
    return [f"time_s,{title}", *(f"{at},{value}" for at, value in zip(times, values, strict=True))]


@given(st.integers(1, 28), st.sampled_from([2**16 - 1, 2**31 - 16, 2**47, 2**47 + 2, 2**63 - 16, 9e3, 4e6]))
def test_a_mark_for_no_value_or_a_spike_beyond_any_gpu_is_dropped(files, at, value):
    reading = files.read(log("power_w", [value if row == at else 300 for row in range(30)]))
    assert (energies(reading), reading.dropped_rows) == ({"0": 29 * 300}, 1)
    assert f"line {at + 2}" in warned(reading)


def test_the_sum_of_a_nodes_gpus_is_no_spike(files):
    assert files.read(log("power_w", [800] * 50 + [5600] * 3)).dropped_rows == 0


def test_a_marked_gauge_is_missing_and_its_row_is_kept(files):
    samples = files.samples(log("power_w,sm_clock,gpu_util,temp", [f"300,{2**47},{2**31 - 16},-256"] * 3))
    assert list(samples) == ["time_ns", "total_w"]


def test_far_more_than_the_limit_from_an_idle_gpu_is_a_sensor_fault(files):
    reading = files.read(
        log("power_w,power_limit_w,gpu_util", ["30,80,0", "590,80,0", "590,80,0", "30,80,0"])
    )
    assert (energies(reading), reading.dropped_rows) == ({"0": 90}, 2)
    assert "over twice the power limit" in warned(reading)


def test_a_busy_gpu_that_stays_over_a_low_limit_keeps_its_readings(files):
    reading = files.read(log("power_w,power_limit_w,gpu_util", ["300,100,99"] * 4))
    assert energies(reading) == {"0": 900}
    assert "the limit does not hold" in warned(reading)


def test_overshoot_and_the_moment_after_a_lowered_limit_are_kept(files):
    reading = files.read(log("power_w,power_limit_w", ["950,700", "700,700", "650,200", "200,200"]))
    assert (reading.dropped_rows, warned(reading)) == (0, "")


@given(st.integers(0, 20), st.integers(1, 15), st.sampled_from([20_000, 10**6, 10**11]))
def test_a_counter_that_reads_zero_for_a_while_gives_only_energy_that_was_used(files, first, count, base):
    values = [0 if first <= at < first + count else base + 300 * at for at in range(40)]
    unread = count - 1 if first == 0 else 0
    assert files.energies(log("energy_j", values)) == {"0": 300 * (39 - unread)}


@given(st.lists(st.integers(60, 700), min_size=12, max_size=40), st.integers(1, 10))
def test_a_sound_counter_from_zero_is_left_as_it_is(files, watts, polls_per_update):
    counter = np.repeat(np.cumsum([0, 300, 300, *watts]), polls_per_update)
    reading = files.read(log("energy_j", counter, np.arange(len(counter)) / polls_per_update))
    assert (energies(reading), warned(reading)) == ({"0": 600 + sum(watts)}, "")


def test_a_counter_that_jumps_ahead_adds_no_energy(files):
    reading = files.read(log("energy_j", [1000 + 300 * at + 10**7 * (at > 9) for at in range(20)]))
    assert energies(reading) == {"0": 19 * 300}
    assert "jumped 1 time" in warned(reading)


@pytest.mark.parametrize("watts", [[700] + [30] * 40, [400] * 95 + [5400] * 5], ids=["first", "a node"])
def test_a_short_burst_of_work_is_no_jump(files, watts):
    assert files.energies(log("energy_j", np.cumsum([0, *watts]))) == {"0": sum(watts)}


def test_a_dead_counter_is_warned_of(files):
    assert "dead" in warned(files.read(log("energy_j", [500 + at / 1000 for at in range(10)])))


@pytest.mark.parametrize(("reset", "joules"), [(False, 300 * 7209), (True, 300 * 18)])
@pytest.mark.parametrize("power", ["", ",300"])
def test_a_counter_spans_a_hole_unless_it_was_reset_in_it(files, reset, joules, power):
    times = [*range(10), *range(7200, 7210)]
    counter = [300 * (at - 7000) if reset and at > 9 else 10**6 + 300 * at for at in times]
    lines = log("energy_j" + ",power_w" * bool(power), [f"{each}{power}" for each in counter], times)
    assert files.samples(lines)["total_j"].iloc[-1] == joules


def test_files_that_follow_one_another_get_no_energy_for_a_hole_between_them(files, store):
    paths = [
        files.write(log("energy_j", [300 * at for at in range(10)], range(first, first + 10)), f"{first}.csv")
        for first in (0, 50)
    ]
    assert import_files(store, paths).document()["energy_j"]["total"] == 2 * 9 * 300


@given(st.integers(0, 19), st.sampled_from([0, 1, 2**31 - 1, START_S + 10**8]))
def test_a_stamp_far_outside_the_rest_is_dropped(files, at, stamp):
    times = [*range(START_S, START_S + 19)]
    times.insert(at, stamp)
    reading = files.read(log("power_w", [300] * 20, times))
    assert (energies(reading), reading.dropped_rows) == ({"0": 18 * 300}, 1)


def test_rows_from_before_the_clock_was_set_are_dropped_and_a_later_run_is_not(files):
    later = START_S + 30 * 86_400
    assert (
        files.read(log("power_w", [300] * 25, [*range(5), *range(START_S, START_S + 20)])).dropped_rows == 5
    )
    times = [*range(START_S, START_S + 20), *range(later, later + 5)]
    assert files.read(log("power_w", [300] * 25, times)).dropped_rows == 0


@pytest.mark.parametrize(("day", "span_s"), [("2025-03-30", 9), ("2025-03-09", 9), ("2025-03-11", 3609)])
def test_the_start_of_summer_time_is_undone_and_another_lost_hour_is_not(files, day, span_s):
    times = [f"01:59:5{at}" for at in range(5, 10)] + [f"03:00:0{at}" for at in range(5)]
    time_ns = files.samples(["time,power_w", *(f"{day} {time},300" for time in times)])["time_ns"]
    assert np.ptp(time_ns) == span_s * 10**9


@pytest.mark.parametrize(
    ("titles", "free", "hot"),
    [
        ("clocks_throttle_reasons.sw_thermal_slowdown", "Not Active", "Active"),
        (
            "clocks_event_reasons.sw_thermal_slowdown,clocks_event_reasons.hw_thermal_slowdown",
            "Not Active,Not Active",
            "Not Active,Active",
        ),
        ("clocks_event_reasons.active", "0x0000000000000005", "0x0000000000000048"),
        ("throttle_reasons", "4", "32"),
        ("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "1", "96"),
        ("hotspot_temperature,tviol", "60,0", "99,100"),
    ],
)
def test_thermal_throttling_becomes_time_and_a_hole_adds_none(files, titles, free, hot):
    cells = [f"300,{each}" for each in (free, free, free, hot, hot, hot, hot, free)]
    samples = files.samples(log(f"power_w,{titles}", cells, [0, 1, 2, 3, 4, 904, 905, 906]))
    assert samples["thermal_limited_s"].iloc[-1] == 3


def test_amds_thermal_residency_is_a_share_of_its_ticks(files):
    titles = "socket_power,accumulation_counter,socket_thermal_accumulated,hbm_thermal_accumulated"
    samples = files.samples(log(titles, [f"300,{1000 * at},0,{250 * at}" for at in range(5)]))
    assert samples["thermal_limited_s"].iloc[-1] == 1


def test_runs_that_were_appended_have_no_energy_between_them(files, store):
    path = files.write(log("power_w", [300] * 20, [*range(10), *range(86_400, 86_410)]))
    document = import_files(store, [path]).document()
    assert document["energy_j"]["total"] == 2 * 9 * 300
    assert "hole" in document["warnings"][0]


def test_prometheus_series_pass_the_same_check(store):
    hours = np.array([*range(25), *range(144, 169)])
    watts = np.full(len(hours), 300.0)
    watts[[3, 7]] = 2**47, 90_000
    series = Series(
        {"__name__": "DCGM_FI_DEV_POWER_USAGE", "gpu": "0"}, (START_S + hours * 3600) * 1000, watts
    )
    recording = to_recording(EXPORTERS["dcgm"], [series])
    document = save_recording(store, recording, Meta(kind="recording")).document()
    assert document["energy_j"]["total"] == 300 * 2 * 86_400
    assert "a power that no GPU draws" in document["warnings"][0]
    assert "28.6%" in document["warnings"][1]


def test_bursts_of_readings_have_no_energy_between_them(files, store):
    times = [START_S + 600 * burst + at for burst in range(10) for at in range(3)]
    document = import_files(store, [files.write(log("power_w", [300] * 30, times))]).document()
    assert document["energy_j"]["total"] == 10 * 2 * 300
    assert "holes" in document["warnings"][0]


@pytest.mark.parametrize(
    ("titles", "sound", "failed"),
    [("power_w", "300", "0"), ("power_w,gpu_util", "300,99", "0,99"), ("power_w,gpu_util", "300,99", "0,0")],
)
@pytest.mark.parametrize("count", [1, 3])
def test_a_reading_of_zero_is_a_failed_read_and_no_stall(files, store, titles, sound, failed, count):
    path = files.write(log(titles, [sound] * 4 + [failed] * count + [sound] * (5 - count)))
    document = import_files(store, [path]).document()
    assert (document["energy_j"]["total"], document["findings"]) == (8 * 300, [])
    assert "0 W" in document["warnings"][0]


def test_a_small_gpu_may_switch_off_but_not_while_it_works(files):
    reading = files.read(log("power_w,gpu_util", ["0,0", "0,0", "2,5", "8,99", "0,99", "8,99"]))
    assert (energies(reading), reading.dropped_rows) == ({"0": 1 + 5 + 16}, 1)


def test_a_log_of_nothing_but_zeros_is_refused_unless_a_counter_has_the_energy(files):
    assert "0 W throughout" in files.refusal(log("power_w,gpu_util", ["0,99"] * 5))
    assert files.energies(log("power_w,energy_j", [f"0,{300 * at}" for at in range(5)])) == {"0": 1200}


@pytest.mark.parametrize(
    ("title", "values"),
    [("total_watts", [14_000] * 5), ("power_w", [2600] * 5), ("energy_j", range(0, 70_000, 14_000))],
)
def test_more_power_than_one_gpu_draws_is_said_to_be_a_sum(files, title, values):
    reading = files.read(log(title, values))
    assert reading.dropped_rows == 0
    assert "sum of several" in warned(reading)


def test_the_gpus_watts_outrank_the_machines_total(files):
    assert files.energies(log("total_watts,cpu_watts,gpu_watts", ["450,150,300"] * 3)) == {"0": 600}


@pytest.mark.parametrize(
    ("title", "milliwatts"),
    [("GPU", [900] * 100), ("GPU", [150] * 95 + [9000] * 5), ("power", [150] * 95 + [2500] * 5)],
)
def test_bare_numbers_that_may_be_milliwatts_come_with_the_map_for_that(files, title, milliwatts):
    lines = log(title, milliwatts)
    assert f"--map power_mw={title}" in warned(files.read(lines, f"power={title}"))
    assert files.energies(lines, f"power_mw={title}") == {"0": np.trapezoid(milliwatts) / 1000}
