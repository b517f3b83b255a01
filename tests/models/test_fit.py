import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import comppow
from comppow import Measurement, Setting
from comppow.models.response import forms
from tests.rigs.fit_scores import our_errors
from tests.rigs.public_sweeps import CLOCK_SETS, load
from tests.rigs.sweep_tables import clock_table, textbook

KNOB = np.linspace(0.4, 1, 7)
BETWEEN = np.array([0.45, 0.72, 0.93])


@pytest.mark.parametrize(
    ("form", "formula"),
    [
        (forms.inverse, lambda f: 0.9 / f),
        (forms.fixed_plus_inverse, lambda f: 0.4 + 0.6 / f),
        (forms.convex_cycles, lambda f: 0.1 * f + 0.3 + 0.6 / f),
        (forms.power_law, lambda f: 0.5 * f**-2.0 + 0.5),
        (forms.voltage_knee, lambda f: 0.4 * f * np.maximum(f / 0.7, 1) ** 2 + 0.2 * np.maximum(f / 0.7, 1)),
    ],
)
def test_each_published_form_recovers_its_own_formula(form, formula):
    assert form(KNOB, formula(KNOB))(BETWEEN) == pytest.approx(formula(BETWEEN), rel=1e-6)


def test_the_temperature_term_explains_what_the_clock_cannot():
    def warming(f):
        return 1 + 0.8 * np.sin(9 * f)

    def power(f):
        return 0.5 * f * np.maximum(f / 0.7, 1) ** 2 + 0.2 * warming(f) * np.maximum(f / 0.7, 1)

    assert forms.voltage_knee(KNOB, power(KNOB), warming)(BETWEEN) == pytest.approx(power(BETWEEN), rel=1e-6)
    assert forms.voltage_knee(KNOB, power(KNOB))(BETWEEN) != pytest.approx(power(BETWEEN), rel=0.02)


@given(st.floats(0, 1), st.integers(600, 2000))
def test_five_clocks_predict_any_other_within_their_interval(scaling, clock):
    guess = comppow.fit(clock_table((600, 950, 1300, 1650, 2000), scaling=scaling)).predict(
        Setting(clock_mhz=clock)
    )
    truth = textbook(clock, scaling=scaling)
    assert guess.time_s == pytest.approx(truth.time_s, rel=0.01)
    assert guess.power_w == pytest.approx(truth.power_w, rel=0.015)
    assert guess.time_interval_s[0] < truth.time_s < guess.time_interval_s[1]
    assert guess.energy_interval_j[0] < truth.energy_j < guess.energy_interval_j[1]


@pytest.mark.parametrize("clock", [1150, 1300, 1900])
def test_a_gpu_that_throttles_is_modelled_against_the_clock_it_achieves(clock):
    shape = {"scaling": 0.9, "throttle_mhz": 1207}
    guess = comppow.fit(clock_table((600, 1000, 1500, 2000), **shape)).predict(Setting(clock_mhz=clock))
    assert guess.achieved_clock_mhz == min(clock, 1207)
    assert guess.time_s == pytest.approx(textbook(clock, **shape).time_s, rel=0.003)


def test_the_default_setting_takes_its_place_by_its_achieved_clock():
    model = comppow.fit({Setting(): textbook(2000), **clock_table((800, 1200))})
    assert model.predict(Setting(clock_mhz=1600)).time_s == pytest.approx(textbook(1600).time_s, rel=0.005)
    assert model.predict(Setting()).time_s == pytest.approx(1.0)


def test_doubt_grows_away_from_the_points():
    model = comppow.fit(clock_table((1400, 1700, 2000)))
    near, far = (model.predict(Setting(clock_mhz=clock)) for clock in (1690, 700))
    assert np.ptp(far.time_interval_s) / far.time_s > 3 * np.ptp(near.time_interval_s) / near.time_s


def smoothing_errors(seed):
    rng = np.random.default_rng(seed)
    truth = clock_table(range(600, 2001, 20))
    noisy = {
        key: Measurement(each.time_s * rng.normal(1, 0.02), each.energy_j) for key, each in truth.items()
    }
    model = comppow.fit(noisy)
    return [model.predict(key).time_s / truth[key].time_s - 1 for key in list(truth)[::9]]


def test_many_noisy_points_are_smoothed():
    errors = [smoothing_errors(seed) for seed in range(5)]
    assert np.sqrt(np.mean(np.square(errors))) < 0.012


def under_caps(setting):
    """A power cap lowers the clock until the textbook's power fits."""
    allowed_mhz = 2000 * (((setting.power_cap_w or 600) - 150) / 450) ** (1 / 3)
    return textbook(min(setting.clock_mhz or 2000, allowed_mhz), scaling=0.7)


@pytest.mark.parametrize(
    "asked",
    [
        Setting(power_cap_w=350),
        Setting(clock_mhz=1800, power_cap_w=350),
        Setting(clock_mhz=1300, power_cap_w=450),
    ],
    ids=str,
)
def test_of_two_caps_the_tighter_one_rules(asked):
    known = [Setting(), *(Setting(clock_mhz=each) for each in (1100, 1400, 1700))]
    known += [Setting(power_cap_w=each) for each in (250, 300, 400, 500)]
    guess = comppow.fit({each: under_caps(each) for each in known}).predict(asked)
    assert guess.time_s == pytest.approx(under_caps(asked).time_s, rel=0.025)
    assert guess.power_w == pytest.approx(under_caps(asked).power_w, rel=0.025)


def test_a_cap_that_was_not_applied_does_not_bend_the_curve():
    points = clock_table((600, 1300, 2000)) | {Setting(clock_mhz=900): textbook(2000)}
    assert comppow.fit(points).predict(Setting(clock_mhz=900)).time_s == pytest.approx(
        textbook(900).time_s, rel=0.02
    )


@pytest.mark.parametrize("points", [{}, clock_table([1400])])
def test_one_setting_is_refused(points):
    with pytest.raises(comppow.ComppowError, match="two settings"):
        comppow.fit(points)


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf])
def test_an_impossible_value_is_named(value):
    with pytest.raises(comppow.ComppowError, match="900 MHz"):
        comppow.fit(clock_table() | {Setting(clock_mhz=900): Measurement(1, value)})


positive = st.floats(1e-3, 1e3)


@given(
    st.dictionaries(st.integers(200, 2500), st.tuples(positive, positive), min_size=2, max_size=6),
    st.integers(50, 4000),
)
def test_any_points_give_a_finite_positive_prediction(rows, clock):
    model = comppow.fit({Setting(clock_mhz=key): Measurement(*values) for key, values in rows.items()})
    guess = model.predict(Setting(clock_mhz=clock))
    assert 0 < guess.time_s < math.inf
    assert 0 < guess.energy_j < math.inf
    assert guess.time_interval_s[0] <= guess.time_s <= guess.time_interval_s[1]


def test_four_clocks_predict_the_public_sweeps(reference):
    errors = [our_errors(load(reference, name)).mean(axis=1) for name in CLOCK_SETS]
    time_pct, power_pct, time_held, energy_held = np.mean(errors, axis=0)
    assert time_pct <= 1.7
    assert power_pct <= 2.2
    assert min(time_held, energy_held) > 0.9


def test_empty_cells_of_a_data_frame_count_as_unknown():
    points = {
        Setting(clock_mhz=mhz): Measurement(1000 / mhz, 200, achieved_clock_mhz=np.nan, temperature_c=np.nan)
        for mhz in (800, 1100, 1400)
    }
    assert comppow.fit(points).predict(Setting(clock_mhz=1000)).time_s == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(
    ("points", "cause"),
    [([1, 2], "a mapping"), ({1200: Measurement(1, 1)}, "Each key"), ({Setting(): (1, 1)}, "Each value")],
)
def test_points_of_the_wrong_kind_are_named(points, cause):
    with pytest.raises(comppow.ComppowError, match=cause):
        comppow.fit(points)


def test_no_cap_is_predicted_to_outrun_a_default_whose_clock_is_unknown():
    points = {Setting(): textbook(2000), **clock_table((800, 1200, 1600))}
    model = comppow.fit({key: Measurement(each.time_s, each.energy_j) for key, each in points.items()})
    guess = model.predict(Setting(clock_mhz=3000))
    assert (guess.time_s, guess.energy_j) == pytest.approx((1, 600), rel=0.01)


def test_a_model_fitted_to_a_series_survives_pickling():
    model, asked = comppow.fit(pd.Series(clock_table((800, 1400, 2000)))), Setting(clock_mhz=1100)
    guess = model.predict(asked)
    assert guess.time_s == pytest.approx(textbook(1100).time_s, rel=0.01)
    assert pickle.loads(pickle.dumps(model)).predict(asked) == guess
