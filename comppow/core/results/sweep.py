"""What a stored sweep says about itself. Its rows are the item's table `points`."""

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.finding import Finding
from comppow.core.results.base import StoredResult
from comppow.core.results.recording import ImportedFile
from comppow.core.results.steps import StepDefinition
from comppow.core.verdict import Verdict

Span = tuple[int | float, int | float] | None
"""The lowest and highest value of a knob, or None where it was left alone."""


class SweptRange(msgspec.Struct, frozen=True, kw_only=True):
    """How far one workload was swept."""

    workload: str
    settings: int
    clock_mhz: Span
    power_cap_w: Span
    comm_cus: Span


class SweptJob(msgspec.Struct, frozen=True, kw_only=True):
    """How a job's work was counted, so that `apply` can count it alike."""

    sources: dict[str, str]
    """Where steps and tokens came from."""
    mark: str | None = None
    """The name of the marks that are steps."""
    metrics: tuple[str, ...] = ()
    """Each `--metric`, as typed."""
    served: bool = False
    """Whether it was a server under a load."""
    steps: StepDefinition | None = None


class SweepSummary(StoredResult, frozen=True, kw_only=True, tag="sweep"):
    """A sweep's extent, which `put_sweep` fills in, and the keys of whatever made it."""

    workloads: tuple[str, ...] = ()
    points: int = 0
    ranges: tuple[SweptRange, ...] = ()
    limits: dict[str, float] = msgspec.field(default_factory=dict)
    verdicts: tuple[Verdict, ...] | UnsetType = UNSET

    # Of an import.
    files: tuple[ImportedFile, ...] | UnsetType = UNSET

    # Of `comppow sweep`.
    critical: str | UnsetType | None = UNSET
    compute_cus: int | UnsetType | None = UNSET
    plan: str | UnsetType = UNSET
    kernel_time_pct: dict[str, float] | UnsetType = UNSET
    """Each workload's share of the kernel time of the recording `job_id`."""
    job_id: str | UnsetType = UNSET

    # Of `comppow advise -- COMMAND`.
    job: SweptJob | UnsetType = UNSET
    recording_id: str | UnsetType | None = UNSET
    findings: tuple[Finding, ...] | UnsetType = UNSET
    blocked: tuple[str, ...] | UnsetType = UNSET
    """Why no cap could be set."""
