import numpy as np
import pandas as pd
import pytest

from comppow.core.recording import Recording
from comppow.core.results.recording import Launcher
from comppow.core.setting import Setting
from comppow.operations.browse.timeline import Span, stored_window
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from tests.rigs.recordings import at, kernels, samples, track


def save_job(store, group, watts_by_host, details=None, **meta):
    for host, watts in watts_by_host.items():
        steps = kernels(*(("gemm", second, second + 1) for second in range(100)))
        gpus = [
            track(index, host=host, power_limit_w=700, samples=samples(total_w=[watts] * 101), kernels=steps)
            for index in range(2)
        ]
        save_recording(
            store, Recording(tracks=gpus), Meta(kind="recording", group=group, host=host, **meta), details
        )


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


def test_hosts_are_in_the_order_of_their_numbers(store, cli, tmp_path):
    ordered, shuffled = ["n01", "n1", "n2", "n10"], ["n10", "n1", "n2", "n01"]
    save_job(store, "5", dict.fromkeys(shuffled, 700))
    assert "power-limit on n01, n1, n2, n10" in cli("show", "job:5").out
    rows = [f"{second},{host},{gpu},300" for second in range(3) for gpu in (10, 2) for host in shuffled]
    (tmp_path / "log.csv").write_text("\n".join(["time_s,host,gpu,power_w", *rows]))
    for command, ids in ((("show", "job:5"), "0 1"), (("import", tmp_path / "log.csv"), "2 10")):
        assert cli(*command).status == 0
        gpus = store.get("job:5" if "show" in command else "latest").meta.devices
        assert [(gpu.host, gpu.id) for gpu in gpus] == [
            (host, gpu) for host in ordered for gpu in ids.split()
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


def test_advice_on_a_job_gives_a_finding_once_for_all_of_its_nodes(cli):
    text = cli("advise", "job:4").out
    assert "On n1, n2" in text
    assert "93% of the energy goes there" in text
    assert "findings" not in text.lower()


def test_the_idle_gpus_of_all_nodes_are_counted_together(store, cli):
    for host, watts in {"n1": 700, "n2": 50, "n3": 50}.items():
        power = samples(total_w=[watts] * 101, activity_pct=[100 * (watts > 50)] * 101)
        gpus = [track(host=host, power_limit_w=750, samples=power)]
        save_recording(store, Recording(tracks=gpus), Meta(kind="recording", group="7", host=host))
    action = cli("advise", "job:7", "--json").json["action"]
    assert action["energy_saving_pct"] == pytest.approx(100 * 100 / 800)
    assert action["command"] == "comppow show job:7"


@pytest.mark.parametrize(
    ("launcher", "line"),
    [
        (
            Launcher("mpirun", 2, ("mpirun", "-H", "n1,n2", "comppow")),
            "mpirun -H n1,n2 comppow advise -- python train.py",
        ),
        (Launcher("srun", 2), "comppow advise -- python train.py  # inside srun as before, on all 2 ranks"),
        (
            Launcher(None, 2),
            "comppow advise -- python train.py  # on each of the 2 nodes, with its own arguments",
        ),
    ],
)
def test_the_line_to_paste_starts_on_every_node_also_when_advice_is_drawn_again(store, cli, launcher, line):
    save_job(store, "5", {"n1": 700, "n2": 700}, {"launcher": launcher}, command=("python", "train.py"))
    for reference in ("job:5", "latest"):
        assert cli("advise", reference, "--json").json["action"]["command"] == line


def test_the_caps_in_force_are_shown_and_compared(store, cli):
    save_job(store, "5", {"n1": 400, "n2": 400, "n3": 400}, setting=Setting(clock_mhz=1000))
    assert "Setting in force: clock cap 1000 MHz." in cli("show", "job:5").out
    a, b = (line for line in cli("compare", "job:4", "job:5").out.splitlines() if line[:2] in ("A:", "B:"))
    assert ("cap" in a, "under clock cap 1000 MHz" in b) == (False, True)


def test_one_nodes_cap_does_not_pass_for_the_jobs(store, cli):
    save_job(store, "4", {"n4": 400}, setting=Setting(clock_mhz=1000))
    assert cli("show", "job:4", "--json").json["setting"] is None
    assert "default on n1, n2, n3; clock cap 1000 MHz on n4" in cli("show", "job:4").out
    assert "B's recordings" in " ".join(cli("compare", "latest", "job:4", "--json").json["warnings"])


def test_a_kind_from_a_later_release_is_still_shown(store, cli):
    meta = store.items()[0].path / "meta.json"
    meta.write_text(meta.read_text().replace('"kind":"recording"', '"kind":"forecast"'))
    assert '"forecast"' in cli("show", meta.parent.name).out
