import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.pace import cost_of_work, load_of, running_total, seconds_each
from comppow.core.errors import DeviceError
from tests.rigs.recordings import at, samples, track


@given(st.lists(st.integers(1, 10**4), min_size=3), st.integers(10**3, 10**9))
def test_a_steady_pace_is_recovered_from_reports_at_any_spacing(amounts, each_ns):
    done = np.cumsum(amounts)
    assert seconds_each((10**18 + done * each_ns, done.astype(float))) == pytest.approx(each_ns / 1e9)


def test_late_and_buffered_reports_do_not_move_the_pace():
    rng, done = np.random.default_rng(0), np.arange(90.0)
    for _ in range(50):
        heard_s = np.maximum.accumulate(done * 0.01 + rng.exponential(0.02, 90) * (rng.random(90) < 0.3))
        assert seconds_each(((heard_s * 1e9).astype(np.int64), done)) == pytest.approx(0.01, rel=0.005)
    buffered_ns = np.ceil((done + 3) / 20).astype(np.int64) * 200_000_000
    assert seconds_each((buffered_ns[:78], done[:78])) == pytest.approx(0.01, rel=0.005)


@given(st.lists(st.integers(1, 10**6), min_size=3))
def test_totals_are_kept_as_they_are(amounts):
    totals = np.cumsum(amounts).astype(float)
    assert running_total(totals).tolist() == totals.tolist()


@pytest.mark.parametrize(
    ("values", "total"),
    [([512] * 4, 2048), ([500, 300, 400, 350, 450], 2000), ([*range(10, 101, 10), 10, 20], 120)],
)
def test_amounts_are_summed_and_totals_may_restart(values, total):
    assert running_total(np.array(values, float))[-1] == total


def test_a_step_costs_all_gpus_their_power_for_its_time():
    tracks = [
        track(samples=samples(total_w=[watts] * 20, clock_mhz=[watts * 3] * 20)) for watts in (100, 500)
    ]
    cost = cost_of_work([load_of(each, [(at(2), at(12))]) for each in tracks], 0.5, 0.001, {})
    assert (cost.energy_j, cost.work, cost.achieved_clock_mhz) == pytest.approx((150, 500, 1500))
    assert cost.metrics == pytest.approx({"joules_per_step": 300, "joules_per_token": 0.6})
    with pytest.raises(DeviceError, match="too few power readings"):
        load_of(tracks[0], [(at(15), at(40))])


def test_power_between_the_spans_does_not_count():
    paused = track(samples=samples(total_w=[500] * 8 + [100] * 4 + [500] * 8))
    assert load_of(paused, [(at(1), at(7)), (at(12), at(18))]).power_w["total"] == pytest.approx(500)
