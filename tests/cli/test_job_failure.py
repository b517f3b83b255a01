"""Every command that runs a job says first that it failed."""

import re

import pytest

from tests.rigs.cappable_node import CappableNode, recommendation, stored_advice

FAILING = ("--", "sh", "-c", "sleep 0.3; exit 3")


def first_line(result):
    return result.out.strip().splitlines()[0]


@pytest.mark.parametrize(
    "words", ["record", "tune", "tune --power-ceiling 600W", "advise", "advise --keep-running"]
)
def test_a_failed_job_is_the_first_thing_said(cli, words):
    result = cli(*words.split(), "--device", "sim", *FAILING)
    assert re.fullmatch(
        r"The job exited with status 3( after .+s)?\. See its output above\.", first_line(result)
    )
    assert (result.status, "needs no sensor" in result.out) == (3, False)


def test_apply_names_the_cap_that_the_job_failed_under(cli, store, tmp_path, monkeypatch):
    CappableNode(tmp_path, 1).install(monkeypatch)
    item = stored_advice(store, recommendation(power_cap_w=500))
    result = cli("apply", item, *FAILING)
    assert first_line(result).startswith("The job exited with status 3 after ")
    assert "It ran under power cap 500 W" in result.out
    as_json = cli("apply", item, "--json", *FAILING)
    assert ("exited with status 3" in as_json.err, "exited" in as_json.out) == (True, False)


def test_a_recording_that_ended_before_its_job_does_not_time_the_failure(cli):
    result = cli("record", "--device", "sim", "--duration", "0.1s", *FAILING)
    assert first_line(result) == "The job exited with status 3. See its output above."


def test_nothing_is_said_of_a_job_that_succeeded(cli):
    assert "exited" not in cli("record", "--device", "sim", "--", "true").out


@pytest.mark.parametrize(("job", "failed"), [(FAILING, True), (("--", "sleep", "0.3"), False)])
def test_a_stored_recording_still_says_that_its_job_failed(cli, tmp_path, job, failed):
    assert cli("record", "--device", "sim", *job).out.count("exited") == failed
    assert cli("report", "latest", "--output", tmp_path / "report.html").status == 0
    for text in (cli("show").out, (tmp_path / "report.html").read_text()):
        assert ("The job exited with status" in text) is failed
        assert "output above" not in text


def test_a_job_that_fails_before_it_is_steady_is_said_to_once_with_no_source_of_steps(cli):
    script = "echo step 1; sleep 0.3; echo step 2; sleep 0.3; echo step 3; sleep 0.3; exit 3"
    for text in (cli("tune", "--device", "sim", "--", "sh", "-c", script).out, cli("show").out):
        assert (text.count("exited with status 3"), "None" in text) == (1, False)
