"""The checks that `pm_metrics` must pass, at the start and ever after.

It is a firmware structure that the kernel never reads in full, so nothing promises that it is filled.
Each check gives None, or what is wrong as a clause about the table.
"""

from collections.abc import Sequence

from comppow.devices.amd.pm_metrics.columns import Columns, rises_of
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT, LAYOUT_A, NS_PER_STAMP, Table
from comppow.devices.energy_meter import MAX_POWER_W, MIN_POWER_W, PowerBand

FROZEN = "it is frozen"
ZEROED = "its component counters read 0"
FELL = "its counters went backwards"
JUMPED = "its counters jumped"

STAMPS_PER_S = 10**9 // NS_PER_STAMP
MIN_SPAN = STAMPS_PER_S // 50
"""Spans shorter than this many stamps say nothing about a sum or a mean."""

# On the one real table that is public, the parts miss the socket by 0.003%.
_SUM_TOLERANCE = 0.03
_COUNTS_PER_STAMP_AT_1_W = 1 / JOULES_PER_COUNT / STAMPS_PER_S
_WITNESS_LAG_S = 0.1
"""The driver caches `gpu_metrics` for 5 ms, or some jiffies more."""


def check_step(before: Table, after: Table) -> str | None:
    """Between two reads in a row."""
    elapsed, socket = after.stamp - before.stamp, after.socket - before.socket
    if not (after.xcd or after.iod or after.hbm):
        return ZEROED if after.socket else "its energy counters read 0"
    if elapsed < 0 or socket < 0:
        return FELL
    if after.xcd < before.xcd or after.iod < before.iod or after.hbm < before.hbm or after.ccd < before.ccd:
        return FELL
    if not elapsed or not socket:
        return FROZEN
    if socket > (elapsed + MIN_SPAN) * MAX_POWER_W * _COUNTS_PER_STAMP_AT_1_W:
        return JUMPED
    return None


def all_rise(before: Table, tables: Columns) -> bool:
    """Whether the stamp and the socket's counter rise at each step, and no component's counter falls."""
    stamp, socket, *parts = (
        rises_of(getattr(before, field), tables[field])
        for field in ("stamp", "socket", "xcd", "iod", "hbm", "ccd")
    )
    return bool(stamp and socket and all(stamp) and all(socket) and all(parts))


def check_span(start: Table, end: Table, parts: Sequence[str] = LAYOUT_A.parts) -> str | None:
    """Between two reads at least MIN_SPAN apart, of a layout that has counters for `parts`."""
    rises = {part: getattr(end, part) - getattr(start, part) for part in parts}
    socket = end.socket - start.socket
    # Only an MI300A has CPU dies.
    if still := [part.upper() for part, rise in rises.items() if not rise and part != "ccd"]:
        return f"its counters do not rise for {', '.join(still)}"
    share = sum(rises.values()) / socket
    least = 1 - _SUM_TOLERANCE if "xcd" in parts else 0
    if not least <= share <= 1 + _SUM_TOLERANCE:
        return f"its components sum to {share:.0%} of the socket's energy"
    if socket < (end.stamp - start.stamp) * MIN_POWER_W * _COUNTS_PER_STAMP_AT_1_W:
        return f"its counters imply only {mean_power_w(start, end):.1f} W"
    return None


def check_counter_witness(before: Table, witness: int, after: Table, power_w: float) -> str | None:
    """`gpu_metrics` holds the same socket counter, so a value read between two tables lies between theirs."""
    slack = _WITNESS_LAG_S * power_w / JOULES_PER_COUNT
    if before.socket - slack <= witness <= after.socket + slack:
        return None
    ours, theirs = after.socket * JOULES_PER_COUNT, witness * JOULES_PER_COUNT
    return f"its socket counter reads {ours:,.0f} J where gpu_metrics has {theirs:,.0f} J"


def check_power_witness(start: Table, end: Table, band: PowerBand) -> str | None:
    """The counter's mean lies among hwmon's readings, once those have had time to follow it."""
    mean_w = mean_power_w(start, end)
    return (
        None if band.admits(mean_w) else f"its socket counter implies {mean_w:.0f} W where hwmon reads {band}"
    )


def mean_power_w(start: Table, end: Table) -> float:
    """The socket's, by the firmware's own clock."""
    return (end.socket - start.socket) / max(end.stamp - start.stamp, 1) / _COUNTS_PER_STAMP_AT_1_W
