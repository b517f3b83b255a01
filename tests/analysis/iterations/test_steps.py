import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.iterations.steps import Steps


def steps_of(durations_s, every=1):
    time_ns = np.round(np.cumsum([0, *durations_s]) * 1e9)
    return Steps.from_reports(time_ns[::every], np.arange(len(time_ns))[::every])


def noisy(count, seed=0, noise=0.02):
    return np.random.default_rng(seed).normal(0.5, 0.5 * noise, count)


@pytest.mark.parametrize("every", [1, 5])
@pytest.mark.parametrize("pause_s", [0.4, 30])
def test_pauses_are_left_out_and_their_share_is_known(every, pause_s):
    durations_s = noisy(1000)
    durations_s[99::100] += pause_s
    steps = steps_of(durations_s, every)
    assert steps.step_s == pytest.approx(0.5, rel=0.002)
    assert len(steps.spans_ns) == 10
    assert steps.covered == pytest.approx((500 - 19 * every * 0.5) / (500 + 10 * pause_s), rel=0.01)


def test_a_late_report_does_not_make_the_job_look_quick():
    durations_s = np.full(8, 0.5)
    durations_s[3:5] = 0.8, 0.2
    assert steps_of(durations_s).step_s == pytest.approx(0.5)


def test_a_short_block_under_a_deep_cap_is_no_pause():
    steps = steps_of([*noisy(40), 1, 1, 1, 9, 1, *noisy(40)])
    assert steps.between(steps.time_ns[40], steps.time_ns[45]).step_s == pytest.approx(1)


def test_steps_of_unlike_sizes_all_count():
    durations_s = np.random.default_rng(1).lognormal(-1, 0.3, 500)
    assert steps_of(durations_s).step_s == pytest.approx(durations_s.mean(), rel=0.001)


@pytest.mark.parametrize("beat", [3, 4, 10, 16])
def test_a_host_that_waits_for_the_gpu_only_every_few_steps_gives_the_gpus_pace(beat):
    durations_s = np.tile([0.02] * (beat - 1) + [0.5 * beat - 0.02 * (beat - 1)], 12)
    assert steps_of(durations_s).step_s == pytest.approx(0.5)


def test_lines_from_a_buffer_are_timed_by_the_last_of_each_burst():
    assert steps_of(np.tile([25.01] + [1e-5] * 49, 8)).step_s == pytest.approx(0.5, rel=0.001)


def test_start_up_ends_when_steps_stop_getting_quicker():
    slow = 0.5 + 2 * 0.7 ** np.arange(12)
    assert steps_of(slow).warm_ns is None
    steps = steps_of([*slow, *noisy(30)])
    assert steps.between(steps.warm_ns).step_s == pytest.approx(0.5, rel=0.01)


@given(st.lists(st.tuples(st.integers(0, 10**10), st.integers(0, 50)), max_size=60))
def test_any_reports_give_a_pace_within_their_own_range(rises):
    time_ns, done = np.cumsum(np.reshape(rises, (-1, 2)), axis=0).T
    steps = Steps.from_reports(time_ns, done)
    assert 0 <= steps.covered <= 1 + 1e-9
    assert steps.warm_ns is None or steps.warm_ns in time_ns
    assert sum(end - start for start, end in steps.spans_ns) / 1e9 == pytest.approx(
        steps.duration_s[steps.steady].sum()
    )
    paces_s = steps.duration_s / steps.count
    assert steps.step_s is None or 0.999 * paces_s.min() <= steps.step_s <= 1.001 * paces_s.max()


@pytest.mark.parametrize("step_s", [0.0109, 0.0125, 0.033, 0.102, 0.148])
def test_steps_from_a_log_that_is_read_every_10_ms_keep_their_true_time(step_s):
    seen_ns = np.ceil(np.arange(400) * step_s / 0.01) * 10**7
    assert Steps.from_reports(seen_ns, np.arange(400)).step_s == pytest.approx(step_s, rel=0.003)
