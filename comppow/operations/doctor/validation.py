"""Whether a GPU's sensor can be trusted: known loads, a verdict, and a bundle to share."""

import os
from pathlib import Path

from msgspec.structs import replace

from comppow.collect.known_loads import run_loads
from comppow.control.lease import obstacles
from comppow.core import signals
from comppow.core.errors import ControlError, DeviceError, InputError
from comppow.core.progress import Progress, quiet
from comppow.core.results.doctor import Diagnosis
from comppow.devices.factory import Node
from comppow.devices.pytorch.runner import CPU_VARIABLE
from comppow.devices.tenants import tenant_of
from comppow.formats.bundle import pack
from comppow.operations.doctor.checks import judge
from comppow.operations.doctor.examination import diagnose
from comppow.operations.doctor.report import check_writable, report_of, save_report
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.store.location import new_id
from comppow.store.store import Store

_UNKNOWN_PERIOD_S = 0.1
"""NVML's, the slowest that we know of."""


def validate(
    store: Store, node: Node, *, report: Path | None = None, try_cap: bool = False, progress: Progress = quiet
) -> Diagnosis:
    """Run known loads on a node of one GPU, store the recording, judge it, and save the bundle as `report`."""
    _check_ready(node, try_cap)
    report = report or Path(f"comppow-validation-{new_id()}.json.gz")
    check_writable(report)
    diagnosis = diagnose(node.devices, node.clock)
    at_rest = report_of(diagnosis, node.devices)
    (gpu,) = diagnosis.gpus
    period_s = gpu.update_period_s or _UNKNOWN_PERIOD_S
    cached = signals.energy(signals.IOD) in gpu.signals
    recording, cap_mhz = run_loads(node, period_s, cached=cached, capped=try_cap, progress=progress)
    progress("Judging", None)
    validation = judge(recording, gpu, cap_mhz)
    command = ("comppow", "doctor", "--validate")
    meta = Meta(kind="recording", origin=node.origin, command=command, warnings=validation.doubts)
    item = save_recording(store, recording, meta, progress=progress)
    bundle = replace(at_rest, validation=validation, recording=pack(recording))
    save_report(bundle, report)
    return replace(
        diagnosis,
        validation=replace(validation, recording=item.id),
        report=str(report),
        warnings=(*diagnosis.warnings, *recording.warnings),
    )


def _check_ready(node: Node, try_cap: bool) -> None:
    device, *others = node.devices
    if others:
        raise InputError(f"--validate takes one GPU at a time. Name it, as in --device {device.spec}.")
    if node.origin == "measured" and os.environ.get(CPU_VARIABLE) == "1":
        raise InputError(f"{CPU_VARIABLE} keeps the loads off the GPU, so they would show nothing. Unset it.")
    if tenant := tenant_of(device):
        raise DeviceError(f"{device.spec} is not free ({tenant}). Name an idle GPU with --device.")
    if try_cap and (found := obstacles(node.devices, "clock_mhz")):
        raise ControlError(f"{found[0]} Leave out --try-cap.")
