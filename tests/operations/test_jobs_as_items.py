import numpy as np
import pandas as pd
import pytest

from comppow.core.recording import Recording
from comppow.operations.browse.timeline import Span, stored_window
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from tests.rigs.recordings import at, kernels, samples, track


def save_job(store, group, watts_by_host):
    for host, watts in watts_by_host.items():
        steps = kernels(*(("gemm", second, second + 1) for second in range(100)))
        gpus = [
            track(index, host=host, power_limit_w=700, samples=samples(total_w=[watts] * 101), kernels=steps)
            for index in range(2)
        ]
        save_recording(store, Recording(tracks=gpus), Meta(kind="recording", group=group, host=host))


@pytest.fixture(autouse=True)
def job(store):
    save_job(store, "4", {"n2": 700, "n1": 690, "n3": 110})


def test_a_finding_on_several_nodes_is_said_once_and_is_a_share_of_the_job(cli):
    document = cli("show", "job:4", "--json").json
    assert document["energy_j"]["total"] == 300_000
    assert [(each["host"], each["share_pct"]) for each in document["findings"]] == [
        ("n2", pytest.approx(100 * 700 / 1500)),
        ("n1", pytest.approx(100 * 690 / 1500)),
    ]
    text = cli("show", "job:4").out
    assert text.count("power-limit") == 1
    assert "power-limit on n1, n2: 278 kJ, 93% of the energy" in text


def test_a_mark_has_energy_only_where_every_node_made_it(store, cli):
    for host, names in (("n1", ["save", "step"]), ("n2", ["step"])):
        marks = pd.DataFrame({"name": names, "start_ns": at(1), "end_ns": at(3)})
        recording = Recording(tracks=[track(host=host, samples=samples(total_w=[100] * 5))], marks=marks)
        save_recording(
            store, recording, Meta(kind="recording", group="6", host=host), {"exit_status": len(names)}
        )
    document = cli("show", "job:6", "--json").json
    assert {each["name"]: each["energy_j"] for each in document["marks"]} == {"step": 400, "save": None}
    assert document["exit_status"] == 1


def test_the_timeline_has_every_nodes_gpus(store):
    window = stored_window(store.get("job:4"), range(6), Span(), points=100, most_kernels=1200)
    assert [(each.gpu.host, np.nanmean(each.series["total_w"].mean)) for each in window.lanes[::2]] == [
        ("n1", 690),
        ("n2", 700),
        ("n3", 110),
    ]


def test_a_job_is_reported_and_exported(cli, tmp_path):
    assert cli("report", "job:4", "--output", tmp_path / "job.html").status == 0
    assert "6 GPUs on 3 hosts, 300 kJ" in (tmp_path / "job.html").read_text()
    for target in ("csv", "perfetto"):
        assert cli("export", "job:4", "--to", target, "--output", tmp_path / target).status == 0
        assert all(host in (tmp_path / target).read_text() for host in ("n1", "n2", "n3"))


def test_jobs_are_compared_and_advised_on(store, cli):
    save_job(store, "5", {"n1": 400, "n2": 400, "n3": 400})
    compared = cli("compare", "job:4", "job:5", "--json").json
    changes = {row["metric"]: row["change_pct"] for row in compared["rows"]}
    assert changes["Mean power"] == pytest.approx(-20)
    assert cli("advise", "job:4", "--json").json["findings"][0]["kind"] == "power-limit"


def test_a_kind_from_a_later_release_is_still_shown(store, cli):
    meta = store.items()[0].path / "meta.json"
    meta.write_text(meta.read_text().replace('"kind":"recording"', '"kind":"forecast"'))
    assert '"forecast"' in cli("show", meta.parent.name).out
