"""What this node can read and set, why not, and what to do about it."""

import os
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from msgspec.structs import replace

import comppow
from comppow.collect.sampler.survey import Trial, survey
from comppow.control.limits import obstacle_of
from comppow.control.status import active_leases
from comppow.core import signals
from comppow.core.errors import ComppowError
from comppow.core.results.doctor import CapStatus, CounterStatus, Diagnosis, GpuStatus, LeaseStatus, Versions
from comppow.core.setting import CAPS, Cap
from comppow.devices.amd import diagnosis as amd
from comppow.devices.amd.discovery import AmdDevice
from comppow.devices.amd.sensor import AmdSensor
from comppow.devices.batches import batched
from comppow.devices.factory import VENDORS, HostClock, find_devices, open_node
from comppow.devices.interfaces import Clock, Device, Sensor
from comppow.devices.nvidia import diagnosis as nvidia
from comppow.operations.doctor.report import report_of, save_report


def examine(*, device: str | None = None, report: Path | None = None) -> Diagnosis:
    """Try every GPU of the host, visible or not, without changing any. `report` also saves the raw data."""
    clock: Clock = HostClock()
    if device:
        node = open_node(device)
        devices, clock = node.devices, node.clock
    else:
        devices = tuple(each for vendor in VENDORS for each in find_devices(vendor))
    diagnosis = diagnose(devices, clock)
    if not report:
        return diagnosis
    save_report(report_of(diagnosis, devices), report)
    return replace(diagnosis, report=str(report))


def diagnose(devices: Sequence[Device], clock: Clock) -> Diagnosis:
    """Read these GPUs for about a second, and ask what can be set on them."""
    with ExitStack() as stack:
        sensors = [stack.enter_context(closing(batched(each.open_sensor()))) for each in devices]
        gpus = tuple(_gpu(*parts) for parts in zip(devices, sensors, survey(sensors, clock), strict=True))
    try:
        leases, warnings = _leases(), []
    except ComppowError as error:
        leases, warnings = (), [str(error)]
    amd_count = len(find_devices("amd"))
    return Diagnosis(
        versions=Versions(
            comppow=comppow.__version__, python=platform.python_version(), kernel=os.uname().release
        ),
        vendors=(amd.software(amd_count), nvidia.software(len(find_devices("nvidia")))),
        gpus=gpus,
        leases=leases,
        advice=(*_advice(gpus, leases), *_host_power_advice(devices, gpus, amd_count)),
        report=None,
        warnings=tuple(warnings),
    )


def _gpu(device: Device, sensor: Sensor, trial: Trial) -> GpuStatus:
    identity, info = asdict(device.gpu), sensor.info
    components = signals.components_in(trial.signal_names)
    counters = None
    if isinstance(sensor, AmdSensor):
        counters = CounterStatus(trusted=bool(sensor.witnesses), agree_with=sensor.witnesses)
    status = GpuStatus(
        gpu=identity.pop("id"),
        device=device.spec,
        visible=device.visible,
        **identity,
        source=info.source if components else None,
        origin=info.origin,
        power_w={part: trial.power_w(part) for part in (signals.TOTAL, *signals.DIES, *components)},
        signals=tuple(trial.signal_names),
        update_period_s=info.update_period_s,
        read_cost_s=trial.read_cost_s if components else None,
        component_counters=counters,
        notes=info.notes,
        controls={cap: _cap(device, cap) for cap in CAPS},
    )
    return amd.with_details(status, device.card) if isinstance(device, AmdDevice) else status


def _cap(device: Device, cap: Cap) -> CapStatus:
    obstacle = obstacle_of(device, cap)
    control = device.open_control()
    try:
        allowed = control.range(cap)
    except ComppowError:
        allowed = None
    return CapStatus(
        settable=not obstacle,
        value=control.get(cap),
        range=(allowed.low, allowed.high) if allowed else None,
        obstacles=(f"{obstacle.rstrip('.')}.",) if obstacle else (),
    )


def _leases() -> tuple[LeaseStatus, ...]:
    return tuple(
        LeaseStatus(
            id=lease.id,
            owner=str(lease.owner),
            abandoned=lease.abandoned,
            settings={gpu: str(setting) for gpu, setting in lease.settings.items()},
        )
        for lease in active_leases()
    )


def _advice(gpus: Sequence[GpuStatus], leases: Sequence[LeaseStatus]) -> Iterator[str]:
    readable = [gpu for gpu in gpus if gpu.source]
    if not readable:
        yield "No GPU is needed for `comppow demo`, `--device sim`, or `comppow import FILE`."
    elif any(gpu.visible for gpu in readable):
        yield "`comppow record -- COMMAND` measures a job. `comppow doctor --validate` tests a sensor under load."
    else:
        yield "A job here sees no GPU. Check ROCR_, HIP_ and CUDA_VISIBLE_DEVICES, or use --device."
    if any(gpu.counters_failed for gpu in gpus):
        yield "The component counters failed. `comppow doctor --report FILE` saves what a bug report needs."
    if not all(control.settable for gpu in gpus for control in gpu.controls.values()):
        yield (
            "Without caps, `comppow advise -- COMMAND` still finds waste and tests what needs no privilege. "
            "An administrator can allow caps by naming approved commands in the site file."
        )
    if any(lease.abandoned for lease in leases):
        yield "A lease has lost its owner. `comppow restore` undoes it."


def _host_power_advice(devices: Sequence[Device], gpus: Sequence[GpuStatus], amd_count: int) -> Iterator[str]:
    """What the node draws beside its GPUs, where it reports its power and all of its GPUs were read."""
    cards = [device.card for device in devices if isinstance(device, AmdDevice)]
    node_w = next(filter(None, (card.node_power_w() for card in cards)), None)
    gpus_w = list(filter(None, (gpu.power_w[signals.TOTAL] for gpu in gpus if gpu.vendor == "amd")))
    if node_w and len(gpus_w) == amd_count and node_w - sum(gpus_w) >= 1:
        yield (
            f"The driver reports {node_w:,} W for the node, of which the GPUs draw {sum(gpus_w):,.0f} W. "
            f"`--host-power {node_w - sum(gpus_w):.0f}W` counts the rest; add what that sensor does not cover."
        )
