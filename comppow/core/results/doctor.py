"""The result of `comppow doctor`, and the report that it saves."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.gpu import SensorInfo
from comppow.core.origin import Origin
from comppow.core.results.base import Result
from comppow.core.setting import Cap


class Versions(msgspec.Struct, frozen=True, kw_only=True):
    """Of the software that is not a vendor's."""

    comppow: str
    python: str
    kernel: str


class VendorStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One vendor's driver and library, and what is wrong with them."""

    vendor: str
    gpus: int
    driver: str | None = None
    library: str | None = None
    problem: str | None = None


class CapStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One cap of one GPU."""

    settable: bool
    value: float | None
    range: tuple[float, float] | None
    obstacles: tuple[str, ...] | None
    """None in a saved report, since they may name a user."""


class CounterStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The verdict on an AMD GPU's component counters."""

    trusted: bool
    agree_with: tuple[str, ...]


class GpuStatus(msgspec.Struct, frozen=True, kw_only=True):
    """What one GPU is, what can be read of it, and what can be set."""

    gpu: str
    device: str
    visible: bool
    host: str | UnsetType | None = UNSET
    pci: str | None
    vendor: str | None
    model: str | None
    driver: str | None
    firmware: str | None
    compute_units: int | None
    power_limit_w: float | None
    max_clock_mhz: float | None
    # AMD's alone.
    partition: str | UnsetType | None = UNSET
    virtual_function: bool | UnsetType = UNSET
    pm_metrics: str | UnsetType | None = UNSET
    gpu_metrics: str | UnsetType | None = UNSET

    source: str | None
    origin: Origin
    power_w: dict[str, float | None]
    signals: tuple[str, ...]
    update_period_s: float | None
    read_cost_s: float | None
    component_counters: CounterStatus | None
    notes: tuple[str, ...]
    controls: dict[Cap, CapStatus]

    @property
    def counters_failed(self) -> bool:
        """Whether the driver offers component counters that did not pass their checks."""
        return bool(self.pm_metrics and self.component_counters and not self.component_counters.trusted)


class LeaseStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Caps that someone holds."""

    id: str
    owner: str
    abandoned: bool
    settings: dict[str, str]


Outcome = Literal["pass", "fail", "inconclusive"]
Load = Literal["idle", "gemm", "copy", "cached_copy", "pulses", "capped"]


class Check(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that a sound sensor does under known loads, and what this one did."""

    name: Literal["signals", "total", "scale", "sum", "xcd", "hbm", "iod", "stitch", "cap"]
    outcome: Outcome
    reason: str


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    """How one GPU's sensor followed known loads. A check that does not apply to it is left out."""

    verdict: Outcome
    checks: tuple[Check, ...]
    power_w: dict[Load, dict[str, float]]
    """By load, then component."""
    update_period_s: float | None
    """The time between fresh values, as the sampler saw them."""
    lag_s: float | None
    """How far the power readings trail the energy counter."""
    clock_cap_mhz: float | None
    recording: str | UnsetType = UNSET
    """The ID of the stored recording."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """The failed checks, as warnings for whoever uses the recording."""
        failed = (each.reason for each in self.checks if each.outcome == "fail")
        return tuple(f"This GPU failed `comppow doctor --validate`. {reason}" for reason in failed)


class Diagnosis(Result, frozen=True, kw_only=True, tag="doctor"):
    """What a node can read and set, why not, and what to do about it."""

    versions: Versions
    vendors: tuple[VendorStatus, ...]
    gpus: tuple[GpuStatus, ...]
    leases: tuple[LeaseStatus, ...]
    advice: tuple[str, ...]
    report: str | None
    validation: Validation | UnsetType = UNSET


class Bundled(msgspec.Struct, frozen=True, kw_only=True):
    """A validation's recording, as a report holds it."""

    sensor: SensorInfo | None
    samples: dict[str, Sequence[float | None]]
    """A column for each signal."""
    kernels: list[tuple[str, int, int, int, int]]
    """Name, burst, iteration, start and end."""
    loads: list[tuple[Load, int, int]]


class Report(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", tag="doctor-report"):
    """A diagnosis that names no one, with the vendors' raw replies. With a validation, it is called a bundle."""

    format: int = 1
    versions: Versions
    vendors: tuple[VendorStatus, ...]
    gpus: tuple[GpuStatus, ...]
    validation: Validation | UnsetType = UNSET
    amd: list[dict[str, Any]]
    nvidia: list[dict[str, Any]]
    recording: Bundled | UnsetType = UNSET
