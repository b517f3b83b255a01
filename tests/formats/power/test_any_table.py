"""Tables that people made themselves."""

from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.energy import energy_j
from tests.rigs.importing import energies, warned


@pytest.mark.parametrize(
    "titles", ["total_w,xcd_w,iod_w,hbm_w", "Socket Power (W),XCD power,aid_power,power_hbm"]
)
def test_component_columns_are_kept(files, titles):
    samples = files.samples([f"time_ms,{titles}", "0,700,400,180,120", "500,700,400,180,120"])
    assert [energy_j(samples, part) for part in ("total", "xcd", "iod", "hbm")] == [350, 200, 90, 60]


def test_component_counters_are_kept_and_no_total_is_invented(files):
    samples = files.samples(["time_s,xcd_j,hbm_energy_mj", "0,1000,5000", "1,1400,125000"])
    assert [energy_j(samples, part) for part in ("total", "xcd", "hbm")] == [None, 400, 120]


@pytest.mark.parametrize(
    "title", ["gpu{}_power_w", "GPU {} Power (W)", "power_{}", "power_gpu{}", "power_w_gpu{}", "card{} (W)"]
)
def test_a_column_per_gpu(files, title):
    lines = [f"time_s,{title.format(0)},{title.format(3)}", "0,100,300", "2,100,300"]
    assert files.energies(lines) == {"0": 200, "3": 600}


def test_hosts_keep_their_gpus_apart(files):
    rows = [
        f"{at},{host},{gpu},{watts + gpu}"
        for at in (0, 1)
        for host, watts in (("b", 200), ("a", 100))
        for gpu in (10, 2)
    ]
    tracks = files.read(["time_s,hostname,gpu,power_w", *rows]).content.tracks
    found = [(track.gpu.host, track.gpu.id, energy_j(track.samples, "total")) for track in tracks]
    assert found == [("a", "2", 102), ("a", "10", 110), ("b", "2", 202), ("b", "10", 210)]


def test_rows_that_sum_the_gpus_are_not_counted_again(files):
    rows = [f"{at},{gpu},{watts}" for at in range(3) for gpu, watts in ((0, 100), (1, 200), ("total", 300))]
    assert files.energies(["time_s,gpu,power_w", *rows]) == {"0": 200, "1": 400}


def test_a_first_row_with_no_reading_is_not_the_header(files):
    rows = [f"174194441{at},card0,{'#DIV/0!' if at == 0 else 100}" for at in range(4)]
    assert files.energies(["timestamp,device,power_watts,power_cap_watts", *rows]) == {"0": 200}


def test_a_log_with_a_clock_and_a_label_is_no_sweep(files):
    rows = [f"{0.1 * (at + 1):.1f},train,{1410 - 15 * (at % 3)},200" for at in range(21)]
    assert files.energies(["time_s,workload,clock_mhz,power_w", *rows]) == {"0": 400}


def test_the_cpu_and_the_limit_are_not_the_draw(files):
    assert files.energies(["t_s,cpu_power_w,power_limit_w,rail_w", "0,50,700,300", "1,50,700,300"]) == {
        "0": 300
    }
    assert "--map power=" in files.refusal(["t_s,cpu_power_w,power_limit_w", "0,50,700", "1,50,700"])


def test_map_names_columns_and_units(files):
    lines = ["tick,P1,P2", "0,100000,5", "500,100000,5"]
    assert "'P1', 'P2'" in files.refusal(lines)
    assert files.energies(lines, "time_ms=tick,power_mw=p1") == {"0": 50}
    assert files.energies(lines, "time_ms=1", "power_mw=P1", "power_w=P2") == {"0": 50, "1": 2.5}
    assert "'P3', which it does not have" in files.refusal(lines, "power=P3")
    assert "ROLE=COLUMN" in files.refusal(lines, "power_ms=P1")


def test_units_that_cannot_be_told_are_asked_for(files):
    assert "time_ms" in files.refusal(["time,power_w", "0,100", "100,100", "200,100"])
    assert "power_mw" in files.refusal(["time_s,power", "0,250000", "1,250000"])
    assert "energy_mj" in files.refusal(["time_s,energy", "0,0", "1,250000"])
    assert "read as seconds" in warned(files.read(["time,power_w", "0,100", "0.5,100"]))


@given(st.integers(50, 700), st.integers(1, 18), st.integers(0, 10**9), st.booleans())
def test_a_counter_is_continued_across_a_reset(files, watts, reset_at, base, with_power):
    counter = [
        base + 10**6 + at * watts if at <= reset_at else (at - reset_at) * watts - 20 for at in range(20)
    ]
    power = f",{watts}" * with_power
    reading = files.read(
        [
            "time_s,energy_j" + ",power_w" * with_power,
            *(f"{at},{each}{power}" for at, each in enumerate(counter)),
        ]
    )
    assert energies(reading) == {"0": 19 * watts}
    assert "went back 1 time" in warned(reading)


@pytest.mark.parametrize("at", [0, 5, 9])
def test_a_failed_read_of_a_counter_adds_no_energy(files, at):
    rows = [f"{second},{0 if second == at else 10**9 + 100 * second}" for second in range(10)]
    assert files.energies(["time_s,energy_j", *rows]) == {"0": 900}


def test_a_counter_that_is_far_off_yields_to_the_power_readings(files):
    reading = files.read(["time_s,power_w,energy_j", *(f"{at},200,{at * 200_000}" for at in range(5))])
    assert energies(reading) == {"0": 800}
    assert "Energy comes from the power readings" in warned(reading)


def test_energy_per_row_is_not_taken_for_a_counter(files):
    joules = [100, 140, 90, 120, 80, 130, 110]
    lines = ["time_s,energy_j", *(f"{at},{each}" for at, each in enumerate(joules))]
    assert "interval_energy" in files.refusal(lines)
    assert list(files.samples(lines, "interval_energy=energy_j")["total_j"]) == [0, *accumulate(joules[1:])]


def test_the_firmware_mark_for_no_value_is_no_power(files):
    assert files.energies(["time_s,power_w", "0,100", "1,65535", "2,100"]) == {"0": 200}


def test_the_end_of_summer_time_is_undone(files):
    times = ["02:59:58", "02:59:59", "02:00:00", "02:00:01"]
    assert files.energies(["time,power_w", *(f"2025-10-26 {time},100" for time in times)]) == {"0": 300}


def test_two_runs_in_one_file_are_not_shuffled_together(files):
    assert "starts again at line 12" in files.refusal(
        ["time_s,power_w", *(f"{at % 10},100" for at in range(20))]
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Epoch Time (s),GPU Power (W),GPU Clock (MHz)", "{unix},{watts},1400"),
        ("run_time_s,power_w,clock_mhz", "{second},{watts},1400"),
        ("current_time,cpu_power,power_gpu", "{unix},20,{watts}"),
        ("_runtime,system.gpu.0.powerWatts,system.gpu.0.powerPercent", "{second},{watts},50"),
        ("time,gpu_power_0", "{unix},{watts}"),
        ("time,power_w_0", "{unix},{watts}"),
        ("Time,CPU_ENERGY (J),GPU0_POWER (mWatts)", "{unix}000,5,{watts}000"),
    ],
)
def test_titles_that_people_give_time_and_power(files, header, row):
    rows = [
        row.format(second=at, unix=1741944400 + at, watts=w) for at, w in enumerate((100, 200, 300, 200, 100))
    ]
    assert files.energies([header, *rows]) == {"0": 800}


def test_a_bare_power_cap_in_milliwatts(files):
    (track,) = files.read(["time_s,power_w,PowerCap", "0,80,115000", "1,90,115000"]).content.tracks
    assert track.gpu.power_limit_w == 115


def test_rows_that_all_share_one_moment_have_no_energy(files, cli):
    path = files.write(["time_s,gpu,watts", "0,0,17", "0,0,15", "0,0,16"])
    assert cli("import", path, "--json").json["gpus"][0]["energy_j"] is None
