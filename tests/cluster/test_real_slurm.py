"""Exported jobs on a real two-node Slurm, with comppow's hooks."""

import re
import threading

import pytest

from tests import needs
from tests.rigs.cappable_node import FACTORY, recommendation, stored_advice
from tests.rigs.ports import listening_hosts
from tests.rigs.slurm import slurm_cluster
from tests.rigs.waiting import until

CAPPED = (1400, 500, "manual")
EARLIER = (2100, 600, "auto")
UNTIL_TOLD = "echo started; while [ ! -e go-$SLURM_JOB_ID ]; do sleep 0.1; done\n"


@pytest.fixture(scope="module")
def running_cluster():
    with slurm_cluster(gpus=4) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    for node in running_cluster.nodes.values():
        node.write_site()
        for index in range(4):
            node.preset(index, power_cap_w=600)
    yield running_cluster
    until(running_cluster.is_quiet)
    until(lambda: running_cluster.node_states() == ["idle", "idle"])


@pytest.fixture
def exported(cli, store):
    advice = recommendation(
        clock_mhz=1400, power_cap_w=500, comm_cus=32, env={"NOTE": "a\n#SBATCH -N9 $(id) 'b"}
    )
    item = stored_advice(store, advice, name="x\n#SBATCH --nodes=9\n$(touch harm)")
    return cli("export", item, "--to", "slurm").out


def started(cluster, script, *flags):
    job = cluster.submit(script, *flags)
    until(lambda: "started" in cluster.output(job))
    return job


def let_go(cluster, job):
    (cluster.root / f"go-{job}").touch()
    return cluster.wait(job)


def test_the_daemons_listen_on_loopback_only(cluster):
    assert listening_hosts(cluster.pids) == {"127.0.0.1"}


def test_a_job_on_two_nodes_is_capped_on_its_own_gpus_and_restore_leaves_it(
    cluster, exported, cli, monkeypatch
):
    neighbour = started(cluster, UNTIL_TOLD, "-w", "n2", "--gres=gpu:1")
    job = started(cluster, exported + UNTIL_TOLD, "--nodes=2", "--gres=gpu:2")
    first, second = cluster.nodes.values()
    assert first.caps() == [CAPPED, CAPPED, EARLIER, EARLIER]
    until(lambda: second.caps() == [EARLIER, CAPPED, CAPPED, EARLIER])

    second.install(monkeypatch)  # It has no step of the job, so Slurm itself must be asked.
    assert [lease["state"] for lease in cli("restore", "--json").json["leases"]] == ["held"]
    kept = {path: path.read_bytes() for path in second.journal.glob(f"slurm-{job}.lease")}
    assert let_go(cluster, job) == let_go(cluster, neighbour) == "COMPLETED"
    assert first.caps() == second.caps() == [EARLIER] * 4

    # As if the Epilog had never run. Slurm still lists a job for a moment after it has completed.
    until(cluster.is_quiet)
    second.preset(1, clock_mhz=1400, power_cap_w=500)
    for path, data in kept.items():
        path.write_bytes(data)
    assert [lease["state"] for lease in cli("restore", "--json").json["leases"]] == ["restored"]
    assert second.caps() == [EARLIER] * 4


def test_hostile_comments_change_nothing_and_drain_nothing(cluster):
    harm = cluster.root / "harm"
    comments = [
        f"comppow:v1:power_cap_w=$(touch {harm})",
        f"comppow:v1:power_cap_w=500;touch {harm}",
        "comppow:v1:power_cap_w=500\nclock_mhz=900",
        "comppow:v1:power_cap_w=-1,clock_mhz=nan",
        "comppow:v1:gpu=3,power_cap_w=400",
        "comppow:v9:" + "9" * 900,
    ]
    show = 'cat "$COMPPOW_SYSFS"/class/hwmon/*/power1_cap "$COMPPOW_SYSFS"/class/drm/card*/device/*_level'
    jobs = [cluster.submit(show, "--gres=gpu:1", f"--comment={comment}") for comment in comments]
    assert {cluster.wait(job) for job in jobs} == {"COMPLETED"}
    assert {word for job in jobs for word in cluster.output(job).split()} == {"600000000", "auto"}
    assert not harm.exists()


def test_no_cap_passes_the_ceiling_as_jobs_turn_over(cluster, cli):
    node = cluster.nodes["n1"]
    standing = [550, 550, 450, 450]
    for index in range(4):
        node.preset(index, power_cap_w=750)
    node.write_site(
        f"[limits]\npower_cap_w.min = 300\n[nodes.n1]\nceiling_w = 2000\npower_caps_w = {standing}"
    )
    assert let_go(cluster, started(cluster, UNTIL_TOLD, "-w", "n1")) == "COMPLETED"  # It asks for nothing.
    assert [node.power_cap_w(index) for index in range(4)] == standing

    seen, done = set(), threading.Event()

    def sample():
        while not done.wait(0.002):
            seen.update((index, node.power_cap_w(index)) for index in range(4))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        flags = [f"--comment=comppow:v1:power_cap_w={watts}" for watts in (99999, 400, 1, 750)]
        jobs = [cluster.submit("sleep 0.5", "-w", "n1", "--gres=gpu:2", flag) for flag in flags]
        assert {cluster.wait(job) for job in jobs} == {"COMPLETED"}
    finally:
        done.set()
        sampler.join()
    assert all(300 <= watts <= standing[index] for index, watts in seen)
    assert {300, 400} <= {watts for _, watts in seen}
    assert [node.power_cap_w(index) for index in range(4)] == standing

    node.write_site()
    with pytest.MonkeyPatch.context() as patch:
        node.install(patch)
        assert cli("site", "enforce").status == 0
    assert node.caps() == [FACTORY] * 4


def test_the_cap_holds_and_is_gone_however_a_job_ends(cluster, exported):
    """It comes last, since Slurm looks at time limits only every 30 s, and the other tests fill that wait."""
    node = cluster.nodes["n1"]
    show = 'printf "%s|%s|" "$NCCL_MAX_NCHANNELS" "$NOTE"\n'
    endings = {"TIMEOUT": "", "COMPLETED": "", "FAILED": "exit 3", "CANCELLED": ""}
    jobs = {}
    for state, last_line in endings.items():
        jobs[state] = started(
            cluster, exported + show + UNTIL_TOLD + last_line, "-w", "n1", "--gres=gpu:1", "-t5"
        )
        assert node.caps().count(CAPPED) == len(jobs)
    assert cluster.output(jobs["COMPLETED"]) == "32|a\n#SBATCH -N9 $(id) 'b|started\n"
    assert cluster.nodes["n2"].caps() == [EARLIER] * 4

    cluster.run("scontrol", "update", f"JobId={jobs['TIMEOUT']}", "EndTime=now+2")
    cluster.run("scontrol", "update", f"JobId={jobs['COMPLETED']}", "Comment=comppow:v1:power_cap_w=750")
    cluster.run("scancel", jobs["CANCELLED"])
    let_go(cluster, jobs["COMPLETED"])
    let_go(cluster, jobs["FAILED"])
    assert [cluster.wait(job) for job in jobs.values()] == list(endings)
    assert node.caps() == [EARLIER] * 4
    assert node.entries() == []
    assert not (cluster.root / "harm").exists()


@pytest.mark.parametrize("gres", [[[2, 3], [0, 1]], [[3, 1]]])
def test_files_out_of_order_or_in_part_cap_a_jobs_own_gpu_or_none(gres):
    listed = [index for line in gres for index in line]
    with slurm_cluster(4, gres=gres) as cluster:
        node, flags = cluster.nodes["n1"], ("-w", "n1", "--gres=gpu:1")
        started(cluster, UNTIL_TOLD, *flags, "--comment=comppow:v1:power_cap_w=500")
        assert node.caps() == [FACTORY] * 4
        assert "out of order or in part" in (node.folder / "hooks.log").read_text()
        # What the Prolog does under a device cgroup rests on Slurm's numbering, which Slurm itself confirms.
        report = cluster.run("sh", "-c", f"{needs.program('slurmd')} -G -N n1 2>&1")
        files = cluster.run("scontrol", "show", "hostnames", ",".join(re.findall(r"File=(\S+)", report)))
        assert [int(file.rpartition("renderD")[2]) for file in files.split()] == [128 + 8 * n for n in listed]
