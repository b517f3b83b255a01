"""What each exporter calls its series and labels. Roles are those of `formats.power.roles`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from comppow.formats.power.roles import ENERGIES, POWERS

Labels = Mapping[str, str]


@dataclass(frozen=True)
class Metric:
    name: str
    role: str | None
    """None for a series that is read for its labels."""
    scale: float = 1.0
    where: Labels = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Exporter:
    title: str
    vendor: str | None = None
    gpu: str
    """The label that holds the GPU's index."""
    facts: Labels
    """The field of `Gpu` that a label holds."""
    metrics: tuple[Metric, ...]
    """Of two with one role, the first that has readings is used."""
    prefix: str = ""
    """A pattern for what a site may put before each name."""

    @property
    def pattern(self) -> str:
        return f"{self.prefix}({'|'.join(dict.fromkeys(metric.name for metric in self.metrics))})"

    def rank_of(self, labels: Labels) -> int | None:
        """The place in `metrics` of a series, if it is one of this exporter's and speaks for a whole GPU."""
        match = re.fullmatch(self.pattern, labels.get("__name__", ""), re.IGNORECASE)
        # AMD's partitions after the first report 0 W.
        if not match or self.gpu not in labels or labels.get("gpu_partition_id", "0") not in ("0", "NA"):
            return None
        for rank, metric in enumerate(self.metrics):
            if metric.name.lower() == match[1].lower() and all(
                re.fullmatch(value, labels.get(name, ""), re.IGNORECASE)
                for name, value in metric.where.items()
            ):
                return rank
        return None


def _by_component(name: str, roles: Mapping[str, str]) -> list[Metric]:
    return [Metric(name, role, where={"component": part}) for role, part in roles.items()]


EXPORTERS = {
    "comppow": Exporter(
        title="comppow",
        gpu="gpu",
        facts={name: name for name in ("pci", "vendor", "model", "driver")},
        metrics=(
            *_by_component("comppow_gpu_power_watts", POWERS),
            *_by_component("comppow_gpu_energy_joules_total", ENERGIES),
            Metric("comppow_gpu_clock_mhz", "clock"),
            Metric("comppow_gpu_temperature_celsius", "temperature"),
            Metric("comppow_gpu_activity_ratio", "compute_activity", 100, {"unit": "compute"}),
            Metric("comppow_gpu_activity_ratio", "memory_activity", 100, {"unit": "memory"}),
            Metric("comppow_gpu_power_limit_watts", "power_cap"),
            Metric("comppow_gpu_power_limited_seconds_total", "limited_time"),
            Metric("comppow_gpu_info", None),
        ),
    ),
    "amd": Exporter(
        title="AMD's device-metrics-exporter",
        vendor="amd",
        gpu="gpu_id",
        # Its `card_model` is a part number.
        facts={"card_series": "model", "driver_version": "driver", "vbios_version": "firmware"},
        prefix="[a-zA-Z0-9_:]*",
        metrics=(
            Metric("gpu_package_power", "power"),
            Metric("gpu_average_package_power", "power"),
            Metric("gpu_power_usage", "power"),
            Metric("gpu_energy_consumed", "energy", 1e-6),
            Metric("gpu_clock", "clock", where={"clock_type": "(gpu_clock_type_)?system"}),
            Metric("gpu_clock", "memory_clock", where={"clock_type": "(gpu_clock_type_)?memory"}),
            Metric("gpu_junction_temperature", "temperature"),
            Metric("gpu_edge_temperature", "temperature"),
            Metric("gpu_memory_temperature", "memory_temperature"),
            Metric("gpu_gfx_activity", "compute_activity"),
            Metric("gpu_umc_activity", "memory_activity"),
            Metric("gpu_violation_ppt_residency_accumulated", "limited_ticks"),
            Metric("gpu_violation_socket_thermal_residency_accumulated", "thermal_ticks"),
            Metric("gpu_violation_current_accumulated_counter", "ticks"),
        ),
    ),
    "omnistat": Exporter(
        title="Omnistat",
        vendor="amd",
        gpu="card",
        facts={"type": "model", "driver_ver": "driver", "vbios": "firmware"},
        metrics=(
            Metric("rocm_average_socket_power_watts", "power"),
            Metric("rocm_energy_joules", "energy"),
            Metric("rocm_sclk_clock_mhz", "clock"),
            Metric("rocm_mclk_clock_mhz", "memory_clock"),
            Metric("rocm_temperature_celsius", "temperature"),
            Metric("rocm_temperature_memory_celsius", "memory_temperature"),
            Metric("rocm_utilization_percentage", "compute_activity"),
            Metric("rocm_vram_busy_percentage", "memory_activity"),
            Metric("rocm_power_cap_watts", "power_cap"),
            Metric("rocm_version_info", None),
        ),
    ),
    "dcgm": Exporter(
        title="dcgm-exporter",
        vendor="nvidia",
        gpu="gpu",
        facts={"modelName": "model", "pci_bus_id": "pci", "DCGM_FI_DRIVER_VERSION": "driver"},
        metrics=(
            Metric("DCGM_FI_DEV_POWER_USAGE", "power"),
            Metric("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "energy", 1e-3),
            Metric("DCGM_FI_DEV_SM_CLOCK", "clock"),
            Metric("DCGM_FI_DEV_MEM_CLOCK", "memory_clock"),
            Metric("DCGM_FI_DEV_GPU_TEMP", "temperature"),
            Metric("DCGM_FI_DEV_MEMORY_TEMP", "memory_temperature"),
            Metric("DCGM_FI_DEV_GPU_UTIL", "compute_activity"),
            Metric("DCGM_FI_DEV_MEM_COPY_UTIL", "memory_activity"),
            Metric("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", "power_cap"),
            Metric("DCGM_FI_DEV_POWER_MGMT_LIMIT", "power_cap"),
            Metric("DCGM_FI_DEV_POWER_VIOLATION", "limited_time", 1e-9),
            Metric("DCGM_FI_DEV_THERMAL_VIOLATION", "thermal_time", 1e-9),
            Metric("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "reasons"),
            Metric("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "reasons"),
        ),
    ),
}
"""In order of preference."""
