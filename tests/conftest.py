import ctypes
import json
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pynvml
import pytest
from hypothesis import HealthCheck, settings

from comppow.cli.main import main
from comppow.store.store import Store
from tests.needs import missing
from tests.rigs.emulated_node import emulated_node

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each parallel worker leads a session, so that `rigs.priority` can favour it. It ends with its controller."""
    if hasattr(config, "workerinput"):
        os.setsid()


@pytest.fixture(scope="session")
def broken_nvml(tmp_path_factory):
    """An empty file under NVML's name. The loader stops at it, and never reaches a real one."""
    path = tmp_path_factory.mktemp("no-nvml") / "libnvidia-ml.so.1"
    path.touch()
    return path


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch, broken_nvml):
    """Keep every test away from the user's store, journal and site file, and from real GPUs."""
    monkeypatch.setenv("COMPPOW_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("COMPPOW_SITE", str(tmp_path / "site.toml"))
    monkeypatch.setenv("COMPPOW_JOURNAL", str(tmp_path / "journal"))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("COMPPOW_KERNEL_CLASSES", raising=False)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("COMPPOW_SYSFS", str(tmp_path / "no-sysfs"))
        monkeypatch.setenv("ROCM_PATH", str(tmp_path / "no-rocm"))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(broken_nvml.parent), prepend=os.pathsep)
        monkeypatch.setattr(pynvml, "CDLL", lambda name: ctypes.CDLL(str(broken_nvml)))
        monkeypatch.setattr(pynvml, "nvmlLib", None)
        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
        for prefix in ("ROCR", "HIP", "CUDA"):
            monkeypatch.delenv(f"{prefix}_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def store(isolated):
    return Store()


@pytest.fixture
def emulate(isolated, tmp_path, monkeypatch):
    """`emulate(count)` starts an emulated MI300X node, as the only GPUs of this test and its children."""
    with ExitStack() as stack:

        def start(count=8, **options):
            monkeypatch.setenv("COMPPOW_SYSFS", str(tmp_path / "sys"))
            return stack.enter_context(emulated_node(tmp_path / "sys", count, **options))

        yield start


@pytest.fixture(scope="session")
def reference():
    """The folder of public measurements."""
    folder = os.environ.get("COMPPOW_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        missing("reference data: set COMPPOW_REFERENCE_DATA")
    return Path(folder).resolve()


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out.splitlines()[-1])

    @property
    def error(self):
        assert self.status == 2, self.out + self.err
        return self.err


@pytest.fixture
def cli(capfd):
    """Run a command in this process: `cli("show", "latest", "--json").json`, or `.error` for a refusal."""

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capfd.readouterr())

    return run
