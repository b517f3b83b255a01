import json
import signal
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow import ComppowError, Measurement, Setting, Store
from comppow.core.sweep import Point, Sweep
from comppow.store.draft import drafting
from comppow.store.item import Meta
from comppow.store.sweeps import put_sweep, read_sweep

WRITER = """
import sys, pandas
from comppow import Store
from comppow.store.draft import drafting
from comppow.store.item import Meta
for number in range(int(sys.argv[1])):
    with drafting(Store().path) as draft:
        draft.add("rows", pandas.DataFrame({"n": range(1000)}))
        print(flush=True)
        if number == int(sys.argv[2]):
            sys.stdin.read()
        draft.finish(Meta(kind="test"), {})
"""


def put(store, kind="test", item_id=None, table=None, **meta):
    with drafting(store.path, item_id) as draft:
        draft.add("rows", pd.DataFrame({"n": [1]}) if table is None else table)
        return draft.finish(Meta(kind=kind, **meta), {})


def test_an_item_is_found_by_id_prefix_name_or_as_the_latest(store):
    first = put(store, "sweep", "abc111111111", name="mine")
    second = put(store, "profile", "abc222222222")
    assert [store.get(each).id for each in (first.id, "abc1", "mine")] == [first.id] * 3
    assert (store.get("latest").id, store.get("latest", "sweep").id) == (second.id, first.id)
    for reference, cause in (("abc", "starts 2 IDs"), ("other", "No item"), ("", "No item")):
        with pytest.raises(ComppowError, match=cause):
            store.get(reference)
    with pytest.raises(ComppowError, match="is a profile, and this needs a sweep"):
        store.get(second.id, "sweep")


def test_a_damaged_or_newer_item_hides_no_other(store, cli):
    good, cut, newer = put(store), put(store), put(store)
    (cut.path / "meta.json").write_text('{"format_version": 1, "ki')
    (newer.path / "meta.json").write_text(json.dumps({"format_version": 99, "kind": ["changed"]}))
    listed = cli("list", "--json").json
    assert [item["id"] for item in listed["items"]] == [good.id]
    assert {item["id"] for item in listed["damaged"]} == {cut.id, newer.id}
    assert f"{newer.id} has format 99" in cli("show", newer.id).error
    assert "is damaged" in cli("show", cut.id).error


def test_a_flipped_byte_in_a_table_is_an_error_and_never_a_wrong_number(store):
    item = put(store, table=pd.DataFrame({"x": [float(n) ** 0.5 for n in range(5000)]}))
    data = bytearray((item.path / "rows.parquet").read_bytes())
    data[len(data) // 2] ^= 1
    (item.path / "rows.parquet").write_bytes(data)
    with pytest.raises(ComppowError, match="is damaged"):
        item.table("rows")


def test_a_kill_during_a_write_leaves_only_whole_items(store):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, "9", "2"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        for _ in range(3):
            writer.stdout.readline()
        writer.send_signal(signal.SIGKILL)
    assert [len(item.table("rows")) for item in store.items()] == [1000, 1000]
    assert store.damaged() == []


def test_writers_need_no_lock(store):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, "15", "-1"], stdout=subprocess.DEVNULL)
        for _ in range(3)
    ]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(store.items()) == 45


def test_nanoseconds_beside_nulls_stay_exact_and_pandas_opens_the_table(store):
    item = put(store, table=pd.DataFrame({"time_ns": pd.array([2**62 + 1, None], "Int64")}))
    assert item.table("rows")["time_ns"][0] == 2**62 + 1
    assert len(pd.read_parquet(item.path / "rows.parquet")) == 2


def test_a_store_that_cannot_be_written_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ComppowError, match="Cannot write to the store"):
        put(Store(tmp_path / "file"))


positive = st.floats(1e-6, 1e6)
points = st.builds(
    Point,
    workload=st.text(min_size=1),
    setting=st.builds(Setting, clock_mhz=st.none() | positive, comm_cus=st.none() | st.integers(1, 128)),
    measurement=st.builds(
        Measurement,
        positive,
        positive,
        component_energy_j=st.dictionaries(st.sampled_from(["xcd", "iod"]), positive),
        time_interval_s=st.none() | st.tuples(positive, positive),
        metrics=st.dictionaries(st.text("abc_", min_size=1), positive),
    ),
    env=st.dictionaries(st.text("AB", min_size=1), st.text()),
)


@given(st.lists(points, min_size=1, max_size=4))
def test_a_sweep_comes_back_as_it_went_in(store, points):
    assert read_sweep(put_sweep(store, Sweep(points=tuple(points)))).points == tuple(points)
