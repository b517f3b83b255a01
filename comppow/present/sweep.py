"""A stored sweep."""

from collections.abc import Iterator

from comppow.core.results.sweep import Span, SweepSummary
from comppow.core.text import counted
from comppow.present.blocks import Block, Cell, Command, Lead, Note, Numeric, Table

MOST_LISTED = 100
"""Workloads in a table. Public sweeps hold thousands."""


def present(result: SweepSummary) -> Iterator[Block]:
    """What was measured, and how to pick from it."""
    yield Lead(f"{counted(len(result.workloads), 'workload')}, {counted(result.points, 'row')}")
    yield Command("To pick a setting", f"comppow recommend {result.id} --max-slowdown 2%")
    rows: list[list[Cell]] = [
        [each.workload, each.settings, _span(each.clock_mhz), _span(each.power_cap_w), _span(each.comm_cus)]
        for each in result.ranges[:MOST_LISTED]
    ]
    yield Table(["Workload", *map(Numeric, ["Settings", "Clock cap, MHz", "Power cap, W", "CUs"])], rows)
    if len(result.workloads) > MOST_LISTED:
        yield Note(f"And {len(result.workloads) - MOST_LISTED:,} more, which --json lists.")


def _span(ends: Span) -> str | None:
    return "-".join(f"{end:g}" for end in dict.fromkeys(ends)) if ends else None
