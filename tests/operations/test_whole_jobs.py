"""`record`, `advise`, `apply` and `tune` on both nodes of the real Slurm."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from comppow.core.results.recording import RecordingSummary
from comppow.operations.record.spools import recover
from comppow.store.results import get_result
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep
from tests import needs
from tests.rigs import emulated_job
from tests.rigs.cappable_node import FACTORY, CappableNode, recommendation, stored_advice
from tests.rigs.emulated_node import EmulatedNode
from tests.rigs.ports import free_ports
from tests.rigs.slurm import slurm_cluster
from tests.rigs.waiting import until

WORK = "gemm:8192x8192x10240"
MEMORY_BOUND = "all-gather:64GB"


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(2, live=True, users=True) as running:
        yield running


def comppow(cluster, command, *arguments):
    return " ".join(
        [cluster.python, "-m comppow", command, "--json --store", str(cluster.store), *map(str, arguments)]
    )


def results(cluster, job):
    return [json.loads(line) for line in cluster.output(job).splitlines() if line.startswith('{"kind"')]


def clocks_mhz(cluster):
    return [node.caps()[0][0] for node in cluster.nodes.values()]


def test_one_record_around_srun_covers_every_gpu_of_both_nodes_with_the_prologs_cap(cluster):
    script = comppow(cluster, "record", "-- srun", cluster.job("--steps", 20, WORK))
    flags = ["-N2", "--ntasks-per-node=2", "--gpus-per-task=1", "--comment=comppow:v1:clock_mhz=1500"]
    job = cluster.submit(script, *flags, user="nobody")
    assert cluster.wait(job) == "COMPLETED", cluster.output(job)

    (result,) = results(cluster, job)
    assert (result["id"], result["partial"], result["exit_status"]) == (f"job:{job}", False, 0)
    assert [(gpu["host"], gpu["gpu"]) for gpu in result["gpus"]] == [
        (n, g) for n in ("n1", "n2") for g in "01"
    ]
    assert [member["setting"]["clock_mhz"] for member in result["members"]] == [1500, 1500]
    assert not list(cluster.store.glob(".nodes/*"))


# Saving takes longer than the cluster's KillWait. The task on n2 may be told never to end.
TASK = """echo $$ > $1.$SLURMD_NODENAME.pid
trap 'sleep 3; echo saved >> $1.$SLURMD_NODENAME; [ $1.$SLURMD_NODENAME = stopped.n2 ] || exit 0' TERM
while :; do sleep 0.2; done
"""
STOP = """import glob, time
from comppow.collect.job.launch import start_job
with start_job(["sh", "-c", "srun --overlap sh task stopped; touch went-on"]) as job:
    while len(glob.glob("stopped.*.pid")) < 2:
        time.sleep(0.1)
    job.stop(grace_s=6)
"""


def test_sruns_tasks_get_sigterm_and_time_to_save_and_no_other_step_is_touched(cluster, tmp_path):
    (tmp_path / "task").write_text(TASK)
    (tmp_path / "stop.py").write_text(STOP)
    script = f"""cd {tmp_path}
srun --overlap sh task bystander &
{cluster.python} stop.py & stopped=$!
{comppow(cluster, "record", "--name a -- srun --overlap sh task relayed")} & relayed=$!
{comppow(cluster, "record", "--name b -- sh -c 'srun --overlap sh task wrapped; true'")} & wrapped=$!
until [ $(ls | grep -c pid) = 8 ]; do sleep 0.2; done
kill $relayed $wrapped
wait $wrapped; cat wrapped.n1 wrapped.n2 > at-exit
wait $relayed $stopped; touch ended; sleep 100"""
    job = cluster.submit(script, "-N2", "--gres=gpu:1")
    try:
        until((tmp_path / "ended").exists, 120)
        saved = {path.name: path.read_text() for path in tmp_path.glob("*.n?")}
        assert saved == {
            f"{how}.{node}": "saved\n" for how in ("stopped", "relayed", "wrapped") for node in ("n1", "n2")
        }, cluster.output(job)
        assert (tmp_path / "at-exit").read_text() == "saved\n" * 2
        assert not (tmp_path / "went-on").exists()
        alive = {path.stem for path in tmp_path.glob("*.pid") if psutil.pid_exists(int(path.read_text()))}
        assert alive == {"bystander.n1", "bystander.n2"}
    finally:
        cluster.run("scancel", job)
        cluster.wait(job)


def watch_clocks(cluster, job):
    """Each pair of clock caps that the two nodes showed twice running, until the job has printed a result."""
    printed, seen, last = len(results(cluster, job)), set(), None

    def look():
        nonlocal last
        with suppress(TypeError):  # The driver's file is being written.
            now = tuple(clocks_mhz(cluster))
            if now == last:
                seen.add(now)
            last = now
        return len(results(cluster, job)) > printed or "Error:" in cluster.output(job)

    until(look, 600)
    return seen


@pytest.mark.alone
def test_a_user_without_root_gets_one_tested_cap_for_a_torchrun_job_and_apply_confirms_it(cluster):
    needs.module("torch")
    cluster.approve_caps("[limits]\nclock_mhz = {min = 1000}")
    port = free_ports(1)[0]
    torchrun = (
        f"srun sh -c 'exec {cluster.python} -m torch.distributed.run --nnodes 2 --node-rank $SLURM_NODEID "
        f"--master-addr 127.0.0.1 --master-port {port} {Path(emulated_job.__file__).with_name('synchronous_job.py')} "
        f"$STEPS {MEMORY_BOUND}'"
    )
    options = "--knobs clock --max-slowdown 15% --duration 1s --max-time 5min"
    script = f"""export GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
STEPS=100000 {comppow(cluster, "advise", options, "--", torchrun)}
STEPS=60 {comppow(cluster, "apply", "latest --", torchrun)}"""
    job = cluster.submit(script, "-N2", "--gres=gpu:1", user="nobody")
    tried, held = watch_clocks(cluster, job), watch_clocks(cluster, job)
    assert cluster.wait(job) == "COMPLETED", cluster.output(job)

    advice, applied = results(cluster, job)
    (pick,) = advice["recommendations"]
    cap_mhz = pick["setting"]["clock_mhz"]
    assert (pick["outcome"], pick["basis"]) == ("gain", "tested"), cluster.output(job)
    assert (cap_mhz, cap_mhz) in tried & held
    assert applied["achieved"]["confirmed"], applied
    assert clocks_mhz(cluster) == [2100, 2100]

    summary = get_result(Store(cluster.store).get(f"job:{job}"), RecordingSummary)
    assert len(summary.members) == 4
    own = [entry for entry in summary.tracks if entry.start_ns > min(each.end_ns for each in summary.tracks)]
    true_j = sum(
        EmulatedNode(cluster.nodes[entry.gpu.host].sysfs, 2).true_energy_j(
            0, "total", entry.start_ns, entry.end_ns
        )
        for entry in own
    )
    assert (len(own), applied["achieved"]["energy_j"]) == (2, pytest.approx(true_j, rel=0.02))


def test_comppow_on_each_node_runs_one_search_and_stops_every_share_of_the_job(cluster):
    options = "--knobs clock --duration 0.5s --max-time 15s"
    rank = f"sh -c 'exec {cluster.job('--steps', 10**6, MEMORY_BOUND)} --gpus $SLURM_LOCALID'"
    script = "srun --cpu-bind=none " + comppow(cluster, "advise", options, "--", rank)
    job = cluster.submit(script, "-N2", "--ntasks-per-node=2", "--gres=gpu:2")
    tried = watch_clocks(cluster, job)
    assert cluster.wait(job) == "COMPLETED", cluster.output(job)

    (advice,) = results(cluster, job)
    assert [gpu.host for gpu in Store(cluster.store).get(advice["sweep_id"]).meta.devices] == [
        "n1",
        "n1",
        "n2",
        "n2",
    ]
    assert any(one == other < 2100 for one, other in tried)
    assert advice["action"]["command"].startswith("srun --cpu-bind=none ")
    assert advice["action"]["command"].endswith(rank)
    assert {each["host"] for each in advice["findings"]} == {"n1", "n2"}
    # XCD draws about 20% of each GPU's power, so the four ranks' own shares would add up to 80%.
    assert sum(each["share_pct"] for each in advice["findings"] if each["kind"] == "high-clock") < 30
    again = json.loads(cluster.run("sh", "-c", comppow(cluster, "advise", f"job:{job}")))
    assert again["sweep_id"] == advice["sweep_id"]
    assert again["action"]["command"].startswith("srun --cpu-bind=none ")


def test_a_user_without_root_tunes_both_nodes_under_a_ceiling_but_not_from_each_rank(cluster):
    cluster.approve_caps("[limits]\npower_cap_w = {min = 400}")
    job_line = cluster.job("--steps", 120, "--gpus", "0,1", "--barrier", "gemm:16384x106496x8192")
    script = comppow(cluster, "tune", "--power-ceiling 1200W -- srun --ntasks-per-node=1", job_line)
    by_rank = comppow(cluster, "tune", "--power-ceiling 1200W --device amd:$SLURM_LOCALID -- true")
    script += f"\nsrun sh -c 'exec {by_rank}'"
    job = cluster.submit(script, "-N2", "--ntasks-per-node=2", "--gres=gpu:2", user="nobody")

    def sums_w():
        with suppress(ValueError):  # The driver's file is being written.
            return [node.power_cap_w(0) + node.power_cap_w(1) for node in cluster.nodes.values()]

    until(lambda: "step 20 " in cluster.output(job) or "Error:" in cluster.output(job), 300)
    until(lambda: all(1190 <= each <= 1200 for each in sums_w() or [0]), 5)  # A move may be under way.
    assert cluster.wait(job) == "FAILED"
    (tuned,) = results(cluster, job)
    assert [(gpu["host"], gpu["start_w"]) for gpu in tuned["balance"]["gpus"]] == [
        (node, 600) for node in ("n1", "n1", "n2", "n2")
    ]
    assert "Several comppow processes share the GPUs of n1, n2" in cluster.output(job)
    assert sums_w() == [1500, 1500]


def test_advise_keeps_its_readings_when_a_helper_is_killed_under_a_cap(cluster):
    rank = f"srun {cluster.job('--steps', 10**6, MEMORY_BOUND)}"
    script = comppow(cluster, "advise", "--knobs clock --duration 0.5s --max-time 5min --", rank)
    # The script outlasts comppow, so that it is not the Epilog that restores.
    job = cluster.submit(f"{script}\nuntil [ -e advised ]; do sleep 0.2; done", "-N2", "--gres=gpu:1")
    tried = set()

    def on_a_second_cap():
        with suppress(TypeError):  # The driver's file is being written.
            tried.add(clocks_mhz(cluster)[1])
        return len(tried - {2100}) > 1

    until(on_a_second_cap, 300)
    process_of(job, "n2", "import helper").kill()
    until(lambda: not any(list(node.journal.glob("*.pulse")) for node in cluster.nodes.values()), 30)
    assert clocks_mhz(cluster) == [2100, 2100]
    (advice,) = until(lambda: results(cluster, job), 120)
    (cluster.root / "advised").touch()
    cluster.wait(job)
    assert "On n2: comppow stopped answering." in json.dumps(advice)
    points = read_sweep(Store(cluster.store).get(advice["sweep_id"])).points
    assert {point.setting.clock_mhz for point in points} & tried


@pytest.mark.parametrize("refusing", [False, True])
def test_commands_started_by_hand_on_each_node_elect_one_leader(tmp_path, store, refusing):
    launcher = tmp_path / "torchrun"
    launcher.write_text("#!/bin/sh\necho ran\n")
    launcher.chmod(0o755)
    nodes = {name: CappableNode(tmp_path / name, 1) for name in ("a", "b")}
    if refusing:
        nodes["b"].write_site("[limits]\nclock_mhz = {min = 1800}")
    advice = stored_advice(store, recommendation(clock_mhz=1500))
    command = [sys.executable, "-m", "comppow", "apply", advice, "--json", "--store", store.path, "--"]
    processes = [
        subprocess.Popen(
            [*command, launcher, "--nnodes=2", "--rdzv-id=7"],
            env=os.environ | node.environment() | {"SLURMD_NODENAME": name},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for name, node in nodes.items()
    ]
    output = "".join(process.communicate(timeout=300)[0] for process in processes)

    assert [process.returncode for process in processes] == [2 * refusing] * 2, output
    assert [node.caps() for node in nodes.values()] == [[FACTORY]] * 2
    if refusing:
        assert re.fullmatch(r"Error: On b: .* no less than 1800 MHz.* was not run.*\n", output)
    else:
        (applied,) = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
        assert sorted(change["gpu"] for change in applied["changes"]) == ["a:0", "b:0"]
        assert (output.count("ran\n"), len(store.get(applied["id"]).members)) == (2, 2)


def process_of(job, node, words):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            place = [process.environ().get(name) for name in ("SLURM_JOB_ID", "SLURMD_NODENAME")]
            if (
                place == [job, node]
                and process.name().startswith("python")
                and words in " ".join(process.cmdline())
            ):
                return process
    raise LookupError(words)


def test_whatever_is_lost_every_node_in_reach_is_restored_and_the_measurements_are_kept():
    with slurm_cluster(4) as cluster:
        store = Store(cluster.store)
        advice = stored_advice(store, recommendation(clock_mhz=1500))
        wait = "until [ -e {} ]; do sleep 0.2; done"
        line = f"srun sh -c 'echo on GPU $ROCR_VISIBLE_DEVICES; {wait.format('end')}'"
        # The script outlasts comppow, so that it is not the Epilog that restores.
        script = f"{comppow(cluster, 'apply', advice, '--', line)}\n{wait.format('over')}"
        jobs = [cluster.submit(script, "-N2", "--gres=gpu:1") for _ in range(4)]
        until(lambda: all(cluster.output(job).count("on GPU") == 2 for job in jobs), 300)
        leader_killed, helper_killed, cancelled, frozen = jobs

        def clocks(job):
            index = int(re.search(r"on GPU (\d)", cluster.output(job))[1])
            return [node.caps()[index][0] for node in cluster.nodes.values()]

        assert [clocks(job) for job in jobs] == [[1500, 1500]] * 4
        silent = process_of(frozen, "n2", "import helper")
        process_of(leader_killed, "n1", "comppow apply").kill()
        process_of(helper_killed, "n2", "import helper").kill()
        cluster.run("scancel", cancelled)
        silent.suspend()
        until(lambda: [clocks(job) for job in jobs] == [[2100, 2100]] * 3 + [[2100, 1500]], 30)
        silent.resume()
        until(lambda: clocks(frozen) == [2100, 2100], 30)

        (cluster.root / "end").touch()
        for job in (helper_killed, frozen):
            (applied,) = until(lambda job=job: results(cluster, job), 120)
            assert applied["achieved"] is None
            assert "On n2: comppow stopped answering." in " ".join(applied["warnings"])
        (cluster.root / "over").touch()

        def recorded():
            recover(store)
            return sorted((item.meta.group, item.meta.host) for item in store.items("recording"))

        until(lambda: recorded() == [(job, node) for job in jobs for node in ("n1", "n2")], 120)
        assert [node.caps() for node in cluster.nodes.values()] == [[FACTORY] * 4] * 2
