"""The result of `comppow record` and `comppow import`, and of `comppow show` for a recording or a job."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.finding import Finding
from comppow.core.gpu import Gpu, SensorInfo
from comppow.core.jostling import Jostling
from comppow.core.origin import Origin
from comppow.core.recording import Alignment
from comppow.core.results.base import StoredResult
from comppow.core.results.steering import BalanceReport, Promised, StageClockRun, TuningReport
from comppow.core.signals import TOTAL

Energies = dict[str, float | None]
"""Joules by component."""


class GpuSummary(msgspec.Struct, frozen=True, kw_only=True):
    """One GPU's figures. Those that its source cannot give are None."""

    gpu: str
    host: str | None = None
    pci: str | None = None
    model: str | None = None
    duration_s: float | None = None
    covered_s: float | None = None
    """The part of `duration_s` whose energy is known, which leaves out holes in the log."""
    kernels: int = 0
    energy_j: Energies | None = None
    origin: dict[str, Origin] = {}
    """Of each component's energy."""
    time_s: dict[str, float] | None = None
    """`gemm`, `comm`, `overlap`, `other` and `idle`, which sum to `span_s`."""
    span_s: float | None = None
    """From the first kernel's start to the last one's end."""
    exposed_comm_s: float | None = None
    copy_s: float | None = None
    """The part of `idle` in which memory was copied."""
    unseen_s: float | None = None
    """The part of `idle` in which the trace could not see what ran, such as a graph's kernels."""
    start_up_s: float | None = None
    """The first part of `span_s`, which findings leave out."""
    mean_power_w: float | None = None
    clock_mhz: float | None = None
    """The median while the GPU is active."""
    power_limit_w: float | None = None
    power_limited_s: float | None = None
    power_limited_origin: Origin | None = None
    thermal_limited_s: float | None = None
    thermal_limited_origin: Origin | None = None
    samples: int = 0
    jostling: Jostling | None = None
    recording: str | UnsetType = UNSET
    """In a job, the recording that it is from."""


class SlowestGpu(msgspec.Struct, frozen=True, kw_only=True):
    """The GPU that is furthest behind the median of its peers."""

    gpu: str
    host: str | None
    behind_pct: float
    basis: Literal["kernel time", "clock"]


class KernelTotal(msgspec.Struct, frozen=True, kw_only=True):
    """All executions of one kernel, on all GPUs."""

    name: str
    kernel_class: str = msgspec.field(name="class")
    time_s: float
    executions: int
    share_pct: float
    """Of all kernels' time."""
    memory_bytes: int | float | UnsetType | None = UNSET
    cache_bytes: int | float | UnsetType | None = UNSET


class MarkSummary(msgspec.Struct, frozen=True, kw_only=True):
    """All the marks of one name. Their energy is that of all GPUs."""

    name: str
    count: int
    mean_time_s: float
    energy_j: float | None
    mean_energy_j: float | None


@dataclass(frozen=True)
class TrackEntry:
    """What is stored of one GPU. Its place in `tracks` is the number of its part in each table."""

    gpu: Gpu
    sensor: SensorInfo | None
    samples: int
    kernels: int
    start_ns: int | None
    end_ns: int | None


class ImportedFile(msgspec.Struct, frozen=True, kw_only=True):
    """A file that an item was imported from."""

    path: str
    format: str
    dropped_rows: int


class PrometheusQuery(msgspec.Struct, frozen=True, kw_only=True):
    """What `comppow metrics import` asked for. The times are in ISO 8601."""

    exporter: str
    start: str
    end: str
    labels: dict[str, str]


class TraceCost(msgspec.Struct, frozen=True, kw_only=True):
    """The window that `comppow record --trace` traced, and what that cost the job."""

    processes: int
    start_ns: int
    window_s: float
    steps: int | None
    paused_s: float
    overhead_pct: float | None
    summary: str


class JobMember(StoredResult, frozen=True, kw_only=True, tag="recording"):
    """One of a job's recordings."""

    host: str | None = None


class Launcher(msgspec.Struct, frozen=True):
    """What started comppow once for each of a job's nodes or ranks."""

    program: str | None
    """None where the user did, by hand on each node."""
    processes: int
    words: tuple[str, ...] = ()
    """Its command line, up to and with the word `comppow`. Empty where that could not be seen."""

    def line(self, command: str) -> str:
        """A line to paste that starts `command`, a comppow command, on the same nodes; or says how to."""
        if self.words:
            return shlex.join(self.words) + command.removeprefix("comppow")
        if self.program:
            return f"{command}  # inside {self.program} as before, on all {self.processes} ranks"
        return f"{command}  # on each of the {self.processes} nodes, with its own arguments"


class CommandFields(TypedDict, total=False):
    """The fields of `RecordingSummary` that the command gives, and the samples do not."""

    rate_hz: int | float
    exit_status: int | None
    trace: TraceCost | None
    files: Sequence[ImportedFile]
    prometheus: PrometheusQuery
    tuning: TuningReport
    balance: BalanceReport
    stage_clocks: StageClockRun
    promised: Promised
    held_s: float
    launcher: Launcher


class RecordingSummary(StoredResult, frozen=True, kw_only=True, tag="recording"):
    """Where a recording's energy and time went, and what was wasted. A job has `members`."""

    gpus: list[GpuSummary] = msgspec.field(default_factory=list)
    duration_s: float | None = None
    energy_j: Energies | None = None
    slowest_gpu: SlowestGpu | None = None
    top_kernels: list[KernelTotal] = msgspec.field(default_factory=list)
    unclassified_kernels: list[KernelTotal] = msgspec.field(default_factory=list)
    marks: list[MarkSummary] = msgspec.field(default_factory=list)
    findings: list[Finding] = msgspec.field(default_factory=list)
    alignment: Alignment | None = None
    tracks: list[TrackEntry] = msgspec.field(default_factory=list)
    """One for each of `gpus`."""

    # From the command that made it.
    rate_hz: int | float | UnsetType = UNSET
    exit_status: int | UnsetType | None = UNSET
    trace: TraceCost | UnsetType | None = UNSET
    files: list[ImportedFile] | UnsetType = UNSET
    prometheus: PrometheusQuery | UnsetType = UNSET
    tuning: TuningReport | UnsetType = UNSET
    balance: BalanceReport | UnsetType = UNSET
    stage_clocks: StageClockRun | UnsetType = UNSET
    promised: Promised | UnsetType = UNSET
    held_s: float | UnsetType = UNSET
    """After `apply --verify`, how long the setting was in force."""
    launcher: Launcher | UnsetType = UNSET

    members: list[JobMember] | UnsetType = UNSET
    job: str | UnsetType = UNSET
    """From `show`: the name of the job that this recording is one part of."""

    @property
    def total_j(self) -> float | None:
        """The energy of all GPUs."""
        return (self.energy_j or {}).get(TOTAL)


def summed_energy_j(gpus: Iterable[GpuSummary]) -> Energies | None:
    """The GPUs' energy together. A component is summed only where every GPU with power has it."""
    metered = [gpu.energy_j for gpu in gpus if gpu.energy_j]
    sums: Energies = {}
    for part in dict.fromkeys(part for energies in metered for part in energies):
        known = [joules for energies in metered if (joules := energies.get(part)) is not None]
        sums[part] = sum(known) if len(known) == len(metered) else None
    return sums or None
