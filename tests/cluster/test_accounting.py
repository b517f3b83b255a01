"""The hooks' accounting, over counters that a test sets and a clock that it moves."""

import os
import time

import pytest

from comppow.cluster.slurm import accounting
from comppow.devices.factory import find_devices
from comppow.store import accounts
from tests import needs
from tests.rigs import amd_tree, fake_nvml
from tests.rigs.cappable_node import FACTORY, CappableNode

HOUR_S = 3600
UNKNOWN = dict.fromkeys(["total", "xcd", "iod", "hbm"])


class Node:
    """Two MI300Xs. Delivery waits for `jobs`, so that no process outlives a test."""

    def __init__(self, tmp_path, monkeypatch, cli, store):
        self.caps = CappableNode(tmp_path, 2).install(monkeypatch)
        self.cli, self.patch, self.store = cli, monkeypatch, store
        self.ahead_s = 0
        self.state = [
            {"ticks": 5_000_000, "parts_j": [6e5, 2.5e5, 1.5e5], "busy_s": 10, "limited_ticks": 0}
            for _ in "ab"
        ]
        clock, wall = time.clock_gettime, time.time_ns
        monkeypatch.setattr(time, "clock_gettime", lambda which: clock(which) + self.ahead_s)
        monkeypatch.setattr(time, "time_ns", lambda: wall() + self.ahead_s * 10**9)
        monkeypatch.setattr(os, "posix_spawn", lambda *arguments, **options: 0)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        store.path.mkdir()
        self.write_site()
        self.publish()

    def write_site(self, more=""):
        self.caps.write_site(f'{more}\n[accounting]\nstore = "{self.store.path}"')

    def publish(self, **changes):
        for index, state in enumerate(self.state):
            now = state | changes
            (self.caps.device(index) / "pm_metrics").write_bytes(amd_tree.pm_metrics(**now))
            socket_j = now.get("socket_j", sum(now["parts_j"]))
            (self.caps.device(index) / "gpu_metrics").write_bytes(amd_tree.gpu_metrics(socket_j=socket_j))

    def run(self, seconds=HOUR_S):
        """GPU 0 works at 400 + 200 + 100 W, a quarter of the time at its limit. GPU 1 idles at 60 + 50 + 30 W."""
        self.ahead_s += seconds
        for state, watts, busy in zip(self.state, ([400, 200, 100], [60, 50, 30]), (0.8, 0), strict=True):
            state["ticks"] += 1000 * seconds
            state["busy_s"] += busy * seconds
            state["limited_ticks"] += (250 if busy else 0) * seconds
            state["parts_j"] = [
                joules + each * seconds for joules, each in zip(state["parts_j"], watts, strict=True)
            ]
        self.publish()

    def hook(self, name, job=7, gpus="0,1", **more):
        variables = {"ID": job, "GPUS": gpus, "USER": "u1", "COMMENT": "", "RESTART_COUNT": 0} | more
        for variable, value in variables.items():
            self.patch.setenv(f"SLURM_JOB_{variable}", str(value))
        done = self.cli("site", name, "--site", self.caps.site)
        assert done.status == 0, done.err
        return done.err

    def squeue_says(self, text):
        program = self.caps.folder / "bin/squeue"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\necho '{text}'\n")
        program.chmod(0o755)

    def deliver(self):
        return self.cli("site", "deliver", "--site", self.caps.site, "--json")

    def jobs(self):
        assert self.deliver().json["waiting"] == 0
        return self.cli("jobs", "--json").json["jobs"]


@pytest.fixture
def node(tmp_path, monkeypatch, cli, store):
    return Node(tmp_path, monkeypatch, cli, store)


@pytest.mark.parametrize("seconds", [HOUR_S, 60 * 24 * HOUR_S])  # The count of ticks wraps in 49.7 days.
def test_two_reads_give_energy_activity_and_time_at_the_limit(node, seconds):
    node.hook("prolog", COMMENT="comppow:v1:clock_mhz=1500")
    node.run(seconds)
    node.hook("epilog")
    node.hook("epilog")  # Slurm may run it again.
    node.squeue_says("7 5_2|vision|a|b")
    (job,) = node.jobs()
    watts = {"total": 840, "xcd": 460, "iod": 250, "hbm": 130}
    assert job["energy_j"] == pytest.approx({part: each * seconds for part, each in watts.items()})
    assert [job["wasted_j"], job["activity_pct"], job["limited_s"]] == pytest.approx(
        [140 * seconds, 40, seconds / 8]
    )
    keys = ("job", "name", "account", "clock_mhz", "origin", "note")
    assert [job[key] for key in keys] == ["5_2", "a|b", "vision", 1500, "measured", None]


def test_nothing_is_accounted_unless_the_site_asks(node):
    node.caps.write_site()
    node.hook("prolog")
    node.hook("epilog")
    assert not accounting.Outbox().folder.exists()
    assert "Accounting is off" in node.deliver().error


@pytest.mark.parametrize("fault", ["reset", "reset long ago", "frozen", "reloaded", "vanished"])
def test_counters_that_broke_give_null(node, fault):
    node.hook("prolog")
    before = dict(node.state[0])
    node.run(100 * HOUR_S)
    if fault == "reset":
        node.publish(ticks=1000, parts_j=[400, 200, 100])
    elif fault == "reset long ago":  # They have risen past where they were.
        node.publish(ticks=50 * HOUR_S * 1000, parts_j=[7e7, 4e7, 2e7])
    elif fault == "frozen":
        node.publish(**before)
    elif fault == "reloaded":
        (node.caps.sysfs / "module/amdgpu").rename(node.caps.sysfs / "module/old")
        (node.caps.sysfs / "module/amdgpu").mkdir()
    else:
        for name in ("pm_metrics", "gpu_metrics"):
            (node.caps.device(1) / name).unlink()
    node.hook("epilog")
    (job,) = node.jobs()
    assert (job["energy_j"], job["wasted_j"], bool(job["note"])) == (UNKNOWN, None, True)


def test_components_that_do_not_add_up_leave_the_total(node):
    node.hook("prolog", gpus="1")
    node.run()
    node.publish(socket_j=1e6 + 140 * HOUR_S, parts_j=[9e6, 3e5, 2e5])
    node.hook("epilog", gpus="1")
    (job,) = node.jobs()
    assert job["energy_j"] == UNKNOWN | {"total": pytest.approx(140 * HOUR_S)}
    assert (job["wasted_j"], job["origin"]) == (job["energy_j"]["total"], "estimated")


def test_a_missed_hook_gives_null(node):
    node.hook("prolog", job=1)
    node.run()
    node.hook("epilog", job=2)
    assert [(job["job"], job["energy_j"]) for job in node.jobs()] == [("2", UNKNOWN)]
    node.squeue_says("1 NODE_FAIL")
    notes = {job["job"]: job["note"] for job in node.jobs() if job["energy_j"] == UNKNOWN}
    assert ("Epilog did not run" in notes["1"], "Prolog did not run" in notes["2"]) == (True, True)


def test_a_shared_gpu_gives_null_to_both_jobs(node):
    node.hook("prolog", job=1, gpus="0")
    node.run()
    node.hook("prolog", job=2, gpus="0")
    node.hook("prolog", job=3, gpus="1")
    node.run()
    for job in (2, 1, 3):
        node.hook("epilog", job=job)
    totals = {job["job"]: job["energy_j"]["total"] for job in node.jobs()}
    assert totals == {"1": None, "2": None, "3": pytest.approx(140 * HOUR_S)}


def test_a_job_whose_gpus_cannot_be_told_is_listed_without_energy(node):
    node.hook("prolog", gpus="0,9")
    node.run()
    node.hook("epilog")
    assert [(job["gpus"], job["energy_j"]) for job in node.jobs()] == [(2, UNKNOWN)]


def test_a_requeued_job_is_the_sum_of_its_runs(node):
    for restarts in (0, 1):
        node.hook("prolog", gpus="0", RESTART_COUNT=restarts)
        node.run()
        node.hook("epilog", gpus="0", RESTART_COUNT=1)
        node.run(5 * HOUR_S)
    (job,) = node.jobs()
    assert [job["runs"], job["gpus"], job["energy_j"]["total"]] == pytest.approx([2, 1, 1400 * HOUR_S])


def test_nothing_is_lost_while_the_store_is_away(node, cli):
    node.store.path.rmdir()
    for job in (1, 2):
        node.hook("prolog", job=job)
        node.run()
        node.hook("epilog", job=job)
        assert "out of reach" in node.deliver().error
    assert not node.store.path.exists()
    assert "2 jobs waiting" in cli("site", "status").out
    assert "out of reach" in cli("site", "log").out
    node.store.path.mkdir()
    assert [job["energy_j"]["total"] for job in node.jobs()] == pytest.approx([840 * HOUR_S] * 2)


def test_root_writes_only_where_nobody_else_can(node):
    needs.root()
    node.hook("prolog")
    node.hook("epilog")
    node.store.path.chmod(0o1777)
    assert "Root does not write" in node.deliver().error
    assert accounts.files(node.store.path) == ()
    accounting.Outbox().folder.chmod(0o1777)
    assert "is not safe" in node.hook("prolog", job=8)


def test_trouble_in_accounting_neither_drains_the_node_nor_keeps_a_cap(node):
    accounting.Outbox().folder.touch()
    assert "not accounted for" in node.hook("prolog", COMMENT="comppow:v1:power_cap_w=500")
    assert node.caps.power_cap_w(0) == 500
    assert "not accounted for" in node.hook("epilog")
    assert node.caps.caps() == [FACTORY] * 2


def test_nvidia_gives_the_total(node, tmp_path, monkeypatch):
    library = fake_nvml.install(monkeypatch, tmp_path, fake_nvml.gpu(power_w=400))
    site = f'journal = "{node.caps.journal}"\n[slurm]\ngpus = ["{find_devices("nvidia")[0].gpu.pci}"]'
    node.caps.site.write_text(f'sysfs = "{tmp_path}"\n{site}\n[accounting]\nstore = "{node.store.path}"')
    monkeypatch.setenv("COMPPOW_SYSFS", str(tmp_path))
    node.hook("prolog", gpus="0")
    node.ahead_s += 100 * HOUR_S
    library.change(0, since_s=library.load()[0]["since_s"] - 100 * HOUR_S)
    node.hook("epilog", gpus="0")
    (job,) = node.jobs()
    assert job["energy_j"] == UNKNOWN | {"total": pytest.approx(400 * 100 * HOUR_S, rel=1e-3)}
    assert "H100" in job["model"]
