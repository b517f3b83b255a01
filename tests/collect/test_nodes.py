"""A leader and its followers, in virtual time."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from comppow.analysis.pace import Load
from comppow.collect.job.counter import StepCounter
from comppow.collect.job.signal_relay import Relay
from comppow.collect.nodes.launchers import check_reach, started_on_each_node, wraps_allocation
from comppow.collect.sweep.job.experiment import JobExperiment
from comppow.collect.sweep.job.session import DEFAULT, Session
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.core.errors import ControlError, InputError
from comppow.core.goal import Goal
from comppow.core.setting import Setting
from tests import needs
from tests.rigs import virtual_job
from tests.rigs.virtual_nodes import VirtualCluster

START_NS = 1_700_000_000 * 10**9
CAP = Setting(clock_mhz=1500)


class Ramp:
    """A clock, and a GPU whose power rises by 1 W a second."""

    time_ns = START_NS

    def now_ns(self):
        return self.time_ns

    def sleep(self, duration_s):
        self.time_ns += round(duration_s * 1e9)

    def loads(self, spans):
        return [Load(power_w={"total": (sum(spans[0]) / 2 - START_NS) / 1e9})]


@pytest.fixture
def cluster(tmp_path):
    ramp = Ramp()
    return VirtualCluster(tmp_path, 4, ramp, ramp)


def caps_mhz(cluster):
    own = cluster.nodes.share.node.devices[0].open_control().get("clock_mhz")
    return [own, *(node.cap_mhz() for node in cluster.others)]


def test_a_setting_is_held_on_every_node_until_it_is_released(cluster):
    free = caps_mhz(cluster)
    changes = cluster.nodes.change(CAP)
    assert caps_mhz(cluster) == [1500] * 4
    assert sorted(change.gpu for change in changes[1:]) == ["n2:0", "n3:0", "n4:0"]
    cluster.nodes.release()
    assert caps_mhz(cluster) == free


def test_each_gpu_of_each_node_can_have_its_own_power_cap(cluster):
    shares = [cluster.nodes.share, *(node.share for node in cluster.others)]
    controls = [share.node.devices[0].open_control() for share in shares]
    controls[2].set("power_cap_w", 600)
    ranges = cluster.nodes.power_ranges()
    order = [0, *(int(node[1:]) - 1 for node in list(ranges)[1:])]
    assert [each.found_w for (each,) in ranges.values()] == [[750, 750, 600, 750][rank] for rank in order]
    cluster.nodes.hold_power([400 + 10 * rank for rank in order])
    assert [control.get("power_cap_w") for control in controls] == [400, 410, 420, 430]
    cluster.nodes.release()
    assert [control.get("power_cap_w") for control in controls] == [750, 750, 600, 750]


def test_every_node_is_read_over_the_same_span_though_their_clocks_differ_by_minutes(cluster):
    cluster.sleep(10)
    loads = cluster.nodes.loads([(START_NS + 4 * 10**9, START_NS + 6 * 10**9)])
    assert [load.power_w["total"] for load in loads] == pytest.approx([5] * 4, abs=0.06)


def test_one_nodes_refusal_puts_all_back_and_names_it(cluster, monkeypatch):
    def refuse_low_caps(cap, value):
        if value < 1400:
            raise ControlError("The driver refused.")
        accept(cap, value)

    device = cluster.others[1].share.node.devices[0]
    control = device.open_control()
    accept = control.set
    monkeypatch.setattr(control, "set", refuse_low_caps)
    monkeypatch.setattr(device, "open_control", lambda: control)
    cluster.nodes.change(CAP)
    with pytest.raises(ControlError, match=r"^On n3: The driver refused"):
        cluster.nodes.change(Setting(clock_mhz=1000))
    assert caps_mhz(cluster) == [1500] * 4


def test_a_node_that_stops_answering_has_the_others_restored_within_30_s_and_ends_all_readings(cluster):
    free = caps_mhz(cluster)[0]
    cluster.nodes.change(CAP)
    cluster.others[0].frozen = True
    cluster.sleep(20)
    assert caps_mhz(cluster) == [free, 1500, free, free]
    for attempt in (
        lambda: cluster.nodes.loads([(START_NS, START_NS + 1)]),
        lambda: cluster.nodes.change(CAP),
    ):
        with pytest.raises(ControlError, match="On n2: comppow stopped answering"):
            attempt()


def test_followers_give_up_a_silent_leader_but_not_one_that_was_suspended_with_them(cluster):
    member = cluster.others[0].member
    cluster.clock.sleep(3600)
    member.poll()
    assert not member.over
    for _ in range(20):
        cluster.clock.sleep(1)
        member.poll()
    assert member.over


def test_nodes_whose_clocks_are_off_are_named(cluster):
    cluster.others[1].offset_ns = 0
    cluster.sleep(70)
    assert cluster.nodes.off_the_clock() == ["n2", "n4"]


def test_an_experiment_on_64_nodes_takes_no_more_job_time_than_on_two(tmp_path):
    truth = virtual_job.curve(lambda share: 0.5 * max(0.8 - share, 0), lambda share: 0.4 + 0.6 * share)

    def experiment_on(count):
        job = virtual_job.VirtualJob(truth, virtual_job.CALM)
        cluster = VirtualCluster(tmp_path / str(count), count, job, job)

        def change(setting):
            cluster.nodes.change(setting)
            job.change(setting)

        counter = StepCounter(cluster, None)
        job.on_line = counter.on_line
        session = Session(SimpleNamespace(change=change), cluster, Relay(), max_time_s=600)
        bench = StepBench(session, cluster.nodes, lambda choice, like: counter, Pacing(2))
        experiment = JobExperiment(session, bench, cluster.nodes.gpus)
        experiment.open(DEFAULT)
        experiment.test(Goal(), list(truth))
        return job.elapsed_s, experiment.verdict()

    (two_s, two), (many_s, many) = experiment_on(2), experiment_on(64)
    assert (two.outcome, many.outcome, many.setting) == ("gain", "gain", two.setting)
    assert virtual_job.effect(truth, many.setting)[0] <= 0.02
    assert many_s <= two_s


def test_another_users_file_gives_no_orders(cluster):
    needs.root()
    forged = cluster.channel.path.with_name(f"{cluster.channel.id}0")
    forged.touch()
    os.chown(forged, 1, 1)
    assert [peer.id for peer in cluster.others[0].channel.look_around(0)] == [cluster.channel.id]


BATCH = {"SLURM_JOB_ID": "4", "SLURM_JOB_NUM_NODES": "2", "SLURMD_NODENAME": "n1", "SLURM_PROCID": "0"}
STEP = BATCH | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}


@pytest.mark.parametrize(
    ("env", "command", "place", "wraps"),
    [
        ({}, "torchrun --nproc-per-node 8 train.py", None, False),
        ({}, "torchrun --nnodes=4 --node_rank 3 train.py", (4, 3), False),
        ({}, "python -m torch.distributed.run --nnodes 4:4 --rdzv-id 7 train.py", (4, None), False),
        ({}, "accelerate launch --num_machines 2 --machine_rank 0 train.py", (2, 0), False),
        ({"PET_NNODES": "3", "PET_NODE_RANK": "2"}, "torchrun train.py", (3, 2), False),
        ({"OMPI_COMM_WORLD_RANK": "5", "OMPI_COMM_WORLD_SIZE": "16"}, "python train.py", (16, 5), False),
        (BATCH, "srun torchrun --nnodes 2 train.py", None, True),
        (BATCH | {"RANK": "0", "WORLD_SIZE": "16"}, "bash launch.sh", None, True),
        (STEP, "torchrun --nnodes 2 --rdzv-id 4 train.py", (2, 1), False),
        (STEP | {"SLURM_STEP_NUM_TASKS": "1"}, "python train.py", None, False),
        (STEP | {"SLURM_PTY_PORT": "1"}, "bash launch.sh", None, True),
    ],
)
def test_a_process_knows_its_place_from_its_launcher(monkeypatch, env, command, place, wraps):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    launch = started_on_each_node(command.split())
    assert (launch and (launch.size, launch.rank), wraps_allocation(command.split())) == (place, wraps)


def test_a_rank_finds_the_words_with_which_mpirun_started_it(tmp_path):
    (tmp_path / "mpirun").write_text(
        '#!/bin/sh\nshift 2\nOMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 "$@"; exit\n'
    )
    (tmp_path / "comppow").write_text(
        f"#!{sys.executable}\nfrom comppow.collect.nodes.launchers import launcher_of\n"
        "print(launcher_of(['train']).line('comppow apply 1 -- train'))"
    )
    for name in ("mpirun", "comppow"):
        (tmp_path / name).chmod(0o755)
    command = ["./mpirun", "-H", "a,b", "./comppow", "advise", "--", "train"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).endswith(
        "./mpirun -H a,b ./comppow apply 1 -- train\n"
    )


@pytest.mark.parametrize("command", ["srun -N2 python train.py", "mpirun -H a,b python train.py"])
def test_a_launcher_that_leaves_for_other_hosts_is_refused(command):
    check_reach(["mpirun", "-np", "8", "python", "train.py", "-f", "config"])
    with pytest.raises(InputError, match="Put comppow inside the launcher"):
        check_reach(command.split())
