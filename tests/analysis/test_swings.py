import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.swings import range_cut_w, swing_of
from tests.rigs.recordings import at

TIME_S = np.arange(4000) * 0.05


def sine(period_s, amplitude_w):
    return amplitude_w * np.sin(2 * np.pi * TIME_S / period_s)


@given(st.floats(1, 8), st.floats(100, 5000))
def test_a_sine_has_the_figures_that_calculus_gives(period_s, amplitude_w):
    swing = swing_of((at(TIME_S), 10_000 + sine(period_s, amplitude_w)))
    assert swing.period_s == pytest.approx(period_s, abs=0.05)
    assert swing.range_w == pytest.approx(2 * amplitude_w, rel=0.02)
    assert swing.ramp_w_per_s == pytest.approx(2 * np.pi * amplitude_w / period_s, rel=0.02)
    assert swing.band_share_pct > 97


def test_the_band_holds_its_share_of_the_variance():
    swing = swing_of((at(TIME_S), 5000 + sine(2, 1000) + sine(20, 500)))
    assert swing.band_share_pct == pytest.approx(100 * 1000**2 / (1000**2 + 500**2), abs=1.5)


def test_slow_samples_say_nothing_of_the_band():
    assert swing_of((at(TIME_S * 300), 5000 + sine(2, 1000))).band_share_pct is None


def test_a_cap_takes_off_the_peaks_and_leaves_the_troughs():
    watts = 5000 + sine(2, 1000)
    swing = swing_of((at(TIME_S), watts))
    cuts_w = [range_cut_w(swing, (at(TIME_S), np.minimum(watts, cap_w))) for cap_w in (7000, 5400, 3000)]
    assert cuts_w == pytest.approx([0, 600, 2000], abs=1)


@pytest.mark.parametrize("count", [20, 200, 4000])
def test_noise_and_drift_have_no_period(count):
    noise = np.random.default_rng(count).normal(0, 100, count)
    assert [
        swing_of((at(TIME_S[:count]), 5000 + each)).period_s for each in (noise, noise.cumsum() / 10 + noise)
    ] == [None] * 2


@pytest.mark.parametrize("watts", [[], [5.0], [1.0, 9.0, 1.0], [700.0] * 100])
def test_a_short_or_flat_log_has_no_swing(watts):
    assert swing_of((at(np.arange(len(watts))), np.array(watts))) is None
