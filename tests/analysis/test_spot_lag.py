import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from comppow.analysis.spot_lag import spot_lag_s


@pytest.mark.parametrize("gpu", [0, 1])
def test_real_mi300s_lag_by_100_ms(reference, gpu):
    log = pd.read_csv(reference / "amd/real/mi300-power-lag.csv.gz").query(f"gpu == {gpu}")
    samples = pd.DataFrame(
        {
            "time_ns": (log["time_s"] * 1e9).astype("int64"),
            "total_j": log["energy_j"],
            "total_w": log["power_w"],
        }
    )
    assert spot_lag_s(samples) == pytest.approx(0.1, abs=0.02)


def samples_of(true_w, lag_s, gain):
    kept = np.exp(-0.002 / lag_s)
    spot_w = true_w[0] + lfilter([1 - kept], [1, -kept], true_w - true_w[0])
    time_ns = np.arange(len(true_w)) * 2_000_000
    return pd.DataFrame({"time_ns": time_ns, "total_j": np.cumsum(true_w) * 0.002, "total_w": gain * spot_w})


@given(st.floats(0.01, 0.3), st.floats(0.5, 2), st.integers(0, 1000))
def test_any_lag_is_found_whatever_the_gain(lag_s, gain, seed):
    holds = np.random.default_rng(seed).integers(100, 500, 10)
    true_w = np.repeat([140.0, 750.0] * 5, holds)
    assert spot_lag_s(samples_of(true_w, lag_s, gain)) == pytest.approx(lag_s, abs=0.003)


def test_a_steady_load_shows_no_lag():
    assert spot_lag_s(samples_of(np.full(2000, 500.0), 0.1, 1)) is None
