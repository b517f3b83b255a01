"""Whether a GPU's sensor can be trusted: known loads, a verdict, and a bundle to share."""

import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from comppow.collect.known_loads import LoadRun, run_loads
from comppow.control.lease import obstacles
from comppow.core import signals
from comppow.core.errors import ControlError, DeviceError, InputError
from comppow.core.progress import Progress, quiet
from comppow.core.recording import Recording
from comppow.core.results.doctor import Diagnosis
from comppow.devices.factory import Node
from comppow.devices.tenants import tenant_of
from comppow.operations.doctor.bundle import make_folder, write_bundle
from comppow.operations.doctor.checks import judge
from comppow.operations.doctor.examination import diagnose
from comppow.operations.doctor.report import report_of
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.store.store import Store

_UNKNOWN_PERIOD_S = 0.1
"""NVML's, the slowest that we know of."""


def validate(
    store: Store, node: Node, *, bundle: Path | None = None, try_cap: bool = False, progress: Progress = quiet
) -> Diagnosis:
    """Run known loads on a node of one GPU, store the recording, judge it, and write the bundle."""
    _check_ready(node, try_cap)
    folder = bundle or Path(time.strftime("comppow-validation-%H%M%S"))
    make_folder(folder)
    try:
        diagnosis = diagnose(node.devices, node.clock)
        (gpu,) = diagnosis.gpus
        period_s = gpu.update_period_s or _UNKNOWN_PERIOD_S
        cached = signals.energy(signals.IOD) in gpu.signals
        run = run_loads(node, period_s, cached=cached, capped=try_cap, progress=progress)
    except BaseException:
        with suppress(OSError):
            folder.rmdir()
        raise
    meta = Meta(kind="recording", origin=node.origin, command=("comppow", "doctor", "--validate"))
    item = save_recording(store, _recording(run), meta, progress=progress)
    progress("Judging", None)
    validation = judge(run, gpu)
    write_bundle(folder, replace(report_of(diagnosis, node.devices), validation=validation), run)
    return replace(
        diagnosis,
        validation=replace(validation, recording=item.id, bundle=str(folder)),
        warnings=(*diagnosis.warnings, *run.warnings),
    )


def _check_ready(node: Node, try_cap: bool) -> None:
    device, *others = node.devices
    if others:
        raise InputError(f"--validate takes one GPU at a time. Name it, as in --device {device.spec}.")
    if tenant := tenant_of(device):
        raise DeviceError(f"{device.spec} is not free ({tenant}). Name an idle GPU with --device.")
    if try_cap and (found := obstacles(node.devices, "clock_mhz")):
        raise ControlError(f"{found[0]} Leave out --try-cap.")


def _recording(run: LoadRun) -> Recording:
    spans = [(load, *span) for load, span in run.loads.items()]
    return Recording(tracks=[run.track], marks=pd.DataFrame(spans, columns=["name", "start_ns", "end_ns"]))
