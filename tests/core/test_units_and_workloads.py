import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow import ComppowError, Setting
from comppow.core import units
from comppow.core.workload import COLLECTIVES, Collective, Gemm, Workload, parse_workload


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_seconds, "50 ms", 0.05),
        (units.parse_seconds, "2h", 7200),
        (units.parse_watts, "40kW", 40_000),
        (units.parse_watts, "2MW", 2e6),
        (units.parse_watts, "2mW", 0.002),
        (units.parse_joules, "1kWh", 3.6e6),
        (units.parse_bytes, "26.5GB", 26_500_000_000),
        (units.parse_bytes, "1GiB", 2**30),
        (units.parse_fraction, "2%", 0.02),
        (units.parse_fraction, "0.02", 0.02),
    ],
)
def test_quantities(parse, text, value):
    assert parse(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (units.parse_fraction, "2"),
        (units.parse_watts, "2mw"),
        (units.parse_watts, "1,5kW"),
        (units.parse_seconds, "-1s"),
        (units.parse_seconds, "1e999"),
    ],
)
def test_an_ambiguous_or_impossible_quantity_is_refused(parse, text):
    with pytest.raises(ComppowError):
        parse(text)


@given(st.floats(1e-6, 1e9))
def test_what_is_printed_can_be_typed(value):
    half_of_last_unit_s = {"min": 0.5, "h": 30, "d": 1800}.get(units.format_seconds(value).split()[1], 0)
    assert units.parse_seconds(units.format_seconds(value)) == pytest.approx(
        value, rel=1e-3, abs=half_of_last_unit_s
    )
    for show, parse in (
        (units.format_joules, units.parse_joules),
        (units.format_watts, units.parse_watts),
    ):
        assert parse(show(value).replace(",", "")) == pytest.approx(value, rel=1e-3)


sizes = st.integers(1, 2**20)
operators = st.builds(Gemm, sizes, sizes, sizes, st.sampled_from(["bf16", "fp32"])) | st.builds(
    Collective,
    st.sampled_from(COLLECTIVES),
    st.builds(lambda a, b: a * 10**b, st.integers(1, 9999), st.integers(0, 8)),
)


@given(st.lists(operators, min_size=1, max_size=2))
def test_a_workload_s_spelling_reads_back(operators):
    workload = Workload(tuple(operators))
    assert parse_workload(str(workload)) == workload


@pytest.mark.parametrize(
    "text", ["", "gemm:1x2", "gemm:0x1x1", "gemm:1x1x1:int3", "all-gather", "all-gather:0", "py:x", "a+b+c"]
)
def test_a_bad_workload_is_refused(text):
    with pytest.raises(ComppowError):
        parse_workload(text)


@pytest.mark.parametrize(
    "knobs", [{"clock_mhz": 0}, {"power_cap_w": float("nan")}, {"comm_cus": 1.5}, {"clock_mhz": "900"}]
)
def test_a_setting_holds_only_positive_numbers(knobs):
    with pytest.raises(ComppowError, match=next(iter(knobs))):
        Setting(**knobs)
