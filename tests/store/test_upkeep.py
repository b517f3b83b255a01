"""A store that is kept for months, and shared."""

import os
import pwd
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow import ComppowError, Store
from comppow.operations.upkeep import prune
from comppow.store.draft import drafting
from comppow.store.item import Meta
from tests import needs

DAY_NS = 86_400 * 10**9


def put(store, days_old=0, size=0, details=None, **meta):
    with drafting(store.path) as draft:
        created_ns = time.time_ns() - round(days_old * DAY_NS)
        item = draft.finish(Meta(**{"kind": "test", "created_ns": created_ns} | meta), details or {})
    (item.path / "filling").write_bytes(bytes(size))
    return item


def ids(store):
    return {item.id for item in store.items()}


@pytest.fixture
def two_gpus(cli, store, tmp_path):
    def make(host="n1", group=None):
        rows = [f"{1_700_000_000 + n},{host},{gpu},{100 + gpu}" for n in range(5) for gpu in (0, 1)]
        (tmp_path / "log.csv").write_text("\n".join(["timestamp,host,gpu,power_w", *rows]))
        item = store.get(cli("import", tmp_path / "log.csv", "--json").json["id"])
        if group:
            meta = item.path / "meta.json"
            meta.write_text(meta.read_text().replace('"group":null', f'"group":"{group}"'))
        return item

    return make


def test_usage_adds_up_by_kind(store, cli):
    assert cli("store", "usage", "--json").json["size_bytes"] == 0
    large = put(store, size=3_000_000, kind="sweep")
    put(store, size=1_000_000, kind="sweep")
    put(store, size=500_000)
    usage = cli("store", "usage", "--json").json
    assert usage["kinds"]["sweep"] == {"items": 2, "size_bytes": pytest.approx(4e6, abs=2000)}
    assert usage["largest"][0]["id"] == large.id
    assert "holds 4.5 MB" in cli("store", "usage").out


def test_a_new_name_changes_nothing_else_and_reaches_an_open_store(store, cli, two_gpus):
    item = two_gpus()
    before = cli("show", item.id, "--json").json
    assert "Renamed" in cli("store", "rename", item.id, '=a "b" <c>').out
    assert store.get('=a "b" <c>').document() == before | {"name": '=a "b" <c>'}
    for name in ("", "latest", item.id):
        assert "cannot be a name" in cli("store", "rename", item.id, name).error


def test_removal_lists_first_and_never_breaks_what_stays(store, cli):
    source = put(store, 3)
    made = put(store, 2, sources=(source.id,))
    last = put(store, 1, details={"baseline_ids": [made.id]})
    refusal = cli("store", "remove", source.id, "--yes").error
    assert made.id in refusal
    assert last.id in refusal
    assert "Add --yes" in cli("store", "remove", made.id, last.id).out
    assert ids(store) == {source.id, made.id, last.id}
    assert "Removed 2 items" in cli("store", "remove", made.id, last.id, "--yes").out
    assert sorted(os.listdir(store.path)) == [".staging", source.id]


def test_a_job_is_renamed_and_removed_whole(store, cli, two_gpus):
    first, second = two_gpus("n1", "4"), two_gpus("n2", "4")
    assert second.id in cli("store", "remove", first.id, "--yes").error
    cli("store", "rename", "job:4", "night")
    assert [item.name for item in store.items()] == ["night", "night"]
    cli("store", "remove", "job:4", "--yes")
    assert ids(store) == set()


def test_pruning_by_age_spares_what_a_newer_item_needs(store, cli):
    needed, old = put(store, 100), put(store, 95)
    new = put(store, 1, sources=(needed.id,))
    listed = cli("store", "prune", "--older-than", "90d", "--json").json
    assert ([each["id"] for each in listed["items"]], listed["kept"]) == ([old.id], {needed.id: new.id})
    assert len(ids(store)) == 3
    assert "still needed" in cli("store", "prune", "--older-than", "90d", "--yes").out
    assert ids(store) == {needed.id, new.id}
    assert "Say what to prune" in cli("store", "prune", "--yes").error


def test_pruning_by_size_keeps_the_newest_that_fit(store, cli):
    items = [put(store, days, size=1_000_000) for days in range(5)]
    cli("store", "prune", "--max-size", "2.5MB", "--yes")
    assert ids(store) == {items[0].id, items[1].id}


@given(st.lists(st.sets(st.integers(0, 4), max_size=2), max_size=5), st.integers(0, 55_000))
def test_whatever_is_pruned_the_rest_fit_and_have_their_sources(tmp_path, links, max_bytes):
    store = Store(tempfile.mkdtemp(dir=tmp_path))
    made = []
    for place, earlier in enumerate(links):
        sources = tuple(made[each].id for each in earlier if each < place)
        made.append(put(store, 10 - place, size=10_000, sources=sources))
    prune(store, before_s=None, max_bytes=max_bytes, confirmed=True)
    assert len(ids(store)) * 10_000 <= max_bytes
    assert all(set(item.meta.sources) <= ids(store) for item in store.items())


def test_list_filters_by_time_name_and_user(store, cli):
    old, new = put(store, 10, name="Train-7b"), put(store, 1, name="eval[1]")

    def listed(*flags):
        return [item["id"] for item in cli("list", *flags, "--json").json["items"]]

    assert listed("--since", "7d") == listed("--name", "l[1]") == [new.id]
    assert listed("--until", "7d") == listed("--name", "train*") == [old.id]
    assert listed("--user", pwd.getpwuid(os.geteuid()).pw_name) == [new.id, old.id]
    assert listed("--user", "someone-else") == []
    assert "is not before" in cli("list", "--since", "1d", "--until", "7d").error


def test_a_filter_that_matches_nothing_says_what_the_store_has(store, cli):
    assert "comppow demo" in cli("list", "--kind", "sweeps").out
    kind = put(store, 10).kind
    put(store, 1)
    for flags in (("--user", "someone-else"), ("--kind", "sweeps")):
        out = cli("list", *flags).out
        assert ("No match among 2 items" in out, f"Kinds: {kind}." in out, "demo" in out) == (
            True,
            True,
            False,
        )


def test_latest_does_not_pass_over_a_damaged_item(store, cli):
    sound, cut = put(store), put(store)
    (cut.path / "meta.json").write_text("{")
    with pytest.raises(ComppowError, match=f"{cut.id} is damaged.*newest that opens is {sound.id}"):
        store.get("latest")
    os.utime(cut.path, (1, 1))
    assert store.get("latest").id == sound.id
    cli("store", "remove", cut.id, "--yes")
    assert store.damaged() == []


def test_files_from_macos_are_no_damage(two_gpus):
    item = two_gpus()
    before = item.tables, item.table("samples")
    for path in list(item.path.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X")
    assert item.tables == before[0]
    pd.testing.assert_frame_equal(item.table("samples"), before[1])


def test_a_missing_part_is_damage_and_not_a_gpu_fewer(two_gpus):
    item = two_gpus()
    (item.path / "samples.parquet/00001.parquet").unlink()
    with pytest.raises(ComppowError, match=r"00001.parquet is missing"):
        item.table("samples")


@contextmanager
def acting_as(name, umask=0o022):
    before = os.umask(umask)
    os.seteuid(pwd.getpwnam(name).pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.umask(before)


def test_users_share_a_store_and_keep_their_own_items(cli):
    needs.root()
    folder = Path(tempfile.mkdtemp())
    try:
        folder.chmod(0o1777)
        for command in (["list"], ["store", "usage"]):  # Imports what the users may not be able to read.
            cli(*command, "--store", folder)
        with acting_as("daemon", 0o077):
            private = put(Store(folder), 200)
        with acting_as("daemon"):
            public = put(Store(folder), 200)
        with acting_as("nobody"):
            own = put(Store(folder), 100)
            listed = cli("list", "--store", folder, "--json").json
            assert ([item["id"] for item in listed["items"]], listed["damaged"]) == ([own.id, public.id], [])
            assert listed["private"] == 1
            with pytest.raises(ComppowError, match="private to another user"):
                Store(folder).get(private.id)
            assert "another user" in cli("store", "remove", public.id, "--yes", "--store", folder).error
            assert cli("store", "prune", "--older-than", "1d", "--yes", "--store", folder, "--json").json[
                "removed"
            ]
        assert ids(Store(folder)) == {private.id, public.id}
    finally:
        shutil.rmtree(folder)
