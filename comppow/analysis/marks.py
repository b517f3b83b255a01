"""Time and energy per mark name: joules per step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comppow.analysis.energy import cumulative_j, known_ns, rise_between
from comppow.analysis.iterations.marked import is_optimizer_step, without_pauses
from comppow.core import signals
from comppow.core.results.recording import MarkSummary
from comppow.core.spans import Spans, union
from comppow.core.units import NS_PER_S

MOST_NAMES = 50
LEAST_SAMPLED = 0.95
"""Of a region's time. The energy of the little that is left is taken at the same mean power."""


@dataclass(frozen=True, eq=False)
class Region:
    """All the marks of one name."""

    name: str
    count: int
    mean_s: float
    spans: Spans


def regions_of(marks: pd.DataFrame | None) -> list[Region]:
    """The names that took longest. Every rank marks the same step, so one rank's marks stand for all."""
    if marks is None or marks.empty:
        return []
    if "lane" in marks:
        marks = marks[marks["lane"].isna() | (marks["lane"] == "region")]
    by_name = (marks["end_ns"] - marks["start_ns"]).groupby(marks["name"], observed=True)
    regions = []
    for name in by_name.sum().nlargest(MOST_NAMES).index:
        rows = marks.iloc[by_name.indices[name]]
        if "rank" in rows:
            ranks = rows["rank"].astype("float64").fillna(-1)
            rows = rows[ranks == ranks.mode().iloc[0]]
        start, end = rows["start_ns"].to_numpy(np.int64), rows["end_ns"].to_numpy(np.int64)
        if is_optimizer_step(str(name)):
            start, end = without_pauses(start, end)
        regions.append(
            Region(str(name), len(start), float((end - start).mean()) / NS_PER_S, union(start, end))
        )
    return regions


def region_energies_j(samples: pd.DataFrame | None, regions: Sequence[Region]) -> list[float | None]:
    """One GPU's energy in each region; none for a GPU without power, and None where its samples fall short."""
    if not regions or samples is None:
        return []
    counter = cumulative_j(samples, signals.TOTAL)
    if counter is None:
        return []
    energies: list[float | None] = []
    for region in regions:
        share = int(known_ns(samples, counter, *region.spans).sum()) / (region.spans.total_ns or 1)
        known_j = float(rise_between(counter, *region.spans).sum())
        energies.append(known_j / share if share >= LEAST_SAMPLED else None)
    return energies


def summarise_regions(
    regions: Sequence[Region], energies_j: Sequence[Sequence[float | None]]
) -> list[MarkSummary]:
    """A recording's `marks`, from each GPU's `region_energies_j`."""
    powered = [gpu for gpu in energies_j if gpu]
    summaries = []
    for index, region in enumerate(regions):
        known = [energy for gpu in powered if (energy := gpu[index]) is not None]
        energy_j = sum(known) if known and len(known) == len(powered) else None
        summaries.append(
            MarkSummary(
                name=region.name,
                count=region.count,
                mean_time_s=region.mean_s,
                energy_j=energy_j,
                mean_energy_j=energy_j and energy_j / region.count,
            )
        )
    return summaries
