"""`with comppow.record()`, ranks that share a sampler, and recordings that make one job."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

import comppow
from comppow.collect.sampler.ranks import sharing_key
from comppow.devices.factory import open_node
from comppow.operations.record.spools import recover
from tests.rigs.spools import START_NS, append_steady, open_spool
from tests.rigs.waiting import running, samplers_of, until

RANK = """
import comppow
with comppow.record(name="train") as run:
    with run.mark("step"):
        print(run.id, flush=True)
        input()
print(run.item is not None)
"""


def start_ranks(stack, command, environments):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return [
        stack.enter_context(subprocess.Popen(command, env=os.environ | env, **options))
        for env in environments
    ]


def test_a_block_is_recorded_even_when_it_raises(store):
    with pytest.raises(KeyError), comppow.record(name="fit", device="sim") as run:  # noqa: PT012
        run.mark("epoch")
        with run.mark("step", work=3):
            raise KeyError
    assert run.id == run.item.id == store.get("fit").id
    assert run.item.table("marks")["name"].tolist() == ["epoch", "step"]
    assert samplers_of(store) == []


def test_ranks_with_a_gpu_each_share_one_sampler_and_the_last_stores_it_all(emulate, store):
    emulate(3)
    launch = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    places = [{"LOCAL_RANK": n, "RANK": n, "ROCR_VISIBLE_DEVICES": n} for n in "210"]
    with ExitStack() as stack:
        ranks = start_ranks(stack, [sys.executable, "-c", RANK], [launch | place for place in places])
        assert len({rank.stdout.readline() for rank in ranks}) == 1
        assert len(samplers_of(store)) == 1
        ranks[0].kill()
        ranks[0].wait()
        assert [rank.communicate("\n")[0] for rank in ranks[1:]] == ["False\n", "True\n"]

    (item,) = store.items()
    assert [gpu["gpu"] for gpu in item.details["gpus"] if gpu["energy_j"]["xcd"]] == ["0", "1", "2"]
    assert sorted(item.table("marks")["rank"]) == [0, 1, 2]


def test_slurm_tasks_share_a_sampler_and_keep_their_own_statuses(store):
    command = [sys.executable, "-m", "comppow", "record", "--device", "sim", "--json", "--", "sh", "-c"]
    step = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    with ExitStack() as stack:
        tasks = start_ranks(stack, [*command, "echo; read status; exit $status"], [step, step])
        assert [task.stdout.readline() for task in tasks] == ["\n", "\n"]
        assert len(samplers_of(store)) == 1
        first, last = (
            json.loads(task.communicate(f"{n}\n")[0]) for n, task in zip((3, 0), tasks, strict=True)
        )

    assert [task.returncode for task in tasks] == [3, 0]
    assert (first["running"], first["id"], last["group"], len(store.items())) == (True, last["id"], "77", 1)


def test_separate_commands_do_not_share(monkeypatch):
    node = open_node("sim")
    assert sharing_key(node, None) is None
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "1")
    assert sharing_key(node, None) is None
    assert sharing_key(node, "a") == sharing_key(node, "a") != sharing_key(node, "b")


def test_a_block_under_the_command_becomes_a_region_of_its_recording(cli, store):
    document = cli(
        "record", "--device", "sim", "--json", "--", sys.executable, "-c", RANK.replace("input()", "")
    ).json
    assert [mark["name"] for mark in document["marks"]] == ["train", "step"]
    assert len(store.items()) == 1


def test_a_forked_child_neither_ends_the_recording_nor_keeps_it_alive(store):
    program = """
import comppow, os, sys
with comppow.record(device="sim") as run:
    if (child := os.fork()) == 0:
        sys.exit()
    os.waitpid(child, 0)
    if os.fork() == 0:
        sys.stdin.read()
        os._exit(0)
    print(flush=True)
    sys.stdin.read()
"""
    with ExitStack() as stack:
        (job,) = start_ranks(stack, [sys.executable, "-c", program], [{}])
        job.stdout.readline()
        (sampler,) = samplers_of(store)
        assert store.items() == []
        job.kill()
        until(lambda: not running(sampler))
        until(lambda: recover(store))
    assert store.get("latest").meta.partial


def stored(store, host, first_ms, rows, power_w, group="77"):
    """A recording of two GPUs with one marked step, from a spool."""
    writer = open_spool(store.path, ["0", "1"], host, group=group)
    for track in (0, 1):
        append_steady(writer, track, first_ms, rows, power_w=power_w)
    start_ns = START_NS + first_ms * 10**6
    (writer.folder / "marks").write_text(f"{start_ns}\t{start_ns + 10**9}\t\t\tstep\n")
    writer.flush()
    writer.close()
    recover(store)
    return writer.folder.name


def test_a_groups_recordings_show_as_one_job(store, cli):
    other = stored(store, "a", 0, 2001, 100, group=None)
    members = [stored(store, "b", 0, 2001, 300), stored(store, "a", 0, 2001, 500)]

    for reference in ("77", "job:77", "latest"):
        job = cli("show", reference, "--json").json
        assert [(gpu["host"], gpu["gpu"]) for gpu in job["gpus"]] == [
            ("a", "0"),
            ("a", "1"),
            ("b", "0"),
            ("b", "1"),
        ]
    assert (job["energy_j"]["total"], job["duration_s"]) == (3200, 2)
    assert [(mark["count"], mark["mean_energy_j"]) for mark in job["marks"]] == [(1, 1600)]
    assert "4 GPUs on 2 hosts, 3,200 J" in cli("show", "77").out

    listed = cli("list", "--json").json["items"]
    assert [item["id"] for item in listed] == ["job:77", other]
    assert {member["id"] for member in listed[0]["members"]} == set(members)
    assert f"  {members[0]}" in cli("list").out
    assert cli("show", members[0], "--json").json["energy_j"]["total"] == 1200
    assert "comppow show job:77" in cli("show", members[0]).out


def test_a_job_counts_successive_runs_but_never_the_same_time_twice(store, cli):
    stored(store, "a", 0, 3001, 100)
    stored(store, "a", 5000, 1001, 100)
    doubled = stored(store, "a", 1000, 1001, 100)

    job = cli("show", "77", "--json").json
    assert (job["energy_j"]["total"], job["duration_s"], job["marks"][0]["count"]) == (800, 4, 2)
    assert any(doubled in warning and "overlaps" in warning for warning in job["warnings"])
