import base64
import json
import os
import re
import struct
from contextlib import closing

import pytest

from comppow.devices.amd import diagnosis
from comppow.devices.amd.discovery import find_devices
from tests.rigs import amd_tree, fake_amdsmi, fake_nvml
from tests.rigs.scripted_node import replay

SERIAL = struct.pack("<Q", 0x1122334455667700)


@pytest.fixture(autouse=True)
def no_real_nvidia(request, monkeypatch, tmp_path):
    if not request.node.get_closest_marker("gpu"):
        fake_nvml.install(monkeypatch, tmp_path).save([])


def test_a_machine_without_a_gpu_gets_a_reason_and_a_next_step(cli):
    result = cli("doctor")
    assert result.status == 0
    assert "is not a sysfs tree" in result.out
    assert "--device sim" in result.out
    assert cli("doctor", "--json").json["gpus"] == []


def test_a_gpu_without_its_driver_is_noticed(cli, monkeypatch, tmp_path):
    (tmp_path / "sys/class").mkdir(parents=True)
    device = tmp_path / "sys/bus/pci/devices/0000:05:00.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x1002\n")
    (device / "class").write_text("0x120000\n")
    monkeypatch.setenv("COMPPOW_SYSFS", str(tmp_path / "sys"))
    assert "modprobe amdgpu" in cli("doctor").out


def test_each_gpu_says_what_it_reads_and_sets_and_why_not(cli, emulate, monkeypatch):
    node = emulate(2, period_s=0.005)
    fake_amdsmi.install(monkeypatch)
    node.fault(1, "zeroed")
    amd_tree.make_virtual(amd_tree.device_folder(node.sysfs, 1))
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")

    good, bad = cli("doctor", "--json").json["gpus"]
    assert good["component_counters"] == {"trusted": True, "agree_with": ["gpu_metrics", "hwmon"]}
    assert good["power_w"] == pytest.approx({"total": 140, "xcd": 20, "iod": 88, "hbm": 32}, rel=0.1)
    assert (good["update_period_s"], good["read_cost_s"] > 0, good["visible"]) == (0.001, True, True)
    assert good["controls"]["clock_mhz"] == {
        "settable": True,
        "value": 2100,
        "range": [500, 2100],
        "obstacles": [],
    }
    assert (bad["component_counters"]["trusted"], bad["source"], bad["power_w"]["xcd"]) == (
        False,
        "amdsmi",
        None,
    )
    assert (bad["visible"], bad["controls"]["power_cap_w"]["settable"]) == (False, False)

    text = cli("doctor", "--device", "amd:1").out
    assert "amd:1: Cannot set the clock cap or power cap: it is a virtual function (0x74b5)" in text
    assert "component counters read 0" in text
    assert node.caps(0) == (2100, 750, "auto")


def test_a_baseboards_node_power_gives_the_host_power(cli, emulate):
    node = emulate(2, period_s=0.005)
    (board := amd_tree.device_folder(node.sysfs, 0) / "board").mkdir()
    (board / "node_power").write_text("900\n")
    assert int(re.search(r"--host-power (\d+)W", cli("doctor").out)[1]) == pytest.approx(
        900 - 2 * 140, abs=10
    )
    assert "--host-power" not in cli("doctor", "--device", "amd:0").out


def test_nvidia_names_its_fields(cli, monkeypatch, tmp_path):
    fake_nvml.install(monkeypatch, tmp_path)
    report = tmp_path / "report.json"
    (gpu,) = cli("doctor", "--json", "--report", report).json["gpus"]
    assert (gpu["power_w"]["total"], gpu["power_w"]["hbm"], gpu["power_w"]["xcd"]) == (400, 60, None)
    assert "field 186" in gpu["source"]
    assert json.loads(report.read_text())["nvidia"][0]["field 186 scope 0"] == 400_000
    assert fake_nvml.uuid(0) not in report.read_text()


def test_the_simulator_is_labelled(cli):
    assert cli("doctor", "--device", "sim", "--json").json["gpus"][0]["origin"] == "simulated"


def test_a_report_that_cannot_be_written_is_an_error(cli, tmp_path):
    assert "Cannot write the report" in cli("doctor", "--report", tmp_path / "missing/report.json").error


def test_a_report_names_no_one_and_replays_to_the_same_verdicts(cli, emulate, monkeypatch, tmp_path):
    node, report = emulate(3, period_s=0.005), tmp_path / "report.json"
    node.fault(1, "zeroed")
    node.fault(2, "unknown-version")
    host = os.uname_result(("Linux", "secret-host", "6.8.0", "", "x86_64"))
    monkeypatch.setattr(os, "uname", lambda: host)
    live = cli("doctor", "--json", "--report", report).json["gpus"]
    assert live[0]["host"] == "secret-host"
    assert "secret-host" not in report.read_text()
    assert "11223344556677" not in report.read_text()

    for index, expected in enumerate(["pm_metrics", "hwmon power1_input", "hwmon power1_input"]):
        replay(json.loads(report.read_text())["amd"][index], tmp_path / f"replay{index}", monkeypatch)
        with closing(find_devices()[0].open_sensor()) as sensor:
            assert sensor.info.source == live[index]["source"] == expected
            assert list(sensor.info.notes[:1]) == live[index]["notes"][:1]


@pytest.mark.parametrize("ip", [(13, 0, 6), (14, 0, 2)], ids=["known", "unknown"])
def test_serial_numbers_inside_the_firmwares_table_are_blanked(tmp_path, monkeypatch, ip):
    monkeypatch.setenv("COMPPOW_SYSFS", str(amd_tree.make_tree(tmp_path / "sys", 1)))
    table = amd_tree.pm_metrics(ip=ip)
    table[1420:1612] = SERIAL * 24
    (amd_tree.device_folder(tmp_path / "sys", 0) / "pm_metrics").write_bytes(table)
    (saved,) = diagnosis.raw_files([find_devices()[0].card])
    for frame in saved["frames"]:
        data = base64.b64decode(frame["pm_metrics"])
        assert (data[1420:1612], data[:136]) == (bytes(192), table[:136])


@pytest.mark.gpu
def test_every_real_gpu_can_be_read(cli, tmp_path):
    gpus = cli("doctor", "--json", "--report", tmp_path / "report.json").json["gpus"]
    if not gpus:
        pytest.skip("needs a GPU")
    assert any(gpu["power_w"]["total"] for gpu in gpus)
    assert all(gpu["source"] or gpu["notes"] for gpu in gpus)
