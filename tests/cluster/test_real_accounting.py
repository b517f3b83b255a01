"""Unwrapped jobs of two users on the real Slurm, against the emulated GPUs' true energy."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from comppow.store import accounts
from tests.rigs.emulated_node import EmulatedNode
from tests.rigs.ports import listening_hosts
from tests.rigs.prometheus import prometheus
from tests.rigs.slurm import slurm_cluster
from tests.rigs.waiting import until

pytestmark = pytest.mark.timeout(600)  # A dozen hooks and deliveries, on a machine that may be busy.

COMPONENTS = ("total", "xcd", "iod", "hbm")
ODD_NAME = '=SUM(1)|"a" <b>'
GEMM, GATHER = "gemm:8192x8192x10240", "all-gather:4GB"
FIELDS = "JobID,JobName,User,Account,Partition,Start,End,Elapsed,NodeList,AllocTRES"


@pytest.fixture(scope="module")
def week():
    """The cluster once its jobs have ended. `nodes` has each job's, by the name that users know it under."""
    with slurm_cluster(2, live=True, users=True, database=True) as cluster:
        for node in cluster.nodes.values():
            node.write_site(f'[accounting]\nstore = "{cluster.store}"\nuser = "daemon"')
        started_ns = time.time_ns()

        def submit(user, line, *flags):
            # Each node notes when the job's work begins there.
            script = f"srun sh -c 'date +%s%N >began-$SLURM_JOB_ID-$SLURMD_NODENAME; exec \"$@\"' sh {line}"
            return cluster.submit(script, "--gres=gpu:2", "--output=slurm-%j.out", *flags, user=user)

        def work(seconds, workload):
            return f"timeout {seconds} {cluster.job('--steps', 10**6, '--quiet', workload)}"

        idle = submit("nobody", "sleep 12", "-w", "n1", "-J", ODD_NAME, "-A", "vision")
        array = submit("daemon", work(4, GATHER), "-w", "n2", "-J", "gather", "-A", "physics", "--array=3-4")
        cancelled = submit("nobody", work(200, GEMM), "-w", "n1")
        wide = submit("daemon", work(5, GEMM), "-N2", "-J", "wide", "--comment=comppow:v1:power_cap_w=500")
        until((cluster.root / f"began-{cancelled}-n1").exists, 300)
        time.sleep(4)
        cluster.run("scancel", cancelled)
        until(lambda: accounts.read(cluster.store)[0].num_rows == 6, 300)
        nodes = {
            idle: ["n1"],
            f"{array}_3": ["n2"],
            f"{array}_4": ["n2"],
            wide: ["n1", "n2"],
            cancelled: ["n1"],
        }
        yield SimpleNamespace(cluster=cluster, nodes=nodes, idle=idle, wide=wide, started_ns=started_ns)


@pytest.fixture
def hooked(week, cli):
    return {job["job"]: job for job in cli("jobs", "--store", week.cluster.store, "--json").json["jobs"]}


def true_j(week, node, component, start_ns, end_ns, gpus=(0, 1)):
    emulated = EmulatedNode(week.cluster.nodes[node].sysfs, 2)
    return sum(emulated.true_energy_j(gpu, component, start_ns, end_ns) for gpu in gpus)


def rows_of(week, job):
    rows = accounts.read(week.cluster.store)[0].to_pylist()
    return [row for row in rows if row["job_id"] == int(job["job_id"])]


def test_the_database_listens_on_loopback_only(week):
    assert listening_hosts(week.cluster.pids) == {"127.0.0.1"}


def test_each_job_is_accounted_within_1_percent_for_each_component(week, hooked):
    assert hooked.keys() == week.nodes.keys()
    for name, job in hooked.items():
        rows = rows_of(week, job)
        assert sorted(row["node"] for row in rows) == week.nodes[name]
        for row in rows:
            began_ns = int((week.cluster.root / f"began-{job['job_id']}-{row['node']}").read_text())
            assert row["start_ns"] < began_ns < row["end_ns"] - 3.9e9
        for part in COMPONENTS:
            expected = sum(true_j(week, row["node"], part, row["start_ns"], row["end_ns"]) for row in rows)
            assert job["energy_j"][part] == pytest.approx(expected, rel=0.01)


def test_the_idle_job_leads_the_waste_and_each_keeps_what_slurm_knew(week, hooked):
    idle, *others = hooked.values()
    assert [idle[key] for key in ("job", "name", "user", "account")] == [
        week.idle,
        ODD_NAME,
        "nobody",
        "vision",
    ]
    assert (idle["wasted_j"], idle["activity_pct"]) == (idle["energy_j"]["total"], 0)
    assert [job["wasted_j"] for job in others] == [0] * 4
    wide = hooked[week.wide]
    assert [wide[key] for key in ("gpus", "nodes", "power_cap_w", "partition")] == [4, 2, 500, "gpu"]
    assert wide["limited_s"] > 2
    assert {path.owner() for path in accounts.files(week.cluster.store)} == {"daemon"}


def test_sacct_joined_to_a_prometheus_history_agrees(week, hooked, cli, tmp_path):
    def sacct():
        text = week.cluster.run("sacct", "-a", "-D", "--parsable2", "-S", "now-1hours", "-o", FIELDS)
        return "Unknown" not in text and text

    (tmp_path / "sacct.txt").write_text(until(sacct))
    times_ns = np.arange(week.started_ns - 10**9, time.time_ns() - 10**8, 250_000_000)
    history = {
        f'gpu_energy_consumed{{gpu_id="{gpu}",hostname="{node}.example.org"}}': [
            (at / 1e9, 1e12 + 1e6 * true_j(week, node, "total", times_ns[0], at, [gpu])) for at in times_ns
        ]
        for node in week.cluster.nodes
        for gpu in (0, 1)
    }
    with prometheus(tmp_path / "prometheus", history=history) as server:
        assert cli("metrics", "import", server.url, "--start", "1h", "--name", "history").status == 0
    joined = cli("jobs", "--sacct", tmp_path / "sacct.txt", "--from", "history", "--json").json["jobs"]
    assert (joined[0]["job"], len(joined)) == (week.idle, 5)
    for job in joined:
        own = hooked[job["job"]]
        # slurmdbd itself turns quotes into backticks.
        assert (job["name"], job["user"], job["gpus"]) == (
            own["name"].replace('"', "`"),
            own["user"],
            own["gpus"],
        )
        assert (job["wasted_j"] > 0) == (own["wasted_j"] > 0)
        # sacct's whole seconds start before the Prolog and end before the Epilog. That edge is all that differs.
        start_ns, end_ns = (np.datetime64(job[key][:19], "ns").astype(int) for key in ("start", "end"))
        edges_j = sum(
            true_j(week, row["node"], "total", start_ns, row["start_ns"])
            - true_j(week, row["node"], "total", end_ns, row["end_ns"])
            for row in rows_of(week, own)
        )
        assert job["energy_j"]["total"] - edges_j == pytest.approx(own["energy_j"]["total"], rel=0.03)
