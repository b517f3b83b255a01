import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comppow
from comppow import Measurement, Setting
from comppow.allocate.search.exploration import Search
from comppow.core.goal import Goal
from comppow.core.sweep import Choice
from comppow.models.surrogate.posterior import Prior
from tests.rigs.public_sweeps import CLOCK_SETS, POWER_CAP_SETS, load
from tests.rigs.search_scores import shares
from tests.rigs.sweep_tables import best_setting, clock_table, textbook


def searched(table, **options):
    asked = []

    def measure(setting):
        asked.append(setting)
        return table[setting]

    return comppow.search(measure, list(table), **options), asked


@settings(max_examples=25)
@given(st.floats(0.02, 1), st.integers(1100, 2000), st.sampled_from([0.02, 0.05, 0.1]))
def test_six_points_find_the_best_of_a_smooth_curve(scaling, throttle_mhz, budget):
    table = clock_table(scaling=scaling, throttle_mhz=throttle_mhz)
    found, asked = searched(table, max_slowdown=budget, max_points=6)
    assert found.points_measured == len(set(asked)) <= 6
    assert found.slowdown_pct <= 100 * budget + 1e-6
    assert table[found.setting].energy_j <= table[best_setting(table, budget)].energy_j * 1.01


def test_no_point_is_spent_above_the_clock_that_the_baseline_achieves():
    _, asked = searched(clock_table(scaling=0.9, throttle_mhz=1207), max_slowdown=0.05, max_points=6)
    assert asked[0].clock_mhz == 2000
    assert max(each.clock_mhz for each in set(asked) - {asked[0]}) <= 1207


@pytest.mark.parametrize(
    ("objective", "score"),
    [("edp", lambda each: each.energy_j * each.time_s), ("time", lambda each: each.time_s)],
)
def test_other_objectives(objective, score):
    table = clock_table(scaling=0.5)
    found, _ = searched(table, max_slowdown=1, max_points=6, objective=objective)
    assert score(table[found.setting]) <= min(map(score, table.values())) * 1.003


def test_a_device_that_ignores_every_cap_gets_no_cap():
    rng = random.Random(0)
    table = {
        key: replace(textbook(2000), energy_j=rng.uniform(570, 600))
        for key in clock_table(range(600, 2001, 100))
    }
    found, _ = searched(table, max_slowdown=0.05, max_points=5)
    assert not found.change
    assert "not applied" in found.reason


def test_a_failed_reading_costs_one_point_and_a_failed_baseline_is_an_error():
    table = clock_table() | {Setting(clock_mhz=clock): Measurement(0, 0) for clock in (1700, 1750)}
    assert searched(table, max_slowdown=0.05, max_points=6)[0].setting.clock_mhz == 1800
    with pytest.raises(comppow.ComppowError, match="baseline"):
        searched(table | {Setting(clock_mhz=2000): Measurement(0, 0)}, max_slowdown=0.05, max_points=6)


@pytest.mark.parametrize("options", [{"max_points": 0}, {"max_slowdown": -1}, {"objective": "speed"}])
def test_bad_arguments_are_refused_before_any_reading(options):
    with pytest.raises(comppow.ComppowError):
        comppow.search(pytest.fail, [Setting()], **{"max_slowdown": 0.02, "max_points": 3} | options)


def test_noisy_readings_seldom_break_the_budget():
    table, rng = clock_table(scaling=0.15), random.Random(1)

    def measure(setting):
        return Measurement(
            table[setting].time_s * rng.gauss(1, 0.01), table[setting].energy_j * rng.gauss(1, 0.01)
        )

    picks = [comppow.search(measure, list(table), max_slowdown=0.05, max_points=6) for _ in range(30)]
    assert sum(table[each.setting].time_s > 1.05 for each in picks) <= 2
    assert np.mean([1 - table[each.setting].energy_j / 600 for each in picks]) > 0.25


def test_a_latency_limit_steers_the_search_though_time_is_flat():
    def measure(choice):
        clock = choice.setting.clock_mhz
        return replace(textbook(clock, scaling=0), metrics={"p99_ms": 100 * (2000 / clock) ** 3})

    search = Search(
        choices=[Choice(each) for each in clock_table()], goal=Goal(limits={"p99_ms": 300}), max_points=6
    )
    # 100 x (2000 / f)^3 reaches 300 at 1387 MHz.
    assert Choice(Setting(clock_mhz=1400)) in dict(search.run(measure))


def test_a_search_stops_when_told_and_resumes_to_the_same_end():
    table = {Choice(key): each for key, each in clock_table().items()}
    search = Search(choices=list(table), goal=Goal(), max_points=6)
    allowance = iter(range(4, -1, -1))
    begun = search.run(lambda choice: table[choice] if next(allowance) else None)
    assert len(begun) == 4
    assert search.run(table.get, begun) == search.run(table.get)


def test_environment_values_are_searched_together_with_the_clock():
    speeds = {(): 1, (("MODE", "slow"),): 1.2, (("MODE", "fast"),): 0.9}

    def measure(choice):
        plain = textbook(choice.setting.clock_mhz)
        return Measurement(plain.time_s * speeds[choice.env], plain.energy_j * speeds[choice.env])

    choices = [Choice(setting, env) for env in speeds for setting in clock_table()]
    readings = Search(choices=choices, goal=Goal(), max_points=10).run(measure)
    best = min(each.energy_j for each in map(measure, choices) if each.time_s <= 1.02)
    assert min(each.energy_j for _, each in readings if each.time_s <= 1.02) == best


def test_the_search_finds_nearly_all_of_the_saving_in_the_public_sweeps(reference):
    clocks = np.mean([shares(load(reference, name), (6, 8), Prior()) for name in CLOCK_SETS], axis=0)
    assert (clocks >= [[94, 97], [98, 98.5]]).all()
    assert (
        np.mean([shares(load(reference, name), (5,), Prior()) for name in POWER_CAP_SETS], axis=0) >= 93
    ).all()


def test_empty_cells_of_a_data_frame_count_as_unknown():
    table = {each: replace(measured, achieved_clock_mhz=None) for each, measured in clock_table().items()}
    blank = {each: replace(measured, achieved_clock_mhz=np.nan) for each, measured in table.items()}
    found, _ = searched(blank, max_slowdown=0.1, max_points=6)
    assert found.change
    assert found == searched(table, max_slowdown=0.1, max_points=6)[0]


def test_the_search_backs_away_from_clocks_that_fail():
    table = clock_table(scaling=0.05)
    table |= {each: Measurement(np.nan, np.nan) for each in table if each.clock_mhz < 1750}
    found, _ = searched(table, max_slowdown=0.05, max_points=6)
    assert 1750 <= found.setting.clock_mhz < 2000


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"candidates": [1200, 1400]}, "Each candidate must be a comppow.Setting, not 1200"),
        ({"candidates": None}, "candidates must be a list"),
        ({"measure": {}}, "measure must be a function"),
        ({"objective": "cost"}, "Use energy, edp, time"),
        ({"measure": lambda setting: (1.0, 200.0)}, "must be a comppow.Measurement"),
        ({"measure": lambda setting: None}, "must be a comppow.Measurement"),
        ({"measure": lambda setting: Measurement("1.0", 200.0)}, "time_s must be a number"),
        ({"max_slowdown": "2%"}, "max_slowdown must be a number"),
        ({"max_points": 2.5}, "max_points must be a whole number"),
        ({"max_points": None}, "max_points must be a whole number"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(wrong, cause):
    table = clock_table()
    arguments = {"measure": table.get, "candidates": list(table), "max_slowdown": 0.02, "max_points": 4}
    with pytest.raises(comppow.ComppowError, match=cause):
        comppow.search(**arguments | wrong)


def test_an_error_in_measure_reaches_the_caller_and_names_the_setting():
    with pytest.raises(KeyError) as caught:
        comppow.search({}.__getitem__, list(clock_table()), max_slowdown=0.02, max_points=4)
    assert "clock cap 2000 MHz" in caught.value.__notes__[0]


def test_a_search_of_more_points_than_a_belief_holds_finds_the_best():
    table = clock_table(range(600, 2001, 20))
    found, _ = searched(table, max_slowdown=0.05, max_points=36)
    assert (found.setting, found.points_measured) == (best_setting(table, 0.05), 36)
