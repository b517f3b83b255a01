"""Reads that are checked together give what they would give one at a time."""

import random
from array import array
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.devices.amd import sysfs
from comppow.devices.amd.pm_metrics import file as table_file
from comppow.devices.amd.pm_metrics import layout as pm_metrics
from comppow.devices.amd.pm_metrics import stream as table_stream
from comppow.devices.amd.pm_metrics.columns import cut_columns, rises_of, table_at
from comppow.devices.amd.pm_metrics.probe import TableProbe
from comppow.devices.batches import to_readings
from tests.rigs import amd_tree

START = 5_000_000
WATTS = {"xcd_j": 500, "iod_j": 150, "hbm_j": 100}


def table(ticks, fault=None):
    parts_j = [ticks / 1000 * watts for watts in WATTS.values()]
    gauges = {"power_w": 740 + ticks % 7, "clock_mhz": 1200 + ticks % 50, "limited_ticks": ticks // 2}
    options = {
        "ticks": ticks,
        "parts_j": parts_j,
        "link_bytes": ticks * 1e5,
        "clock_sum_mhz": ticks * 1200 + ticks % 50,
        "busy_s": ticks / 2000,
        **gauges,
    }
    changes = {"zeroed": {"parts_j": (0, 0, 0)}, "spike": {"socket_j": 1e9}, "unknown": {"ip": (14, 0, 0)}}
    content = bytes(amd_tree.pm_metrics(**options | changes.get(fault, {})))
    return content[:900] if fault == "cut" else content


@pytest.fixture
def replay(tmp_path, monkeypatch):
    folder = amd_tree.device_folder(amd_tree.make_tree(tmp_path / "sys", 1), 0)
    monkeypatch.setenv("COMPPOW_SYSFS", str(tmp_path / "sys"))
    clock = SimpleNamespace(now_ns=0)
    clock.time_ns = clock.monotonic_ns = lambda: clock.now_ns
    for module in (table_file, table_stream):
        monkeypatch.setattr(module, "time", clock)

    def write(content):
        """In place: emptying a file first makes ext4 flush it."""
        with (folder / "pm_metrics").open("r+b") as file:
            file.write(content)
            file.truncate()

    def run(reads, drain_every):
        write(table(START))
        clock.now_ns = 0
        probe = TableProbe(sysfs.find_cards()[0])
        probe.verdict = lambda: (probe.parse(table(START - 30)), probe.parse(table(START)))
        stream, readings = table_stream.TableStream(probe), []
        for number, content in enumerate(reads, 1):
            write(content)
            clock.now_ns += 10**6
            probe.file.poll()
            if number % drain_every == 0:
                readings += to_readings(stream.drain())
        probe.file.close()
        return readings, stream.fault

    return run


@given(
    st.lists(st.sampled_from([1, 1, 1, 0, 2]), min_size=120, max_size=120),
    st.integers(0, 119),
    st.sampled_from([None, None, "zeroed", "spike", "unknown", "cut"]),
)
def test_a_long_drain_equals_many_short_ones(replay, steps, place, fault):
    reads = [table(START + sum(steps[: n + 1]), fault if n == place else None) for n in range(120)]
    readings, _ = together = replay(reads, 60)

    assert together == replay(reads, 1)
    for reading in readings:
        assert reading.signals["iod_j"] == pytest.approx(reading.device_ns / 1e9 * WATTS["iod_j"], abs=1e-3)


@given(
    st.sampled_from([pm_metrics.LAYOUT_A, pm_metrics.LAYOUT_B, pm_metrics.LAYOUT_C, pm_metrics.LAYOUT_D]),
    st.integers(0, 2**32),
    st.sampled_from([0x0F, 0xFF]),
)
def test_columns_hold_what_each_table_does_even_where_a_sum_overflows(layout, seed, mask):
    rng = random.Random(seed)
    reads = [bytes(byte & mask for byte in rng.randbytes(layout.read_size)) for _ in range(3)]
    columns = cut_columns(layout, b"".join(reads))
    assert [table_at(columns, row) for row in range(3)] == list(map(layout.parse, reads))


@given(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 3), min_size=2, max_size=6), st.booleans())
def test_rises_are_each_rows_own_and_any_fall_is_seen(values, ordered):
    values = sorted(values) if ordered else values
    steps = [later - earlier for earlier, later in pairwise(values)]
    assert rises_of(values[0], array("Q", values[1:])) == (array("Q", steps) if min(steps) >= 0 else None)
