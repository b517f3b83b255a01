import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.collect.job.marked_steps import MarkedSteps
from comppow.collect.job.output import JobOutput
from comppow.collect.sweep.job.plan import parse_environments
from comppow.collect.sweep.job.serving import LoadReport
from comppow.core.errors import InputError
from comppow.formats.job_output import parse_metrics, read_place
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


FRAMEWORKS = {
    "Megatron": (
        " [10:00:00] iteration {0:8d}/{1:8d} | consumed samples: {2:12d} | elapsed time per iteration (ms): 512.3 |",
        "Evaluating iter {0}/10",
        " validation loss at iteration {1} | lm loss value: 2.5 |\n  successfully saved checkpoint from iteration {1}",
    ),
    "torchtitan": (
        "[rank0]:[titan] 10:00:00 - root - INFO - \x1b[31mstep: {0:2}  \x1b[32mloss:  2.50000  tps: 6,012",
        "[rank0]:[titan] 10:00:00 - root - INFO - \x1b[33mvalidate step: {0:2}  \x1b[32mloss:  2.5000",
        "",
    ),
    "DeepSpeed": (
        "[10:00:00] [INFO] [logging.py:96:log_dist] [Rank 0] step={0}, skipped=0, lr=[1e-05], mom=[(0.9, 0.99)]",
        "",
        "[10:00:00] [INFO] [logging.py:96:log_dist] [Rank 0] [Torch] Checkpoint global_step{1} is ready",
    ),
    "DeepSpeed's timer": (
        "[10:00:00] [INFO] [timer.py:260:stop] epoch=0/micro_step={2}/global_step={0}, CurrSamplesPerSec=9",
        "",
        "",
    ),
    "NeMo": (
        "Training epoch 0, iteration {0}/{1} | lr: 1e-05 | global_step: {0} | reduced_train_loss: 2.5",
        "Validation: iteration {0}/10",
        "",
    ),
    "torchtune": ("1|{0}|Loss: 2.{2}:  10%|█         | {0}/{1} [00:01<00:19,  1.00s/it]", "", ""),
    "Trainer": (
        " 10%|█         | {0}/{1} [00:01<00:19,  1.00s/it]",
        " 10%|█         | {0}/10 [00:00<00:00, 50.00it/s]\x1b[A",
        "Writing model shards: 100%|██████████| 1/1 [00:00<00:00, 50.00it/s]",
    ),
    "torchvision": (
        "Epoch: [0]  [{0:4}/{1}]  eta: 0:01:00  loss: 2.5",
        "Test:  [{0:3}/10]  eta: 0:00:10",
        "",
    ),
    "a script named like a test": ("INFO test.py:12] step {0} loss 2.5", "step {0} val_loss 2.5", ""),
}
"""A line of training, one of evaluation, and what follows that, as each project's source prints them."""


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_only_a_frameworks_training_lines_count(framework, every, ranks):
    training, evaluation, closing = FRAMEWORKS[framework]
    lines = [f"Loading checkpoint shards:  50%|█████     | {shard}/400 [00:01<00:01]" for shard in range(400)]
    for step in range(every, 101, every):
        lines += [training.format(step, 100, 8 * step)] * ranks + [""] * 10 * every
        if step % 50 == 0:
            lines += [evaluation.format(batch) for batch in range(1, 11)] + closing.format(0, step).split(
                "\n"
            )
    assert done(output_of(lines)) == list(range(every, 101, every))


@pytest.mark.parametrize(
    "form",
    [
        "Epoch {0}:  50%|█████     | {1}/3 [00:01<00:01,  1.00it/s, loss=2.5]",
        "Epoch {0}/9 \x1b[38;2;98;6;224m━━━━╸\x1b[0m\x1b[38;5;237m━━━━━\x1b[0m {1}/3 0:00:03 • 0:00:01 4.00it/s",
        "Epoch {0}: |          | {1}/? [00:01<00:00,  1.00it/s]",
        "epoch {0} step {1} loss 2.5",
        "Epoch {0}, batch {1}/3",
        "{1}/3 ━━━━━━━━━━━━━━━━━━━━ 1s 250ms/step - loss: 2.5",
    ],
)
def test_short_epochs_add_up(form):
    lines = [form.format(epoch, step) for epoch in range(3) for step in (1, 2, 2, 3)]
    assert done(output_of(lines)) == list(range(1, 10))


def test_a_rank_that_is_late_across_the_end_of_an_epoch_adds_nothing():
    numbers = [*range(1, 21), 1, 20, 2, 1, 3]
    assert done(output_of(f"step {each}" for each in numbers)) == list(range(1, 24))


@given(st.text(alphabet="0123456789/|%[]:, ━epochstitbar\x1b", max_size=80))
def test_any_line_gives_a_count_or_none(line):
    place = read_place(line)
    assert place is None or str(int(place.number)) in re.sub(r",|\x1b\[\d*[a-z]", "", line)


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
