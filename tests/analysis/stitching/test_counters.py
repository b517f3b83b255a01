from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from comppow.analysis.stitching import stitch
from comppow.analysis.stitching.executions import MAX_KERNELS
from comppow.core.errors import InputError
from comppow.core.recording import Recording, Track
from comppow.formats import traces
from tests.rigs.sensors import averaged, counted, drawn, powered, pulses, scored


def scattered(count, longest_s, phases_w, names="load", **options):
    lengths_s = np.random.default_rng(0).uniform(0.1 * longest_s, longest_s, 2 * count)
    edges_s = np.cumsum(lengths_s)
    return drawn(edges_s[::2], edges_s[1::2], names, phases_w, **{"step_s": 1e-5, "rest_s": 0.1} | options)


@pytest.mark.parametrize(("period_s", "offset_s"), [(0.001, -0.012), (0.001, 0.06), (0.02, 0.06)])
def test_a_counter_whose_clock_is_many_updates_off_resolves(period_s, offset_s):
    waveform = pulses(0.02, 0.023, 100, 300)
    profile = stitch(waveform.recording(counted(waveform, period_s, offset_s=offset_s)))
    assert profile.kernels[0].power_w["total"] == pytest.approx(300, rel=0.01)
    assert profile.sensors[0].delay_s == pytest.approx(offset_s, abs=1e-3)


def test_a_shape_finer_than_the_sensor_and_the_clock_offset_are_recovered():
    start_s = np.cumsum(np.random.default_rng(0).uniform(0.0025, 0.006, 600))
    waveform = drawn(
        start_s, start_s + 0.002, "load", {"load": [700, 700, 700, 300, 300]}, step_s=1e-5, rest_s=0.1
    )
    profile = stitch(waveform.recording(counted(waveform, 0.001, offset_s=50e-6, drift=40e-6)))
    bins = profile.bins
    assert profile.kernels[0].resolution_s <= 200e-6
    assert profile.sensors[0].delay_s == pytest.approx(50e-6, abs=5e-6)
    assert bins["power_w"].to_numpy() == pytest.approx(
        np.where(bins["end_ns"] <= 1_200_000, 700, 300), abs=21
    )


def test_a_slow_counter_without_stamps_resolves_long_kernels():
    waveform = scattered(40, 0.5, {"load": 300}, step_s=1e-3, rest_s=1)
    (kernel,) = stitch(waveform.recording(counted(waveform, 0.1, stamped=False, poll_s=0.01))).kernels
    assert kernel.power_w["total"] == pytest.approx(300, rel=0.02)


def test_a_counter_that_resets_or_has_holes_gives_the_same_answer():
    waveform = scattered(300, 0.01, {"load": 300})
    samples = counted(waveform, 0.001)
    samples.loc[1500:, "total_j"] -= 1e6
    samples.loc[500:700, "total_j"] = np.nan
    assert stitch(waveform.recording(samples)).kernels[0].power_w["total"] == pytest.approx(300, rel=0.005)


def test_components_from_different_sources_are_joined():
    waveform = scattered(30, 0.5, {"load": 300}, step_s=1e-3, rest_s=1)
    samples = counted(waveform, 0.02)
    gauge = averaged(waveform, 0.02, 0.02)
    samples["hbm_w"] = np.interp(samples["time_ns"], gauge["time_ns"], gauge["total_w"]) / 4
    assert stitch(waveform.recording(samples)).kernels[0].power_w == pytest.approx(
        {"total": 300, "hbm": 75}, rel=0.02
    )


def test_kernels_that_always_run_together_are_unresolved_but_their_class_is_not():
    start_s = (
        np.repeat(np.cumsum(np.random.default_rng(0).uniform(0.05, 0.5, 30)), 200)
        + np.tile(np.arange(200), 30) * 2e-4
    )
    names = np.tile(["gemm_a", "gemm_b"], 3000)
    waveform = drawn(start_s, start_s + 2e-4, names, {"gemm_a": 200, "gemm_b": 600})
    profile = stitch(waveform.recording(counted(waveform, 0.1)))
    assert [kernel.resolved for kernel in profile.kernels] == [False, False]
    assert profile.classes[0].name == "gemm"
    assert profile.classes[0].power_w["total"] == pytest.approx(400, rel=0.02)


def test_thousands_of_names_give_the_longest_kernels_and_classes_that_sum_to_the_whole():
    rng = np.random.default_rng(0)
    names = np.array([f"{('gemm', 'nccl', 'add')[index % 3]}_{index}" for index in range(2000)])
    powers_w = dict(zip(names, rng.uniform(200, 600, len(names)), strict=True))
    waveform = scattered(
        4000, 0.002, powers_w, np.append(names, rng.choice(names[:5], 2000))[rng.permutation(4000)]
    )
    profile = stitch(waveform.recording(counted(waveform, 0.001)))
    whole_j = np.ptp(waveform.energy_j([waveform.start_s[0], waveform.end_s[-1]]))
    assert len(profile.kernels) == MAX_KERNELS
    assert {each.name: each.power_w["total"] for each in profile.kernels[:5]} == pytest.approx(
        {name: powers_w[name] for name in names[:5]}, rel=0.02
    )
    assert sum(each.energy_j["total"] for each in profile.classes) == pytest.approx(whole_j, rel=0.01)
    assert "towards their classes" in profile.warnings[0]


@pytest.mark.parametrize("name", ["a100-training.kineto.json.gz", "rank0.kineto.json.gz"])
def test_a_real_trace_with_made_up_power_has_no_wrong_kernel(reference, name):
    waveform = powered(traces.read(reference / "traces" / name).tracks[0].kernels)
    profile = stitch(waveform.recording(counted(waveform, 0.001, offset_s=2e-4)))
    found_w = {each.name: each.power_w["total"] for each in profile.kernels if each.resolved}
    assert len(found_w) >= 20
    assert found_w == pytest.approx({name: waveform.true_w(name) for name in found_w}, rel=0.08)


def test_executions_outside_the_log_are_left_out_with_a_warning():
    waveform = scattered(300, 0.01, {"load": 300})
    profile = stitch(waveform.recording(counted(waveform, 0.001)[:1500]))
    assert profile.kernels[0].executions == pytest.approx(np.count_nonzero(waveform.start_s < 1.5), abs=1)
    assert profile.kernels[0].power_w["total"] == pytest.approx(300, rel=0.005)
    assert "left out" in profile.warnings[0]


@pytest.mark.parametrize(("part", "lack"), [("samples", "no kernel times"), ("kernels", "no power readings")])
def test_half_a_recording_is_refused(part, lack):
    waveform = scattered(5, 0.01, {"load": 300})
    (track,) = waveform.recording(counted(waveform, 0.001)).tracks
    with pytest.raises(InputError, match=lack):
        stitch(Recording(tracks=[Track(gpu=track.gpu, **{part: getattr(track, part)})]))


def test_stitching_keeps_to_one_thread_and_gives_the_others_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    waveform, seen = pulses(0.02, 0.023, 10, 300), []
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        stitch(waveform.recording(counted(waveform, 0.001)), progress=lambda *_: seen.append(threads()))
        assert (seen, threads()) == ([{1}], before)


@pytest.mark.parametrize("stamp", [None, "of the read"])
def test_a_counter_polled_at_its_own_rate_gives_intervals_that_hold(stamp):
    """`benchmarks.stitching_polled` does the same on real timelines."""
    waveform = scattered(500, 0.006, {"gemm": 600, "add": 300}, np.tile(["gemm", "add"], 250), idle_w=140.0)
    scores = []
    for seed in range(3):
        samples = counted(waveform, 0.001, stamped=False, poll_s=0.001, seed=seed)
        if stamp:
            samples["device_ns"] = samples["time_ns"] - samples["time_ns"][0]
        scores += scored(waveform, stitch(waveform.recording(samples)))
    assert len(scores) >= 12
    assert np.mean([each.held for each in scores]) >= 0.9


def test_like_kernels_that_always_run_together_are_resolved_as_a_family():
    bursts_s = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.5, 40))
    start_s = (bursts_s[:, None] + np.arange(200) * 2e-4).ravel()
    names = np.tile(np.append(np.tile(["void swap01<float>(int)", "swap02"], 100), ["scale"] * 200), 20)
    waveform = drawn(
        start_s, start_s + 2e-4, names, {"void swap01<float>(int)": 200, "swap02": 600, "scale": 250}
    )
    profile = stitch(waveform.recording(counted(waveform, 0.1)))
    assert [each.name for each in profile.kernels if each.resolved] == ["scale"]
    (family,) = profile.families
    assert (family.name, family.time_s) == ("swap*", pytest.approx(0.8))
    assert family.power_w["total"] == pytest.approx(400, rel=0.02)


def test_shapes_that_share_a_name_do_not_pass_for_the_power_of_their_neighbours():
    """The GEMM shrinks as the job runs, and draws less as it does, so the small kernel's share rises meanwhile."""
    lengths_s = np.repeat([0.04, 0.02, 0.01, 0.005], [50, 100, 200, 400])
    end_s = np.cumsum(np.column_stack([lengths_s, np.full(len(lengths_s), 0.001)]))
    shapes = np.column_stack([lengths_s.astype(str), ["swap"] * len(lengths_s)]).ravel()
    powers_w = {"0.04": 600, "0.02": 590, "0.01": 570, "0.005": 530, "swap": 400}
    waveform = drawn(np.append(0, end_s[:-1]), end_s, shapes, powers_w)
    waveform = replace(waveform, names=np.where(shapes == "swap", "swap", "gemm"))
    gemm, swap = stitch(waveform.recording(counted(waveform, 0.1))).kernels
    assert not swap.resolved or swap.power_w["total"] == pytest.approx(400, rel=0.08)
    assert gemm.interval_w["total"][0] < waveform.true_w("gemm") < gemm.interval_w["total"][1]


def test_a_rail_is_stitched_under_its_own_name():
    waveform = scattered(30, 0.5, {"load": 12}, step_s=1e-3, rest_s=1, idle_w=3.0)
    samples = averaged(waveform, 0.02, 0.02).rename(columns={"total_w": "VDD_GPU_SOC_w"})
    samples["VDD_CPU_CV_w"] = 1.0
    (kernel,) = stitch(waveform.recording(samples)).kernels
    assert kernel.power_w == pytest.approx({"VDD_GPU_SOC": 12, "VDD_CPU_CV": 1}, rel=0.02)
    assert next(iter(kernel.power_w)) == "VDD_GPU_SOC"


@pytest.mark.parametrize("sensor", [counted, lambda waveform, period_s: averaged(waveform, period_s, 0.004)])
def test_a_log_that_is_worked_on_in_parts_gives_the_same_profile(sensor, monkeypatch):
    waveform = scattered(200, 0.02, {"gemm": 600, "add": 300}, np.tile(["gemm", "add"], 100))
    recording = waveform.recording(sensor(waveform, 0.002))
    whole = stitch(recording)
    monkeypatch.setattr("comppow.analysis.stitching.recovery._PART", 137)
    for one, other in zip(whole.kernels, stitch(recording).kernels, strict=True):
        assert other.power_w["total"] == pytest.approx(waveform.true_w(other.name), rel=0.02)
        assert other.interval_w["total"] == pytest.approx(one.interval_w["total"], rel=1e-6)
