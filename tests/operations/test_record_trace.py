"""`record --trace` on unchanged PyTorch jobs, with the CPU build."""

import ctypes
import gzip
import json
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from comppow.collect.injected.comppow_trace import pci_address
from comppow.collect.job.environment import marks_environment, trace_environment
from comppow.collect.job.launch import run_job
from comppow.collect.job.tracing import add_kernels
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.store.spool.layout import TRACES
from tests import needs

TRAINING = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(96, 48, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(30):
    optimizer.zero_grad()
    model(torch.ones(32, 96)).square().mean().backward()
    optimizer.step()
dist.destroy_process_group()
"""
PROFILING_ITSELF = """
import sitecustomize, torch
assert sitecustomize.OWN
matrix = torch.ones(16, 24)
for _ in range(5):
    matrix @ matrix.t()
with torch.autograd.profiler.profile(use_kineto=True) as own:
    matrix.t() @ matrix
assert [event.name for event in own.function_events].count("aten::mm") == 1
"""


@pytest.fixture
def trace(cli, tmp_path, monkeypatch):
    needs.module("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def run(program, *launcher, options=("--trace",)):
        (tmp_path / "job.py").write_text(program)
        job = [sys.executable, *launcher, tmp_path / "job.py"]
        return cli("record", "--device", "sim", *options, "--json", "--", *job).json

    return run


def test_two_ranks_of_torchrun_give_whole_steps_with_shapes_and_the_overhead(trace, store):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    document = trace(TRAINING, *launcher)

    assert [gpu["gpu"] for gpu in document["gpus"]] == ["0", "cpu0", "cpu1"]
    cost = document["trace"]
    assert (cost["processes"], cost["paused_s"] > 0, cost["overhead_pct"] > -100) == (2, True, True)
    kernels, sampled = store.get("latest").table("kernels"), document["tracks"][0]
    assert sampled["start_ns"] < kernels["start_ns"].min() < kernels["end_ns"].max() < sampled["end_ns"]
    counts = kernels.groupby(["gpu", "workload"], observed=True).size()
    for rank in ("cpu0", "cpu1"):
        assert 1 <= counts[rank, "gemm:32x48x96:fp32"] == counts[rank, "all-reduce:18432B"] <= 10


def test_a_job_keeps_its_own_profiler_and_sitecustomize(trace, store, tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("OWN = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    document = trace(PROFILING_ITSELF)

    assert store.get("latest").table("kernels")["workload"].dropna().tolist() == ["gemm:16x16x24:fp32"] * 5
    assert document["trace"]["overhead_pct"] is None


def test_a_job_that_ends_before_its_window_is_told_so(trace):
    document = trace("import torch; torch.ones(4, 4) @ torch.ones(4, 4)", options=("--trace-after", "1h"))
    assert document["trace"] is None
    assert any("No kernels were traced" in warning for warning in document["warnings"])


def test_a_gpus_kernels_go_to_the_track_with_its_pci_address(tmp_path):
    base_ns = 1_800_000_000 * 10**9
    kernel = {"ph": "X", "cat": "kernel", "name": "Cijk_A", "pid": 2, "tid": 0, "ts": 5, "dur": 7}
    events = [kernel | {"args": {"device": 2, "stream": 0}}]
    (tmp_path / "a.trace").write_bytes(
        gzip.compress(json.dumps({"baseTimeNanoseconds": base_ns, "traceEvents": events}).encode())
    )
    report = {"host": "a", "rank": 0, "on_gpu": True, "current": 0, "pci": ["0000:c6:00", "0000:05:00"]}
    report |= {"window": {"start_ns": base_ns, "end_ns": base_ns + 10**6, "steps": 1}, "paused_s": 0.1}
    report |= {"traced_steps_s": [1.1], "untraced_steps_s": [1.0, 1.0, 9.0], "failure": None}
    (tmp_path / "a.json").write_text(json.dumps(report))
    gpus = [Gpu(id="0", host="a", pci="0000:05:00.0"), Gpu(id="1", host="a", pci="0000:C6:00.0")]

    recording, cost = add_kernels(Recording(tracks=[Track(gpu=gpu) for gpu in gpus]), tmp_path, gpus)
    assert recording.tracks[0].kernels is None
    assert recording.tracks[1].kernels["start_ns"].tolist() == [base_ns + 5000]
    assert cost.overhead_pct == pytest.approx(10)


@pytest.mark.parametrize(
    ("hip", "function"), [("6.2", "hipDeviceGetPCIBusId"), (None, "cuDeviceGetPCIBusId")]
)
def test_an_older_pytorchs_gpus_are_named_by_its_runtime(monkeypatch, hip, function):
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_int)
    def answer(text, size, index):
        ctypes.memmove(text, b"0000:C6:00.0", 12)
        return 0 if index == 1 else 101

    monkeypatch.setattr(ctypes, "CDLL", lambda path: SimpleNamespace(**{function: answer}))
    torch = SimpleNamespace(cuda=SimpleNamespace(get_device_properties=str), version=SimpleNamespace(hip=hip))
    assert [pci_address(torch, index) for index in (0, 1)] == [None, "0000:c6:00"]


STEPPING = """
import multiprocessing, torch
def train(*devices, graph=False):
    for _ in range(30):
        for device in devices:
            torch.gemm(device)
        if graph:
            torch.cuda.CUDAGraph().replay()
        torch.step(train)
"""


@pytest.fixture
def trace_gpus(tmp_path, monkeypatch):
    """Traces a program on a stand-in for a GPU build. Gives the GPUs with kernels, the cost and the warnings."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "rigs" / "gpu_torch"))
    monkeypatch.delenv("TEARDOWN_CUPTI", raising=False)
    gpus = [Gpu(id=str(index), host=socket.gethostname(), pci=f"0000:0{index}:00.0") for index in range(4)]

    def run(program, **version):
        env = marks_environment(tmp_path) | trace_environment(tmp_path, None)
        env["STAND_IN_TORCH"] = json.dumps(version)
        assert run_job([sys.executable, "-c", STEPPING + program], env=env) == 0
        empty = Recording(tracks=[Track(gpu=gpu) for gpu in gpus])
        recording, cost = add_kernels(empty, tmp_path / TRACES, gpus)
        busy = [track.gpu.id for track in recording.tracks if track.kernels is not None]
        return busy, cost, " ".join(recording.warnings)

    return run


@pytest.mark.parametrize("version", [{"hip": "6.4.1"}, {"cuda": "12.8"}])
@pytest.mark.parametrize("devices", ["3", "1,2"])
def test_kernels_go_to_the_gpus_that_hold_the_model_whatever_the_current_device(trace_gpus, devices, version):
    busy, _, warnings = trace_gpus(f"train({devices})", **version)
    assert (busy, warnings) == (devices.split(","), "")


def test_forked_workers_are_traced_even_if_they_end_within_the_window(trace_gpus):
    program = """
def serve(device):
    for _ in range(5000):
        torch.gemm(device)
        if len(torch._state.events or ()) > 3:
            return
workers = [multiprocessing.get_context("fork").Process(target=serve, args=(device,)) for device in (1, 3)]
for act in ("start", "join"):
    for worker in workers:
        getattr(worker, act)()
"""
    assert trace_gpus(program, hip="6.4.1")[0] == ["1", "3"]


def test_cupti_is_detached_where_that_is_safe(trace_gpus):
    _, cost, _ = trace_gpus("train(0); assert not torch.stays_attached()", cuda="12.10")
    assert cost.overhead_pct is not None


def test_where_cupti_stays_attached_that_is_said_and_no_overhead_is_claimed(trace_gpus):
    _, cost, warnings = trace_gpus("train(0); assert torch.stays_attached()", cuda="12.4")
    assert cost.overhead_pct is None
    assert "stays attached" in warnings


def test_tracing_ends_before_a_graph_replay_that_would_hang(trace_gpus):
    busy, _, warnings = trace_gpus("train(2); train(2, graph=True)", hip="7.2.26015-fc0010cf6a")
    assert (busy, warnings) == (["2"], "")


def test_a_job_that_would_hang_from_its_first_step_runs_untraced(trace_gpus):
    _, _, warnings = trace_gpus("train(2, graph=True)", hip="7.2.26015-fc0010cf6a")
    assert "ROCm 7.2.0" in warnings


def test_kernels_that_a_graph_lost_are_reported(trace_gpus):
    _, _, warnings = trace_gpus("train(2, graph=True)", hip="7.1.0")
    assert "graph launches whose kernels are missing" in warnings
