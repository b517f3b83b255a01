"""`record --trace` on unchanged PyTorch jobs, with the CPU build."""

import ctypes
import gzip
import json
import socket
import sys
from types import SimpleNamespace

import pytest

from comppow.collect.injected.comppow_trace import pci_address
from comppow.collect.job.tracing import add_kernels
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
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
    assert cost["overhead_pct"] == pytest.approx(10)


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
