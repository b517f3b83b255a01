import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.collect import injected
from comppow.collect.injected.comppow_marks import Marker
from comppow.store.spool.marks import Mark, MarkReader, marks_table
from tests.rigs.pythons import python_310


@pytest.fixture
def path(tmp_path):
    (tmp_path / "marks").touch()
    return tmp_path / "marks"


def rows(path, end_ns=99, since_ns=None):
    table = marks_table(path, end_ns, since_ns)
    return [] if table is None else table[["name", "start_ns", "end_ns"]].to_numpy().tolist()


def test_an_open_mark_lasts_until_its_ranks_next_of_that_name(path):
    path.write_text("10\t\t0\t\tstep\n12\t\t1\t\tstep\n13\t\t0\t\tload\n13\t15\t0\t\tload\n20\t\t0\t\tstep\n")
    assert rows(path) == [["step", 10, 20], ["step", 12, 99], ["load", 13, 15], ["step", 20, 99]]


def test_a_reader_sees_a_region_open_then_close_and_waits_for_whole_lines(path):
    reader = MarkReader(path)
    with path.open("ab", buffering=0) as file:
        file.write(b"10\t\t\t64\tstep\n20\t\t\t\tst")
        assert reader.poll() == [Mark("step", 10, None, None, 64)]
        file.write(b"ep\n20\t25\t\t\tstep\n30\t\t\t\tstep\n")
    assert [mark[1:3] for mark in reader.poll()] == [(10, 20), (20, None), (20, 25), (30, None)]
    assert reader.poll() == []


@given(st.text(st.characters(exclude_characters="\r\n", codec="utf-8"), max_size=40), st.integers(0, 10**12))
def test_any_name_and_amount_come_back(path, name, work):
    path.write_bytes(b"")
    marker = Marker(str(path))
    with marker.mark(name, work=work):
        pass
    marker.close()
    (mark,) = marks_table(path, 0).itertuples()
    assert (mark.name, mark.work) == (name, work)
    assert mark.start_ns <= mark.end_ns


@given(st.lists(st.binary(max_size=30) | st.from_regex(rb"\A[0-9]{0,22}\t[0-9]{0,22}\t[0-9]*\t[0-9e.]*\t\Z")))
def test_noise_never_hides_a_good_line(path, lines):
    path.write_bytes(b"\n".join([*lines, b"7\t9\t\t\tgood\n"]))
    assert ["good", 7, 9] in rows(path)


def test_a_tail_has_the_same_marks_as_the_whole(path):
    path.write_text("".join(f"{n}0\t\t0\t\tstep\n{n}0\t{n}8\t0\t\tstep\n" for n in range(1, 20_000)))
    assert rows(path, since_ns=150_005) == rows(path)[14_999:]


def test_a_job_without_comppow_marks_on_python_310(path):
    program = "from comppow_marks import mark\nwith mark('a\\nb', work=2.5): pass"
    env = {"PYTHONPATH": injected.__path__[0], "RANK": "3"}
    for target in (str(path), "/dev/full", str(path.with_name("absent")), ""):
        subprocess.run([python_310(), "-SBc", program], env=env | {"COMPPOW_MARKS": target}, check=True)
    assert marks_table(path, 0)[["name", "rank", "work"]].to_numpy().tolist() == [["a b", 3, 2.5]]
