"""`comppow record` on the emulated node: what it measures, and what it says when sensors fail."""

import os
import re
import shutil
import sys
import time

import pytest

from comppow.collect.sampler.capture import capture
from comppow.devices.factory import open_node
from comppow.operations.record.recorder import recording
from comppow.store.item import Meta
from comppow.store.recordings import read_recording
from tests.rigs.waiting import until

COMPONENTS = ("total", "xcd", "iod", "hbm")


def true_energy_j(node, item, index, component):
    """Over the span of the recorded samples, on the firmware's clock where they have its stamps."""
    samples = read_recording(item).tracks[index].samples
    clock = "device_ns" if "device_ns" in samples else "time_ns"
    return node.true_energy_j(index, component, *samples[clock].iloc[[0, -1]], clock=clock)


def published_energy_j(node, item, index, component):
    samples = read_recording(item).tracks[index].samples
    return node.published_energy_j(index, component, *samples["time_ns"].iloc[[0, -1]])


def wait_for(run, duration_s):
    """Until every GPU has rows, with or without values, from that long after now."""
    later_ns = time.time_ns() + round(duration_s * 1e9)
    until(lambda: time.time_ns() > later_ns)
    run.tracks(later_ns)


def test_each_components_energy_on_eight_gpus_is_within_half_a_percent(emulate, cli, store):
    node = emulate(8, period_s=0.004)
    job = node.job("--steps", 40, "--gpus", "0,1,2,3,4,5,6", "gemm:8192x57344x8192", "all-gather:4GB", 0.01)
    document = cli("record", "--json", "--", *job).json

    assert (document["warnings"], document["partial"], document["exit_status"]) == ([], False, 0)
    assert [gpu["gpu"] for gpu in document["gpus"]] == list("01234567")
    for index, gpu in enumerate(document["gpus"]):
        truth = {part: true_energy_j(node, store.get("latest"), index, part) for part in COMPONENTS}
        assert gpu["energy_j"] == pytest.approx(truth, rel=0.005)
    assert document["gpus"][0]["power_limited_s"] > 0 == document["gpus"][7]["power_limited_s"]
    text = cli("show").out
    assert all(words in text for words in ("XCD", "Power-limited", "Slowest GPU"))
    assert not list((store.path / ".spool").iterdir())


def test_faults_in_mid_run_give_a_warning_and_null_or_a_fallback(emulate, store):
    faults = ["vanished", "frozen-all", "zeroed", "frozen", "inconsistent", "unknown-version", "reset"]
    node = emulate(8, period_s=0.008)
    with recording(store, open_node(), Meta(kind="recording")) as run:
        wait_for(run, 0.5)
        for index, fault in enumerate(faults):
            node.fault(index, fault)
        wait_for(run, 2)

    gpus, warned = run.item.details["gpus"], [each.partition(":")[0] for each in run.item.meta.warnings]
    for index, gpu in enumerate(gpus):
        assert any(str(index) in subject for subject in warned) == (index < len(faults))
        for part, energy_j in (gpu["energy_j"] or {}).items():
            if energy_j is not None:
                assert energy_j == published_energy_j(node, run.item, index, part), (index, part)
    known = [[part for part in COMPONENTS if (gpu["energy_j"] or {}).get(part)] for gpu in gpus]
    assert known[:6] == [[], [], *[["total"]] * 4]
    assert known[7] == list(COMPONENTS)


def test_slow_and_refused_reads_warn_and_keep_the_energy_true(emulate, cli, store):
    node = emulate(2)
    node.fault(0, "slow")
    node.fault(1, "refused")
    document = cli("record", "--duration", "2s", "--rate", "1kHz", "--json").json

    item, gpus = store.get("latest"), document["gpus"]
    assert any(
        re.match(r"GPUs? 0.*: Reads are slow", each) and "backed off" in each for each in document["warnings"]
    )
    assert any(each.startswith("GPU 1: No XCD") for each in document["warnings"])
    assert gpus[0]["energy_j"]["iod"] == pytest.approx(true_energy_j(node, item, 0, "iod"), rel=0.005)
    assert gpus[1]["energy_j"]["total"] == published_energy_j(node, item, 1, "total")
    assert gpus[1]["energy_j"]["iod"] is None


def test_a_live_capture_gives_fresh_tracks_in_the_nodes_order(emulate):
    emulate(2)
    with capture(open_node("amd:1,0"), 200) as live:
        assert all(len(track.samples) for track in live.tracks())
        since_ns = time.time_ns()
        tracks = until(lambda: (tracks := live.tracks(since_ns)) and tracks[0].samples is not None and tracks)
    assert [(track.gpu.id, track.sensor.source) for track in tracks] == [
        ("1", "pm_metrics"),
        ("0", "pm_metrics"),
    ]
    assert tracks[0].samples["time_ns"].min() >= since_ns


def test_the_sampler_imports_no_heavy_library(emulate, store, monkeypatch):
    emulate(1)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with recording(store, open_node(), Meta(kind="recording")) as run:
        wait_for(run, 0.3)
        log = (run.path / "sampler.log").read_text()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "comppow.devices.amd.sensor" in imported
    assert not imported & {"numpy", "pandas", "scipy", "pyarrow", "dash"}


def test_a_job_without_comppow_marks_its_steps(cli, store):
    python = shutil.which("python3", path=os.defpath) or sys.executable
    program = "import time, comppow_marks\nfor _ in '1234':\n with comppow_marks.mark('step', work=8): time.sleep(.05)"
    document = cli("record", "--device", "sim", "--json", "--", python, "-Sc", program).json

    (mark,) = document["marks"]
    assert (mark["name"], mark["count"], document["origin"]) == ("step", 4, "simulated")
    assert mark["mean_energy_j"] / mark["mean_time_s"] == pytest.approx(140, rel=0.1)  # An idle MI300X.
    assert store.get("latest").table("marks")["work"].tolist() == [8] * 4


def test_json_is_a_line_of_its_own_after_the_jobs_output(cli):
    result = cli("record", "--device", "sim", "--name", "a\udcff", "--json", "--", "printf", "open line")
    assert result.out.splitlines()[0] == "open line"
    assert result.json["name"] == "a\\udcff"


def test_a_job_outlasts_its_recordings_duration(cli, store, tmp_path):
    job = f"sleep 1.5; date +%s%N > {tmp_path}/end; exit 5"
    assert cli("record", "--device", "sim", "--duration", "0.1s", "--", "sh", "-c", job).status == 5
    assert store.get("latest").details["tracks"][0]["end_ns"] < int((tmp_path / "end").read_text())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--device sim", "nothing to record"),
        ("--device sim --duration 0", "longer than zero"),
        ("--device sim --duration 1 --rate 2kHz", "to 1 kHz"),
        ("--device sim --duration 1 --rate 0", "from 0.1 Hz"),
        ("--device sim --duration 1 --trace", "must start the job"),
        ("--device sim --duration 1 --store /dev/null/x", "Cannot write to the store"),
        ("--device sim -- no-such-program", "no such program"),
        ("-- true", "--device sim"),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_anything_starts(cli, store, arguments, message):
    assert message in cli("record", *arguments.split()).error
    assert not store.path.exists()


def test_the_job_runs_even_if_the_sampler_cannot(cli, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    result = cli("record", "--device", "sim", "--", "sh", "-c", "exit 4")
    assert result.status == 4
    assert "ran without a recording" in result.err
