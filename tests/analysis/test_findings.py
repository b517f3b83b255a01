import numpy as np
import pytest

from comppow.analysis.findings.usage import usage_of
from comppow.analysis.findings.waste import find_waste
from comppow.core.recording import Recording
from tests.rigs.recordings import kernels, samples, track


def found(*tracks):
    return {finding.kind: finding for finding in find_waste(Recording(tracks=tracks))}


def steady(power_w, seconds=100, **signals):
    return samples(total_w=[power_w] * (seconds + 1), **signals)


def test_the_vllm_log_leads_with_seven_idle_gpus(reference, cli):
    first = cli("import", reference / "power/mi300x-8gpu-vllm.custom.csv", "--json").json["findings"][0]
    assert (first["kind"], first["gpus"], round(first["share_pct"])) == ("idle-gpu", list("1234567"), 76)
    assert first["energy_j"] == pytest.approx(1_886_694, rel=0.005)
    assert "--gpus=1" in first["action"]


@pytest.mark.parametrize(
    ("log", "kinds"),
    [
        ("mi300x-8gpu-hpl.amd-smi.csv.gz", ["power-limit", "straggler"]),
        ("mi300x-8gpu-serving.amd-smi.csv.gz", []),
        ("h100-4gpu.dmon.csv.gz", ["idle-gpu"]),  # The two that work run at one clock.
        ("v100-fast-poll.nvidia-smi.csv.gz", []),  # Flat, but at work.
    ],
)
def test_public_logs_give_no_false_findings(log, kinds, reference, cli):
    assert [
        each["kind"] for each in cli("import", reference / "power" / log, "--json").json["findings"]
    ] == kinds


def test_flat_power_is_idle_only_where_something_shows_that_it_is_low():
    assert found(track(samples=steady(140))) == {}
    for evidence in (
        [track(samples=steady(140), power_limit_w=750)],
        [track(samples=steady(140, compute_activity_pct=0))],
        [track(samples=steady(140)), track(1, samples=steady(600))],
    ):
        idle = found(*evidence)["idle-gpu"]
        assert (idle.gpus, idle.energy_j) == (("0",), 14_000)


def test_a_gpu_that_is_active_or_hardly_seen_is_not_idle():
    busy = track(1, samples=steady(600))
    assert found(track(samples=steady(140, compute_activity_pct=40)), busy) == {}
    assert found(track(samples=steady(140, seconds=2)), busy) == {}


def test_a_stall_is_quiet_time_between_work():
    power_w = np.repeat([100, 600, 100, 600, 100], [500, 1000, 1000, 1000, 500])
    stall = found(track(samples=samples(0.1, total_w=power_w)))["stall"]
    assert stall.energy_j == pytest.approx(100 * 100, rel=0.01)


def test_a_hole_in_the_log_is_no_stall():
    log = samples(total_w=np.repeat([600, 100, 600], [50, 2, 50]))
    log.loc[51:, "time_ns"] += 3600 * 10**9
    assert found(track(samples=log)) == {}


def test_the_firmwares_counter_outranks_an_estimate_of_time_at_the_limit():
    counted = found(track(samples=steady(750, limited_s=np.arange(101) * 0.4)))["power-limit"]
    assert (counted.energy_j, counted.origin) == (pytest.approx(0.4 * 75_000), "measured")
    estimated = found(track(samples=steady(498), power_limit_w=500))["power-limit"]
    assert (estimated.energy_j, estimated.origin) == (49_800, "estimated")


def test_a_limit_is_not_assumed_from_another_makers_board():
    assert found(track(samples=steady(700), vendor="amd")) == {}


def test_a_straggler_costs_what_its_peers_burn_while_they_wait():
    fast, slow = (kernels(("gemm", 0, end), ("nccl", end, 100)) for end in (70, 95))
    findings = found(
        *(track(at, samples=steady(400), kernels=rows) for at, rows in enumerate([fast, slow, fast]))
    )
    assert (findings["straggler"].gpus, findings["straggler"].energy_j) == (
        ("1",),
        pytest.approx(2 * 25 * 400),
    )
    exposed = findings["exposed-communication"]
    assert (exposed.gpus, exposed.energy_j) == (("0", "2"), pytest.approx(2 * 30 * 400))
    assert list(findings) == ["exposed-communication", "straggler"]


def test_gpus_that_never_communicate_do_not_wait_for_each_other():
    assert found(*(track(end, kernels=kernels(("gemm", 0, end))) for end in (70, 95))) == {}


def test_a_trace_without_power_ranks_by_time_and_invents_no_energy():
    findings = found(track(kernels=kernels(("gemm", 0, 1), ("nccl", 3, 10))))
    assert [(kind, each.energy_j) for kind, each in findings.items()] == [
        ("exposed-communication", None),
        ("stall", None),
    ]


@pytest.mark.parametrize(
    ("clock_mhz", "xcd_w", "energy_j"), [(2100, 150, 15_000), (1200, 150, None), (2100, 400, None)]
)
def test_a_high_clock_is_waste_while_iod_and_hbm_do_the_work(clock_mhz, xcd_w, energy_j):
    log = steady(
        xcd_w + 280, xcd_w=xcd_w, iod_w=180, hbm_w=100, clock_mhz=clock_mhz, compute_activity_pct=100
    )
    finding = found(track(samples=log, max_clock_mhz=2100, power_limit_w=750)).get("high-clock")
    assert (finding and finding.energy_j) == energy_j


def test_gaps_that_the_sensor_smears_cost_about_what_a_meter_saw(reference, cli):
    files = [reference / f"meter/a100-pulses.{part}.csv" for part in ("nvidia-smi", "kernels")]
    (stall,) = cli("import", *files, "--json").json["findings"]
    assert (stall["kind"], stall["origin"]) == ("stall", "estimated")
    assert stall["energy_j"] == pytest.approx(65.7 * 75 * 0.052, rel=0.2)


def test_tracks_of_cpu_operators_are_no_gpus():
    gappy = kernels(("aten::mm", 0, 1), ("aten::mm", 9, 10))
    assert list(found(track(kernels=gappy))) == ["stall"]
    idle = found(track(samples=steady(140), power_limit_w=750), track("cpu0", kernels=gappy, model="CPU"))
    assert list(idle) == ["idle-gpu"]
    assert idle["idle-gpu"].summary.startswith("1 of 1 GPU")


@pytest.mark.parametrize(
    ("power_w", "clocks_mhz", "limited_s"),
    [
        (399, [1080, 1140], 100),
        (399, [1140, 1140], None),
        (399, [1950, 1980], None),
        (380, [1080, 1140], None),
    ],
)
def test_a_round_ceiling_is_a_cap_only_where_the_clock_is_held_down(power_w, clocks_mhz, limited_s):
    log = track(samples=samples(total_w=[250] * 3 + [power_w] * 100, clock_mhz=[1980] * 3 + clocks_mhz * 50))
    limited = usage_of(log).limited
    assert (limited and limited.time_s) == pytest.approx(limited_s, abs=1)
    assert found(log) == {}


def test_time_at_a_cap_that_the_log_does_not_state(reference, cli):
    """Its authors ran GPUs 0 and 1 at a 400 W cap. 85% of their rows are within 3% of it."""
    gpus = cli("import", reference / "power/h100-4gpu.dmon.csv.gz", "--json").json["gpus"]
    shares = [gpu["power_limited_s"] and gpu["power_limited_s"] / gpu["duration_s"] for gpu in gpus]
    assert shares == pytest.approx([0.85, 0.85, None, None], abs=0.02)
