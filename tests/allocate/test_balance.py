import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comppow.allocate.balance import Ceiling
from comppow.analysis.pace import Load
from comppow.core.errors import InputError
from comppow.core.setting import PowerRange


def node(*found_w, high_w=750):
    return [PowerRange(found_w=each, low_w=300, high_w=high_w) for each in found_w]


def loads(*clocks_mhz):
    return [Load(power_w={}, clock_mhz=each or 2100, limited_clock_mhz=each) for each in clocks_mhz]


def test_the_start_is_equal_caps_that_raise_none_that_was_found():
    assert Ceiling(1800, [node(750, 750, 750), node(750, 500, 750)]).start_w == (600, 600, 600, 650, 500, 650)
    assert Ceiling(9000, [node(600, 500)]).start_w == (600, 500)
    with pytest.raises(InputError, match="3 GPUs add up to at least 900 W"):
        Ceiling(600, [node(750, 750, 750)])


def test_watts_move_within_each_node_by_15_at_most():
    ceiling = Ceiling(1200, [node(600, 600), node(600, 600)])
    assert ceiling.move(ceiling.start_w, loads(1000, 1200, 1212, 1188), ()) == (615, 585, 594, 606)


def test_a_gpu_under_its_cap_gives_watts_and_one_at_the_sites_limit_takes_none():
    ceiling = Ceiling(1200, [node(600, 600)])
    assert ceiling.move(ceiling.start_w, loads(None, 1200), ()) == (585, 615)
    assert Ceiling(1200, [node(600, 600, high_w=600)]).move((600, 600), loads(1000, 1200), ()) == "at-most"


gpus = st.tuples(st.floats(300, 750), st.floats(300, 750), st.none() | st.floats(100, 2100), st.booleans())


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(gpus, min_size=1, max_size=8), st.floats(300, 800))
def test_no_move_passes_the_ceiling_or_a_range_or_feeds_a_hot_gpu(gpus, each_w):
    ranges = [PowerRange(found_w=found, low_w=300, high_w=high) for found, high, _, _ in gpus]
    ceiling, hot = Ceiling(each_w * len(gpus), [ranges]), {n for n, gpu in enumerate(gpus) if gpu[3]}
    caps_w = ceiling.start_w
    for _ in range(12):
        assert sum(caps_w) <= min(each_w * len(gpus), sum(each.found_w for each in ranges))
        assert all(300 <= cap_w <= each.high_w for cap_w, each in zip(caps_w, ranges, strict=True))
        assert all(caps_w[gpu] <= ceiling.start_w[gpu] for gpu in hot)
        caps_w = ceiling.move(caps_w, loads(*(gpu[2] for gpu in gpus)), hot)
        if isinstance(caps_w, str):
            break
