import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.energy import mean_between, mean_power_w
from comppow.core.spans import union
from tests.rigs.recordings import at, samples, saved, track


def with_a_day_missing(**signals):
    log = samples(**signals)
    log.loc[101:, "time_ns"] += (86_400 - 1) * 10**9
    return log


def joules(across_hole_j):
    return np.append(np.arange(101) * 300, 30_000 + across_hole_j + np.arange(101) * 300)


@pytest.mark.parametrize("signals", [{"total_w": [300] * 202}, {"total_j": joules(0)}])
def test_a_hole_holds_no_known_energy(signals, store, cli):
    log = with_a_day_missing(**signals)
    item = saved(store, track(samples=log))
    (gpu,) = item.details["gpus"]
    assert (gpu["energy_j"]["total"], gpu["covered_s"], gpu["mean_power_w"]) == (60_000, 200, 300)
    assert "cover 3 min 20 s of 24 h 3 min" in item.meta.warnings[0]
    assert "Covered" in cli("show", item.id).out
    assert mean_power_w(log, *at([86_500, 86_600])) == {"total": pytest.approx(300)}
    assert mean_power_w(log, *at([50, 5000])) == {}


def test_a_counter_that_rises_across_a_hole_covers_it(store):
    item = saved(store, track(samples=with_a_day_missing(total_j=joules(86_400 * 100))))
    (gpu,) = item.details["gpus"]
    assert (gpu["energy_j"]["total"], gpu["covered_s"], item.meta.warnings) == (8_700_000, 86_600, ())


def test_time_between_measured_windows_is_not_covered(store):
    log = samples(total_j=[0, 300, 300, 600], unmeasured_s=[0, 0, 1, 1])
    (gpu,) = saved(store, track(samples=log)).details["gpus"]
    assert (gpu["covered_s"], gpu["mean_power_w"]) == (2, 300)


def test_a_lone_reading_has_a_power_and_no_energy(store, cli):
    item = saved(store, track(samples=samples(total_w=[212])))
    assert [item.details["gpus"][0][key] for key in ("mean_power_w", "energy_j")] == [212, None]
    assert "212 W" in cli("show", item.id).out


@given(st.lists(st.integers(0, 1000), min_size=2, max_size=30), st.integers(-5, 30), st.integers(1, 30))
def test_a_windows_mean_is_that_of_the_seconds_in_it(watts, start, length):
    inside = [watts[second] for second in range(1, len(watts)) if start < second <= start + length]
    expected = np.mean(inside) if len(inside) > length / 2 else np.nan
    found = mean_between((at(range(len(watts))), np.array(watts, float)), at(start), at(start + length))
    assert found == pytest.approx(expected, nan_ok=True)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 8))), st.integers(-3, 40), st.integers(0, 20))
def test_spans_cover_as_much_of_a_window_as_counting_shows(rows, start, length):
    covered = {tick for first, size in rows for tick in range(first, first + size)}
    starts, sizes = np.array(rows, np.int64).reshape(-1, 2).T
    found = union(starts, starts + sizes).within_ns(np.array([start]), np.array([start + length]))
    assert found.tolist() == [len(covered & set(range(start, start + length)))]
