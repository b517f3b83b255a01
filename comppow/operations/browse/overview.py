"""What the whole store shows: where its energy went, the best savings, and the largest findings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import msgspec

from comppow.core.errors import StoreError
from comppow.core.finding import Finding
from comppow.core.recommendation import Recommendation
from comppow.core.results.recording import Energies
from comppow.core.signals import CCD, DIES, TOTAL
from comppow.store.item import Item
from comppow.store.recommendations import KINDS
from comppow.store.results import get_fields


class _Fields(msgspec.Struct, frozen=True):
    """The fields of `RecordingSummary` and `Advising` that are needed here."""

    energy_j: Energies | None = None
    duration_s: float | None = None
    findings: tuple[Finding, ...] = ()
    recommendations: tuple[Recommendation, ...] = ()


class Metered(NamedTuple):
    """A recording's energy: by kind of die where that is measured, else under `total`."""

    item: Item
    energy_j: dict[str, float]
    duration_s: float | None


class Saving(NamedTuple):
    """The recommendation at `place` of an item."""

    item: Item
    place: int
    advice: Recommendation


@dataclass(frozen=True, kw_only=True)
class Overview:
    """Each list has its largest first. Simulated recordings count only in a store that has no others."""

    energy_j: dict[str, float]
    recordings: list[Metered]
    simulated_left_out: int
    savings: list[Saving]
    findings: list[tuple[Item, Finding]]


def overview_of(items: Sequence[Item]) -> Overview:
    """Sum up a store's items, which come newest first."""
    recordings = [item for item in items if item.kind == "recording"]
    all_metered = list(filter(None, map(_metered, recordings)))
    metered = [each for each in all_metered if each.item.meta.origin != "simulated"] or all_metered
    energy_j: dict[str, float] = defaultdict(float)
    for each in metered:
        for part, joules in each.energy_j.items():
            energy_j[part] += joules
    # The gaps between a profile's runs are deliberate, and are no waste.
    profiled = {
        source
        for item in items
        if item.kind == "profile" and item.meta.command
        for source in item.meta.sources
    }
    findings = [
        (item, each) for item in recordings if item.id not in profiled for each in _fields(item).findings
    ]
    return Overview(
        energy_j=dict(energy_j),
        recordings=sorted(metered, key=lambda each: -sum(each.energy_j.values())),
        simulated_left_out=len(all_metered) - len(metered),
        savings=_savings([item for item in items if item.kind in KINDS]),
        findings=sorted(findings, key=lambda pair: -pair[1].energy_at_stake_j),
    )


@lru_cache(maxsize=100_000)
def _metered(item: Item) -> Metered | None:
    fields = _fields(item)
    known = {part: joules for part, joules in (fields.energy_j or {}).items() if joules}
    parts = (*DIES, CCD) if known.keys() >= set(DIES) else (TOTAL,)
    energy_j = {part: known[part] for part in parts if part in known}
    return Metered(item, energy_j, fields.duration_s) if energy_j else None


def _savings(items: Sequence[Item]) -> list[Saving]:
    """The newest advice for each workload, where that is to change something. Real savings come first."""
    newest: dict[object, Saving] = {}
    for item in items:
        for place, advice in enumerate(_fields(item).recommendations):
            newest.setdefault((advice.workload, advice.device, advice.origin), Saving(item, place, advice))
    gains = [each for each in newest.values() if each.advice.change and each.advice.energy_saving_pct > 0]
    return sorted(gains, key=lambda each: (each.advice.origin == "simulated", -each.advice.energy_saving_pct))


@lru_cache(maxsize=100_000)
def _fields(item: Item) -> _Fields:
    try:
        return get_fields(item, _Fields)
    except StoreError:  # Its own page gives the cause.
        return _Fields()
