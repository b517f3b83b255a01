"""`comppow doctor --validate` on rigs that behave like the cards, sound and broken."""

import gzip
import json
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from comppow.core.errors import InputError
from comppow.core.results.doctor import CounterStatus
from comppow.devices.factory import find_devices
from comppow.formats.bundle import read_report
from comppow.operations.doctor.checks import judge
from comppow.operations.doctor.validation import validate
from comppow.store.store import Store
from tests.rigs import amd_tree, fake_nvml, scripted_node
from tests.rigs.emulated_node import make_reads_costly
from tests.rigs.emulated_worker import interpreter
from tests.rigs.virtual_cards import amd_card, nvidia_card

CARDS = {"amd": amd_card, "nvidia": nvidia_card}
FROM_REAL_CARDS = sorted((Path(__file__).parents[1] / "bundles").glob("*.json.gz"))


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """Each vendor's sound card, validated once with a cap."""
    paths = {}
    for vendor, card in CARDS.items():
        folder = tmp_path_factory.mktemp(vendor)
        with pytest.MonkeyPatch.context() as monkeypatch:
            for name in ("SYSFS", "JOURNAL", "SITE"):
                monkeypatch.setenv(f"COMPPOW_{name}", str(folder / name))
            monkeypatch.setattr(os, "geteuid", lambda: 0)
            monkeypatch.setattr(
                os, "uname", lambda: os.uname_result(("Linux", "secret-host", "6.8", "", "x86_64"))
            )
            fake_nvml.install(monkeypatch, folder).save([])
            paths[vendor] = folder / "bundle.json.gz"
            validate(Store(folder / "store"), card(folder, monkeypatch), report=paths[vendor], try_cap=True)
    return paths


def outcomes(validation):
    return {check.name: check.outcome for check in validation.checks}


def failures(validation):
    return {check.name: check.reason for check in validation.checks if check.outcome == "fail"}


def test_the_emulated_node_passes_in_real_time_and_is_left_unchanged(cli, emulate, monkeypatch, tmp_path):
    node = emulate(1, chips=[{"idle_dip": 0.45}])
    make_reads_costly(monkeypatch)
    monkeypatch.chdir(tmp_path)
    result = cli("doctor", "--validate", "--python", interpreter(tmp_path), "--json")
    document = json.loads(result.out)
    validation = document["validation"]
    assert (result.status, validation["verdict"]) == (0, "pass"), validation["checks"]
    assert (
        " ".join(each["name"] for each in validation["checks"])
        == "signals total scale sum xcd hbm iod stitch"
    )
    assert validation["lag_s"] == pytest.approx(0.1, abs=0.02)
    assert document["gpus"][0]["read_cost_s"] >= 150e-6
    assert node.caps(0) == (2100, 750, "auto")
    assert Path(document["report"]).exists()
    assert [each["name"] for each in cli("show", validation["recording"], "--json").json["marks"]].count(
        "copy"
    ) == 1


@pytest.mark.parametrize(
    ("vendor", "checks", "period_s", "lag_s", "limit_w"),
    [
        ("amd", "signals total scale sum xcd hbm iod stitch cap", 0.002, 0.1, 750),
        (
            "nvidia",
            "signals total scale hbm stitch cap",
            0.1,
            0.0625,
            700,
        ),  # Held for half of 100 ms, and half of 25 ms.
    ],
)
def test_a_sound_card_passes_and_its_timing_is_measured(bundles, vendor, checks, period_s, lag_s, limit_w):
    validation = read_report(bundles[vendor])[0].validation
    assert (validation.verdict, outcomes(validation)) == ("pass", dict.fromkeys(checks.split(), "pass"))
    assert validation.update_period_s == pytest.approx(period_s, rel=0.05)
    assert validation.lag_s == pytest.approx(lag_s, abs=0.02)
    assert [validation.power_w[load]["total"] for load in ("idle", "gemm")] == pytest.approx(
        [140, limit_w], rel=0.03
    )


def swap(a, b):
    return lambda samples: samples.rename(columns={a: b, b: a})


def scale(factor, *names):
    return lambda samples: samples.assign(**{name: factor * samples[name] for name in names})


def freeze(*names):
    return lambda samples: samples.assign(**{name: samples[name].iloc[0] for name in names})


def speed_up_clock(samples):
    return samples.assign(clock_mhz=samples["clock_mhz"].cummax())


FAULTS = [
    ("amd", swap("xcd_j", "hbm_j"), "xcd", "XCD does not follow the GEMM"),
    ("amd", swap("xcd_j", "iod_j"), "xcd", "another component"),
    ("amd", swap("iod_j", "hbm_j"), "iod", "IOD does not follow"),
    ("amd", freeze("hbm_j"), "hbm", "frozen"),
    ("amd", scale(1.2, "xcd_j"), "sum", "wrong scale"),
    ("amd", scale(0.85, "total_j", "xcd_j", "iod_j", "hbm_j"), "scale", "wrong scale"),
    ("amd", scale(1.3, "total_j", "xcd_j", "iod_j", "hbm_j", "total_w"), "total", "limit of 750 W"),
    ("amd", speed_up_clock, "cap", "does nothing"),
    ("nvidia", swap("total_w", "hbm_w"), "hbm", "HBM does not follow the copy"),
    ("nvidia", freeze("hbm_w"), "hbm", "frozen"),
    ("nvidia", scale(0.1, "hbm_w"), "hbm", "scale is wrong"),
    ("nvidia", scale(3, "hbm_w"), "hbm", "scale is wrong"),
    ("nvidia", lambda samples: freeze("total_w")(samples).drop(columns="total_j"), "total", "frozen"),
    ("nvidia", lambda samples: None, "signals", "did not last"),
]


def judged(path, change):
    report, recording = read_report(path)
    track = replace(recording.tracks[0], samples=change(recording.tracks[0].samples))
    return judge(replace(recording, tracks=[track]), report.gpus[0], report.validation.clock_cap_mhz)


@pytest.mark.parametrize(("vendor", "fault", "check", "words"), FAULTS)
def test_swapped_frozen_and_misscaled_readings_fail_and_say_why(bundles, vendor, fault, check, words):
    loads = read_report(bundles[vendor])[1].marks.set_index("name")
    start_ns, end_ns = loads.loc["pulses", "start_ns"] - 10**8, loads.loc["capped", "start_ns"]
    # Stitching is the slow part, and no fault here needs it.
    validation = judged(
        bundles[vendor], lambda samples: fault(samples[~samples["time_ns"].between(start_ns, end_ns)])
    )
    assert (validation.verdict, outcomes(validation).get("stitch")) in (
        ("fail", "inconclusive"),
        ("fail", None),
    )
    assert words in failures(validation)[check]


def test_pulses_that_draw_unlike_the_long_run_fail_the_stitch(bundles):
    start_ns = read_report(bundles["amd"])[1].marks.set_index("name").loc["pulses", "start_ns"]

    def inflated(samples):
        rises_j = samples["total_j"].diff().fillna(0)
        return samples.assign(total_j=rises_j.where(samples["time_ns"] < start_ns, 1.1 * rises_j).cumsum())

    assert "Run for long, it draws 750 W" in failures(judged(bundles["amd"], inflated))["stitch"]


def test_someone_elses_work_is_no_fault_of_the_card(bundles):
    validation = judged(bundles["amd"], lambda samples: samples.assign(compute_activity_pct=90.0))
    assert (validation.verdict, "90% busy" in validation.checks[-1].reason) == ("inconclusive", True)


def test_counters_that_the_sensor_itself_refused_fail_with_its_reason(bundles):
    report, recording = read_report(bundles["amd"])
    refused = msgspec.structs.replace(
        report.gpus[0],
        component_counters=CounterStatus(trusted=False, agree_with=()),
        notes=("They read 0.",),
    )
    assert failures(judge(recording, refused, None)) == {"signals": "They read 0."}


@pytest.mark.parametrize("bundle", [*CARDS, *FROM_REAL_CARDS], ids=lambda each: Path(each).name)
def test_a_bundle_replays_to_the_same_source_and_verdicts(bundles, bundle, tmp_path, monkeypatch):
    path = bundles.get(bundle, bundle)
    report, _ = read_report(path)
    (gpu,) = report.gpus
    assert outcomes(judged(path, lambda samples: samples)) == outcomes(report.validation)
    if gpu.vendor == "amd":
        scripted_node.replay(report.amd[0], tmp_path / "sys", monkeypatch)
    else:
        fake_nvml.install(monkeypatch, tmp_path, fake_nvml.replay(report.nvidia[0]))
    with closing(find_devices(gpu.vendor)[0].open_sensor()) as sensor:
        assert sensor.info.source == gpu.source


def test_a_failed_check_is_told_on_import_and_on_stitching(cli, bundles, tmp_path):
    bundle = json.loads(gzip.decompress(bundles["nvidia"].read_bytes()))
    bundle["validation"]["checks"][0] |= {"outcome": "fail", "reason": "HBM is frozen."}
    (tmp_path / "failed.json").write_text(json.dumps(bundle))
    assert "HBM is frozen." in cli("import", tmp_path / "failed.json").err
    assert "HBM is frozen." in cli("stitch").err


@pytest.mark.parametrize(("vendor", "limit_w"), [("amd", 750), ("nvidia", 700)])
def test_a_bundle_imports_with_its_gpu_its_kernels_and_its_loads(cli, bundles, vendor, limit_w):
    recording = cli("import", bundles[vendor], "--json").json
    (gpu,) = recording["gpus"]
    assert (gpu["power_limit_w"], gpu["kernels"] > 1000, gpu["energy_j"]["hbm"] > 0) == (limit_w, True, True)
    assert gpu["model"] in ("MI300X", "H100 80GB HBM3")
    assert {"idle", "gemm", "copy", "pulses"} <= {mark["name"] for mark in recording["marks"]}


@pytest.mark.parametrize("vendor", CARDS)
def test_a_bundle_names_no_one_and_has_no_date(bundles, vendor):
    text = gzip.decompress(bundles[vendor].read_bytes()).decode()
    assert not [
        secret for secret in ("secret-host", "11223344556677", fake_nvml.uuid(0), "pytest") if secret in text
    ]
    assert read_report(bundles[vendor])[1].tracks[0].kernels["end_ns"].max() < 120e9


@pytest.mark.parametrize(
    "damage", [lambda text: text[:5000], lambda text: text.replace(b'"time_ns"', b'"t"')]
)
def test_a_damaged_bundle_is_named(bundles, tmp_path, damage):
    path = tmp_path / "cut.json"
    path.write_bytes(damage(gzip.decompress(bundles["nvidia"].read_bytes())))
    with pytest.raises(InputError, match=r"cut\.json is a damaged validation bundle"):
        read_report(path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--try-cap", "go with --validate"),
        ("--validate --device amd:0,1", "one GPU at a time"),
        ("--validate --device amd:1", "not free (40.0 GB"),
        ("--validate --try-cap", "virtual function"),
        ("--validate --report missing/bundle.json.gz", "Cannot write the report"),
    ],
)
def test_what_cannot_work_is_refused_before_any_load(cli, monkeypatch, tmp_path, arguments, words):
    root = amd_tree.make_tree(tmp_path / "sys", 2, device_id=amd_tree.MI300X_VF)
    (amd_tree.device_folder(root, 1) / "mem_info_vram_used").write_text("40000000000\n")
    monkeypatch.setenv("COMPPOW_SYSFS", str(root))
    monkeypatch.chdir(tmp_path)
    assert words in cli("doctor", *arguments.split()).error
    assert not list(tmp_path.glob("*.gz"))


def test_loads_on_the_cpu_are_refused(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPPOW_SYSFS", str(amd_tree.make_tree(tmp_path / "sys", 1)))
    monkeypatch.setenv("COMPPOW_TORCH_ON_CPU", "1")
    assert "keeps the loads off the GPU" in cli("doctor", "--validate").error
