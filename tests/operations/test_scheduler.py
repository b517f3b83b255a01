"""The real scheduler, in a process of its own."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from comppow.cluster.schedule.timetable import is_owed
from comppow.operations.schedule.status import schedule_status
from comppow.store.ledger import Booking, Ledger, Run
from comppow.store.sweeps import read_sweep
from tests.rigs import fake_amdsmi
from tests.rigs.emulated_worker import interpreter
from tests.rigs.waiting import running, until

HOST = os.uname().nodename
SIMULATED = 'devices = "sim"\nsettings = [{clock_mhz = 900}]'


def write_plan(folder, cron, zone="UTC", more=SIMULATED):
    path = folder / "plan.toml"
    path.write_text(
        f'workloads = ["gemm:8192x8192x10240"]\n{more}\n[budget]\nduration = "0.3s"\n'
        f'[schedule]\ncron = "{cron}"\ntime_zone = "{zone}"'
    )
    return path


def booking(cron, zone, since_s, path="plan.toml"):
    return Booking(
        name="plan",
        path=str(path),
        host=HOST,
        cron=cron,
        time_zone=zone,
        executor="local",
        since_ns=int(since_s * 1e9),
    )


def book(store, *arguments):
    """As an earlier scheduler left it."""
    Ledger.of(store.path, "plan", HOST).book(booking(*arguments))


@contextmanager
def scheduler(plan):
    command = [sys.executable, "-m", "comppow", "schedule", plan, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.listing = json.loads(process.stdout.readline())
            yield process
        finally:
            process.terminate()


def children(process):
    files = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for file in files for pid in file.read_text().split()]


def statuses(store):
    return [run.status for run in schedule_status(store).history]


def zone_where_noon_is_in(seconds, folder, monkeypatch):
    """A time zone file whose clock strikes twelve so soon. Returns that moment."""
    due_s = int(time.time()) + seconds
    offset_s = 12 * 3600 - due_s % 86400
    header = b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, 0, 1, 4)
    (folder / "Soon").write_bytes(header + struct.pack(">lBB", offset_s, 0, 0) + b"SOO\0")
    monkeypatch.setenv("PYTHONTZPATH", str(folder))
    return datetime.fromtimestamp(due_s, timezone(timedelta(seconds=offset_s)))


def test_a_sweep_fires_is_killed_halfway_and_resumes_restored_without_a_duplicate(
    emulate, monkeypatch, store, tmp_path
):
    node = emulate(1)
    fake_amdsmi.install(monkeypatch)
    before = node.caps(0)
    due = zone_where_noon_is_in(6, tmp_path, monkeypatch)
    cron = f"0 12 * * {due.isoweekday() % 7}"
    settings = ", ".join(f"{{clock_mhz = {mhz}}}" for mhz in (1100, 1000, 900, 800))
    plan = write_plan(tmp_path, cron, "Soon", f'settings = [{settings}]\npython = "{interpreter(tmp_path)}"')
    book(store, cron, "Soon", time.time(), plan)  # So that a slow start only makes it late.
    with scheduler(plan) as first:
        until(lambda: node.caps(0)[0] == 900)
        for pid in [first.pid, *children(first)]:
            os.kill(pid, signal.SIGKILL)
    until(lambda: node.caps(0) == before and statuses(store) == ["interrupted"])
    assert not store.items()

    resumed_caps = set()
    with scheduler(plan):
        until(lambda: resumed_caps.add(node.caps(0)[0]) or statuses(store) == ["done"])
    assert resumed_caps == {2100, 900, 800}
    assert node.caps(0) == before
    (run,), (sweep,) = schedule_status(store).history, store.items("sweep")
    assert datetime.fromisoformat(run.started) >= due
    assert [item.id for item in store.items("recommendation")] == [run.item_id]
    caps = [point.setting.clock_mhz for point in read_sweep(sweep).points]
    assert list(filter(None, caps)) == [1100, 1000, 900, 800]


def test_ending_the_scheduler_restores_the_caps_before_it_exits(emulate, monkeypatch, store, tmp_path):
    node = emulate(1)
    fake_amdsmi.install(monkeypatch)
    before = node.caps(0)
    settings = ", ".join(f"{{clock_mhz = {mhz}}}" for mhz in range(600, 1100, 50))
    plan = write_plan(
        tmp_path, "@yearly", more=f'settings = [{settings}]\npython = "{interpreter(tmp_path)}"'
    )
    book(store, "@yearly", "UTC", 0, plan)
    with scheduler(plan) as process:
        until(lambda: node.caps(0) != before)
        (child,) = children(process)
    assert (process.returncode, running(child), node.caps(0)) == (143, False, before)
    assert statuses(store) == ["interrupted"]


def test_many_missed_firings_run_once_even_if_that_process_dies(cli, store, tmp_path):
    plan = write_plan(tmp_path, "@yearly")
    book(store, "@yearly", "UTC", time.time() - 5 * 365 * 86400, plan)
    with scheduler(plan) as process:
        assert process.listing["running"]
        os.kill(until(lambda: children(process))[0], signal.SIGKILL)
        assert "Another `comppow schedule`" in cli("schedule", plan).error
        until(lambda: statuses(store) == ["done"] and not children(process))
    with scheduler(plan) as process:
        time.sleep(1)
        assert not children(process)
    assert statuses(store) == ["done"]
    assert len(store.items("sweep")) == 1
    assert not schedule_status(store).running


def test_a_plan_that_was_broken_meanwhile_fails_in_the_history(store, tmp_path):
    plan = write_plan(tmp_path, "@yearly")
    book(store, "@yearly", "UTC", 0, plan)
    with ExitStack() as stack:
        with Ledger.of(store.path, "plan", HOST).lock("run", ""):
            stack.enter_context(scheduler(plan))
            plan.write_text(plan.read_text().replace("duration", "duraton"))
        until(lambda: statuses(store) == ["failed"])
    assert "duraton" in schedule_status(store).history[0].error


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("finished", "now", "owed"),
    [
        (None, "2025-03-22T12:00Z", False),
        (None, "2025-03-23T01:30Z", True),
        ("2025-03-23T01:40Z", "2025-03-30T00:59Z", False),
        ("2025-03-23T01:40Z", "2025-03-30T01:00Z", True),
        ("2025-03-30T01:05Z", "2025-03-30T01:30Z", False),
        ("2025-10-26T00:40Z", "2025-10-26T01:30Z", False),
        ("2025-10-26T01:10Z", "2025-10-26T01:30Z", False),
    ],
)
def test_half_past_two_on_sundays_in_berlin_is_owed_once_across_both_clock_changes(finished, now, owed):
    last = finished and Run(plan="plan", status="done", finished_ns=int(seconds(finished) * 1e9))
    booked = booking("30 2 * * 0", "Europe/Berlin", seconds("2025-03-20T00:00Z"))
    assert is_owed(booked, last, datetime.fromisoformat(now)) is owed


def test_plans_need_a_schedule_and_names_of_their_own(cli, store, tmp_path):
    plan = write_plan(tmp_path, "@daily")
    (tmp_path / "twin.toml").write_text(f'name = "plan"\n{plan.read_text()}')
    assert "both called 'plan'" in cli("schedule", tmp_path, "--list").error
    (tmp_path / "twin.toml").write_text('workloads = ["gemm:8x8x8"]')
    assert "no [schedule]" in cli("schedule", tmp_path / "twin.toml").error
    assert not store.path.exists()
