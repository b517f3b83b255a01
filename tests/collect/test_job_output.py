import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.collect.job.output import JobOutput
from comppow.collect.job.steps import MarkedSteps
from comppow.collect.sweep.job.plan import parse_environments
from comppow.collect.sweep.job.serving import LoadReport
from comppow.core.errors import InputError
from comppow.formats.job_output import parse_metrics
from comppow.store.spool.marks import Mark


def output_of(lines, *metrics):
    output = JobOutput(parse_metrics(metrics))
    for index, line in enumerate(lines, 1):
        output.add_line(line, index)
    return output


def done(output, unit="steps"):
    return output.counts()[unit][1].tolist() if unit in output.counts() else []


@pytest.mark.parametrize(
    "form",
    [
        "step {}",
        "iter {}: loss 2.1",
        " iteration     {}/  500 |",
        "{{'global_step': {}}}",
        "\x1b[31mStep: \x1b[0m {}",
    ],
)
def test_the_usual_progress_lines_need_no_metric(form):
    assert done(output_of(form.format(step) for step in (10, 20, 30))) == [10, 20, 30]


@pytest.mark.parametrize("line", ["time per step: 125.5 ms", "max_step=100", "sidestep 4", "step time 12"])
def test_other_numbers_are_not_taken_for_steps(line):
    assert done(output_of([line])) == []


def test_ranks_repeat_steps_and_epochs_restart_them():
    numbers = [1, 1, 2, 1, 2, 3, 4, 5, 6, 5, 1, 1, 2]
    assert done(output_of(f"step {each}" for each in numbers)) == [1, 2, 3, 4, 5, 6, 7, 8]


def test_declared_metrics_count_matches_and_read_grouped_digits():
    lines = ["done, 1,024 tok, 5.5 ms", "done, 1,024 tok, 9e1 ms", "nan ms"]
    output = output_of(lines, "step=done", r"tokens=([\d,]+) tok", r"ms=(\S+) ms")
    assert (done(output), done(output, "tokens"), output.highest(0)) == ([1, 2], [1024, 2048], {"ms": 90})


@given(st.lists(st.text() | st.from_regex(r"step \d{1,400} \S{0,8}", fullmatch=True)))
def test_any_output_gives_steps_that_never_fall(lines):
    steps = done(output_of(lines, r"x=(\S+)"))
    assert steps == sorted(steps)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["steps"], "NAME=REGEX"),
        (["a=("], "not a regular"),
        (["a=b"], "captures no"),
        (["step=a", "iter=b"], "Two"),
    ],
)
def test_a_bad_metric_is_named(texts, message):
    with pytest.raises(InputError, match=message):
        parse_metrics(texts)


def test_vllms_printed_summary_is_read():
    lines = [
        "Successful requests:      200   ",
        "Total generated tokens:   4100",
        "P99 TTFT (ms):    412.25 ",
    ]
    assert LoadReport(["load"]).figures(output_of(lines)) == {
        "steps": 200,
        "tokens": 4100,
        "p99_ttft_ms": 412.25,
    }


def test_an_offline_benchmarks_time_follows_from_its_tokens_and_their_rate():
    lines = [
        "Throughput: 20.00 requests/s, 23040.00 total tokens/s, 2560.00 output tokens/s",
        "Total num prompt tokens:  1024000",
        "Total num output tokens:  128000",
    ]
    figures = LoadReport(["load"]).figures(output_of(lines))
    assert (figures["tokens"], figures["duration"]) == (128000, 50)


def test_an_embedding_result_is_read_and_not_its_copy_for_a_dashboard(tmp_path):
    report = LoadReport(["vllm", "bench", "serve", "--result_dir", str(tmp_path)])
    result = {"duration": 9.5, "completed": 40, "total_input_tokens": 900, "p99_e2el_ms": 31.0}
    (tmp_path / "a-8qps.pytorch.json").write_text(json.dumps([{"extra_info": result}]))
    assert report.figures(output_of([])) == {}
    (tmp_path / "a-8qps.json").write_text(json.dumps(result))
    assert report.figures(output_of([])) == {"duration": 9.5, "steps": 40, "p99_e2el_ms": 31.0}


def test_only_a_result_that_this_run_saved_is_read(tmp_path):
    def result(tokens):
        return json.dumps({"request_rate": "inf", "total_output_tokens": tokens, "p99_itl_ms": 7.5}) + "\n"

    path = tmp_path / "vllm-infqps-model-20250101.json"
    path.write_text(result(1))
    report = LoadReport(["sh", "-c", f"vllm bench serve --append-result --result-dir={tmp_path}"])
    assert report.figures(output_of([])) == {}
    path.write_text(result(1) + result(2))
    assert report.figures(output_of([])) == {"tokens": 2, "p99_itl_ms": 7.5}


def test_environments_are_combined_without_the_one_in_force(monkeypatch):
    monkeypatch.setenv("A", "1")
    monkeypatch.setenv("B", "x,y")
    assert parse_environments([r"B=x\,y", "A=1, 2"]) == [(("A", "2"), ("B", "x,y"))]


def test_a_loop_in_loading_gives_way_to_one_ranks_steps():
    marked = MarkedSteps()
    marked.add([Mark("shard", start_ns, None, 0, None) for start_ns in range(5)])
    for start_ns in range(10, 14):
        marked.add([Mark("step", start_ns, None, rank, 8) for rank in (0, 1)])
    assert (done(marked), done(marked, "tokens")) == ([0, 1, 2, 3], [0, 8, 16, 24])
