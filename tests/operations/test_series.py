import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.envelope import drawable
from comppow.operations.browse.series import track_series
from tests.rigs.recordings import at, samples, saved, track


@pytest.fixture
def long_item(store):
    """200 s at 500 W and 1 kHz, with one reading of 900 W at 50 s, and no readings from 120 s to 120.1 s."""
    power_w = np.full(200_000, 500.0)
    power_w[50_000] = 900
    log = samples(0.001, total_j=power_w.cumsum() / 1000, clock_mhz=2100)
    return saved(store, track(samples=log.drop(range(120_001, 120_100))))


@pytest.mark.parametrize("span_s", [(0, 200), (40, 130), (49, 51), (49.995, 50.005)])
def test_a_peak_survives_every_zoom(long_item, span_s):
    line = track_series(long_item, 0, *at(span_s).tolist(), points=500)["total_w"]
    assert len(line.mean) <= 520
    assert (np.nanmin(line.min), np.nanmax(line.max)) == pytest.approx((500, 900), rel=1e-4)
    assert abs(line.time_ns[np.nanargmax(line.max)] - at(50)) <= (span_s[1] - span_s[0]) * 1e9 / 250


@pytest.mark.parametrize("span_s", [(0, 200), (119, 121), (120.01, 120.02)])
def test_a_gap_survives_every_zoom(long_item, span_s):
    line = track_series(long_item, 0, *at(span_s).tolist())["clock_mhz"]
    assert line.time_ns[np.isnan(line.mean)].tolist() == [at(120.05)]


def test_only_long_tracks_store_an_envelope(long_item, store):
    short = saved(store, track(samples=samples(total_w=[1, 5, 2])))
    assert ("envelope" in long_item.tables, "envelope" in short.tables) == (True, False)
    assert track_series(short, 0)["total_w"].mean.tolist() == [1, 5, 2]


@given(st.lists(st.floats(0, 1000), min_size=2, max_size=200), st.integers(1, 50))
def test_thinning_keeps_the_extremes_and_the_order(values, points):
    line = drawable(samples(total_w=values), int(at(0)), int(at(len(values))), points)["total_w"]
    assert (line.min.min(), line.max.max()) == (min(values), max(values))
    assert len(line.mean) <= points
    assert (np.diff(line.time_ns) >= 0).all()
