"""A `Runner` for real GPUs."""

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from comppow.core.errors import DeviceError, InputError
from comppow.core.partition import comm_environment
from comppow.core.workload import Workload
from comppow.devices.amd.agents import VARIABLES
from comppow.devices.interfaces import Burst, Device, Execution
from comppow.devices.pytorch.workers import Workers

CPU_VARIABLE = "COMPPOW_TORCH_ON_CPU"
COMPUTE_CUS_VARIABLE = "COMPPOW_COMPUTE_CUS"
_VISIBILITY = (*VARIABLES, "GPU_DEVICE_ORDINAL")
# The ranks are all on this host, so their sockets need no network.
_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


class TorchRunner:
    """Runs a workload on every device at once, in one process each, through `python`'s PyTorch.

    The processes last from run to run, and start afresh when `comm_cus` changes: RCCL and NCCL read their
    channel limits once.
    """

    def __init__(self, devices: Sequence[Device], *, python: str | None = None) -> None:
        self.warnings: list[str] = []
        """What qualifies the times so far."""
        self._devices = devices
        self._python = _interpreter(python)
        self._cpu = os.environ.get(CPU_VARIABLE) == "1"
        self._compute_cus = compute_cus()
        self._workers: Workers | None = None
        self._comm_cus: int | None = None
        if self._cpu:
            self._warn(
                f"{CPU_VARIABLE} is set, so the work ran on the CPU and the GPUs' power is not its own."
            )
        if self._compute_cus:
            self._warn(
                f"{COMPUTE_CUS_VARIABLE} limited compute to {self._compute_cus} CUs. These figures hold only "
                "for a job that masks its own stream alike, which `apply` and the exports cannot do."
            )

    def run(
        self, workload: Workload, bursts: Sequence[Burst], *, comm_cus: int | None = None
    ) -> list[Execution]:
        if workload.communicates and len(self._devices) < 2:
            vendor = self._devices[0].gpu.vendor
            raise DeviceError(f"{workload} needs two GPUs or more. Name them, as in --device {vendor}:0-7.")
        if comm_cus != self._comm_cus:
            self.close()
        self._workers = self._workers or self._start(comm_cus)
        self._comm_cus = comm_cus
        try:
            reply = self._workers.ask({"workload": str(workload), "bursts": bursts})[0]
        except BaseException:
            self.close()
            raise
        if reply["starved"]:
            self._warn(
                f"The host cannot launch {workload} as fast as it runs, so its times include idle gaps."
            )
        if (count := reply["graph_executions"]) > 1:
            self._warn(
                f"{workload} is too short to launch singly, so it was timed {count} executions at a time."
            )
        names = [str(operator) for operator in workload.operators]
        return [Execution(names[operator], *rest) for operator, *rest in reply["executions"]]

    def close(self) -> None:
        if self._workers:
            self._workers.close()
            self._workers = None

    def _start(self, comm_cus: int | None) -> Workers:
        chosen: dict[str, list[str]] = {}
        for device in self._devices:
            for name, value in device.select().items():
                chosen.setdefault(name, []).append(value)
        env = {name: value for name, value in os.environ.items() if name not in _VISIBILITY} | _LOOPBACK
        env |= {name: ",".join(dict.fromkeys(values)) for name, values in chosen.items()}
        env |= comm_environment(comm_cus, self._devices[0].gpu.vendor)
        if self._compute_cus:
            # hipBLASLt's Stream-K kernels size their grid by the whole GPU, whatever the stream's mask.
            env["TENSILE_STREAMK_MAX_CUS"] = str(self._compute_cus)
        options = {"cpu": self._cpu, "compute_cus": self._compute_cus}
        return Workers(self._python, env, [{"pci": device.gpu.pci, **options} for device in self._devices])

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def _interpreter(python: str | None) -> str:
    """The one named; else ours if it has PyTorch; else the first other one on PATH, which is usually the job's."""
    if python is None:
        return sys.executable if find_spec("torch") else other_python() or sys.executable
    if found := shutil.which(os.path.expanduser(python)):
        return found
    raise InputError(f"--python {python} is not a program. Give an interpreter, such as .venv/bin/python.")


def other_python() -> str | None:
    """`python3` on PATH, passing over comppow's own environment where that is active."""
    own = os.path.dirname(sys.executable)
    return shutil.which("python3", path=os.pathsep.join(each for each in os.get_exec_path() if each != own))


def compute_cus() -> int | None:
    """The CUs that a `TorchRunner` gives to GEMMs and functions; None for all."""
    text = os.environ.get(COMPUTE_CUS_VARIABLE, "")
    if text and not (text.isdecimal() and len(text) < 6 and int(text)):
        raise InputError(f"{COMPUTE_CUS_VARIABLE} must be a number of CUs, such as 240, not {text[:20]!r}.")
    return int(text) if text else None
