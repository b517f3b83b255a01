"""Waste that a recording shows."""

from dataclasses import dataclass

from msgspec import UNSET, UnsetType

from comppow.core.origin import Origin


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Waste seen in one recording, with its size and what to do about it."""

    kind: str
    gpus: tuple[str, ...]
    energy_j: float | None
    """What is at stake, which is no promised saving."""
    share_pct: float | None
    """Of the recording's energy."""
    origin: Origin
    summary: str
    action: str
    swing_w: float | UnsetType = UNSET
    """Of a `power-swing`: from peak to trough of the summed power."""
    period_s: float | UnsetType | None = UNSET
    """Of a `power-swing`: how often it repeats."""
    recording: str | UnsetType = UNSET
    """In a job, the recording that shows it."""
    host: str | UnsetType | None = UNSET
    """In a job, that recording's host."""
