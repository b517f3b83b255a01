"""What this node can read and set, why not, and what to do about it."""

import json
import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import comppow
from comppow.collect.sampler.survey import Trial, survey
from comppow.control.lease import obstacles
from comppow.control.status import active_leases
from comppow.core import signals
from comppow.core.errors import ComppowError, InputError
from comppow.core.setting import CAPS, Cap
from comppow.devices.amd import diagnosis as amd
from comppow.devices.amd.discovery import AmdDevice
from comppow.devices.amd.sensor import AmdSensor
from comppow.devices.batches import batched
from comppow.devices.factory import HostClock, find_devices, open_node
from comppow.devices.interfaces import Clock, Device, Sensor
from comppow.devices.nvidia import diagnosis as nvidia
from comppow.devices.nvidia.discovery import NvidiaDevice

_REPORT_FORMAT = 1


def examine(*, device: str | None = None, report: Path | None = None) -> dict[str, Any]:
    """Try every GPU of the host, visible or not, without changing any. `report` also saves the raw data."""
    amd_devices, nvidia_devices = find_devices("amd"), find_devices("nvidia")
    devices: Sequence[Device] = [*amd_devices, *nvidia_devices]
    clock: Clock = HostClock()
    if device:
        node = open_node(device)
        devices, clock = node.devices, node.clock
    with ExitStack() as stack:
        sensors = [stack.enter_context(closing(batched(each.open_sensor()))) for each in devices]
        gpus = [_gpu(*parts) for parts in zip(devices, sensors, survey(sensors, clock), strict=True)]
    leases, warnings = _leases()
    document = {
        "kind": "doctor",
        "versions": {
            "comppow": comppow.__version__,
            "python": platform.python_version(),
            "kernel": os.uname().release,
        },
        "vendors": [amd.software(len(amd_devices)), nvidia.software(len(nvidia_devices))],
        "gpus": gpus,
        "leases": leases,
        "advice": list(_advice(gpus, leases)),
        "report": report and str(report),
        "warnings": warnings,
    }
    if report:
        _save_report(report, document, devices)
    return document


def _gpu(device: Device, sensor: Sensor, trial: Trial) -> dict[str, Any]:
    identity, info = asdict(device.gpu), sensor.info
    components = signals.components_in(trial.signal_names)
    entry = {"gpu": identity.pop("id"), "device": device.spec, "visible": device.visible} | identity
    entry |= amd.details(device.card) if isinstance(device, AmdDevice) else {}
    return entry | {
        "source": info.source if components else None,
        "origin": info.origin,
        "power_w": {
            part: trial.power_w(part) for part in dict.fromkeys((signals.TOTAL, *signals.DIES, *components))
        },
        "signals": trial.signal_names,
        "update_period_s": info.update_period_s,
        "read_cost_s": trial.read_cost_s if components else None,
        "component_counters": (
            {"trusted": bool(sensor.witnesses), "agree_with": sensor.witnesses}
            if isinstance(sensor, AmdSensor)
            else None
        ),
        "notes": info.notes,
        "controls": {cap: _control(device, cap) for cap in CAPS},
    }


def _control(device: Device, cap: Cap) -> dict[str, Any]:
    # The entry already says which GPU and which cap.
    found = [reason.rpartition(f"of GPU {device.gpu.id}: ")[2] for reason in obstacles([device], cap)]
    control = device.open_control()
    try:
        allowed = control.range(cap)
    except ComppowError:
        allowed = None
    return {
        "settable": not found,
        "value": control.get(cap),
        "range": allowed and [allowed.low, allowed.high],
        "obstacles": found,
    }


def _leases() -> tuple[list[dict[str, Any]], list[str]]:
    try:
        leases = active_leases()
    except ComppowError as error:
        return [], [str(error)]
    return [
        {"id": lease.id, "owner": str(lease.owner), "abandoned": lease.abandoned}
        | {"settings": {gpu: str(setting) for gpu, setting in lease.settings.items()}}
        for lease in leases
    ], []


def _advice(gpus: list[dict[str, Any]], leases: list[dict[str, Any]]) -> Iterator[str]:
    readable = [gpu for gpu in gpus if gpu["source"]]
    if not readable:
        yield "No GPU is needed for `comppow demo`, `--device sim`, or `comppow import FILE`."
    elif any(gpu["visible"] for gpu in readable):
        yield "`comppow record -- COMMAND` measures a job."
    else:
        yield "A job here sees no GPU. Check ROCR_, HIP_ and CUDA_VISIBLE_DEVICES, or use --device."
    if any(gpu.get("pm_metrics") and not gpu["component_counters"]["trusted"] for gpu in gpus):
        yield "The component counters failed. `comppow doctor --report FILE` saves what a bug report needs."
    if not all(control["settable"] for gpu in gpus for control in gpu["controls"].values()):
        yield (
            "Without caps, `comppow advise -- COMMAND` still finds waste and tests what needs no privilege. "
            "An administrator can allow caps by naming approved commands in the site file."
        )
    if any(lease["abandoned"] for lease in leases):
        yield "A lease has lost its owner. `comppow restore` undoes it."


def _save_report(path: Path, document: dict[str, Any], devices: Sequence[Device]) -> None:
    """Host names, serial numbers, and anything that names a user (leases, and so obstacles) stay out."""
    report = {
        "kind": "doctor-report",
        "format": _REPORT_FORMAT,
        "versions": document["versions"],
        "vendors": document["vendors"],
        "gpus": [
            {key: value for key, value in gpu.items() if key != "host"}
            | {"controls": {cap: control | {"obstacles": None} for cap, control in gpu["controls"].items()}}
            for gpu in document["gpus"]
        ],
        "amd": amd.raw_files([device.card for device in devices if isinstance(device, AmdDevice)]),
        "nvidia": [
            nvidia.raw_replies(device.handle) for device in devices if isinstance(device, NvidiaDevice)
        ],
    }
    text = json.dumps(report, indent=1)
    if (home := os.environ.get("HOME", "").rstrip("/")).count("/") > 1:
        text = text.replace(f"{home}/", "~/")
    try:
        path.write_text(text + "\n")
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {path}: {error.strerror}. Give another --report FILE."
        ) from error
