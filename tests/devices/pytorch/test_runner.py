"""The runner's real processes: on PyTorch's CPU build with gloo, and on a GPU where there is one."""

import json
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import comppow
from comppow.core.errors import DeviceError, InputError
from comppow.core.workload import COLLECTIVES, parse_workload
from comppow.devices.factory import open_node
from comppow.devices.interfaces import Burst
from comppow.devices.pytorch.runner import TorchRunner, compute_cus, other_python
from comppow.operations import profiles
from tests import needs
from tests.rigs.amd_tree import make_tree
from tests.rigs.pythons import python_310

OWN_WORKLOADS = """
import json, os, time
import torch, torch.distributed as dist

def nap():
    time.sleep(0.05)

def witness():
    total = torch.ones(1)
    if dist.is_initialized():
        dist.all_reduce(total)
    seen = {"pid": os.getpid(), "ranks": total.item(), **os.environ}
    with open(f"rank{os.environ['RANK']}.json", "w") as file:
        json.dump(seen, file)
    print("set up")
    return lambda: time.sleep(0.001)

def broken():
    if os.environ["RANK"] == "1":
        raise ValueError("no such layer")
    time.sleep(100)

def fatal():
    os._exit(7)
"""


@pytest.fixture
def runner_on(tmp_path, monkeypatch):
    needs.module("torch")
    monkeypatch.setenv("COMPPOW_SYSFS", str(make_tree(tmp_path / "sys", 4)))
    monkeypatch.setenv("COMPPOW_TORCH_ON_CPU", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN_WORKLOADS)
    return lambda spec, **options: closing(TorchRunner(open_node(spec).devices, **options))


def run(runner, workload, *bursts, **options):
    return runner.run(parse_workload(workload), [Burst(*burst) for burst in bursts], **options)


def test_two_ranks_run_every_kind_of_workload(runner_on):
    with runner_on("amd:0,1") as runner:
        for workload in [
            "gemm:64x32x16",
            "gemm:8x8x8:fp64",
            "copy:64kB",
            *(f"{name}:64kB" for name in COLLECTIVES),
        ]:
            before_ns = time.time_ns()
            executions = run(runner, workload, (0, 3), (0.05, 2))
            assert [each[:3] for each in executions] == [
                (workload, burst, n) for burst, count in enumerate((3, 2)) for n in range(count)
            ]
            assert before_ns < executions[0].start_ns < executions[-1].end_ns < time.time_ns()
            assert executions[1].start_ns == executions[0].end_ns
            assert executions[3].start_ns - executions[2].end_ns > 45e6

        assert len(run(runner, "all-gather:8kB+all-reduce:8kB", (0, 2))) == 4
        pair = run(runner, "py:own:nap+all-gather:64kB", (0, 3))
        naps, gathers = pair[::2], pair[1::2]
        assert {each.name for each in gathers} == {"all-gather:64kB"}
        assert all(nap.end_ns - nap.start_ns > 49e6 for nap in naps)
        assert any(gather.start_ns < nap.end_ns for nap, gather in zip(naps, gathers, strict=True))
        assert all(gather.start_ns >= nap.end_ns for nap, gather in zip(naps, gathers[1:], strict=False))

        with pytest.raises(DeviceError, match=r"ValueError: no such layer \(.*own\.py, line 20\)"):
            run(runner, "py:own:broken", (0, 1))


def test_comm_cus_reach_fresh_processes_that_see_only_their_gpus(runner_on, monkeypatch, capfd):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    seen = []
    with runner_on("amd:1,3") as runner:
        for comm_cus in (None, None, 16):
            run(runner, "py:own:witness", (0, 1), comm_cus=comm_cus)
            seen.append(json.loads(Path("rank1.json").read_text()))

    assert seen[0]["pid"] == seen[1]["pid"] != seen[2]["pid"]
    for name in ("NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS"):
        assert [each.get(name) for each in seen] == [None, None, "16"]
    assert (seen[2]["ranks"], seen[2]["ROCR_VISIBLE_DEVICES"]) == (2, "1,3")
    assert "HIP_VISIBLE_DEVICES" not in seen[2]
    assert not Path(f"/proc/{seen[2]['pid']}").exists()
    out, err = capfd.readouterr()
    assert (out, err.count("set up")) == ("", 4)


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        ("py:own:fatal", "ended with status 7"),
        ("py:absent:f", "Cannot import absent"),
        ("all-gather:1MB", "needs two GPUs"),
    ],
)
def test_failures_name_their_cause(runner_on, workload, message):
    with runner_on("amd:0") as runner, pytest.raises(DeviceError, match=message):
        run(runner, workload, (0, 1))


def test_a_cu_mask_reaches_the_workers_and_is_told(runner_on, monkeypatch):
    monkeypatch.setenv("COMPPOW_COMPUTE_CUS", "240")
    with runner_on("amd:0") as runner, pytest.raises(DeviceError, match="A CU mask needs a GPU"):
        run(runner, "gemm:8x8x8", (0, 1))
    assert (compute_cus(), "limited compute to 240 CUs" in runner.warnings[-1]) == (240, True)


def test_a_cu_mask_also_sizes_hipblaslts_stream_k(runner_on, monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\necho $TENSILE_STREAMK_MAX_CUS $RCCL_DDA_ENABLE >seen\n")
    python.chmod(0o755)
    monkeypatch.setenv("COMPPOW_COMPUTE_CUS", "240")
    with runner_on("amd:0", python=str(python)) as runner, pytest.raises(DeviceError):
        run(runner, "gemm:8x8x8", (0, 1), comm_cus=16)
    assert (tmp_path / "seen").read_text() == "240 0\n"


def test_an_all_reduce_sums_and_never_overflows(monkeypatch):
    needs.module("torch")
    import torch.distributed as dist

    from comppow.devices.pytorch.operators import prepare

    finite = []

    def sum_of_eight(buffer, op=dist.ReduceOp.SUM, group=None):
        assert op == dist.ReduceOp.SUM
        finite.append(bool(buffer.mul_(8).isfinite().all()))

    monkeypatch.setattr(dist, "get_world_size", lambda group: 8)
    monkeypatch.setattr(dist, "all_reduce", sum_of_eight)
    launch = prepare(parse_workload("all-reduce:64kB").operators[0], "cpu", None)
    for _ in range(200):
        launch()
    assert finite == [True] * 200


def test_cpu_work_is_never_passed_off_as_a_gpus(runner_on, monkeypatch):
    monkeypatch.delenv("COMPPOW_TORCH_ON_CPU")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    with runner_on("amd:0") as runner, pytest.raises(DeviceError, match=r"sees no GPU|does not see"):
        run(runner, "gemm:8x8x8", (0, 1))


def test_an_interpreter_without_torch_is_named(runner_on):
    with pytest.raises(InputError, match="not a program"):
        runner_on("amd:0", python="no-such-python")
    with (
        runner_on("amd:0", python=python_310()) as runner,
        pytest.raises(DeviceError, match="cannot import PyTorch"),
    ):
        run(runner, "gemm:8x8x8", (0, 1))


def test_all_that_runs_inside_a_job_imports_on_bare_python_310(tmp_path):
    root = Path(comppow.__file__).parent
    (tmp_path / "torch").mkdir()
    for name in ("__init__", "distributed"):
        (tmp_path / "torch" / f"{name}.py").touch()
    inside = {path.stem for path in (root / "devices/pytorch").glob("[a-z]*.py")} - {"runner", "workers"}
    modules = [*(f"comppow.devices.pytorch.{name}" for name in inside), "comppow_marks", "comppow_trace"]
    folders = [str(path) for path in (tmp_path, root.parent, root / "collect/injected")]
    program = f"import sys; sys.path += {folders}; import {', '.join(modules)}; print(*sys.version_info[:2])"

    assert subprocess.check_output([python_310(), "-I", "-S", "-B", "-c", program], text=True) == "3 10\n"


def test_without_torch_of_its_own_it_looks_past_its_own_environment(monkeypatch, tmp_path):
    (tmp_path / "python3").touch(0o755)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{tmp_path}")
    assert other_python() == str(tmp_path / "python3")


def test_a_profile_stores_the_cu_mask_that_its_runner_was_given(store, monkeypatch):
    monkeypatch.setenv("COMPPOW_COMPUTE_CUS", "240")
    stored = []
    for origin in ("measured", "simulated"):
        node = replace(open_node("sim"), origin=origin)
        monkeypatch.setattr(profiles, "open_node", lambda *_, node=node, **__: node)
        stored.append(
            profiles.profile_workload(store, "gemm:8192x8192x10240", duration_s=0.5).details["compute_cus"]
        )
    assert stored == [240, None]
