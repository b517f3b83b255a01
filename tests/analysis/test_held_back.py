import numpy as np
import pandas as pd

from comppow.analysis.held_back import straggler_clock_mhz, with_limits
from comppow.analysis.pace import Load
from comppow.core.gpu import Gpu
from comppow.core.recording import Track

TIME_S = np.arange(401) / 200
BUSY = (TIME_S % 1) < 0.4


def load(**signals):
    """Of a GPU that spends 40% of each second at 700 W and 1400 MHz, and the rest at 300 W and its top clock."""
    samples = {"time_ns": (TIME_S * 1e9).astype("int64"), "total_w": np.where(BUSY, 700.0, 300.0)}
    samples |= {"clock_mhz": np.where(BUSY, 1400.0, 1980.0), "temperature_c": 60.0} | signals
    track = Track(gpu=Gpu(id="0", vendor="nvidia", power_limit_w=700), samples=pd.DataFrame(samples))
    return with_limits(Load(power_w={}), track, [(0, 2 * 10**9)])


def test_the_clock_at_the_limit_comes_from_the_firmwares_count_or_else_from_power():
    assert load().limited_clock_mhz == load(limited_s=np.cumsum(BUSY) / 200).limited_clock_mhz == 1400
    assert load(limited_s=0.0).limited_clock_mhz is None


def test_a_gpu_is_hot_by_the_firmwares_count_or_by_its_temperature():
    assert [load().hot, load(thermal_limited_s=TIME_S / 2).hot, load(temperature_c=85.0).hot] == [
        False,
        True,
        True,
    ]


def test_only_unlike_clocks_at_a_limit_show_a_straggler():
    def slowest(*clocks_mhz):
        return straggler_clock_mhz([Load(power_w={}, limited_clock_mhz=each) for each in clocks_mhz])

    assert [slowest(1500, 1400, None), slowest(1410, 1400), slowest(1400, None), slowest()] == [
        1400,
        None,
        None,
        None,
    ]
