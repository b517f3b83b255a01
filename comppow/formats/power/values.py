"""The numbers of a power log, by role."""

from dataclasses import replace

import numpy as np

from comppow.core.errors import InputError
from comppow.core.units import format_watts
from comppow.formats.guessing.magnitudes import in_likely_unit
from comppow.formats.hints import ROLES
from comppow.formats.notes import quoted
from comppow.formats.power.counters import PLAUSIBLE_W
from comppow.formats.power.roles import MEASURES, POWERS, Roles
from comppow.formats.tables.columns import MEGAHERTZ, PERCENT, SECONDS, WATTS, Column
from comppow.formats.tables.numbers import Floats, numbers, stated_unit
from comppow.formats.tables.table import Cells, Rows

_UNITS = {role: units for role, units in ROLES.items() if units and units is not SECONDS}
_UNITS |= {"limited_time": SECONDS, "limited_share": PERCENT, "limited_ticks": {}, "ticks": {}}
_NOT_AVAILABLE = (0xFFFF, 0xFFFF_FFFF, float(2**64 - 1))
"""What AMD's firmware puts in a field that it does not fill."""
_SW_POWER_CAP = "0x[0-9a-f]*[4567cdef]"
"""NVML's reasons for a lower clock, with bit 2 set."""


def read_values(rows: Rows, roles: Roles) -> tuple[dict[str, Floats], dict[str, Column]]:
    """A value or NaN for each row, for the roles that have any; and the column that each came from."""
    values, sources = {}, {}
    for role in filter(roles.__contains__, _UNITS):
        best = 0.0
        for column in roles[role]:
            found = _numbers(rows[column], role)
            # A tool may print a field that this GPU leaves empty, beside one that it fills.
            if (coverage := _coverage(found)) > 2 * best:
                values[role], sources[role], best = found, column, coverage
            if best > len(rows) / 2:
                break
    dies = [
        _numbers(rows[column], "die_clocks")
        for column in sorted(roles.get("die_clocks", []), key=lambda each: each.key)
    ]
    values |= {f"die_clock_{at}": clock for at, clock in enumerate(dies) if np.isfinite(clock).any()}
    if "limited_share" not in values and (share := _limited_share(rows, roles)) is not None:
        values["limited_share"] = share
    return values, sources


def _coverage(values: Floats) -> float:
    """How many rows have a value. A column of zeros counts for less than any other."""
    count = float(np.count_nonzero(np.isfinite(values)))
    return count if (values > 0).any() else min(count, 0.1)


def _numbers(cells: Cells, role: str) -> Floats:
    values = cells.per_row(_distinct_numbers(replace(cells, codes=None), role))
    if role in POWERS:
        _check_watts(cells, role, values)
    return values


def _distinct_numbers(cells: Cells, role: str) -> Floats:
    try:
        values = numbers(cells, _UNITS.get(role, MEGAHERTZ))
    except InputError:
        if role in MEASURES:
            raise
        cells.notes.warn(
            f"the column {quoted(cells.column.title)} was left out, as its numbers are ambiguous."
        )
        return np.full(len(cells.values), np.nan)
    if "energy" in role or "ticks" in role or role == "limited_time":
        return np.where((values < 0) | np.isin(values, _NOT_AVAILABLE[1:]), np.nan, values)
    if "temperature" not in role:
        values[values < 0] = np.nan
    if role == "power_cap" and not stated_unit(cells):  # NVML gives milliwatts, and sysfs microwatts.
        values = in_likely_unit(np.where(np.isin(values, _NOT_AVAILABLE), np.nan, values), WATTS)
    large = np.flatnonzero(values >= _NOT_AVAILABLE[0])
    values[large[np.isin(values[large], _NOT_AVAILABLE)] if role in POWERS else large] = np.nan
    return values if role in POWERS else values.astype(np.float32)


def _check_watts(cells: Cells, role: str, values: Floats) -> None:
    known = values[:100_000][values[:100_000] > 0]
    if not len(known):
        return
    if (usual_w := float(np.median(known))) > PLAUSIBLE_W[1] / 4 and not stated_unit(cells):
        title = quoted(cells.column.title)
        raise cells.notes.error(
            f"the column {title} has no unit, and as watts it would be about {format_watts(usual_w)}. "
            f"Give --map {role}_mw={title}, or {role}_uw or {role}_w."
        )
    if role == "power" and not PLAUSIBLE_W[0] * 2 < np.nanmax(values):
        cells.notes.warn(
            "its power never passes 2 W, which no working GPU reads. Check the sensor and the unit."
        )
    elif usual_w > PLAUSIBLE_W[1]:
        cells.notes.warn(f"its power is about {format_watts(usual_w)}, which no GPU draws. Check the unit.")


def _limited_share(rows: Rows, roles: Roles) -> Floats | None:
    for role, limited, known in (
        ("limited_flag", "active", "(not )?active"),
        ("limited_mask", _SW_POWER_CAP, "0x[0-9a-f]+"),
    ):
        for column in roles.get(role, []):
            if (has := rows[column].matches(known)).any():
                return np.where(has, 100.0 * rows[column].matches(limited), np.nan)
    return None
