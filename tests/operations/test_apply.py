import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from comppow.cli.output import note
from comppow.core.gpu import Gpu
from comppow.core.gpu_model import same_model
from comppow.core.setting import Setting
from comppow.devices.simulated.chip import Chip
from comppow.operations.apply import proof
from tests import needs
from tests.rigs import amd_tree, fake_amdsmi, fake_nvml
from tests.rigs.cappable_node import FACTORY, CappableNode, recommendation, stored_advice
from tests.rigs.simulation import true_measurement

GATHER = "all-gather:4GB"
SHOW_CAPS = 'cat "$COMPPOW_SYSFS"/class/hwmon/*/power1_cap; printf "channels=$NCCL_MAX_NCHANNELS"'


@pytest.fixture
def node(tmp_path, monkeypatch):
    return CappableNode(tmp_path, 2).install(monkeypatch)


def test_the_job_runs_under_the_setting_and_its_status_comes_through(node, cli, store):
    node.preset(1, power_cap_w=450)
    item = stored_advice(store, recommendation(power_cap_w=500, comm_cus=32))
    result = cli("apply", item, "--", "sh", "-c", f"{SHOW_CAPS}; exit 3")
    assert result.out.split()[:3] == ["500000000", "450000000", "channels=32"]
    assert (result.status, "450 W is in force on GPU 1" in result.err) == (3, True)
    assert node.caps() == [FACTORY, (2100, 450, "auto")]
    run = store.get("latest", "recording")
    assert (run.meta.setting.power_cap_w, run.meta.sources, run.details["exit_status"]) == (500, (item,), 3)


def test_sigterm_reaches_the_job_and_the_caps_are_back_before_the_exit(node, store):
    item = stored_advice(store, recommendation(clock_mhz=1400))
    command = [
        sys.executable,
        "-m",
        "comppow",
        "apply",
        item,
        "--",
        "sh",
        "-c",
        "echo started; exec sleep 200",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        process.terminate()
        process.communicate()
    assert (process.returncode, node.caps()) == (128 + signal.SIGTERM, [FACTORY] * 2)


def test_a_dry_run_prints_each_change_and_makes_none(node, cli, store):
    item = stored_advice(store, recommendation(clock_mhz=1400))
    changes = cli("apply", item, "--dry-run", "--json", "--", "touch", node.folder / "ran").json["changes"]
    assert [(each["gpu"], each["before"], each["after"]) for each in changes] == [
        ("0", 2100, 1400),
        ("1", 2100, 1400),
    ]
    assert not (node.folder / "ran").exists()
    assert not node.journal.exists()


@pytest.mark.parametrize(
    ("fields", "said"), [({"device": "A100"}, "made for A100"), ({"origin": "simulated"}, "simulated")]
)
def test_foreign_advice_needs_force(node, cli, store, fields, said):
    item = stored_advice(store, recommendation(power_cap_w=500, **fields))
    assert said in cli("apply", item, "--", "true").error
    forced = cli("apply", item, "--force", "--", "sh", "-c", SHOW_CAPS)
    assert (forced.out.split()[0], said in forced.err) == ("500000000", True)


def test_a_changed_driver_or_firmware_is_warned_of(node, cli, store):
    then = Gpu(id="0", model="MI300X", driver="6.8.5", firmware="85.1.0")
    warnings = cli(
        "apply", stored_advice(store, recommendation(power_cap_w=500), devices=(then,)), "--dry-run"
    ).err
    assert "driver has changed from 6.8.5 to 6.14.14" in warnings
    assert "firmware has changed from 85.1.0" in warnings


def test_where_nothing_can_be_set_it_says_why_and_gives_the_advice(node, cli, store):
    amd_tree.make_virtual(node.device(1))
    message = cli("apply", stored_advice(store, recommendation(power_cap_w=500)), "--", "true").error
    assert [
        part for part in ("virtual function", "9.8% less energy", "--to markdown") if part not in message
    ] == []
    partition = stored_advice(store, recommendation(comm_cus=16))
    assert "channels=16" in cli("apply", partition, "--", "sh", "-c", SHOW_CAPS).out


def test_a_failed_restore_fails_a_job_that_succeeded(node, cli, store):
    item = stored_advice(store, recommendation(power_cap_w=500))
    result = cli("apply", item, "--", "sh", "-c", f"echo refuse >{node.device(0)}/fake_faults")
    assert "journal is kept" in result.error
    assert "could NOT restore" in result.out


def test_a_clock_that_passes_its_cap_under_load_is_reported(cli, store, tmp_path, monkeypatch):
    nvml = fake_nvml.install(monkeypatch, tmp_path)
    needs.root()
    item = stored_advice(store, recommendation(clock_mhz=1200, device="H100"))
    unlock = f"sed -i 's/\\[345, 1200\\]/null/' {nvml.path}; sleep 2"
    assert (
        "ran at 1980 MHz, above its clock cap of 1200 MHz" in cli("apply", item, "--", "sh", "-c", unlock).err
    )


def test_what_was_achieved_is_measured_against_a_plain_run(emulate, cli, store, monkeypatch):
    node = emulate(1)
    fake_amdsmi.install(monkeypatch)
    job = node.job("--quiet", "--steps", 100, "all-gather:4GB")
    plain = cli("record", "--json", "--", *job).json
    applied = cli("apply", stored_advice(store, recommendation(clock_mhz=1200)), "--json", "--", *job).json
    capped = cli("show", applied["id"], "--json").json
    achieved = applied["achieved"]
    assert achieved["baseline_ids"] == [plain["id"]]
    saving = 1 - capped["gpus"][0]["energy_j"]["total"] / plain["gpus"][0]["energy_j"]["total"]
    assert achieved["energy_saving_pct"] == pytest.approx(100 * saving)
    assert achieved["clock_mhz"] <= 1200 < plain["gpus"][0]["clock_mhz"]
    assert applied["promised"]["energy_saving_pct"] == 9.8


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("A100", "NVIDIA A100-SXM4-80GB", True),
        ("AMD Instinct MI300X OAM", "MI300X", True),
        ("rtx3090", "NVIDIA GeForce RTX 3090", True),
        ("A10", "A100", False),
        ("MI300A", "MI300X", False),
        ("A100-PCIE-40GB", "A100-SXM4-80GB", False),
    ],
)
def test_models_are_told_apart_by_their_words(first, second, same):
    assert same_model(first, second) is same


@pytest.fixture
def verify(emulate, cli, store, monkeypatch, tmp_path):
    """Runs `apply --verify` on a job that ends after the verdict, and prints the clock cap that it then has."""
    node, told = emulate(1), tmp_path / "told"
    fake_amdsmi.install(monkeypatch)
    monkeypatch.setattr(proof, "DEFAULT_WINDOW_S", 0.4)

    def tell(text):
        note(text)
        if "pairs" in text or "cut short" in text:
            told.touch()

    monkeypatch.setattr("comppow.cli.apply.note", tell)
    program = f"""
import os, sys, time
sys.path.insert(0, {os.path.dirname(amd_tree.__file__)!r})
from emulated_job import Work
work, step = Work([sys.argv[1]]), 0
while not os.path.exists({str(told)!r}):
    work.wait(step := step + 1)
    print("step", step)
time.sleep(1)
print(open({str(amd_tree.device_folder(node.sysfs, 0) / "pp_od_clk_voltage")!r}).read())
"""

    def run(advice, workload):
        told.unlink(missing_ok=True)
        job = (sys.executable, "-c", program, workload)
        result = cli("apply", stored_advice(store, advice), "--verify", "--json", "--", *job)
        assert node.caps(0) == FACTORY
        return result

    return run


def test_verify_proves_or_refutes_a_promise_by_pairs_within_the_run(verify, cli, store):
    free, capped = (true_measurement(Chip(), GATHER, Setting(clock_mhz=each)) for each in (None, 1200))
    saving_pct = 100 * (1 - capped.energy_j / free.energy_j)
    slowdown_pct = 100 * (capped.time_s / free.time_s - 1)
    true = replace(
        recommendation(clock_mhz=1200), energy_saving_pct=saving_pct, slowdown_pct=slowdown_pct + 1
    )
    for advice, confirmed in ((true, True), (replace(true, energy_saving_pct=saving_pct + 15), False)):
        result = verify(advice, GATHER)
        achieved = result.json["achieved"]
        assert (achieved["confirmed"], achieved["pairs"] >= 4) == (confirmed, True)
        assert achieved["energy_saving_pct"] == pytest.approx(saving_pct, abs=2)
        assert "1: 1200Mhz" in result.out
    partition = stored_advice(store, recommendation(comm_cus=16))
    assert "not caps alone" in cli("apply", partition, "--verify", "--", "true").error


def test_verify_lifts_a_cap_that_is_plainly_too_slow(verify, cli):
    result = verify(recommendation(clock_mhz=900), "gemm:8192x8192x10240")
    assert ("1: 2100Mhz" in result.out, result.json["achieved"]["judgement"]) == (True, "short")
    assert 0 < result.json["held_s"] < result.json["ran_s"] - 1
    assert "It is lifted" in result.err
    shown = cli("show", "latest")
    assert ("does NOT confirm" in shown.err, "Setting in force for " in shown.out) == (True, True)
    assert cli("show", "latest", "--json").json["held_s"] == result.json["held_s"]
    assert "B was under its setting for only" in cli("compare", "latest", "latest").err
