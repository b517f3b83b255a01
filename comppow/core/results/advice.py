"""The result of `comppow advise`."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.finding import Finding
from comppow.core.results.recommendation import Advising


class Action(msgspec.Struct, frozen=True, kw_only=True):
    """The one thing to do. A figure that no measurement supports is None."""

    summary: str
    energy_saving_pct: float | None = None
    slowdown_pct: float | None = None
    basis: Literal["tested", "predicted", "observed", "none"]
    """`observed` is seen in a recording, with no setting tested. An inconclusive test has `none`."""
    evidence: str
    command: str
    """A line to paste into a shell."""
    finding: int | None = None
    """The place in `findings` of the one that this acts on."""


class NextMeasurement(msgspec.Struct, frozen=True, kw_only=True):
    """The cheapest measurement that would say more."""

    purpose: str
    command: str


class Work(msgspec.Struct, frozen=True, kw_only=True):
    """What a unit of the job's work costs on all its GPUs, and its own metrics, by name."""

    default: dict[str, float | None]
    advised: dict[str, float | None] | None = None
    counted_from: dict[str, str]
    """Where steps and tokens came from."""


class Advice(Advising, frozen=True, kw_only=True, tag="advice"):
    """One action, and all that it was drawn from."""

    action: Action
    findings: tuple[Finding, ...] = ()
    next_measurement: NextMeasurement | None = None
    work: Work | None = None

    # Of a job that was run.
    launches: int | UnsetType = UNSET
    exit_status: int | UnsetType | None = UNSET
    restored: bool | UnsetType = UNSET
    problem: str | UnsetType | None = UNSET
    """Why the measurements ended early."""
    blocked: tuple[str, ...] | UnsetType = UNSET
    """Why no cap could be set."""
