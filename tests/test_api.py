"""The Python functions, and how their items show in a notebook."""

import json
import tempfile
from pathlib import Path

import pytest
from IPython.core.formatters import DisplayFormatter

import comppow

TOUR = Path(__file__).parents[1] / "examples/tour.ipynb"
SWEEP = (
    "workload,clock_mhz,time_s,energy_j\n<b>w</b>,1400,1,100\n<b>w</b>,1200,1.01,90\n<b>w</b>,1000,1.04,80\n"
)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sweep.csv").write_text(SWEEP)
    return comppow.import_files(tmp_path / "sweep.csv", store=tmp_path / "elsewhere")


def test_the_example_notebook_runs_and_every_result_displays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    names, shown = {}, []
    for cell in json.loads(TOUR.read_text())["cells"]:
        if cell["cell_type"] == "code":
            *body, last = cell["source"]
            if " = " in last:
                exec("".join(cell["source"]), names)
            else:
                exec("".join(body), names)
                shown.append(eval(last, names))
    pair, power, advice, frontier, findings, profile, _ = shown
    assert {"XCD", "IOD", "HBM", "Clock"} <= {trace.name for trace in power.data}
    assert "The pick" in {trace.name for trace in frontier.data}
    assert "IOD" in pair._repr_html_()
    assert "Run with clock cap" in advice._repr_html_()
    assert findings.figure().layout.xaxis.title.text == "Time from the start (s)"
    assert profile.document()["kernels"][0]["power_w"]["total"] == pytest.approx(400, rel=0.02)


def test_a_result_is_stored_beside_its_item_and_takes_fractions(table, store):
    picks = [comppow.recommend(table, max_slowdown=budget) for budget in (0.02, 0.05)]
    assert [each.document()["recommendations"][0]["setting"]["clock_mhz"] for each in picks] == [1200, 1000]
    assert ({each.path.parent for each in picks}, store.items()) == ({table.path.parent}, [])


def test_mistakes_are_named(table, tmp_path):
    with pytest.raises(comppow.ComppowError, match=r"for 5%, give 0\.05"):
        comppow.recommend(table, max_slowdown=5)
    with pytest.raises(comppow.ComppowError, match="import_files"):
        comppow.recommend(tmp_path / "sweep.csv")
    with pytest.raises(comppow.ComppowError, match="takes paths"):
        comppow.import_files(table.table("points"))


def test_advice_on_a_file_is_for_the_file_as_it_is_now(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for best_mhz in (1200, 1100):
        Path("t.csv").write_text(f"workload,clock_mhz,time_s,energy_j\nw,1400,1,100\nw,{best_mhz},1.01,80\n")
        for given in ("t.csv", Path("t.csv")):
            (found,) = comppow.advise(given).document()["recommendations"]
            assert found["setting"]["clock_mhz"] == best_mhz


def test_an_item_displays_as_its_summary_and_its_text_stays_text(table):
    forms, _ = DisplayFormatter().format(comppow.advise(table))
    assert "1200 MHz" in forms["text/plain"]
    assert ("&lt;b&gt;w" in forms["text/html"], "<b>" in forms["text/html"]) == (True, False)


def test_a_finished_recording_displays_as_its_summary():
    with comppow.record("block", device="sim") as run:
        assert "not yet stored" in DisplayFormatter().format(run)[0]["text/plain"]
    assert run.id in DisplayFormatter().format(run)[0]["text/html"]
