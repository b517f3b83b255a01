from dataclasses import replace

import numpy as np
import pytest

from comppow.analysis.alignment import align, caveat
from comppow.analysis.stitching import stitch
from comppow.core.errors import InputError
from comppow.core.recording import Recording
from tests.rigs.sensors import EPOCH_NS, averaged, drawn, job_with_a_traced_window, metered, pulses


def irregular(count=60, **options):
    edges_s = np.cumsum(np.random.default_rng(1).uniform(0.05, 0.4, 2 * count))
    return drawn(edges_s[::2], edges_s[1::2], "load", {"load": 300}, step_s=1e-3, **options)


def track_of(waveform, log_ahead_s=0.0, *, relative=False, samples=None):
    samples = averaged(waveform, 0.025, 0.1, poll_s=0.02, noise_w=1) if samples is None else samples
    (track,) = waveform.recording(
        samples.assign(time_ns=samples["time_ns"] + round(log_ahead_s * 1e9))
    ).tracks
    if not relative:
        return track
    kernels = track.kernels
    return replace(
        track, kernels=kernels.assign(**{at: kernels[at] - EPOCH_NS for at in ("start_ns", "end_ns")})
    )


@pytest.mark.parametrize("hours", [0, 1, -8, 5.75, 13])
def test_a_log_in_local_time_is_moved_by_its_zone(hours):
    (track,), alignment = align([track_of(irregular(), hours * 3600)])
    assert alignment.offset_s == -hours * 3600
    assert alignment.method == ("time zone" if hours else "same clock")
    assert track.samples["time_ns"].equals(track_of(irregular()).samples["time_ns"])


def test_activity_picks_the_zone_when_a_long_log_fits_several():
    waveform = irregular(rest_s=2000)
    _, alignment = align([track_of(waveform, 1800, samples=averaged(waveform, 0.1, 0.1, noise_w=1))])
    assert (alignment.offset_s, alignment.method) == (-1800, "time zone")


def test_hosts_whose_clocks_differ_by_seconds_are_matched_by_activity():
    _, alignment = align([track_of(irregular(), 3600 + 4.3)])
    assert alignment.method == "correlation"
    assert abs(alignment.offset_s + 3604.3) <= alignment.uncertainty_s < 0.3


@pytest.mark.parametrize("seed", range(4))
def test_a_periodic_load_is_not_moved_by_whole_cycles(reference, seed):
    waveform = metered(reference, "a100-pulses")
    _, alignment = align(waveform.recording(averaged(waveform, 0.025, 0.1, poll_s=0.014, seed=seed)).tracks)
    assert alignment.offset_s == 0


def test_a_trace_on_a_relative_clock_is_matched_by_activity_and_then_stitches():
    tracks, alignment = align([track_of(irregular(), relative=True)])
    assert abs(alignment.offset_s + EPOCH_NS / 1e9) <= alignment.uncertainty_s < 0.3
    (kernel,) = stitch(Recording(tracks=tracks, alignment=alignment)).kernels
    assert kernel.power_w["total"] == pytest.approx(300, rel=0.02)


def test_clocks_that_nothing_ties_together_leave_kernels_unresolved():
    unrelated = averaged(pulses(0.7, 0.6, 30, 200), 0.1, 0.1, noise_w=30)
    tracks, alignment = align([track_of(irregular(), relative=True, samples=unrelated)])
    (kernel,) = stitch(Recording(tracks=tracks, alignment=alignment)).kernels
    assert alignment.method == "guess"
    assert kernel.power_w is None
    assert "--offset" in kernel.reason


def test_a_given_offset_overrides_the_search():
    original = track_of(irregular())
    (track,), alignment = align([original], offset_s=-2.5)
    assert (alignment.offset_s, alignment.method) == (-2.5, "given")
    assert (original.samples["time_ns"] - track.samples["time_ns"] == 2_500_000_000).all()


@pytest.mark.parametrize(
    ("ahead_s", "options"), [(400, {}), (3 * 86_400, {}), (3600, {"zoned": True}), (0, {"offset_s": 500.0})]
)
def test_files_that_cannot_overlap_are_refused(ahead_s, options):
    with pytest.raises(InputError, match=r"do not overlap in time.*--offset"):
        align([track_of(irregular(), ahead_s)], **options)


def logged(waveform, period_s, seed=0):
    return averaged(waveform, period_s, period_s, noise_w=4, seed=seed)


@pytest.mark.parametrize(("period_s", "seeds"), [(0.1, 18), (0.001, 3)])
def test_a_window_within_a_job_stays_where_its_clock_puts_it(period_s, seeds):
    """`benchmarks.stitching_clocks` runs 50 seeds of each."""
    for seed in range(seeds):
        window = job_with_a_traced_window(seed)
        _, alignment = align([track_of(window, samples=logged(window, period_s, seed))])
        assert (alignment.offset_s, alignment.method, caveat(alignment)) == (0, "same clock", None), seed


def test_a_window_on_a_shared_clock_without_dates_stays_put():
    window = job_with_a_traced_window(0)
    since_boot = logged(window, 0.1)
    since_boot["time_ns"] -= EPOCH_NS - 86_400 * 10**9
    track = track_of(window, samples=since_boot)
    kernels = track.kernels.assign(
        **{at: track.kernels[at] - EPOCH_NS + 86_400 * 10**9 for at in ("start_ns", "end_ns")}
    )
    _, alignment = align([replace(track, kernels=kernels)])
    assert (alignment.offset_s, alignment.uncertainty_s, alignment.method) == (0, 0, "same clock")


def test_a_steady_window_on_a_clock_of_its_own_is_not_put_at_the_jobs_start():
    window = job_with_a_traced_window(0)
    _, alignment = align([track_of(window, relative=True, samples=logged(window, 0.1))])
    assert alignment.method == "guess"
    assert "--offset" in caveat(alignment)


@pytest.mark.parametrize("ahead_s", [-7.0, 3.0])
def test_a_window_whose_log_really_is_offset_is_moved_with_a_warning(ahead_s):
    window = job_with_a_traced_window(2)
    _, alignment = align([track_of(window, ahead_s, samples=logged(window, 0.02))])
    assert abs(alignment.offset_s + ahead_s) <= alignment.uncertainty_s < 0.3
    assert "--offset 0" in caveat(alignment)


@pytest.mark.parametrize("ahead_s", [-9.0, -2.0, 1.5, 9.0])
def test_one_long_kernel_is_moved_onto_the_only_work_that_the_log_shows(ahead_s):
    waveform = pulses(6, 1, 1, 300, step_s=1e-3, rest_s=12)
    _, alignment = align([track_of(waveform, ahead_s)])
    assert abs(alignment.offset_s + ahead_s) <= alignment.uncertainty_s < 0.5


def test_a_window_is_not_moved_onto_a_warm_up_that_is_just_as_long():
    job = drawn([0, 8], [3, 30], ["warm-up", "load"], {"warm-up": 500, "load": 500}, step_s=1e-3, rest_s=5)
    window = replace(job, start_s=np.array([20.0]), end_s=np.array([23.0]), names=job.names[1:])
    assert align([track_of(window)])[1].offset_s == 0
