"""The series of the metrics endpoint."""

import os
import time
from collections.abc import Iterator, Sequence

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from comppow.cluster.prometheus.meter import Meter, Snapshot
from comppow.control.status import active_leases
from comppow.core import signals
from comppow.core.errors import ComppowError
from comppow.core.gpu import Gpu
from comppow.core.setting import CAPS

STALE_S = 5.0
"""Past this age a GPU's values are withheld, and only the age is served."""

_FAMILIES = {
    "gpu_power_watts": "Power of a component, or of the whole GPU as total.",
    "gpu_energy_joules_total": "Energy of a component, or of the whole GPU as total.",
    "gpu_power_limited_seconds_total": "Time that the firmware spent at the power limit.",
    "gpu_power_limit_watts": "The power cap in force.",
    "gpu_clock_mhz": "The achieved compute clock.",
    "gpu_temperature_celsius": "The GPU's temperature.",
    "gpu_activity_ratio": "The share of time that the compute or memory unit was busy.",
    "gpu_sample_age_seconds": "Time since the GPU last gave a fresh reading.",
    "gpu_info": "The GPU's identity, and the sensor that is read.",
    "leases_active": "Leases on this node, by kind of owner.",
    "leases_abandoned": "Leases whose process has died, and that are not yet restored.",
    "lease_clock_cap_mhz": "The clock cap that a lease holds.",
    "lease_power_cap_watts": "The power cap that a lease holds.",
}
_GAUGES: tuple[tuple[str, str, float, dict[str, str]], ...] = (
    (signals.POWER_LIMIT, "gpu_power_limit_watts", 1, {}),
    (signals.CLOCK, "gpu_clock_mhz", 1, {}),
    (signals.TEMPERATURE, "gpu_temperature_celsius", 1, {}),
    (signals.COMPUTE_ACTIVITY, "gpu_activity_ratio", 0.01, {"unit": "compute"}),
    (signals.MEMORY_ACTIVITY, "gpu_activity_ratio", 0.01, {"unit": "memory"}),
)
_LEASE_CAPS = dict(zip(CAPS, ("lease_clock_cap_mhz", "lease_power_cap_watts"), strict=True))
_OWNERS = ("process", "slurm-job", "site")

Sample = tuple[str, dict[str, str], float]


class NodeCollector(Collector):
    """Serves the meters' snapshots and the node's leases to a Prometheus registry."""

    def __init__(self, meters: Sequence[Meter]) -> None:
        self._meters = meters
        self._host = os.uname().nodename

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        samples = [sample for meter in self._meters for sample in _of_gpu(meter.gpu, meter.snapshot)]
        for name, labels, value in [*samples, *_of_leases()]:
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(f"comppow_{name.removesuffix('_total')}", _FAMILIES[name], kind)
            families[name].add_sample(f"comppow_{name}", {"host": self._host, **labels}, value)
        return list(families.values())


def _of_gpu(gpu: Gpu, snapshot: Snapshot) -> Iterator[Sample]:
    own = {"gpu": gpu.id, "origin": snapshot.sensor.origin}
    facts = {"pci": gpu.pci, "vendor": gpu.vendor, "model": gpu.model, "driver": gpu.driver}
    yield (
        "gpu_info",
        own | {name: text or "" for name, text in facts.items()} | {"sensor": snapshot.sensor.source},
        1,
    )
    age_s = time.monotonic() - snapshot.read_s
    yield "gpu_sample_age_seconds", own, age_s
    if age_s > STALE_S:
        return
    for part in signals.components_in(snapshot.totals):
        yield "gpu_energy_joules_total", own | {"component": part}, snapshot.totals[signals.energy(part)]
    for part, power_w in snapshot.power_w.items():
        yield "gpu_power_watts", own | {"component": part}, power_w
    if signals.LIMITED in snapshot.totals:
        yield "gpu_power_limited_seconds_total", own, snapshot.totals[signals.LIMITED]
    for signal, name, scale, labels in _GAUGES:
        if signal in snapshot.gauges:
            yield name, own | labels, snapshot.gauges[signal] * scale


def _of_leases() -> Iterator[Sample]:
    try:
        leases = active_leases()
    except (ComppowError, OSError):
        return  # Absent series say "unknown", where 0 would say "none".
    for kind in _OWNERS:
        yield "leases_active", {"owner": kind}, sum(lease.owner.kind == kind for lease in leases)
    yield "leases_abandoned", {}, sum(lease.abandoned for lease in leases)
    held = {
        (name, gpu, lease.owner.kind): getattr(setting, cap)
        for lease in leases
        for gpu, setting in lease.settings.items()
        for cap, name in _LEASE_CAPS.items()
        if getattr(setting, cap)
    }
    for (name, gpu, kind), value in held.items():
        yield name, {"gpu": gpu, "owner": kind}, value
