import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from comppow import Measurement, Setting
from comppow.core.sweep import Choice
from comppow.models.binding import faults
from comppow.models.pooling import baseline_of, pool

DEFAULT, LOW = Choice(Setting()), Choice(Setting(clock_mhz=1000))


@given(st.lists(st.floats(0.99, 1.01), min_size=4, max_size=9, unique=True))
def test_repeats_give_students_interval(times_s):
    low, high = pool([(DEFAULT, Measurement(each, 1.0)) for each in times_s]).base.time_interval_s
    assert (high - low) / 2 == pytest.approx(
        stats.t.ppf(0.975, len(times_s) - 1) * stats.sem(times_s), rel=0.02, abs=1e-12
    )


def test_copied_rows_are_no_evidence_of_precision():
    assert pool([(DEFAULT, Measurement(1.0, 2.0))] * 9).base == Measurement(1.0, 2.0)


def test_readings_are_compared_for_equal_work():
    pooled = pool([(DEFAULT, Measurement(10, 100, work=50)), (LOW, Measurement(10, 80, work=40))])
    assert (pooled.measurements[LOW].time_s, pooled.measurements[LOW].energy_j) == (12.5, 100)


def test_drift_is_not_credited_to_the_settings():
    order = [each for clock in range(1000, 1600, 100) for each in (DEFAULT, Choice(Setting(clock_mhz=clock)))]
    pooled = pool([(choice, Measurement(1, 100 + place)) for place, choice in enumerate([*order, DEFAULT])])
    assert [each.energy_j for each in pooled.measurements.values()] == pytest.approx([106] * 7, rel=1e-3)


def test_without_a_default_the_highest_clock_and_cap_are_the_baseline():
    choices = [
        Choice(Setting(clock_mhz=clock, power_cap_w=cap)) for clock in (900, 1410) for cap in (400, 250)
    ]
    assert baseline_of(choices).setting == Setting(clock_mhz=1410, power_cap_w=400)
    assert baseline_of([*choices, DEFAULT]) == DEFAULT


@pytest.mark.parametrize(
    ("setting", "time_s", "power_w", "achieved_mhz", "verdict"),
    [
        (Setting(clock_mhz=800), 1, 300, 1200, "not applied"),
        (Setting(clock_mhz=1500), 1, 295, 1200, "does not bind"),
        (Setting(clock_mhz=1100), 1.05, 250, 1110, None),
        (Setting(clock_mhz=1150), 1.01, 290, 1180, "not applied"),  # Two steps of 15 MHz over.
        (Setting(clock_mhz=300), 3, 120, 315, None),  # Rounded up by one step.
        (Setting(power_cap_w=200), 1, 299, None, "not applied"),
        (Setting(power_cap_w=100), 3, 121, None, None),
        (Setting(power_cap_w=400), 0.995, 298, None, "does not bind"),
        (Setting(power_cap_w=340), 1.01, 280, None, None),
        (Setting(clock_mhz=1100, power_cap_w=200), 1.3, 200, 900, "does not bind"),
        (Setting(clock_mhz=900, power_cap_w=280), 1.3, 200, 900, "does not bind"),
    ],
)
def test_a_cap_is_judged_by_its_effect(setting, time_s, power_w, achieved_mhz, verdict):
    base = Measurement(1, 300, achieved_clock_mhz=1200)
    measured = Measurement(time_s, time_s * power_w, achieved_clock_mhz=achieved_mhz)
    found = faults(pool([(DEFAULT, base), (Choice(setting), measured)])).get(Choice(setting))
    assert (verdict in found.text) if verdict else found is None
