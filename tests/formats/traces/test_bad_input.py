import gzip
import json
import random
import sqlite3
import tracemalloc
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.errors import ComppowError, InputError
from comppow.formats import traces
from comppow.formats.notes import Notes
from comppow.formats.traces import json_stream, tracks
from comppow.operations.importing.files import import_files
from tests.rigs import trace_files as files

TEXT = st.text('{}[],:"\\ aé', max_size=6)
VALUES = st.recursive(
    st.none() | st.integers(-9, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
SPLICES = [
    b"",
    b'"',
    b"{",
    b"]",
    b",",
    b"-",
    b"\n",
    b"\0",
    b"\xff",
    b"null",
    b"1e999",
    b"9" * 25,
    b"[]",
    b"\\",
]


@given(
    st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=8),
    VALUES,
    st.integers(2, 60),
    st.sampled_from([None, 1]),
)
def test_streaming_agrees_with_the_standard_parser_wherever_chunks_end(
    tmp_path, monkeypatch, rows, other, size, indent
):
    monkeypatch.setattr(json_stream, "BATCH_BYTES", size)
    path = tmp_path / "t"
    path.write_text(json.dumps({"skipped": other, "rows": rows, "kept": [other]}, indent=indent))
    found = {}
    with json_stream.open_json(notes := Notes(path)) as stream:
        for key in stream.members():
            if key == "rows":
                found[key] = [row for batch in stream.batches(dict) for row in batch]
            elif key == "kept":
                found[key] = stream.value(list)
            else:
                stream.skip()
    assert (found, notes.warnings) == ({"rows": rows, "kept": [other]}, ())


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        if data.startswith(b"SQLite"):
            data[chance.choice([at for at, byte in enumerate(data) if byte][16:])] = chance.randrange(256)
        else:
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 3, 13])] = chance.choice(SPLICES)
    return data[: chance.randrange(len(data))] if chance.random() < 0.1 else data


@pytest.mark.parametrize("write", files.WRITERS)
def test_a_damaged_trace_gives_a_sound_recording_or_a_message(write, tmp_path, store):
    clean, chance = write(tmp_path / "clean").read_bytes(), random.Random(write.__name__)
    for _ in range(25):
        (path := tmp_path / "damaged").write_bytes(mutated(clean, chance))
        try:
            outcome = import_files(store, [path]).document()["gpus"]
        except ComppowError as error:
            outcome = str(error)
        if isinstance(outcome, str):
            assert "damaged" in outcome
        else:
            assert all(sum(gpu["time_s"].values()) == pytest.approx(gpu["span_s"]) for gpu in outcome)


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b'{"traceEvents":[', b" "), (b'{"traceEvents":[{"name":"', b"a"), (b'{"traceEvents":[', b"[")],
)
def test_a_gzip_that_expands_without_end_is_refused(start, filler, tmp_path):
    (path := tmp_path / "t").write_bytes(gzip.compress(start) + gzip.compress(filler * 2**22) * 2000)
    with pytest.raises(InputError, match="limit"):
        traces.read(path)


def test_a_view_that_never_ends_is_refused(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "t")) as connection:
        connection.execute(
            "CREATE VIEW kernels AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
            "SELECT 'k' AS name, i AS start, i AS end FROM n"
        )
    with pytest.raises(InputError, match="limit"):
        traces.read(path)


@pytest.mark.parametrize("write", [files.kineto, files.rocprof_json, files.rocpd, files.nsight_sqlite])
def test_too_many_kernels_are_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(tracks, "MAX_KERNELS", 2)
    with pytest.raises(InputError, match="over 2 kernels"):
        traces.read(write(tmp_path / "t"))


def test_two_traces_pasted_together_are_not_read_as_the_first(tmp_path):
    path = files.kineto(tmp_path / "t")
    path.write_text(path.read_text() * 2)
    with pytest.raises(InputError, match="file of its own"):
        traces.read(path)


def test_memory_does_not_grow_with_the_events_that_are_not_kernels(tmp_path):
    other, kernel = (json.dumps(files.event(cat, "n" * 900, 5, 1)) for cat in ("python_function", "kernel"))
    (path := tmp_path / "t").write_text(f'{{"traceEvents":[{",".join([other] * 40_000)},{kernel}]}}')
    tracemalloc.start()
    try:
        assert len(traces.read(path).tracks[0].kernels) == 1
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()
