"""What one job of a plan's array runs. It has no privilege, so it checks its caps and never sets them."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from comppow.cluster.slurm.tasks import Manifest, Place, Result, Task, Workspace
from comppow.collect.sweep.kernel_bench import open_bench
from comppow.control.verification import passes_cap
from comppow.core.errors import ComppowError, ControlError, DeviceError
from comppow.core.setting import CAPS, Setting
from comppow.core.sweep import Choice
from comppow.core.workload import parse_workload
from comppow.devices.amd.agents import VARIABLES
from comppow.devices.caps import label
from comppow.devices.factory import Node, find_devices, open_node
from comppow.devices.interfaces import Device
from comppow.store.ledger import read_record

# A device rounds a request to its own steps.
_ROUNDING = 0.02
_ADVICE = "`comppow site log` on that node says why."


def main(manifest_path: Path) -> int:
    manifest = read_record(manifest_path, Manifest)
    if manifest is None:
        print(f"Cannot read {manifest_path}. The store must be shared with this node.", file=sys.stderr)
        return 2
    workspace, status = Workspace(manifest_path.parent), 0
    name = os.environ["SLURMD_NODENAME"]
    _drop_repeated_selection()
    for task in manifest.jobs[int(os.environ["SLURM_ARRAY_TASK_ID"])]:
        try:
            if not workspace.result(task):  # Slurm runs a requeued job from its start.
                workspace.finish(task, measure(task, name, manifest.python))
        except ComppowError as error:
            workspace.fail(task, f"On {name}: {error}")
            status = 2
    return status


def _drop_repeated_selection() -> None:
    """Slurm writes one list into every vendor's variable, and ROCm would count each within the one before."""
    first, *others = VARIABLES
    for name in others if first in os.environ and find_devices("amd") else ():
        if os.environ.get(name) == os.environ[first]:
            del os.environ[name]


def measure(task: Task, node_name: str, python: str | None) -> Result:
    workload = parse_workload(task.workload)
    node = (
        _at(task.place, python) if task.place else open_node(single=not workload.communicates, python=python)
    )
    _check_caps(node, task.setting)
    with open_bench(node, duration_s=task.duration_s, leased=False) as bench:
        measured = bench.measure(workload, Choice(task.setting))
        warnings = bench.warnings
    _check_caps(node, task.setting)
    if task.setting.clock_mhz:
        _check_clock(node, task.setting.clock_mhz, measured.achieved_clock_mhz)
    return Result(
        place=Place(node_name, tuple(map(_address, node.devices))),
        gpus=tuple(replace(gpu, host=node_name) for gpu in node.gpus),
        measurement=measured,
        warnings=warnings,
    )


def _at(place: Place, python: str | None) -> Node:
    given = {_address(device): device.spec for device in open_node().devices}
    if absent := [address for address in place.addresses if address not in given]:
        raise DeviceError(
            f"The baseline needs the GPU at {absent[0]}, and `sbatch --exclusive` did not give it. "
            "Set `slurm.gpus` to all of a node's GPUs."
        )
    vendors, _, indices = zip(*(given[address].partition(":") for address in place.addresses), strict=True)
    return open_node(f"{vendors[0]}:{','.join(indices)}", python=python)


def _address(device: Device) -> str:
    return device.gpu.pci or device.spec


def _check_caps(node: Node, setting: Setting) -> None:
    for device in node.devices:
        for cap in CAPS:
            if (wanted := getattr(setting, cap)) is None:
                continue
            found = device.open_control().get(cap)
            if found is not None and abs(found / wanted - 1) > _ROUNDING:
                raise ControlError(
                    f"The {label(cap)} of GPU {device.gpu.id} is {found:g}, not {wanted:g}: "
                    f"the cap did not hold. {_ADVICE}"
                )


def _check_clock(node: Node, cap_mhz: float, achieved_mhz: float | None) -> None:
    """NVIDIA cannot report a clock cap, so there the clock under load is the only proof."""
    if achieved_mhz is None:
        if node.devices[0].open_control().get("clock_mhz") is None:
            raise ControlError(
                "The GPU reports neither its clock nor its clock cap, so the cap cannot be checked."
            )
    elif passes_cap(achieved_mhz, cap_mhz):
        raise ControlError(
            f"The cap of {cap_mhz:g} MHz did not hold: the GPU ran at {achieved_mhz:.0f} MHz. {_ADVICE}"
        )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
