import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.holes import bridged, holes


def holes_after(steps_s):
    time_ns = np.cumsum([0, *(round(step * 1e9) for step in steps_s)])
    return np.flatnonzero(holes(time_ns)).tolist()


@given(st.sampled_from([0.001, 0.1, 1, 30]), st.integers(0, 50), st.integers(3, 50), st.integers(600, 10**6))
def test_a_long_wait_is_a_hole_at_any_rate_and_place(step_s, before, after, wait_s):
    assert holes_after([step_s] * before + [wait_s] + [step_s] * after) == [before]


@pytest.mark.parametrize(
    "steps_s",
    [
        [],
        [3600],
        [0.1] * 50 + [2] + [0.1] * 50,
        [0.0001] * 500 + [0.02] + [0.0001] * 500,
        ([0.001] * 30 + [1]) * 20,
        [0.02] * 50 + [0.5, 3, 0.2, 1, 4, 0.7] + [0.02] * 50,
        [0.1] * 500 + [60] * 20,
        [0.01, 0.01, 30] * 20,
        [0, 0, 0, 60] * 20,
        [15] * 10 + [45] + [15] * 10,
    ],
    ids=[
        "one row",
        "two rows",
        "a stall",
        "a time slice",
        "buffered output",
        "only changes",
        "a new rate",
        "bursts",
        "shared stamps",
        "two lost scrapes",
    ],
)
def test_the_habits_of_loggers_are_no_holes(steps_s):
    assert holes_after(steps_s) == []


def test_each_of_several_runs_in_a_log_ends_at_a_hole():
    assert holes_after(([1] * 9 + [3600]) * 3 + [1] * 9) == [9, 19, 29]


@given(
    st.sampled_from([0.1, 1, 2]), st.integers(2, 6), st.lists(st.integers(30, 10**5), min_size=2, max_size=9)
)
def test_the_waits_between_short_bursts_of_readings_are_holes(step_s, readings, waits_s):
    burst = [step_s] * (readings - 1)
    steps_s = burst + [step for wait_s in waits_s for step in (wait_s, *burst)]
    assert holes_after(steps_s) == [at for at, step in enumerate(steps_s) if step >= 30]


def test_bursts_of_any_rate_say_nothing_of_the_hour_between_them():
    assert holes_after([0.01, 0.01, 3600] * 3 + [0.01, 0.01]) == [2, 5, 8]


@given(st.sampled_from([0.001, 0.02, 0.1, 1]), st.integers(60, 300), st.integers(1, 9))
def test_a_hundred_usual_waits_are_a_hole_however_short(step_s, between, count):
    steps_s = ([step_s] * between + [100 * step_s]) * count + [step_s] * between
    assert holes_after(steps_s) == [at for at, step in enumerate(steps_s) if step > step_s]


@pytest.mark.parametrize("seed", range(5))
def test_readings_at_random_times_have_no_gaps_to_speak_of(seed):
    steps_ns = np.random.default_rng(seed).exponential(2e7, 20_000).astype(np.int64)
    time_ns = np.cumsum(np.append(0, steps_ns))
    assert not holes(time_ns).any()
    assert steps_ns[bridged(time_ns)].sum() < 0.02 * steps_ns.sum()


def test_a_gap_is_either_bridged_or_a_hole():
    steps_ms = [20] * 50 + [40] + [20] * 50 + [500] + [20] * 50 + [2000] + [20] * 50
    assert np.flatnonzero(bridged(np.cumsum([0, *steps_ms]) * 10**6)).tolist() == [101]
