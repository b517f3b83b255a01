"""A study of a plan's workloads."""

from collections.abc import Iterator

from comppow.core.results.study import CapEffect, Partition, Study
from comppow.core.signals import DIES, TOTAL
from comppow.core.sweep import format_changes
from comppow.core.units import format_percent, format_seconds, format_watts
from comppow.present.blocks import Block, Cell, Command, ItemLink, Lead, Note, Numeric, Section, Table


def present(study: Study) -> Iterator[Block]:
    """The best saving, where the charts are, and the tables."""
    yield finding(study)
    yield Command("For its charts", f"comppow report {study.id}")
    yield workloads(study)
    if study.cap_effects:
        yield caps(study)
    if study.partitions:
        yield partitions(study)


def finding(study: Study) -> Lead:
    """The caps that save most, and for what."""
    best = max(study.cap_effects, key=lambda effect: effect.mean_saving_pct, default=None)
    if best is None or best.mean_saving_pct <= 0:
        return Lead(f"{study.headline}. No cap was shown to save energy.")
    return Lead(
        f"{study.headline}. A {format_changes(best.caps)} saves most on {best.kind}: "
        f"{format_percent(best.mean_saving_pct)} on average, for {format_percent(best.mean_slowdown_pct)} more time."
    )


def workloads(study: Study) -> Section:
    """Each workload's time, clock and power."""
    parts = [
        part
        for part in (TOTAL, *DIES)
        if any(part in (each.kernel.power_w or ()) for each in study.workloads)
    ]
    rows: list[list[Cell]] = [
        [
            ItemLink(each.workload, each.profile_id),
            format_seconds(each.kernel.duration_s),
            f"{each.kernel.clock_mhz:,.0f} MHz" if each.kernel.clock_mhz else None,
            *(format_watts((each.kernel.power_w or {}).get(part)) for part in parts),
        ]
        for each in study.workloads
    ]
    titles = ["Time", "Clock", *("Power" if part == TOTAL else part.upper() for part in parts)]
    unresolved = [
        Note(f"{each.workload}: {each.kernel.reason}") for each in study.workloads if each.kernel.reason
    ]
    return Section("Workloads", [Table(["Workload", *map(Numeric, titles)], rows), *unresolved])


def caps(study: Study) -> Section:
    """The clock cap against the power cap."""
    titles = ("Workloads", "Mean saving", "Mean slowdown", "Best saving", "Its slowdown")
    note = (
        "Each workload is at the best setting that was tried within the plan's budget, or else at the default. "
        f"`comppow show {study.recommendation_id}` gives the settings."
    )
    table = Table(
        ["Workloads of", "Caps", *map(Numeric, titles)], [_effect(each) for each in study.cap_effects]
    )
    return Section("Clock cap against power cap", [table, Note(note)])


def partitions(study: Study) -> Section:
    """For each pair, the number of CUs at which it ends soonest."""
    titles = ("Time by default", "Best CUs", "Time with them", "First one ends", "Second one ends")
    rows = [_partition(each) for each in study.partitions if each.points]
    return Section("CUs for the collective", [Table(["Pair", *map(Numeric, titles)], rows)])


def _effect(effect: CapEffect) -> list[Cell]:
    figures = (
        effect.mean_saving_pct,
        effect.mean_slowdown_pct,
        effect.best_saving_pct,
        effect.best_slowdown_pct,
    )
    return [effect.kind, format_changes(effect.caps), effect.workloads, *map(format_percent, figures)]


def _partition(partition: Partition) -> list[Cell]:
    default = next((point for point in partition.points if point.comm_cus is None), None)
    best = min(partition.points, key=lambda point: max(point.ends_s))
    return [
        partition.workload,
        format_seconds(max(default.ends_s)) if default else None,
        best.comm_cus or "default",
        format_seconds(max(best.ends_s)),
        *map(format_seconds, best.ends_s),
    ]
