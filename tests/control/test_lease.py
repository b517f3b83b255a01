import os

import pytest

from comppow.control import registration
from comppow.control.lease import active_leases, allowed_range, hold, obstacles
from comppow.core.errors import ControlError
from comppow.core.setting import Setting
from comppow.devices.factory import open_node
from tests.rigs import amd_tree, fake_nvml
from tests.rigs.cappable_node import FACTORY
from tests.rigs.holders import holder
from tests.rigs.waiting import until

BOTH = Setting(clock_mhz=1400, power_cap_w=500)


def refusal(devices, setting):
    with pytest.raises(ControlError) as caught, hold(devices, setting):
        pass
    return str(caught.value)


def test_earlier_values_come_back_and_not_the_factorys(node, devices):
    node.preset(1, power_cap_w=600)
    node.preset(2, clock_mhz=1700, level="perf_determinism")
    earlier = node.caps()
    with hold(devices, BOTH) as lease:
        assert node.caps() == [(1400, 500, "manual")] * 3
        lease.change(Setting(clock_mhz=900))
        assert node.caps() == [(900, 750, "manual"), (900, 600, "manual"), (900, 750, "manual")]
        (listed,) = active_leases()
        assert (listed.owner.pid, listed.settings["1"]) == (os.getpid(), Setting(clock_mhz=900))
    assert node.caps() == earlier
    assert active_leases() == node.watchers() == []


@pytest.mark.parametrize(
    ("fault", "setting", "words"),
    [
        ("refuse-power", BOTH, ["GPU 2", "power cap", "500 W"]),
        ("ignore-power", BOTH, ["GPU 2", "power cap", "500 W", "kept 750 W"]),
        ("refuse-clock", BOTH, ["GPU 2", "clock cap", "1400 MHz"]),
        ("ignore-clock", BOTH, ["GPU 2", "clock cap", "1400 MHz", "reported success"]),
        ("virtual", BOTH, ["GPU 2", "clock cap", "1400 MHz", "virtual function (0x74b5)"]),
        ("", Setting(clock_mhz=1400, power_cap_w=900), ["GPU 0", "power cap", "900 W", "750 W"]),
        ("", Setting(clock_mhz=300), ["GPU 0", "clock cap", "300 MHz", "500 to 2100 MHz"]),
    ],
)
def test_a_write_that_fails_on_one_gpu_is_named_and_changes_none(node, fault, setting, words):
    node.fault(2, fault)
    if fault == "virtual":
        amd_tree.make_virtual(node.device(2))
    message = refusal(open_node("amd").devices, setting)
    assert [word for word in words if word not in message] == []
    assert node.caps() == [FACTORY] * 3
    assert node.entries() == []


def test_a_second_writer_is_told_who_holds_the_gpu_and_may_take_others(node, devices):
    with holder("amd:1", power_cap_w=600) as first:
        message = refusal(devices, Setting(clock_mhz=1400))
        assert f"GPU 1's clock cap to 1400 MHz: it is held by process {first.pid}" in message
        assert node.caps() == [FACTORY, (2100, 600, "auto"), FACTORY]
        assert f"GPU 1: it is held by process {first.pid}" in obstacles(devices, "clock_mhz")[0]
        with hold(devices[::2], BOTH):
            assert "GPU 0" in refusal(devices[:1], BOTH)
    assert node.caps() == [FACTORY] * 3


def test_a_failed_change_leaves_the_setting_before_it(node, devices):
    with hold(devices, BOTH) as lease:
        node.fault(2, "refuse-power")
        with pytest.raises(ControlError):
            lease.change(Setting(clock_mhz=1000, power_cap_w=400))
        assert (lease.setting, node.caps()) == (BOTH, [(1400, 500, "manual")] * 3)
        node.fault(2)


def test_one_failed_restore_strands_nothing_else_and_keeps_its_journal(node, devices, cli):
    with (
        pytest.raises(ControlError, match=r"GPU 0's power cap to 750 W.*journal is kept"),
        hold(devices, BOTH),
    ):
        node.fault(0, "refuse-power")
    assert node.caps() == [(2100, 500, "auto"), FACTORY, FACTORY]
    assert "GPU 0's power cap" in cli("restore").error
    assert "is not restored" in refusal(devices, BOTH)
    node.fault(0)
    assert "Restored GPU 0" in cli("restore").out
    assert (node.caps(), node.entries()) == ([FACTORY] * 3, [])


def test_a_setting_without_caps_needs_no_journal_and_no_privilege(node, devices):
    node.journal.write_text("not a folder")
    node.fault(0, "refuse")
    with hold(devices, Setting(comm_cus=32)) as lease:
        assert lease.setting.comm_cus == 32
    assert "journal" in refusal(devices, BOTH)


def test_the_sites_limits_and_caps_in_force_narrow_the_range(node, devices):
    node.write_site("[limits]\nclock_mhz = {min = 1000, max = 1800}")
    node.preset(1, power_cap_w=600)
    allowed = allowed_range(devices, "clock_mhz")
    assert (allowed.low, allowed.high, allowed_range(devices, "power_cap_w").high) == (1000, 1800, 600)
    assert "no less than 1000 MHz" in refusal(devices, Setting(clock_mhz=900))
    assert "no more than 1800 MHz" in refusal(devices, Setting(clock_mhz=1900))


def test_a_forked_child_does_not_end_the_lease(node, devices):
    with hold(devices, BOTH) as lease:
        if (child := os.fork()) == 0:
            lease.release()
            os._exit(0)
        os.waitpid(child, 0)
        assert node.caps() == [(1400, 500, "manual")] * 3
        assert not active_leases()[0].abandoned


def test_the_log_says_who_changed_what_and_counts_what_is_too_frequent(node, devices, cli, monkeypatch):
    monkeypatch.setattr(registration, "LOGGED_IN_FULL", 1)
    monkeypatch.setattr(registration, "LOG_PERIOD_S", 3600)
    monkeypatch.setenv("SUDO_USER", "someone")
    with hold(devices[:1], Setting(power_cap_w=500)) as lease:
        for watts in (400, 450, 550):
            lease.change(Setting(power_cap_w=watts))
    first, counted, last = cli("site", "log", "--json").json["changes"]
    assert [first[key] for key in ("action", "gpu", "control", "before", "after")] == [
        "set",
        "0",
        "power_cap_w",
        750,
        500,
    ]
    assert first["uid"] == os.geteuid()
    assert os.geteuid() or first["by"] == "someone as root"
    assert counted["note"].startswith("3 more changes")
    assert (last["action"], last["before"], last["after"]) == ("restored", 550, 750)


def test_the_simulator_is_leased_without_a_journal(node):
    (device,) = open_node("sim").devices
    with hold([device], BOTH):
        assert device.open_control().get("clock_mhz") == 1400
    assert device.open_control().get("clock_mhz") == 2100
    assert not node.journal.exists()


@pytest.fixture
def nvml(monkeypatch, tmp_path):
    if os.geteuid():
        pytest.skip("NVML's setters are offered to root only")
    return fake_nvml.install(monkeypatch, tmp_path, fake_nvml.gpu(limit_mw=600_000))


@pytest.mark.parametrize(
    ("site", "lock", "said"), [("", None, "reset"), ("locked_clock_mhz = 1605", [345, 1605], "1605")]
)
def test_an_nvidia_lock_returns_to_what_the_site_declares(nvml, tmp_path, site, lock, said):
    (tmp_path / "site.toml").write_text(site)
    with hold(open_node("nvidia").devices, Setting(clock_mhz=1200)) as lease:
        assert nvml.load()[0]["lock"] == [345, 1200]
        assert said in lease.notes[0]
    assert nvml.load()[0]["lock"] == lock


def test_a_clock_cap_that_cannot_be_read_back_is_checked_under_load(nvml):
    with hold(open_node("nvidia").devices, Setting(clock_mhz=1200)) as lease:
        lease.verify()
        nvml.change(0, lock=None)
        with pytest.raises(ControlError, match=r"GPU 0's clock cap to 1200 MHz.*1980 MHz"):
            lease.verify()


def test_the_watcher_restores_an_nvidia_gpu(nvml):
    with holder("nvidia", clock_mhz=1200, power_cap_w=400) as process:
        process.kill()
    until(lambda: not active_leases())
    assert (nvml.load()[0]["lock"], nvml.load()[0]["limit_mw"]) == (None, 600_000)
