"""Power per component against time within one kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from comppow.core.gpu import Gpu
from comppow.core.origin import Origin

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class Part:
    """When one of two concurrent operations runs, from the start of the pair."""

    name: str
    start_s: float
    end_s: float


@dataclass(frozen=True, kw_only=True)
class KernelProfile:
    """One kernel on one GPU at steady-state power. Unresolved, its figures are None and `reason` says why."""

    name: str
    gpu: str
    executions: int
    duration_s: float
    resolution_s: float | None
    resolved: bool
    reason: str | None
    power_w: Mapping[str, float] | None
    interval_w: Mapping[str, tuple[float, float]] | None
    energy_j: Mapping[str, float] | None
    origin: Mapping[str, Origin]
    host: str | None = None
    assumptions: tuple[str, ...] = ()
    sse_power_w: Mapping[str, float] | None = None
    """Power once execution time has settled, but before power has."""
    clock_mhz: float | None = None
    power_limit_w: float | None = None
    flops: float | None = None
    memory_bytes: float | None = None
    bytes_origin: Literal["measured", "theoretical"] | None = None
    parts: tuple[Part, ...] = ()
    shared_pct: float = 0.0
    """The share of its time beside other kernels. Its power and energy are the whole GPU's meanwhile."""


@dataclass(frozen=True, kw_only=True)
class ClassProfile:
    """One GPU's time as `gemm` only, `comm` only, their `overlap`, `other` or `idle`, and its energy then.

    A family of like kernels has the same fields. Its time is the sum of its kernels' times.
    """

    name: str
    gpu: str
    host: str | None
    time_s: float
    resolved: bool
    reason: str | None
    power_w: Mapping[str, float] | None
    interval_w: Mapping[str, tuple[float, float]] | None
    energy_j: Mapping[str, float] | None
    origin: Mapping[str, Origin]
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SensorFit:
    """How one GPU's sensor was found to behave. A counter's window is the time between its updates."""

    gpu: str
    host: str | None
    components: tuple[str, ...]
    kind: Literal["counter", "averaged"]
    readings: int
    update_period_s: float
    window_s: float
    delay_s: float
    """How long before its stamp a reading's window ends, any remaining clock offset included."""
    lag_s: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    """Kernels and their shapes. In both tables, `kernel` indexes `kernels` and `state` is `ssp` or `sse`.

    `bins`: kernel, state, component, start_ns, end_ns, power_w, low_w, high_w. The recovered profile.
    `points`: kernel, state, component, time_ns, power_w. Readings as the sensor gave them, placed at
    their time within the execution, and thinned to a number that can be drawn.
    """

    kernels: tuple[KernelProfile, ...]
    bins: pd.DataFrame
    points: pd.DataFrame
    classes: tuple[ClassProfile, ...] = ()
    families: tuple[ClassProfile, ...] = ()
    """Like kernels that were resolved together, though some of them could not be alone. A name ends in `*`."""
    sensors: tuple[SensorFit, ...] = ()
    gpus: tuple[Gpu, ...] = ()
    warnings: tuple[str, ...] = ()
