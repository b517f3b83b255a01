import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from comppow.allocate.experiment.evidence import Evidence
from comppow.allocate.experiment.trial import LEAST_PAIRS, Trial, trimmed
from comppow.core.measurement import Measurement
from comppow.core.setting import Setting
from comppow.core.sweep import Choice

DEFAULT, CAPPED = Choice(Setting()), Choice(Setting(clock_mhz=1200))


def test_looking_after_every_pair_errs_in_about_one_trial_in_twenty():
    rng, trials, wrong, wrong_by_plain_intervals = np.random.default_rng(0), 300, 0, 0
    for _ in range(trials):
        noise, trial, ends = rng.normal(0, 0.01, 24), Trial(CAPPED, 24), []
        for each in noise:
            trial.add(Measurement(1, 1), Measurement(1.02 * np.exp(each), 1))
            if trial.pairs >= LEAST_PAIRS:
                ends.append(trial.ratios()[0].high)
        wrong += min(ends) < 1.02
        looks = np.arange(LEAST_PAIRS, 25)
        means = np.cumsum(noise)[looks - 1] / looks
        wrong_by_plain_intervals += (means + 1.645 * 0.01 / np.sqrt(looks) < 0).any()
    assert wrong <= stats.binom.ppf(0.99, trials, 0.05) < wrong_by_plain_intervals


def test_the_last_look_is_students_interval():
    times = [1.011, 1.02, 1.014, 1.017, 1.009]
    trial = Trial(CAPPED, len(times))
    for each in times:
        trial.add(Measurement(2, 100), Measurement(2 * each, 90))
    expected = np.exp(stats.ttest_1samp(np.log(times), 0).confidence_interval())
    time, energy = trial.ratios()
    assert (time.low, time.high, energy.mean) == pytest.approx((*expected, 0.9))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.floats(-1, 1), min_size=2, max_size=60))
def test_the_trimmed_mean_is_scipys(values):
    assert trimmed(np.array(values)[:, None])[0][0] == pytest.approx(stats.trim_mean(values, 0.1), abs=1e-12)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(-0.05, 0.05), st.lists(st.booleans(), min_size=1, max_size=10), st.integers(0, 99))
def test_a_steady_drift_and_unequal_work_leave_the_ratio_alone(drift, orders, seed):
    pairs = [(DEFAULT, CAPPED) if first else (CAPPED, DEFAULT) for first in orders]
    choices = [DEFAULT, *(choice for pair in pairs for choice in pair), DEFAULT]
    works = np.random.default_rng(seed).uniform(500, 2000, len(choices))
    readings = []
    for place, (choice, work) in enumerate(zip(choices, works, strict=True)):
        time_s = work * np.exp(drift * place) * (1.03 if choice == CAPPED else 1)
        readings.append((choice, Measurement(time_s, 300 * time_s, work=work)))
    assert Evidence(readings, DEFAULT).ratios(CAPPED)[0].mean == pytest.approx(1.03)
