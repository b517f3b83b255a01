"""Logs as shell loops and small scripts leave them."""

import pytest

from comppow.analysis.findings.waste import find_waste
from tests.rigs.importing import energies, warned


@pytest.mark.parametrize("header", [[], ["power.draw [W]"]])
def test_one_column_of_readings(files, header):
    assert files.energies([*header, "100.00", "200.00", "300.00"], interval_s=2) == {"0": 800}


def test_one_column_of_unknown_numbers_needs_naming(files):
    assert "--map power=" in files.refusal(["100", "200", "300"], interval_s=2)
    assert files.energies(["100", "200", "300"], "power=1", interval_s=2) == {"0": 800}


@pytest.mark.parametrize(
    "lines",
    [
        ["power.draw [W]", "100.00 W", "300.00 W"],
        ["power.draw [W]", "100.00", "300.00"],
        ["0, 100.00", "1, 300.00"],
    ],
)
def test_a_loop_over_two_gpus_without_times(files, lines):
    assert files.energies(lines * 4, interval_s=1) == {"0": 300, "1": 900}


@pytest.mark.parametrize("stamp", ["[2025-01-01 10:00:0{}]", "Jan 01 10:00:0{}", "174194441{}.25"])
def test_a_stamp_before_each_aligned_line(files, stamp):
    lines = [(0, "#Entity  POWER  TMPTR"), (0, "ID  W  C"), *((at, "GPU 0  200.000  42") for at in (0, 2, 4))]
    assert files.energies([f"{stamp.format(at)} {text}" for at, text in lines]) == {"0": 800}


def test_a_missing_interval_is_estimated_from_the_counter(files):
    rows = [f"GPU 0  200.000  {at * 4000}" for at in range(5)]
    message = files.refusal(["#Entity  POWER  TOTEC", "ID  W  mJ", *rows])
    assert "--interval" in message
    assert "near 20 ms" in message


@pytest.mark.parametrize("later", ["N/A", "200 W"])
def test_a_gpu_counts_once_however_it_is_partitioned(files, later):
    lines = ["GPU  XCP  POWER  GPU_T", "  0    0  200 W  47 °C", f"  0    1  {later}  47 °C"]
    reading = files.read(lines * 3, interval_s=1)
    assert (energies(reading), warned(reading)) == ({"0": 400}, "")


def test_a_monitor_with_processes_and_a_missing_bandwidth(files):
    lines = [
        "GPU  POWER  GPU_TEMP   PCIE_BW",
        "  0  200 W     60 °C  N/A Mb/s",
        "PROCESS INFO:",
        "GPU  NAME    PID  VRAM_MEM   GFX",
        "  0   job  15648    1.1 GB  0 ns",
    ]
    assert files.energies(lines * 3, interval_s=1) == {"0": 400}


def test_a_die_that_reads_no_power_is_not_called_idle(files):
    lines = ["device,Average Graphics Package Power (W)", "card0,400.0", "card1,0.0"]
    reading = files.read(lines * 3, interval_s=1)
    assert "GPU 1 read 0 W throughout" in warned(reading)
    assert find_waste(reading.content) == []


def test_a_meters_rails_are_not_gpus(files):
    header = (
        "marker time dt_micro device_timestamp current0 voltage0 power0 current1 voltage1 power1 power_total"
    )
    assert files.energies([header, *(f"S {at} 50 7 1 12 12 5 12 60 72" for at in (0.5, 1, 1.5))]) == {"0": 72}


def test_unnamed_spans_with_a_power_are_a_log(files):
    rows = [f"174194441{at},174194441{at + 1},200" for at in range(5)]
    assert files.energies(["start_time,end_time,avg_power", *rows]) == {"0": 800}


@pytest.mark.parametrize(
    "line",
    [
        "2025-01-01 10:00:0{at},123 - INFO - GPU {gpu}: Power: {watts}.0 W, Temp: 60 C, Util: 99%",
        "ts=174194441{at} gpu={gpu} power_mw={watts}000 util=99",
        "[Wed Jan  1 10:00:0{at} 2025] card{gpu} | Power Limit: 750 W | Power Draw (W): {watts}",
    ],
)
def test_lines_that_label_their_values(files, line):
    lines = [line.format(at=at, gpu=gpu, watts=100 + 200 * gpu) for at in range(3) for gpu in (0, 1)]
    assert files.energies(["Starting", *lines]) == {"0": 200, "1": 600}


def test_a_labelled_line_of_several_gpus_is_refused(files):
    lines = [f"10:00:0{at} GPU 0 power: 100 W, GPU 1 power: 300 W" for at in range(3)]
    assert "line 1 holds several GPUs" in files.refusal(lines)


def test_a_printed_list_of_limits_is_no_log(files):
    lines = ["MAX 203W", "EDGE 100C", "HOTSPOT 110C", "VRAM 100C"]
    assert "no power or energy column" in files.refusal(lines, interval_s=1)
