"""One run of a plan on this node, and what its history says."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from comppow.core.gpu import Gpu
from comppow.core.setting import Setting
from comppow.operations.schedule.status import schedule_status
from comppow.store.ledger import Baseline, Ledger, Run
from comppow.store.sweeps import read_sweep
from tests.rigs import amd_tree, fake_amdsmi, fake_nvml
from tests.rigs.cappable_node import CappableNode
from tests.rigs.emulated_worker import interpreter
from tests.rigs.holders import holder

GEMM = "gemm:8192x8192x10240"
HOST = os.uname().nodename


def write_plan(folder, more='devices = "sim"', workloads=f'"{GEMM}"'):
    path = folder / "quick.toml"
    path.write_text(
        f'workloads = [{workloads}]\nsettings = [{{clock_mhz = 900}}]\n{more}\n[budget]\nduration = "0.1s"'
    )
    return path


def test_a_plan_measures_its_settings_and_enters_the_history(cli, store, tmp_path):
    advice = cli("sweep", write_plan(tmp_path), "--json").json
    assert (advice["kind"], advice["name"], advice["origin"]) == ("recommendation", "quick", "simulated")
    assert {point.setting for point in read_sweep(store.get(advice["sweep_id"])).points} == {
        Setting(),
        Setting(clock_mhz=900),
    }
    status = cli("schedule", "--json").json
    assert [(run["status"], run["item_id"]) for run in status["history"]] == [("done", advice["id"])]
    # A large GEMM sustains about 708 TFLOP/s on an MI300X.
    assert status["drift"][0]["points"][0]["time_s"] == pytest.approx(2 * 8192**2 * 10240 / 708e12, rel=0.15)


def test_the_nightly_example_runs_and_lists(cli):
    nightly = Path(__file__).parents[2] / "profiles/nightly.toml"
    assert len(cli("sweep", nightly, "--device", "sim", "--json").json["recommendations"]) == 2
    listed = cli("schedule", nightly.parent, "--list").out
    assert listed.count("02:30") == 3
    assert "done" in listed


def test_options_that_a_plan_would_ignore_are_refused(cli, tmp_path):
    assert "--max-slowdown" in cli("sweep", write_plan(tmp_path), "--max-slowdown", "9%").error


def test_a_plan_never_overlaps_itself(cli, store, tmp_path):
    with Ledger.of(store.path, "quick", HOST).lock("run", ""):
        assert "already running" in cli("sweep", write_plan(tmp_path)).error
    assert not store.items()


def test_a_kill_just_after_storing_makes_no_duplicate(cli, store, tmp_path):
    first = cli("sweep", write_plan(tmp_path), "--json").json
    ledger = Ledger.of(store.path, "quick", HOST)
    ledger.save(Run(plan="quick", id=ledger.runs()[0].id))
    assert schedule_status(store).history[0].status == "interrupted"
    assert cli("sweep", write_plan(tmp_path), "--json").json["id"] == first["id"]
    assert len(store.items()) == 2


def test_a_rerun_keeps_what_went_wrong_before(cli, store, tmp_path):
    Ledger.of(store.path, "quick", HOST).save(Run(plan="quick", attempts=1))
    cause = cli("sweep", write_plan(tmp_path, 'devices = "amd:0"')).error.splitlines()[-1]
    assert cli("sweep", write_plan(tmp_path)).status == 0
    (run,) = cli("schedule", "--json").json["history"]
    assert (run["status"], run["error"]) == ("done", None)
    killed, failed = run["earlier_attempts"]
    assert (killed["status"], failed["status"], failed["error"] in cause) == ("interrupted", "failed", True)
    assert f"Attempt 2 failed: {failed['error']}" in cli("schedule").out


def test_a_busy_gpu_is_left_alone_and_the_free_one_is_swept(cli, emulate, monkeypatch, store, tmp_path):
    node = emulate(2)
    fake_amdsmi.install(monkeypatch)
    node.work(GEMM, gpus=[0]).wait(50)
    plan = write_plan(tmp_path, f'python = "{interpreter(tmp_path)}"', f'"{GEMM}", "all-gather:1GB"')
    advice = cli("sweep", plan, "--json").json
    assert [gpu.id for gpu in store.get(advice["sweep_id"]).meta.devices] == ["1"]
    assert [each["workload"] for each in advice["recommendations"]] == [GEMM]
    assert "Skipped as busy: amd:0" in advice["flags"][0]
    assert "Left out 1 workload" in advice["flags"][1]


def test_gpus_that_are_leased_or_hold_memory_skip_the_run(cli, monkeypatch, store, tmp_path):
    node = CappableNode(tmp_path).install(monkeypatch)
    (amd_tree.device_folder(node.sysfs, 1) / "mem_info_vram_used").write_text("40000000000\n")
    with holder("amd:0", power_cap_w=600) as other:
        error = cli("sweep", write_plan(tmp_path, "")).error
    assert f"amd:0 (held by process {other.pid}" in error
    assert "amd:1 (40.0 GB of its memory in use)" in error
    assert [run.status for run in schedule_status(store).history] == ["skipped"]


def test_a_loaded_nvidia_gpu_skips_the_run(cli, monkeypatch, tmp_path):
    fake_nvml.install(monkeypatch, tmp_path, fake_nvml.gpu())
    assert "% active" in cli("sweep", write_plan(tmp_path, 'devices = "nvidia:0"')).error


def test_an_idle_nvidia_gpu_that_a_process_has_open_skips_the_run(cli, monkeypatch, tmp_path):
    fake_nvml.install(monkeypatch, tmp_path, fake_nvml.gpu())
    monkeypatch.setattr("pynvml.nvmlDeviceGetUtilizationRates", lambda _: SimpleNamespace(gpu=0, memory=0))
    monkeypatch.setattr("pynvml.nvmlDeviceGetComputeRunningProcesses", lambda _: [SimpleNamespace(pid=4242)])
    assert "in use by process 4242" in cli("sweep", write_plan(tmp_path, 'devices = "nvidia:0"')).error


def test_a_run_that_was_cut_short_long_ago_is_not_continued(cli, store, tmp_path):
    Ledger.of(store.path, "quick", HOST).save(Run(plan="quick", started_ns=1))
    assert cli("sweep", write_plan(tmp_path)).status == 0
    assert [run.status for run in schedule_status(store).history] == ["done", "interrupted"]


def past_runs(store, *rows):
    """Each row is a baseline's GPU, time, energy and driver."""
    for day, (gpu, time_s, energy_j, driver) in enumerate(rows, 1):
        host, index = gpu.split(":")
        baseline = Baseline(workload=GEMM, gpu=gpu, time_s=time_s, energy_j=energy_j, origin="measured")
        run = Run(
            plan="fleet", started_ns=day * 86400 * 10**9, status="done", sweep_id="0", baselines=[baseline]
        )
        run.gpus = [Gpu(id=index, host=host, vendor="amd", driver=driver)]
        Ledger.of(store.path, "fleet", None).save(run)


def flags(store):
    return [run.flags for run in reversed(schedule_status(store).history)]


def test_drift_is_against_the_same_gpus_own_past(store):
    rows = [("a:0", 1.0, 700), ("b:0", 1.3, 900), ("a:0", 1.04, 700), ("a:0", 1.02, 770), ("a:0", 1.02, 700)]
    past_runs(store, *((*row, "6.8") for row in rows))
    assert flags(store) == [[], [], [], [f"{GEMM} on a:0 drifted: energy +10.0% against earlier runs."], []]
    assert [each.drifted for each in schedule_status(store).drift[0].points] == [
        False,
        False,
        True,
        False,
    ]


def test_only_results_from_before_their_own_hosts_driver_change_are_flagged(store):
    past_runs(store, ("a:0", 1, 1, "6.8"), ("b:0", 1, 1, "6.8"), ("a:1", 1, 1, "6.10"))
    assert flags(store) == [["Predates a driver change on a: 6.8 then, 6.10 now."], [], []]


def test_the_listing_sees_a_driver_that_no_run_has_met_yet(cli, monkeypatch, store, tmp_path):
    node = CappableNode(tmp_path).install(monkeypatch)
    (node.sysfs / "module/amdgpu/version").write_text("7.0.1\n")
    past_runs(store, (f"{HOST}:0", 1, 1, "6.8"))
    assert "6.8 then, 7.0.1 now" in cli("schedule").out


def test_a_damaged_record_hides_no_other(store):
    past_runs(store, ("a:0", 1, 1, None), ("a:0", 1, 1, None))
    damaged = next(store.path.glob(".schedule/*/runs/*.json"))
    damaged.write_bytes(b'{"id": "\xff')
    status = schedule_status(store)
    assert len(status.history) == 1
    assert str(damaged) in status.warnings[0]
