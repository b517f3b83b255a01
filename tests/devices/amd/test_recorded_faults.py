"""`comppow record` on an emulated node with a different fault on each GPU: a warning, never a false number."""

import sys
from pathlib import Path

import pytest

from comppow.store.recordings import read_recording
from tests.rigs import fake_amdsmi

DIES = ("xcd", "iod", "hbm")
REASONS = {
    "zeroed": "read 0",
    "frozen": "frozen",
    "inconsistent": "components sum to",
    "unknown-version": "version is unknown",
    "refused": "cannot be read",
}
JOB = """
import sys, time
from pathlib import Path
from tests.rigs.emulated_node import EmulatedNode
node = EmulatedNode(Path(sys.argv[1]), int(sys.argv[2]))
node.work("gemm:8192x8192x10240", 0.005, gpus=range(node.count))
time.sleep(0.5)
for index, fault in enumerate(sys.argv[3:]):
    node.fault(index, fault)
time.sleep({wait_s})
"""


def record(cli, store, monkeypatch, node, faults, wait_s=1.5):
    """Each GPU's printed energy, its true total over the same time, and its warnings."""
    monkeypatch.chdir(Path(__file__).parents[3])
    document = cli(
        "record",
        "--json",
        "--",
        sys.executable,
        "-c",
        JOB.format(wait_s=wait_s),
        node.sysfs,
        node.count,
        *faults,
    ).json
    tracks = read_recording(store.get(document["id"])).tracks
    for index, (gpu, track) in enumerate(zip(document["gpus"], tracks, strict=True)):
        true_j = node.published_energy_j(index, "total", *track.samples["time_ns"].iloc[[0, -1]])
        yield (
            gpu["energy_j"] or dict.fromkeys(("total", *DIES)),
            true_j,
            " ".join(track.sensor.notes + tuple(document["warnings"])),
        )


@pytest.mark.parametrize(
    ("from_the_start", "library"), [(True, False), (False, True)], ids=["start-hwmon", "midway-amdsmi"]
)
def test_a_bad_table_leaves_a_true_total_and_no_components(
    cli, store, emulate, monkeypatch, from_the_start, library
):
    faults = list(REASONS)
    node = emulate(len(faults), period_s=0.01)
    if library:
        fake_amdsmi.install(monkeypatch)
    for index, fault in enumerate(faults if from_the_start else ()):
        node.fault(index, fault)
    results = record(cli, store, monkeypatch, node, [] if from_the_start else faults)
    for fault, (energy_j, true_j, warnings) in zip(faults, results, strict=True):
        assert REASONS[fault] in warnings
        assert [energy_j[die] for die in DIES] == [None] * 3, fault
        assert energy_j["total"] == true_j, fault


def test_components_that_start_late_have_detail_but_no_total_and_the_socket_stays_true(
    cli, store, emulate, monkeypatch
):
    node = emulate(1, period_s=0.005)
    node.fault(0, "zeroed")
    ((energy_j, true_j, warnings),) = record(cli, store, monkeypatch, node, [""], wait_s=4.5)
    assert "starts late" in warnings
    assert (energy_j["total"], energy_j["xcd"]) == (true_j, None)
    assert read_recording(store.get("latest")).tracks[0].samples["xcd_j"].iloc[-10:].notna().all()
