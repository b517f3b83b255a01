"""Ctrl-C, kill -9 and a full disk, with `comppow record` as a real process."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from comppow.store.spool.folders import live_spools
from comppow.store.spool.reader import read_spool
from comppow.store.store import Store
from tests import needs
from tests.rigs.spools import append_steady, open_spool
from tests.rigs.waiting import running, samplers_of, until

JOB = "echo $$; read status; exit $status"


@contextmanager
def recorder(store, *options):
    """`comppow record` of a job that exits with the status that it is sent, once samples are on disk."""
    command = [sys.executable, "-m", "comppow", "record", "--json", "--store", store.path, *options]
    with subprocess.Popen(
        [*command, "--", "sh", "-c", JOB],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.job = int(process.stdout.readline())
            until(
                lambda: (
                    sampled_until_ns(store) > started_ns(store) + 0.6e9 if live_spools(store.path) else True
                )
            )
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def started_ns(store):
    return read_spool(live_spools(store.path)[0].path).tracks[0].samples["time_ns"].min()


def sampled_until_ns(store):
    return read_spool(live_spools(store.path)[0].path).tracks[0].samples["time_ns"].max()


def ending(process, status=None):
    if status is not None:
        print(status, file=process.stdin, flush=True)
    document = json.loads(process.stdout.read().splitlines()[-1])
    return process.wait(), document


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        (lambda process: os.killpg(process.pid, signal.SIGINT), 130),
        (lambda process: os.kill(process.job, signal.SIGKILL), 137),
        (lambda process: process.terminate(), 143),
    ],
    ids=["ctrl-c", "kill -9 of the job", "kill of comppow"],
)
def test_a_stopped_job_keeps_its_status_and_every_sample(store, stop, status):
    with recorder(store, "--device", "sim") as process:
        stopped_ns = time.time_ns()
        stop(process)
        found, document = ending(process)
    assert (found, document["exit_status"], document["partial"]) == (status, status, False)
    assert document["tracks"][0]["end_ns"] > stopped_ns - 0.5e9


def test_a_killed_sampler_is_replaced_and_no_energy_is_lost(emulate, store):
    node = emulate(1)
    with recorder(store) as process:
        (sampler,) = samplers_of(store)
        os.kill(sampler, signal.SIGKILL)
        killed_ns = time.time_ns()
        until(lambda: sampled_until_ns(store) > killed_ns)
        status, document = ending(process, 3)

    assert (status, document["partial"]) == (3, True)
    assert "restarted" in document["warnings"][0]
    samples = store.get("latest").table("samples")
    assert samples["time_ns"][samples["time_ns"] < killed_ns].max() > killed_ns - 1e9
    truth = node.true_energy_j(0, "xcd", *samples["device_ns"].iloc[[0, -1]], clock="device_ns")
    assert document["gpus"][0]["energy_j"]["xcd"] == pytest.approx(truth, rel=0.005)


def test_when_comppow_and_its_sampler_are_killed_the_job_lives_and_the_next_command_recovers(
    emulate, store, cli
):
    emulate(1)
    with recorder(store, "--name", "night") as process:
        assert [each["name"] for each in cli("list", "--json").json["running"]] == ["night"]
        assert "still running" in cli("show", "night").error
        (sampler,) = samplers_of(store)
        process.kill()
        killed_ns = time.time_ns()
        with suppress(ProcessLookupError):
            os.kill(sampler, signal.SIGKILL)
        until(lambda: not live_spools(store.path))
        assert running(process.job)

    result = cli("show", "night", "--json")
    assert result.json["partial"]
    assert "cut short" in result.err
    assert result.json["tracks"][0]["end_ns"] > killed_ns - 1e9
    assert not list((store.path / ".spool").iterdir())


def test_the_sampler_ends_with_a_killed_comppow(store):
    with recorder(store, "--device", "sim") as process:
        (sampler,) = samplers_of(store)
        process.kill()
        until(lambda: not running(sampler))
    assert live_spools(store.path) == []


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    needs.root()
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=False).returncode:
        needs.missing("the right to mount a tmpfs")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(2**21))
    return time.time_ns()


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_full_disk_loses_nothing_and_the_status_comes_through(small_disk, tmp_path, cli, when):
    store = Store(small_disk / "store")
    filled_ns = fill(small_disk) if when == "before" else None
    with recorder(store, "--device", "sim") as process:
        filled_ns = filled_ns or fill(small_disk)
        time.sleep(1.5)
        status, document = ending(process, 6)

    (refuge,) = (tmp_path / "tmp").iterdir()
    assert status == 6
    assert any("No space left on device" in each and str(refuge) in each for each in document["warnings"])
    assert Store(refuge).get(document["id"]).details["tracks"][0]["end_ns"] > filled_ns + 1e9
    (small_disk / "filler").unlink()
    left = cli("list", "--json", "--store", store.path).json["items"]
    assert [item["partial"] for item in left] == [True] * (when == "during")


def test_the_status_comes_through_when_the_log_is_on_the_full_disk(store, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "comppow", "record", "--device", "sim", "--", "sh", "-c", "exit 9"]
    with open("/dev/full", "w") as full:
        assert subprocess.run(command, stdout=full, stderr=full, check=False).returncode == 9
    assert len(store.items()) == 1


def test_another_hosts_spool_is_recovered_only_once_it_falls_silent_and_is_then_kept(store, cli):
    writer = open_spool(store.path)
    append_steady(writer, 0, 0, 2001)
    writer.flush()
    writer.close()
    header = writer.folder / "header.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"boot": "elsewhere"}))
    assert cli("list", "--json").json["items"] == []

    os.utime(writer.folder / "heartbeat", (0, time.time() - 600))
    assert cli("show", "--json").json["energy_j"]["total"] == 1000
    again = cli("list", "--json")
    assert (again.json["total"], again.err, header.exists()) == (1, "", True)


def test_a_damaged_spool_is_named_and_hides_nothing(store, cli):
    writers = [open_spool(store.path) for _ in range(2)]
    for writer in writers:
        append_steady(writer, 0, 0, 10)
        writer.flush()
        writer.close()
    Path(writers[0].folder / "state.json").write_text("[]")

    result = cli("list", "--json")
    assert [item["id"] for item in result.json["items"]] == [writers[1].folder.name]
    assert f"Delete the folder {writers[0].folder}" in result.err
