"""Waste that a recording shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from msgspec import UNSET, UnsetType

from comppow.core.origin import Origin
from comppow.core.text import named_hosts
from comppow.core.units import format_joules, format_share, significant


@dataclass(frozen=True, kw_only=True)
class Traced:
    """How a finding that kernels show stands to the power log."""

    rough: bool
    """Whether its spans are too short for the sensor, whose readings are then partly those of the work around."""
    log_pct: float | None = None
    """The share of the log that the trace covers. This and the rest are None where that is nearly all."""
    share_pct: float | None = None
    """Of the energy in the traced time."""
    projected_j: float | None = None
    """Over the whole log, if the work outside the trace is alike."""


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
    trace: Traced | UnsetType = UNSET
    """Set where kernels show it, and not power alone."""
    swing_w: float | UnsetType = UNSET
    """Of a `power-swing`: from peak to trough of the summed power."""
    period_s: float | UnsetType | None = UNSET
    """Of a `power-swing`: how often it repeats."""
    recording: str | UnsetType = UNSET
    """In a job, the recording that shows it."""
    host: str | UnsetType | None = UNSET
    """In a job, that recording's host."""

    @property
    def energy_at_stake_j(self) -> float:
        """What findings are ranked by: the energy over the whole log, or 0 where that is unknown."""
        projected_j = self.trace.projected_j if self.trace else None
        return projected_j or self.energy_j or 0.0


def of_job(found: Iterable[Finding], total_j: float | None) -> list[Finding]:
    """The findings of a job's nodes, largest first, as shares of the whole job's energy."""
    shared = (
        replace(
            each, share_pct=100 * each.energy_j / total_j if each.energy_j is not None and total_j else None
        )
        for each in found
    )
    return sorted(shared, key=lambda each: -each.energy_at_stake_j)


def by_kind(found: Sequence[Finding]) -> list[list[Finding]]:
    """The findings of each kind together. A job's kinds are ranked by their sums over its nodes."""
    kinds: dict[str, list[Finding]] = {}
    for finding in found:
        kinds.setdefault(finding.kind, []).append(finding)
    if all(each.host is UNSET for each in found):
        return list(kinds.values())
    return sorted(kinds.values(), key=lambda alike: -sum(each.energy_at_stake_j for each in alike))


def hosts_of(alike: Iterable[Finding]) -> str:
    """The nodes of a job that show these findings, in words. Empty outside a job."""
    return named_hosts(each.host for each in alike if each.host)


def energy_size(alike: Sequence[Finding]) -> str:
    """The findings' joules, to as many digits as they are known."""
    energy_j = sum(each.energy_j or 0 for each in alike)
    if any(each.trace and each.trace.rough for each in alike):
        return f"roughly {format_joules(significant(energy_j, 2))}"
    return format_joules(significant(energy_j, 3))


def energy_share(alike: Sequence[Finding]) -> str | None:
    """`13% of the energy`, or `of the traced energy` for a window. Several are one kind's, from a job's nodes."""
    traced_pct = [each.trace.share_pct for each in alike if each.trace and each.trace.share_pct is not None]
    if len(traced_pct) == len(alike):
        where = " of the nodes that show it" if alike[0].host else ""
        return f"{format_share(fmean(traced_pct))} of the traced energy{where}"
    shares_pct = [each.share_pct for each in alike if each.share_pct is not None]
    return f"{format_share(sum(shares_pct))} of the energy" if shares_pct else None
