import math
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow import ComppowError, Measurement, Recommendation, Setting
from comppow.allocate.recommend import recommend
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.sweep import Point
from comppow.core.verdict import Ratio, Verdict
from comppow.store.sweeps import put_sweep, read_sweep
from tests.rigs.sweep_tables import row, sweep_of

ROWS = (row(None, 10, 1000), row(1500, 10.1, 900), row(1200, 11, 800), row(900, 14, 700), row(600, 20, 750))


def only(*points, gpus=(), critical=None, **goal):
    (found,) = recommend(sweep_of(*points, gpus=gpus), Goal(**goal), critical=critical)
    return found


@pytest.mark.parametrize(
    ("goal", "clock"),
    [
        ({}, 1500),
        ({"max_slowdown": 0}, None),
        ({"max_slowdown": 0.1}, 1200),
        ({"max_slowdown": None}, 900),
        ({"max_slowdown": None, "deadline_s": 12}, 1200),
        ({"max_slowdown": None, "objective": "edp"}, 1200),
        ({"max_slowdown": None, "objective": "time"}, None),
        ({"max_slowdown": None, "objective": "time", "max_energy_j": 850}, 1200),
        ({"max_slowdown": None, "host_power_w": 200}, 1500),
        ({"max_slowdown": None, "objective": "cost", "price_per_kwh": 0.2}, 900),
        ({"max_slowdown": None, "objective": "cost", "price_per_kwh": 0.2, "gpu_hour_price": 2}, None),
    ],
    ids=str,
)
def test_each_goal_has_its_own_pick(goal, clock):
    found = only(*ROWS, **goal)
    assert found.setting == Setting(clock_mhz=clock)
    assert found.change == (clock is not None)


def test_the_host_is_shared_among_the_gpus_and_shrinks_the_saving():
    found = only(*ROWS, gpus=(Gpu(id="0"), Gpu(id="1")), host_power_w=100, price_per_kwh=0.36)
    assert found.gpu_saving_pct == pytest.approx(10)
    assert found.energy_saving_pct == pytest.approx(100 * (1500 - 1405) / 1500)
    # 95 J in 10 s is 9.5 Wh in an hour.
    assert found.money_saved_per_gpu_hour == pytest.approx(0.0095 * 0.36)


def test_a_goal_that_nothing_meets_is_said_to_be_missed():
    found = only(*ROWS, deadline_s=5)
    assert (found.change, found.meets_goal) == (False, False)
    assert "deadline of 5 s" in found.reason


def test_a_limit_holds_against_the_worst_reading_though_time_does_not_move():
    points = [
        row(clock, 60, energy_j, metrics={"p99_ttft_ms": latency})
        for clock, energy_j, latency in [(None, 100, 200), (1500, 90, 400), (1200, 80, 450), (1200, 81, 520)]
    ]
    assert only(*points, row(900, 60, 70), limits={"p99_ttft_ms": 500}).setting.clock_mhz == 1500
    with pytest.raises(ComppowError, match="Its metrics: p99_ttft_ms"):
        only(*points, limits={"ttft": 500})


def test_noise_counts_against_the_budget_and_against_the_saving():
    def noisy(clock, time_s, energy_j):
        return row(
            clock,
            time_s,
            energy_j,
            time_interval_s=(time_s - 0.5, time_s + 0.5),
            energy_interval_j=(energy_j - 1, energy_j + 1),
        )

    assert only(noisy(None, 100, 100), noisy(1500, 101, 95), noisy(1200, 101.8, 90)).setting.clock_mhz == 1500
    assert "within the noise" in only(noisy(None, 100, 100), noisy(1500, 100, 99)).reason


def test_one_clock_gives_a_reason_and_no_cap():
    found = only(row(1410, 1, 300), row(1410, 1.01, 290))
    assert (found.change, found.energy_saving_pct, found.points_measured) == (False, 0, 1)
    assert "only one setting" in found.reason


def test_duplicate_rows_change_nothing():
    assert only(*ROWS, *ROWS, *ROWS) == only(*ROWS)


@pytest.mark.parametrize("bad", [0, -5, math.nan])
def test_impossible_rows_are_left_out_and_counted(bad):
    found = only(*ROWS, row(700, 10, bad), row(800, bad, 1))
    assert found.setting.clock_mhz == 1500
    assert "2 rows" in found.notes[0]
    assert "no row has a positive" in only(row(700, bad, bad)).reason


def test_a_lucky_cap_that_does_not_bind_is_never_picked():
    found = only(row(None, 1, 750, achieved_clock_mhz=1207), row(1600, 0.99, 735, achieved_clock_mhz=1209))
    assert not found.change
    assert "does not bind" in found.reason


def test_each_gpu_is_compared_with_its_own_baseline():
    found = only(
        *(row(None, 10, 1000, gpu="slow"), row(1200, 10.1, 900, gpu="slow")),
        *(row(None, 8, 700, gpu="fast"), row(900, 9, 600, gpu="fast")),
        row(600, 5, 100, gpu="stray"),
    )
    assert (found.setting.clock_mhz, found.energy_saving_pct) == (1200, pytest.approx(10))
    assert "stray" in found.notes[0]


def test_models_of_gpu_get_separate_advice():
    gpus = (Gpu(id="0", host="a", model="A100"), Gpu(id="0", host="b", model="H100"))
    points = [
        row(clock, 1, energy_j, gpu=gpu)
        for gpu, low in (("a:0", 900), ("b:0", 1500))
        for clock, energy_j in ((None, 9), (low, 8))
    ]
    found = recommend(sweep_of(*points, gpus=gpus), Goal())
    assert {each.device: each.setting.clock_mhz for each in found} == {"A100": 900, "H100": 1500}


def test_an_environment_value_can_be_the_advice():
    found = only(row(None, 10, 100), row(None, 9, 95, env={"BATCH": "64"}))
    assert (found.change, found.env) == (True, {"BATCH": "64"})


PAIR = "gemm:8192x8192x8192+all-gather:1GB"


def test_a_partitions_gain_is_split_into_freed_cus_and_freed_power():
    ends = {"first_end_s": 100, "second_end_s": 40}
    points = (
        row(None, 100, 750, workload=PAIR, achieved_clock_mhz=1200, metrics=ends),
        row(Setting(comm_cus=16), 95, 712, workload=PAIR, achieved_clock_mhz=1220),
        row(700, 200, 900, workload=PAIR, achieved_clock_mhz=700),
        row(Setting(clock_mhz=700, comm_cus=16), 194, 880, workload=PAIR, achieved_clock_mhz=700),
    )
    found = only(*points)
    assert (found.partition_gain.freed_cus_pct, found.partition_gain.freed_power_pct) == pytest.approx((3, 2))
    assert (found.criticality.operation, found.criticality.source) == ("gemm:8192x8192x8192", "measured")
    assert only(*points, critical="all-gather").criticality.operation == "all-gather:1GB"


@pytest.mark.parametrize(
    ("workload", "measured", "component", "source"),
    [
        ("job", {"component_energy_j": {"xcd": 2, "iod": 5, "hbm": 3}}, "iod", "profiled"),
        ("job", {"compute_activity_pct": 100, "memory_activity_pct": 85}, "hbm", "activity"),
        ("gemm:8192x8192x8192", {"component_energy_j": {"hbm": 3}}, "xcd", "intensity"),
        ("gemm:1x8192x8192", {}, "hbm", "intensity"),
        ("copy:1GB", {}, "hbm", "intensity"),
        ("all-reduce:1GB", {}, "iod", "intensity"),
        (PAIR, {}, "xcd", "added"),
    ],
)
def test_affinity_comes_from_the_best_evidence(workload, measured, component, source):
    affinity = only(row(None, 1, 10, workload=workload, **measured)).affinity
    assert (affinity.component, affinity.source) == (component, source)


@given(
    st.dictionaries(st.integers(200, 2500), st.tuples(st.floats(0.5, 2), st.floats(0.5, 2)), min_size=1),
    st.floats(0, 0.5),
)
def test_the_pick_is_the_least_energy_within_the_budget(table, budget):
    base_s, base_j = table[max(table)]
    least_j = min(energy_j for time_s, energy_j in table.values() if time_s <= base_s * (1 + budget + 1e-12))
    rows = (row(clock, *values) for clock, values in table.items())
    (found,) = recommend(sweep_of(*rows), Goal(max_slowdown=budget), trend=False)  # These rows are exact.
    assert found.energy_saving_pct == pytest.approx(100 * (1 - least_j / base_j), abs=1e-6)


def test_a_gain_from_the_environment_alone_is_not_put_down_to_the_clock():
    parts_j = {"xcd": 200, "iod": 600, "hbm": 200}
    base = Point(
        workload="job", setting=Setting(), measurement=Measurement(10, 1000, component_energy_j=parts_j)
    )
    found = only(base, replace(base, env={"COMPPOW_TILES": "i=32"}, measurement=Measurement(8, 800)))
    assert found.affinity.component == "iod"
    assert found.reason.startswith("COMPPOW_TILES=i=32 saves 20.0%")


def capped(cap_w, time_s, power_w):
    return row(Setting(power_cap_w=cap_w), time_s, time_s * power_w)


def test_noise_in_time_does_not_pass_for_the_saving_of_caps_that_are_never_reached():
    slack = [capped(100, 0.88, 38), capped(125, 0.87, 38), capped(150, 0.98, 39), capped(175, 1.03, 38)]
    slack += [capped(225, 0.86, 37), capped(250, 1, 38)]
    found = only(*slack)
    assert not found.change
    assert "does not bind" in found.reason
    assert only(*slack, capped(20, 1.01, 19)).setting.power_cap_w == 20
    # Times that scatter by 7% cannot show a saving of 10%.
    assert "35 W" in only(*slack, capped(35, 1.01, 34)).reason
    assert "may be noise" in only(*slack[3:]).notes[0]


def test_a_cap_above_the_mean_power_that_trims_bursts_is_recommended():
    caps = [capped(cap_w, 1 + (300 - cap_w) / 1e4, 120 + cap_w / 10) for cap_w in range(175, 301, 25)]
    assert only(*caps).setting.power_cap_w == 175


def test_a_baseline_that_is_not_the_highest_in_both_caps_is_named():
    high_clock, high_cap = Setting(clock_mhz=2000, power_cap_w=300), Setting(clock_mhz=1500, power_cap_w=700)
    found = only(row(high_clock, 1, 300), row(high_cap, 1, 400))
    assert "against clock cap 2000 MHz, power cap 300 W" in found.notes[0]


def test_a_gain_from_fewer_cus_alone_is_not_put_down_to_the_clock():
    base = row(None, 10, 1000, component_energy_j={"xcd": 700, "iod": 300})
    assert only(base, row(Setting(comm_cus=16), 9, 900)).reason.startswith("16 CUs for collectives saves")


@pytest.mark.parametrize(
    ("stored", "outcome"),
    [
        ({"change": True, "points_measured": 4}, "gain"),
        ({"change": False, "points_measured": 4}, "no-gain"),
        ({"change": False, "points_measured": 1}, "inconclusive"),
    ],
)
def test_advice_stored_without_an_outcome_opens_with_one(stored, outcome):
    older = {"setting": {}, "energy_saving_pct": 0, "slowdown_pct": 0, "reason": ""} | stored
    assert msgspec.convert(older, Recommendation).outcome == outcome


def within(clock, time_s, energy_j, margin):
    ends = {"time_interval_s": time_s, "energy_interval_j": energy_j}
    return row(
        clock, time_s, energy_j, **{name: (mean - margin, mean + margin) for name, mean in ends.items()}
    )


@pytest.mark.parametrize(
    ("time_s", "energy_j", "margin", "outcome"),
    [
        (101, 90, 0.2, "gain"),
        (100, 99.9, 0.2, "no-gain"),
        (105, 80, 0.2, "no-gain"),
        (100, 99, 1, "inconclusive"),
        (100, 100.1, 1, "inconclusive"),
        (101.5, 90, 1, "inconclusive"),
        (102.5, 90, 1, "inconclusive"),
    ],
)
def test_not_knowing_is_told_from_nothing_to_gain(time_s, energy_j, margin, outcome):
    found = only(within(None, 100, 100, margin), within(1500, time_s, energy_j, margin))
    assert (found.outcome, found.change) == (outcome, outcome == "gain")
    assert bool(found.would_settle) == found.reason.startswith("Inconclusive") == (outcome == "inconclusive")


def test_the_repeats_that_would_settle_it_follow_from_the_room_left():
    # The slowdown is 1.5% give or take 1.42, which must shrink to 0.5: (1.42 / 0.5)^2 is 8.1.
    assert "About 9 runs" in only(within(None, 100, 100, 1), within(1500, 101.5, 90, 1)).would_settle


def test_an_experiments_verdict_stands_for_its_own_goal_alone(store):
    def advised(goal, **verdict):
        sweep = sweep_of(*ROWS, verdicts=(Verdict(workload="job", goal=Goal(), **verdict),))
        return recommend(read_sweep(put_sweep(store, sweep)), goal)[0]

    ratios = {"time": Ratio(1.015, 1.012, 1.018), "energy": Ratio(0.93, 0.92, 0.94)}
    found = advised(Goal(), outcome="gain", setting=Setting(clock_mhz=1500), **ratios)
    assert (found.energy_saving_pct, *found.slowdown_interval_pct) == pytest.approx((7, 1.2, 1.8))
    found = advised(Goal(), outcome="inconclusive", setting=Setting(clock_mhz=1500), needed_s=1200)
    assert (found.change, found.setting, found.outcome) == (False, Setting(), "inconclusive")
    assert "about 20 min" in found.would_settle
    assert advised(Goal(), outcome="no-gain").outcome == "no-gain"
    assert advised(Goal(max_slowdown=0.1), outcome="no-gain").setting.clock_mhz == 1200
