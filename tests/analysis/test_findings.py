import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.findings.usage import usage_of
from comppow.analysis.findings.waste import find_waste
from comppow.analysis.summary import Summary
from comppow.core.recording import Recording
from comppow.core.signals import is_counter
from tests.rigs.recordings import at, kernels, samples, saved, track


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
        ("h100-4gpu.dmon.csv.gz", ["idle-gpu", "power-limit"]),  # Two work, at one clock and a 400 W cap.
        ("mi300x-gemm-bf16.amd-smi.csv", []),  # A short run, in a log that starts early.
        ("mi355x-excerpt.amd-smi.csv", []),  # Three readings, and a hole.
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
        *(track(index, samples=steady(400), kernels=rows) for index, rows in enumerate([fast, slow, fast]))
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
        (383, [1080, 1140], 100),
    ],
)
def test_a_ceiling_is_a_cap_only_where_the_clock_is_held_down(power_w, clocks_mhz, limited_s):
    log = track(samples=samples(total_w=[250] * 3 + [power_w] * 100, clock_mhz=[1980] * 3 + clocks_mhz * 50))
    limited = usage_of(log).limited
    assert (limited and limited.time_s) == pytest.approx(limited_s, abs=1)
    assert list(found(log)) == (["power-limit"] if limited_s else [])


def test_time_at_a_cap_that_the_log_does_not_state(reference, cli):
    """Its authors ran GPUs 0 and 1 at a 400 W cap. 85% of their rows are within 3% of it."""
    gpus = cli("import", reference / "power/h100-4gpu.dmon.csv.gz", "--json").json["gpus"]
    shares = [gpu["power_limited_s"] and gpu["power_limited_s"] / gpu["duration_s"] for gpu in gpus]
    assert shares == pytest.approx([0.85, 0.85, None, None], abs=0.02)


def hot_node(**more):
    """Four GPUs at 86 C. GPU 0 mostly crawls, but has the highest clock while its power is high."""
    clocks_mhz = ([1400, 300, 300, 300], [1000, 850, 850, 850], *[[1300, 1100, 1100, 1100]] * 2)
    logs = (
        samples(total_w=[240, 105, 105, 105] * 20, clock_mhz=each * 20, compute_activity_pct=100, **more)
        for each in clocks_mhz
    )
    return [track(index, samples=log, vendor="nvidia") for index, log in enumerate(logs)]


@pytest.mark.parametrize(
    ("sign", "origin"),
    [({"thermal_limited_s": np.arange(80)}, "measured"), ({"temperature_c": 86}, "estimated")],
)
def test_gpus_that_heat_holds_back_are_never_given_more_watts(sign, origin):
    findings = found(*hot_node(**sign))
    thermal = findings["thermal-limit"]
    assert (next(iter(findings)), thermal.gpus, thermal.origin) == ("thermal-limit", tuple("0123"), origin)
    assert "GPU 0 was slowest, at a median of 300 MHz" in thermal.summary
    assert findings["straggler"].gpus == ("0",)
    assert not any("watts" in each.action for each in findings.values())


def test_watts_are_moved_only_to_a_cool_gpu_at_its_limit():
    def action(temperature_c):
        logs = (steady(700, clock_mhz=each, temperature_c=temperature_c) for each in (1500, 1800, 1800))
        return found(*(track(index, samples=log, power_limit_w=700) for index, log in enumerate(logs)))[
            "straggler"
        ].action

    assert ("moves watts" in action(65), "watts" in action(88)) == (True, False)


def test_a_hot_gpu_at_its_full_clock_is_not_thermally_limited():
    assert found(track(samples=steady(300, temperature_c=86, clock_mhz=1400, compute_activity_pct=100))) == {}


@pytest.mark.parametrize(
    ("activity_pct", "power_w"), [([0, 1, 2, 0], [40, 41, 42, 40]), ([0] * 19 + [60], [40] * 19 + [150])]
)
def test_a_gpu_that_serves_a_few_requests_is_lightly_used_and_not_idle(activity_pct, power_w):
    findings = found(track(samples=samples(total_w=power_w * 30, compute_activity_pct=activity_pct * 30)))
    assert list(findings) == ["light-use"]
    assert "release" not in findings["light-use"].action


def test_a_limit_that_changes_is_followed():
    limit_w = np.repeat([100, 150, 250], [51, 30, 20])
    power_w = np.where(limit_w == 250, 180, limit_w - 0.5)
    summary = found(track(samples=samples(total_w=power_w, power_limit_w=limit_w)))["power-limit"].summary
    assert "80% of the time (80 s): 100 W for 50%, 150 W for 30%" in summary


@pytest.mark.parametrize(("cap_w", "noise"), [(70, 0.005), (175, 0.05), (350, 0.05), (425, 0.005)])
@pytest.mark.parametrize("top_mhz", [1755, 210])
def test_a_limit_that_is_not_logged_is_seen_at_any_wattage(cap_w, noise, top_mhz):
    """At rest a clock may sit at its top, or far below any that work runs at."""
    random = np.random.default_rng(0)
    log = samples(
        total_w=np.append([0.2 * cap_w] * 21, 0.995 * cap_w * random.uniform(1 - noise, 1 + noise, 180)),
        clock_mhz=np.append([top_mhz] * 21, random.choice([990, 1020, 1080], 180)),
        compute_activity_pct=np.repeat([0, 100], [21, 180]),
    )
    usage = usage_of(track(samples=log))
    assert (usage.limit_w, usage.limited.share) == (cap_w, pytest.approx(0.9, abs=0.03))
    assert list(found(track(samples=log))) == ["power-limit"]


def test_start_up_is_no_stall_but_a_gpu_that_is_held_for_hours_after_its_work_is():
    loading = np.repeat([100, 300, 100, 600], [20, 5, 200, 200])
    assert found(track(samples=samples(total_w=loading))) == {}
    forgotten = np.repeat([600, 100], [60, 720])
    assert found(track(samples=samples(10, total_w=forgotten)))["stall"].energy_j == pytest.approx(
        720_000, rel=0.01
    )


def test_start_up_in_a_trace_is_no_stall_but_a_wait_that_comes_back_is(store, cli):
    steps = [("gemm", 60 + index, 60.99 + index) for index in range(50)]
    starting = track(kernels=kernels(("fill", 0, 0.1), ("fill", 30, 30.1), *steps))
    assert found(starting) == {}
    assert "first 60 s look like start-up" in cli("show", saved(store, starting).id).out
    assert list(found(track(kernels=kernels(("gemm", 30, 31), *steps, ("gemm", 140, 141))))) == ["stall"]


def test_time_outside_a_traced_window_is_not_idle():
    windows = kernels(("gemm", 10, 12), ("nccl", 80, 82), gap_untraced_s=[np.nan, 68])
    findings = found(track(samples=steady(500), kernels=windows))
    assert list(findings) == ["exposed-communication"]
    assert "50% of the traced time" in findings["exposed-communication"].summary


def test_a_finding_names_its_gpus():
    logs = [
        track(index, samples=steady(140 if index != 2 else 600), host=host)
        for host in ("n1", "n2")
        for index in range(4)
    ]
    assert found(*logs)["idle-gpu"].summary.endswith("GPUs n1:0-1, n1:3, n2:0-1, n2:3.")


def test_a_rail_keeps_its_name_where_there_is_no_total(store, cli):
    log = samples(VDD_GPU_SOC_w=np.repeat([12, 2, 12], 40), VDD_CPU_CV_w=1)
    shown = cli("show", saved(store, track(samples=log)).id)
    assert "119 J on VDD_CPU_CV, 1,028 J on VDD_GPU_SOC" in shown.out
    assert "Its energy is that of VDD_GPU_SOC alone." in shown.out


def square_waves(delays_s, jitter=0.0):
    """At 700 W for 1.5 s and at 150 W for 0.5 s, read ten times a second, after a quiet start."""
    starts_s = np.cumsum(2 * np.random.default_rng(0).uniform(1 - jitter, 1 + jitter, 30)) + 20
    for index, delay_s in enumerate(delays_s):
        time_s = np.arange(800) / 10 + 0.01 - delay_s
        into_s = time_s - pd.Series(starts_s).reindex(np.searchsorted(starts_s, time_s) - 1).to_numpy()
        yield track(index, samples=samples(0.1, total_w=np.where(into_s < 1.5, 700, 150)))


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_gpus_that_step_together_swing(jitter):
    swing = found(*square_waves([0] * 8, jitter), track(8, samples=samples(0.1, total_w=[100] * 800)))[
        "power-swing"
    ]
    assert (swing.swing_w, swing.period_s) == (pytest.approx(8 * 550), pytest.approx(2, abs=0.11))
    assert (swing.gpus, swing.energy_j) == (tuple("01234567"), None)
    assert "560 W on each GPU would take about 1,120 W off" in swing.action


@pytest.mark.parametrize("delays_s", [np.arange(8) / 4, np.random.default_rng(1).uniform(0, 2, 8), [0]])
def test_gpus_out_of_step_or_alone_do_not_swing(delays_s):
    assert "power-swing" not in found(*square_waves(delays_s))


ODD_SIGNALS = ("total_w", "total_j", "clock_mhz", "compute_activity_pct", "power_limit_w", "temperature_c")


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.sampled_from([0, 0.001, 1, 1, 1, 4000]), min_size=1, max_size=40),
    st.dictionaries(
        st.sampled_from([*ODD_SIGNALS, "limited_s", "thermal_limited_s", "unmeasured_s"]),
        st.lists(st.sampled_from([np.nan, 0, 1, 90, 700, 2000]), min_size=1, max_size=5),
        min_size=1,
    ),
    st.booleans(),
)
def test_no_log_gives_a_finding_larger_than_itself(steps_s, patterns, traced):
    log = samples(**{name: np.resize(values, len(steps_s)) for name, values in patterns.items()})
    log["time_ns"] = at(np.cumsum(steps_s))
    for name in filter(is_counter, patterns):
        log[name] = log[name].cumsum()
    summary = Summary(None)
    for index in range(2):
        summary.add(
            track(index, samples=log, kernels=kernels(("nccl", 1, 2), ("k", 4, 5)) if traced else None)
        )
    for finding in summary.result().findings:
        assert 0 <= (finding.share_pct or 0) <= 100.001
        assert "nan" not in finding.summary


@pytest.mark.parametrize(
    ("first", "later", "wait_s"), [(1, 3, 0.4), (1, 4, 0.02), (3, 12, 0.05), (20, 8, 0.4)]
)
def test_a_wait_after_the_first_few_kernels_of_a_short_trace_is_start_up(first, later, wait_s):
    fills = [("fill", at * 2e-6, at * 2e-6 + 1e-6) for at in range(first)]
    steps = [("gemm", wait_s + at * 1e-3, wait_s + (at + 0.99) * 1e-3) for at in range(later)]
    starting = track(kernels=kernels(*fills, *steps))
    assert (found(starting), usage_of(starting).start_up_s) == ({}, pytest.approx(wait_s))


def test_waits_between_all_the_kernels_of_a_short_trace_are_a_stall():
    assert list(found(track(kernels=kernels(*(("gemm", at, at + 0.1) for at in range(6)))))) == ["stall"]
