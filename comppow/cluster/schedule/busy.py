"""Whether somebody else is using a GPU."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from statistics import fmean

from comppow.collect.sampler.survey import Trial, survey
from comppow.control.entry import socket_of
from comppow.control.journal import Journal
from comppow.control.liveness import lives
from comppow.core.signals import COMPUTE_ACTIVITY, MEMORY_ACTIVITY, TOTAL
from comppow.devices.batches import batched
from comppow.devices.factory import Node
from comppow.devices.interfaces import Device
from comppow.devices.tenants import tenant_of

_BUSY_PCT = 10.0
# For sensors without an activity. An idle MI300X draws a fifth of its limit, and an idle H100 a tenth.
_BUSY_SHARE_OF_LIMIT = 0.4


def busy_gpus(node: Node) -> dict[str, str]:
    """Why each busy GPU counts as busy, by its spec. A job between kernels still holds its memory."""
    if node.origin == "simulated":
        return {}
    with ExitStack() as stack:
        sensors = [stack.enter_context(closing(batched(each.open_sensor()))) for each in node.devices]
        trials = survey(sensors, node.clock)
    holders = _holders(node.devices)
    reasons = {
        device.spec: holders.get(device.spec) or _load(device, trial) or tenant_of(device)
        for device, trial in zip(node.devices, trials, strict=True)
    }
    return {spec: reason for spec, reason in reasons.items() if reason}


def _holders(devices: Sequence[Device]) -> dict[str, str]:
    """Leases, and the jobs that the Slurm hooks have noted. Inside a job, its own GPUs are not busy."""
    journal, found = Journal(), {}
    for entry in journal.current():
        own_job = entry.owner.job_id is not None and entry.owner.job_id == os.environ.get("SLURM_JOB_ID")
        if entry.owner.kind == "site" or own_job or not lives(journal, entry):
            continue
        for device in devices:
            pci = device.gpu.pci
            if entry.claim_on(pci or device.spec) or (pci and entry.claim_on(socket_of(pci))):
                found[device.spec] = f"held by {entry.owner}"
    return found


def _load(device: Device, trial: Trial) -> str | None:
    activities = [
        fmean(each.signals[name] for each in trial.readings if name in each.signals)
        for name in (COMPUTE_ACTIVITY, MEMORY_ACTIVITY)
        if name in trial.signal_names
    ]
    if activities:
        return f"{max(activities):.0f}% active" if max(activities) > _BUSY_PCT else None
    power_w, limit_w = trial.power_w(TOTAL), device.gpu.power_limit_w
    return (
        f"drawing {power_w:.0f} W"
        if power_w and limit_w and power_w > _BUSY_SHARE_OF_LIMIT * limit_w
        else None
    )
