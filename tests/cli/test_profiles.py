import numpy as np
import pytest

from comppow.store.profiles import read_profile
from comppow.store.store import Store
from tests import needs

QUICK = ("--device", "sim", "--duration", "1s")


@pytest.mark.parametrize(
    ("run", "meter_w"), [("a100-pulses", 192.5), ("a100-step", 199.1), ("rtx3090-step", 435.4)]
)
def test_stitching_recovers_the_power_that_an_external_meter_saw(cli, reference, run, meter_w):
    files = [reference / "meter" / f"{run}.{part}.csv" for part in ("nvidia-smi", "kernels")]
    recording = cli("import", *files, "--json").json
    profile = cli("stitch", "latest", "--json").json
    (kernel,) = profile["kernels"]
    assert (profile["kind"], profile["sources"]) == ("profile", [recording["id"]])
    assert (kernel["name"], kernel["gpu"], kernel["resolved"], kernel["reason"]) == ("load", "0", True, None)
    assert kernel["power_w"] == {"total": pytest.approx(meter_w, rel=0.08)}
    assert kernel["energy_j"]["total"] == pytest.approx(kernel["power_w"]["total"] * kernel["duration_s"])
    assert kernel["origin"] == {"total": "measured"}


def test_a_log_without_kernels_gets_one_message(cli, reference):
    cli("import", reference / "meter" / "a100-pulses.nvidia-smi.csv")
    assert "no kernel times" in cli("stitch", "latest").error


def test_a_profile_is_stored_with_the_recording_that_gives_it_again(cli, store):
    first = cli("profile", "gemm:8192x8192x10240", *QUICK, "--name", "big", "--json").json
    again = cli("stitch", first["sources"][0], "--json").json
    assert first["origin"] == "simulated"
    assert first["kernels"][0]["origin"] == dict.fromkeys(["total", "xcd", "iod", "hbm"], "simulated")
    assert again["kernels"][0]["power_w"] == pytest.approx(first["kernels"][0]["power_w"])
    assert set(read_profile(store.get("big")).bins["component"]) == {"total", "xcd", "iod", "hbm"}
    assert "95% interval" in cli("show", "big").out


def test_caps_are_held_while_profiling(cli):
    clocked = cli("profile", "all-gather:1GB", *QUICK, "--clock", "1.2GHz", "--json").json
    capped = cli("profile", "gemm:8192x8192x10240", *QUICK, "--power-cap", "500W", "--json").json
    assert clocked["setting"]["clock_mhz"] == clocked["kernels"][0]["clock_mhz"] == pytest.approx(1200)
    assert capped["kernels"][0]["power_w"]["total"] == pytest.approx(500, rel=0.01)


def test_fewer_cus_slow_a_collective(cli):
    few, many = (
        cli("profile", "all-gather:1GB", *QUICK, "--comm-cus", cus, "--json").json for cus in (8, 64)
    )
    assert few["kernels"][0]["duration_s"] > 2 * many["kernels"][0]["duration_s"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gemm:64x64x64", "--comm-cus", "8"], "no collective"),
        (["gemm:64x64"], "three sizes"),
        (["gemm:64x64x64", "--duration", "0s"], "--duration"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(cli, arguments, cause):
    assert cause in cli("profile", *arguments, "--device", "sim").error


def test_a_log_that_steps_only_with_its_kernels_is_not_taken_for_a_slow_sensor(cli, tmp_path):
    power = [f"{tick / 100},{200 if 50 <= tick % 200 < 150 else 100}" for tick in range(800)]
    kernels = [f"load,{start + 0.5},{start + 1.5}" for start in range(0, 8, 2)]
    (tmp_path / "power.csv").write_text("\n".join(["time_s,power_w", *power]))
    (tmp_path / "kernels.csv").write_text("\n".join(["name,start_s,end_s", *kernels]))
    cli("import", tmp_path / "power.csv", tmp_path / "kernels.csv")
    assert cli("stitch", "--json").json["kernels"][0]["power_w"]["total"] == pytest.approx(200, rel=0.01)


def test_many_kernels_print_as_tables_with_their_names_as_text(cli, tmp_path):
    power = [f"{tick / 100},{300 if 100 < tick <= 300 else 60}" for tick in range(600)]
    (tmp_path / "power.csv").write_text("\n".join(["time_s,power_w", *power]))
    (tmp_path / "kernels.csv").write_text("name,start_s,end_s\n[bold]gemm,1,3\nblip,4.001,4.0011\n")
    cli("import", tmp_path / "power.csv", tmp_path / "kernels.csv")
    lines = cli("stitch").out.splitlines()
    assert any(line.startswith("[bold]gemm") and "300 W" in line for line in lines)
    assert any(line.startswith("blip") and "unresolved" in line for line in lines)


def test_a_profile_through_the_real_sampler_and_runner_finds_the_nodes_power(cli, emulate, monkeypatch):
    """The work runs on the CPU, so the emulated GPU draws its idle power throughout."""
    needs.module("torch")
    monkeypatch.setenv("COMPPOW_TORCH_ON_CPU", "1")
    node = emulate(count=1)
    profile = cli("profile", "gemm:384x384x384:fp32", "--device", "amd:0", "--duration", "1s", "--json").json
    (kernel,) = profile["kernels"]
    samples = Store().get(profile["sources"][0]).table("samples")
    first_ns, last_ns = samples["time_ns"].iloc[[0, -1]]
    for component in ("xcd", "iod", "hbm"):
        true_w = node.true_energy_j(0, component, first_ns, last_ns) / ((last_ns - first_ns) / 1e9)
        assert kernel["power_w"][component] == pytest.approx(true_w, rel=0.05)
    assert kernel["flops"] == 2 * 384**3


def test_a_window_within_a_job_gets_the_power_that_was_drawn_then(cli, tmp_path):
    """The job warms up at 350 W for 8 s and then draws 520 W. Two seconds are traced, 14 s after its start."""
    watts = np.repeat([90, 350, 520], [100, 80, 400]) + np.random.default_rng(0).normal(0, 4, 580)
    power = [f"{1_760_000_000 + tick / 10:.1f},{value:.1f}" for tick, value in enumerate(watts)]
    kernels = [f"gemm,{1_760_000_024_000_000 + 4000 * index},3940" for index in range(500)]
    (tmp_path / "power.csv").write_text("\n".join(["time_s,power_w", *power]))
    (tmp_path / "kernels.csv").write_text("\n".join(["name,start_us,duration_us", *kernels]))
    recording = cli("import", tmp_path / "power.csv", tmp_path / "kernels.csv", "--json").json
    assert recording["alignment"]["offset_s"] == 0
    assert cli("stitch", "--json").json["kernels"][0]["power_w"]["total"] == pytest.approx(520, rel=0.02)
