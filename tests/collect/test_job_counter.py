"""The step counter: which source it takes, and real PyTorch jobs with no flag."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from comppow.collect.injected import comppow_steps
from comppow.collect.job.counter import StepCounter
from comppow.collect.job.environment import marks_environment
from comppow.collect.job.launch import start_job
from comppow.core.gpu import Gpu
from comppow.core.recording import Track
from comppow.core.results.steps import StepDefinition
from comppow.devices.factory import HostClock
from comppow.store.spool.layout import MARKS
from comppow.store.spool.marks import Mark, MarkReader
from tests import needs
from tests.rigs import training_job

ADAM = "optimizer step: Adam, 10 parameters"


class Scripted:
    """A job in virtual time."""

    def __init__(self, capture=None, **options):
        self.time_ns, self.marks = 10**18, []
        self.counter = StepCounter(self, capture, self.new_marks, **options)

    def now_ns(self):
        return self.time_ns

    def new_marks(self):
        marks, self.marks = self.marks, []
        return marks

    def run(self, count, *, marks=(), line=None):
        for step in range(1, count + 1):
            self.time_ns += 5 * 10**8
            self.marks += [Mark(name, self.time_ns, None, 0, None) for name in marks]
            if line:
                self.counter.on_line(line.format(step))
            steps = self.counter.poll()
        return steps


@pytest.mark.parametrize(
    ("marks", "metrics", "source", "name"),
    [
        (["step", ADAM], [r"steps=iter (\d+)"], "output", None),
        (["step", ADAM], [], "marks", "step"),
        (["forward", ADAM], [], "optimizer", ADAM),
        (["forward"], [], "marks", "forward"),
        ([], [], "output", "iter N"),
    ],
)
def test_the_best_source_counts(marks, metrics, source, name):
    job = Scripted(metrics=metrics)
    assert job.run(10, marks=marks, line="iter {}").step_s == pytest.approx(0.5)
    assert (job.counter.definition.source, job.counter.definition.name) == (source, name)


def test_printed_tokens_join_the_optimizers_steps():
    steps = Scripted(metrics=[r"tokens=(\d+) tok"]).run(10, marks=[ADAM], line="4096 tok")
    assert (steps.step_s, steps.token_s) == pytest.approx((0.5, 0.5 / 4096))


def test_an_optimizer_that_goes_silent_gives_way_unless_it_was_kept():
    free, kept = Scripted(), Scripted()
    for job in (free, kept):
        job.run(4, marks=[ADAM])
    kept.counter.keep()
    assert [len(job.run(130, line="step {}")) for job in (free, kept)] == [129, 3]


def test_another_run_is_counted_in_the_same_way_and_another_model_is_told_apart():
    printed = StepDefinition(source="output", name="iter N")
    job = Scripted(like=printed)
    job.run(5, marks=[ADAM], line="step {}")
    assert not printed.same_as(job.counter.definition)
    job.run(5, marks=[ADAM], line="iter {}")
    assert printed.same_as(job.counter.definition)

    stepped = StepDefinition(source="optimizer", name=ADAM)
    for name, same in [(ADAM, True), (ADAM.replace("10", "20"), False)]:
        job = Scripted(like=stepped)
        assert len(job.run(5, marks=["step", name])) == 4
        assert stepped.same_as(job.counter.definition) == same


def test_a_silent_jobs_steps_come_from_its_power():
    def tracks(since_ns):
        time_ns = np.arange(max(since_ns, 10**18), job.time_ns, 10**7)
        watts = np.where(time_ns % (4 * 10**8) < 3 * 10**8, 700.0, 200.0)
        return [Track(gpu=Gpu(id="0"), samples=pd.DataFrame({"time_ns": time_ns, "total_w": watts}))]

    job = Scripted(SimpleNamespace(tracks=tracks))
    assert job.run(30).step_s == pytest.approx(0.4, rel=0.005)
    assert job.counter.definition.source == "power"


@pytest.fixture
def count(tmp_path):
    """Runs a command, and gives a counter that had its marks and one that had only its output."""
    needs.module("torch")

    def run(command):
        (tmp_path / MARKS).touch()
        counters = [StepCounter(HostClock(), None, new) for new in (MarkReader(tmp_path / MARKS).poll, tuple)]

        def on_line(line):
            for counter in counters:
                counter.on_line(line)

        with start_job(command, env=marks_environment(tmp_path), on_line=on_line) as job:
            assert job.wait() == 0
        return counters

    return run


@pytest.mark.parametrize(("framework", "module"), [("trainer", "transformers"), ("lightning", "lightning")])
def test_a_real_trainers_steps_need_no_flag(count, tmp_path, framework, module):
    needs.module(module)
    command = training_job.command(
        framework, folder=tmp_path, steps=30, step=[0.03], eval_every=20, epoch_steps=12, checkpoint_s=3
    )
    counter, _ = count(command)
    steps, truth_ns = counter.poll(), np.loadtxt(tmp_path / "steps", np.int64)

    assert counter.definition.name.startswith("optimizer step: AdamW, ")
    assert steps.done[-1] == 29
    after = np.searchsorted(truth_ns, steps.time_ns)
    assert after.tolist() == steps.done.tolist()  # Each stamp lies just before the job's own for that step.
    assert not steps.steady[steps.duration_s > 3].any()


AWKWARD = """
import os, torch
def train(optimizers, steps):
    for _ in range(steps):
        for optimizer in optimizers:
            optimizer.step()
def weights(size):
    weight = torch.nn.Parameter(torch.ones(size))
    weight.grad = torch.ones(size)
    return [weight]
class Clipped(torch.optim.SGD):
    def step(self):
        super().step()

train([torch.optim.SGD(weights(3))], 2)
own = [Clipped(weights(5)), torch.optim.SGD(weights(7))]
train(own, 6)
if not os.fork():
    train(own, 4)
    os._exit(0)
os.wait()
torch.compile(lambda: own[1].step(), backend="eager")()
assert own[1].param_groups[0]["params"][0][0] < 1 - 6.5e-3
"""


def test_one_optimizer_of_one_process_is_followed_and_a_compiled_step_still_runs(count, tmp_path):
    count([sys.executable, "-c", AWKWARD])
    names = [line.split("\t")[-1] for line in (tmp_path / MARKS).read_text().splitlines()]
    assert names == ["optimizer step: SGD, 3 parameters"] * 2 + ["optimizer step: Clipped, 5 parameters"] * 6


def test_steps_are_stamped_when_the_gpu_ends_them_though_the_host_runs_ahead(tmp_path, monkeypatch):
    host = SimpleNamespace(now_ns=10**18, queue_ends_ns=10**18)

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self, stream):
            assert stream == "stream of cuda:3"
            self.time_ns = host.queue_ends_ns

        def query(self):
            return self.time_ns <= host.now_ns

        def elapsed_time(self, later):
            return (later.time_ns - self.time_ns) / 1e6

    class Adam:
        param_groups = ({"params": [SimpleNamespace(numel=lambda: 10, is_cuda=True, device="cuda:3")]},)

    cuda = SimpleNamespace(
        Event=Event, is_current_stream_capturing=bool, current_stream="stream of {}".format
    )
    (tmp_path / MARKS).touch()
    monkeypatch.setenv("COMPPOW_MARKS", str(tmp_path / MARKS))
    monkeypatch.setattr(comppow_steps, "time_ns", lambda: host.now_ns)
    marker, optimizer = comppow_steps.StepMarker(SimpleNamespace(cuda=cuda), "here"), Adam()
    for step in range(1, 102):
        host.now_ns += 10**7
        host.queue_ends_ns += 5 * 10**8
        marker.before_step(optimizer)
        marker.after_step(optimizer)
        if step % 50 == 0:  # It logs its loss, and so waits.
            host.now_ns = host.queue_ends_ns
    marker.reset()

    ended = [mark for mark in MarkReader(tmp_path / MARKS).poll() if mark.end_ns]
    assert [(mark.name, mark.end_ns - mark.start_ns) for mark in ended] == [(ADAM, 5 * 10**8)] * 99
