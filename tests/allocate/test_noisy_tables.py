import random

import pytest

from comppow.allocate.recommend import recommend
from comppow.core.goal import Goal
from tests.rigs.sweep_tables import row, sweep_of
from tests.rigs.table_scores import score


def only(*points, **goal):
    (found,) = recommend(sweep_of(*points), Goal(**goal))
    return found


def repeated(clock, *times_s, power_w, **rest):
    return [row(clock, time_s, time_s * power_w, **rest) for time_s in times_s]


@pytest.mark.parametrize("every_setting", [False, True])
def test_a_slow_first_run_flatters_no_cap_and_hides_no_gain(every_setting):
    found = score(100, repeats=3, noise=0.002, cold=0.12, every_setting=every_setting)
    assert found.over_budget <= 0.03
    assert found.advised >= 0.9
    assert found.share_of_best >= 0.6


@pytest.mark.parametrize("cold_runs", [(112, 100.1, 99.9), (100.1, 112, 99.9), (112, 100)])
def test_an_outlying_run_is_left_out_and_named(cold_runs):
    found = only(
        *repeated(None, *cold_runs, power_w=500),
        *repeated(1800, 101, 101.1, 100.9, power_w=450),
        *repeated(1500, 104, 104.2, 103.9, power_w=400),
    )
    assert (found.setting.clock_mhz, found.slowdown_pct) == (1800, pytest.approx(1))
    assert "1 run far from its repeats, at default" in found.notes[0]


def test_one_gpus_cold_baseline_does_not_flatter_its_caps():
    points = [
        point
        for gpu, first_s in (("0", 115), ("1", 100.05))
        for point in (
            *repeated(None, first_s, 100.1, 99.9, power_w=500, gpu=gpu),
            *repeated(1500, 103, 103.2, 102.9, power_w=400, gpu=gpu),
        )
    ]
    assert only(*points, max_slowdown=0.05).slowdown_pct == pytest.approx(3, abs=0.2)


def test_a_cold_start_is_not_taken_for_drift_between_interleaved_baselines():
    points = [row(None, 112, 112 * 500)]
    for place, clock in enumerate(range(1900, 1300, -100)):
        points += [row(clock, 103 + place, (103 + place) * 400), row(None, 100 + place / 100, 50_000 + place)]
    assert not only(*points).change


def test_an_outlier_still_counts_against_a_limit():
    points = [
        *repeated(None, 100, 100.1, 99.9, power_w=500, metrics={"p99_ms": 100}),
        *repeated(1500, 100.2, 100.3, power_w=400, metrics={"p99_ms": 100}),
        row(1500, 120, 48_000, metrics={"p99_ms": 900}),
    ]
    assert not only(*points, limits={"p99_ms": 500}).change


def single_runs(seed, noise, time_s=lambda clock: 100, power_w=lambda clock: 500):
    rng = random.Random(seed)
    for clock in range(2000, 900, -75):
        run_s = time_s(clock) * rng.gauss(1, noise)
        yield row(clock, run_s, run_s * power_w(clock) * rng.gauss(1, noise / 2))


def test_without_repeats_caps_that_do_nothing_are_seldom_advised():
    found = [only(*single_runs(seed, 0.01)) for seed in range(100)]
    assert sum(each.change for each in found) <= 5
    assert sum(each.outcome == "inconclusive" for each in found) >= 85


def test_without_repeats_intervals_come_from_the_scatter_about_a_curve():
    def time_s(clock):
        return 90 + 10 * 2000 / clock

    found = [only(*single_runs(seed, 0.005, time_s, lambda clock: clock / 4)) for seed in range(100)]
    found = [each for each in found if each.change]
    assert len(found) >= 90
    held = over = unwarned = 0
    for each in found:
        true_pct = time_s(each.setting.clock_mhz) - 100
        low, high = each.slowdown_interval_pct
        held += low <= true_pct <= high
        over += true_pct > 2
        unwarned += true_pct > 2 and not any("may be over it" in note for note in each.notes)
    assert held >= 0.85 * len(found)
    assert over > 10
    assert unwarned <= 3


def test_a_bend_is_not_taken_for_noise():
    found = only(*single_runs(0, 0, lambda clock: 100 * max(1, 1450 / clock), lambda clock: clock / 4))
    assert (found.setting.clock_mhz, found.slowdown_interval_pct, found.notes) == (1475, None, ())


def test_a_lone_cold_baseline_is_set_by_the_curve_of_the_caps():
    def time_s(clock):
        return 112 if clock == 2000 else 100 + (2000 - clock) / 100

    found = only(*single_runs(0, 0, time_s, lambda clock: clock / 4))
    assert (found.setting.clock_mhz, found.slowdown_pct) == (1850, pytest.approx(1.5))
    assert found.origin == "estimated"
    assert "baseline took 12.0% longer" in found.notes[0]


def test_a_gpu_that_throttles_may_truly_run_faster_under_a_cap():
    caps = [row(clock, 95 + (1800 - clock) / 100, clock * 20) for clock in (1800, 1700, 1600)]
    found = only(row(2000, 100, 50_000, achieved_clock_mhz=1700), *caps)
    assert (found.slowdown_pct, found.origin) == (pytest.approx(-3), "measured")


def test_a_lone_baseline_that_ran_cold_flatters_no_cap():
    found = score(100, repeats=1, noise=0.002, cold=0.12)
    assert found.over_budget <= 0.03
    assert found.advised >= 0.8
