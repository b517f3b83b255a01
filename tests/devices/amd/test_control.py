import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from comppow.core.errors import ControlError
from comppow.devices import caps
from comppow.devices.amd.discovery import find_devices
from comppow.devices.interfaces import Range
from tests.needs import missing
from tests.rigs import amd_tree, fake_amdsmi

REQUESTS = [("power_cap_w", 600, "power cap to 600 W"), ("clock_mhz", 1400, "clock cap to 1400 MHz")]


@pytest.fixture
def folder(tree, monkeypatch):
    fake_amdsmi.install(monkeypatch)
    monkeypatch.setattr(caps, "_SETTLE_S", 0.02)
    return amd_tree.device_folder(tree(), 0)


def control():
    return find_devices()[0].open_control()


def files(folder):
    names = ("hwmon/hwmon0/power1_cap", "power_dpm_force_performance_level", "pp_od_clk_voltage")
    return [(folder / name).read_text() for name in names]


def put(folder, level, low, high):
    (folder / "power_dpm_force_performance_level").write_text(f"{level}\n")
    (folder / "pp_od_clk_voltage").write_text(amd_tree.clock_limits(low, high))


@pytest.mark.parametrize("rocm", ["6.0", "6.4", "10.1"])
@pytest.mark.parametrize(
    ("earlier", "floor"),
    [
        (("auto", 500, 2100), 500),
        (("manual", 800, 1900), 800),
        (("manual", 1700, 1900), 500),
        (("perf_determinism", 500, 1900), 500),
    ],
)
def test_the_earlier_level_and_limits_come_back_in_another_process(folder, monkeypatch, rocm, earlier, floor):
    fake_amdsmi.install(monkeypatch, rocm)
    put(folder, *earlier)
    before, saved = files(folder), json.dumps(control().save("clock_mhz"))
    control().set("clock_mhz", 1400.7)
    assert files(folder)[1:] == ["manual\n", amd_tree.clock_limits(floor, 1400)]
    control().restore("clock_mhz", json.loads(saved))
    assert files(folder) == before


def test_a_power_cap_is_written_in_microwatts_and_restored_to_the_sites(folder):
    (folder / "hwmon/hwmon0/power1_cap").write_text("600000000\n")
    saved = control().save("power_cap_w")
    control().set("power_cap_w", 450.5)
    assert files(folder)[0] == "450000000\n"
    control().restore("power_cap_w", saved)
    assert files(folder)[0] == "600000000\n"


def test_the_lowest_clock_can_be_asked_for(folder):
    control().set("clock_mhz", 500)
    assert control().get("clock_mhz") == 501


@pytest.mark.parametrize(("cap", "value", "words"), REQUESTS)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("refuse", "permission denied"),
        ("ignore", "success but kept"),
        ("ignore-clock ignore-power", "success but kept"),
    ],
)
def test_a_failed_write_names_the_gpu_the_control_and_the_value(folder, cap, value, words, fault, cause):
    before, saved = files(folder), control().save(cap)
    fake_amdsmi.set_faults(folder, fault)
    with pytest.raises(ControlError, match=f"GPU 0's {words}: .*{cause}"):
        control().set(cap, value)
    control().restore(cap, saved)
    assert files(folder) == before


@pytest.mark.parametrize(("cap", "value", "words"), REQUESTS)
def test_a_failed_restore_says_so(folder, cap, value, words):
    saved = control().save(cap)
    control().set(cap, value)
    fake_amdsmi.set_faults(folder, "ignore")
    with pytest.raises(ControlError, match=f"Cannot restore GPU 0's .* kept .*{value}"):
        control().restore(cap, saved)


@pytest.mark.parametrize(("cap", "value", "words"), REQUESTS)
def test_a_guest_whose_driver_takes_no_caps_is_refused_before_any_write(folder, cap, value, words):
    amd_tree.make_virtual(folder)
    before = files(folder)
    with pytest.raises(ControlError, match=rf"GPU 0's {words}: it is a virtual function \(0x74b5\)"):
        control().set(cap, value)
    assert files(folder) == before


def test_a_guest_may_set_the_caps_that_its_driver_allows(folder):
    amd_tree.make_virtual(folder, writable=["pp_od_clk_voltage"])
    control().set("clock_mhz", 1400)
    assert files(folder)[1:] == ["manual\n", amd_tree.clock_limits(500, 1400)]
    assert "the host sets caps" in control().obstacle("power_cap_w")


@pytest.mark.parametrize(
    "earlier", [("auto", 500, 2100), ("manual", 1700, 1900), ("perf_determinism", 500, 1900)]
)
@pytest.mark.parametrize("rocm", [None, "6.2"], ids=["absent", "declines"])
def test_without_amdsmis_help_the_drivers_files_are_written(folder, tmp_path, monkeypatch, rocm, earlier):
    """Through the stand-in for the driver that AMD's real library is tested on."""
    driver = tmp_path / "driver.so"
    source = Path(amd_tree.__file__).with_name("amdgpu_driver.c")
    if not shutil.which("cc"):
        missing("a C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", f'-DROOT="{tmp_path}/sys/"', "-o", driver, source], check=True)
    fake_amdsmi.set_faults(folder, "guest")
    library = fake_amdsmi.environment(rocm) if rocm else {"ROCM_PATH": "/nonexistent"}
    put(folder, *earlier)
    before = files(folder)
    program = """if True:
        from comppow.devices.amd.discovery import find_devices
        control = find_devices()[0].open_control()
        for cap, value in ("power_cap_w", 600), ("clock_mhz", 1400):
            saved = control.save(cap)
            control.set(cap, value)
            print(control.get(cap))
            control.restore(cap, saved)
    """
    env = os.environ | library | {"LD_PRELOAD": str(driver), "AMDGPU_WRITES": str(tmp_path / "writes")}
    assert subprocess.check_output([sys.executable, "-c", program], env=env).split() == [b"600.0", b"1400"]
    assert files(folder) == before
    assert (tmp_path / "writes").read_text().splitlines()[:6] == [
        "power1_cap 600000000",
        "power1_cap 750000000",
        "power_dpm_force_performance_level manual",
        "pp_od_clk_voltage s 0 500",
        "pp_od_clk_voltage s 1 1400",
        "pp_od_clk_voltage c",
    ]


def test_the_devices_own_floor_is_kept_to(folder):
    (folder / "hwmon/hwmon0/power1_cap_min").write_text("290000000\n")
    with pytest.raises(ControlError, match="200 W: its range is 290 to 750 W"):
        control().set("power_cap_w", 200)


def test_reading_needs_neither_root_nor_amdsmi(folder, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", "/nonexistent")
    assert control().obstacle("clock_mhz") is None
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert control().obstacle("power_cap_w") == "that needs root"
    assert control().save("clock_mhz") == {"value": 2100, "low_mhz": 500, "level": "auto"}
    assert control().range("power_cap_w") == Range(1, 750)


def test_the_clock_range_is_the_hardwares_while_a_limit_is_in_force(folder):
    put(folder, "manual", 500, 1400)
    (folder / "pp_dpm_sclk").write_text("S: 132Mhz *\n0: 500Mhz\n1: 1400Mhz\n")
    assert control().range("clock_mhz") == Range(500, 1400)
    table = amd_tree.pm_metrics()
    struct.pack_into("<II", table, 1036, 2100 * 1024, 500 * 1024)
    (folder / "pm_metrics").write_bytes(table)
    assert control().range("clock_mhz") == Range(500, 2100)


@pytest.mark.parametrize(
    ("text", "value", "high"),
    [
        ("GFXCLK:\n0: 500Mhz\n1: 1700Mhz\nMCLK:\n0: 400Mhz\n1: 1600Mhz\n", 1700, 2100),
        (
            "OD_SCLK:\n0: 500Mhz\n1: 2615Mhz\nOD_MCLK:\n0: 97Mhz\n1: 1000MHz\nOD_RANGE:\nSCLK:  500Mhz  3000Mhz\n",
            2615,
            3000,
        ),
        ("", None, 2100),
    ],
)
def test_other_families_spell_their_limits_differently(folder, text, value, high):
    (folder / "pp_od_clk_voltage").write_text(text)
    assert (control().get("clock_mhz"), control().range("clock_mhz").high) == (value, high)
    assert control().obstacle("clock_mhz") == (None if value else "the driver offers no clock cap for it")
