from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from comppow.analysis.stitching import stitch
from comppow.core.recording import Recording
from comppow.operations.importing.files import import_files
from comppow.store.recordings import read_recording
from tests.rigs.sensors import averaged, drawn, metered, pulses, to_ns

METER_W = 192.5


@pytest.fixture(scope="module")
def a100(reference):
    return metered(reference, "a100-pulses")


def through(waveform, *timing, **options):
    (kernel,) = stitch(waveform.recording(averaged(waveform, *timing, **options))).kernels
    return kernel


@pytest.mark.parametrize("extra_w", [0, 25])
@pytest.mark.parametrize(
    ("window_s", "period_s", "poll_s"),
    [(0.01, 0.02, None), (0.01, 0.1, 0.014), (0.05, 0.02, 0.005), (0.05, 0.1, None)],
)
def test_short_windows_resolve_a_metered_waveform(a100, window_s, period_s, poll_s, extra_w):
    kernel = through(a100.with_gaps_raised(extra_w), window_s, period_s, poll_s=poll_s)
    assert kernel.power_w["total"] == pytest.approx(METER_W, rel=0.08)
    assert kernel.origin == {"total": "measured"}


@pytest.mark.parametrize("extra_w", [0, 25])
@pytest.mark.parametrize(("window_cycles", "period_cycles"), [(1, 0.2), (1, 0.958), (1, 1), (0.24, 1)])
def test_a_sensor_in_step_with_the_kernel_gives_no_wrong_answer(a100, window_cycles, period_cycles, extra_w):
    timing = window_cycles * a100.cycle_s, period_cycles * a100.cycle_s
    kernel = through(a100.with_gaps_raised(extra_w), *timing, poll_s=0.014, delay_s=0.03, seed=634413)
    if kernel.resolved:
        assert kernel.power_w["total"] == pytest.approx(METER_W, rel=0.08)
    else:
        assert (kernel.power_w, kernel.energy_j, kernel.interval_w) == (None, None, None)
        assert "comppow profile" in kernel.reason


@pytest.mark.parametrize("window_s", [0.08, 0.13])
def test_a_log_of_the_steady_part_alone_cannot_tell_a_window_from_its_alias(a100, window_s):
    samples = averaged(a100, window_s, 0.02)[93:393]
    assert not stitch(a100.recording(samples)).kernels[0].resolved


@pytest.mark.parametrize(("window_s", "period_s", "behind_s"), [(0.05, 0.04, 0.025), (0.025, 0.02, 0.03)])
def test_a_log_whose_clock_is_a_little_behind_resolves(a100, window_s, period_s, behind_s):
    samples = averaged(a100, window_s, period_s)
    samples["time_ns"] -= round(behind_s * 1e9)
    profile = stitch(a100.recording(samples))
    assert profile.kernels[0].power_w["total"] == pytest.approx(METER_W, rel=0.02)
    assert profile.sensors[0].delay_s == pytest.approx(-behind_s, abs=0.003)


def test_a_job_that_runs_on_outside_its_trace_resolves(a100):
    traced = slice(20, 60)
    part = replace(a100, start_s=a100.start_s[traced], end_s=a100.end_s[traced], names=a100.names[traced])
    assert through(part, 0.025, 0.1).power_w["total"] == pytest.approx(METER_W, rel=0.08)


def test_window_delay_and_lag_are_fitted():
    waveform = pulses(0.08, 0.11, 45, 300)
    profile = stitch(
        waveform.recording(averaged(waveform, 0.04, 0.05, delay_s=0.02, lag_s=0.03, noise_w=0.3))
    )
    (sensor,) = profile.sensors
    assert (sensor.window_s, sensor.delay_s, sensor.lag_s) == pytest.approx((0.04, 0.02, 0.03), abs=0.004)
    assert profile.kernels[0].power_w["total"] == pytest.approx(300, rel=0.02)


def test_an_answer_that_assumes_idle_gaps_says_so():
    kernel = through(pulses(0.0008, 0.0002, 6000, 300), 0.1, 0.1, noise_w=0.5)
    assert kernel.power_w["total"] == pytest.approx(300, rel=0.02)
    assert kernel.origin == {"total": "estimated"}
    assert "idle power" in kernel.assumptions[0]


def test_idle_power_is_not_assumed_from_a_log_that_never_shows_it():
    waveform = pulses(0.0008, 0.0002, 9000, 300, rest_s=0.001)
    traced = slice(3000, 6000)
    part = replace(
        waveform, start_s=waveform.start_s[traced], end_s=waveform.end_s[traced], names=waveform.names[traced]
    )
    assert not through(part, 0.1, 0.1, noise_w=0.5).resolved


def test_a_100_ms_average_cannot_resolve_a_sparse_200_us_kernel():
    kernel = through(pulses(0.0002, 0.005, 1000, 300, step_s=1e-4), 0.1, 0.1, noise_w=0.5)
    assert not kernel.resolved
    assert "100 ms" in kernel.reason


@pytest.mark.parametrize("phases_w", [[150, 350], [200, 400, 200]])
@pytest.mark.parametrize(("on_s", "off_s", "window_s"), [(0.273, 0.118, 0.05), (0.0216, 0.0472, 1.0)])
def test_a_kernels_own_shape_is_not_mistaken_for_the_sensors(phases_w, on_s, off_s, window_s):
    waveform = pulses(on_s, off_s, int(8 / (on_s + off_s)), phases_w)
    kernel = through(waveform, window_s, 0.02, noise_w=0.5)
    assert not kernel.resolved or kernel.power_w["total"] == pytest.approx(waveform.true_w(), rel=0.08)


@pytest.mark.parametrize("ahead_s", [-0.4, 0.5])
def test_a_real_log_whose_clock_is_several_cycles_off_resolves(reference, store, ahead_s):
    files = [reference / "meter" / f"a100-pulses.{part}.csv" for part in ("nvidia-smi", "kernels")]
    (track,) = read_recording(import_files(store, files)).tracks
    samples = track.samples.assign(time_ns=track.samples["time_ns"] + round(ahead_s * 1e9))
    profile = stitch(Recording(tracks=[replace(track, samples=samples)]))
    assert profile.kernels[0].power_w["total"] == pytest.approx(METER_W, rel=0.08)
    assert profile.sensors[0].delay_s == pytest.approx(ahead_s, abs=0.02)


def read_at_instants(step_s, phases_w, noise_w=0.0):
    start_s = (0.1 * np.arange(40)[:, None] + [0, 0.05]).ravel()
    waveform = drawn(start_s, start_s + np.tile([0.05, 0.03], 40), np.tile(["a", "b"], 40), phases_w)
    time_s = np.arange(0.0001, waveform.time_s[-2], step_s)
    power_w = waveform.power_w[(time_s / waveform.step_s).astype(int)]
    power_w = power_w + np.random.default_rng(0).normal(0, noise_w, len(time_s))
    return stitch(waveform.recording(pd.DataFrame({"time_ns": to_ns(time_s), "total_w": power_w}))).kernels


@pytest.mark.parametrize(("step_s", "noise_w"), [(0.0049, 0), (0.005, 0), (0.005, 5)])
def test_a_quick_sensor_resolves_flat_kernels_though_it_keeps_step_with_them(step_s, noise_w):
    kernels = read_at_instants(step_s, {"a": 600, "b": 400}, noise_w)
    assert [each.power_w["total"] for each in kernels] == pytest.approx([600, 400], rel=0.01)


@pytest.mark.parametrize(
    ("step_s", "phases_w"), [(0.01, [400, 400, 400, 400, 400, 100]), (0.005, [500, 100, 200, 100] * 3)]
)
def test_places_that_are_few_or_differ_do_not_stand_for_a_whole_kernel(step_s, phases_w):
    _, shaped = read_at_instants(step_s, {"a": 600, "b": phases_w}, 5)
    assert not shaped.resolved


def test_a_plateau_in_a_log_without_noise_is_not_taken_for_a_slower_sensor():
    profile = stitch(
        (waveform := pulses(0.043, 0.027, 30, [400, 200])).recording(averaged(waveform, 0.01, 0.01, seed=1))
    )
    assert profile.sensors[0].update_period_s == pytest.approx(0.01, rel=1e-3)


def test_an_estimate_near_one_end_of_its_interval_is_reported_as_it_is(a100):
    waveform = a100.with_gaps_raised(25)
    gaps_s = waveform.start_s[1:] - waveform.end_s[:-1]
    gaps_j = waveform.energy_j(waveform.start_s[1:]) - waveform.energy_j(waveform.end_s[:-1])
    _, idle = stitch(waveform.recording(averaged(waveform, 0.05, 0.1, poll_s=0.014, seed=24))).classes
    assert idle.power_w["total"] > 1.081 * idle.interval_w["total"][0]
    assert idle.power_w["total"] == pytest.approx(gaps_j.sum() / gaps_s.sum(), rel=0.05)


def test_a_log_that_ends_while_the_sensor_still_falls_does_not_set_idle_power():
    """The last 0.4 s, in which a lag of 0.1 s comes down, read well above idle."""
    lengths_s = np.random.default_rng(1).uniform(0.7, 1.3, (100, 2)) * [0.05, 0.15]
    start_s, end_s = np.cumsum(lengths_s).reshape(-1, 2).T
    waveform = drawn(start_s, end_s, "load", {"load": 600}, idle_w=90.0, step_s=1e-3, rest_s=1)
    samples = averaged(waveform, 0.002, 0.02, lag_s=0.1)
    kernels = waveform.kernels()
    kept = samples["time_ns"].between(kernels["start_ns"].min(), kernels["end_ns"].max() + 4e8)
    idle = stitch(waveform.recording(samples[kept])).classes[-1]
    assert not idle.resolved or idle.interval_w["total"][0] < 90 < idle.interval_w["total"][1]
