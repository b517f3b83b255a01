"""The numbers of a power log, by role."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from comppow.core.errors import InputError
from comppow.core.units import format_watts
from comppow.formats.guessing.magnitudes import in_likely_unit
from comppow.formats.hints import ROLES, unit_option
from comppow.formats.notes import quoted
from comppow.formats.power import throttling
from comppow.formats.power.plausibility import MOST_RATED_W, without_marks
from comppow.formats.power.roles import RAIL, Roles, is_counter, is_measure, is_power
from comppow.formats.tables.columns import MEGAHERTZ, SECONDS, WATTS, Column
from comppow.formats.tables.numbers import Floats, parse, scales, stated_unit
from comppow.formats.tables.table import Cells, Rows, Table

UNITS = {role: units for role, units in ROLES.items() if units and units is not SECONDS} | throttling.UNITS
"""The roles that hold plain numbers, and the units that each may have."""


def read_values(table: Table, rows: Rows, roles: Roles) -> tuple[dict[str, Floats], dict[str, Column]]:
    """A value or NaN for each row, for the roles that have any; and the column that each came from."""
    values, sources = {}, {}
    rails = {role: WATTS for role in roles if role.startswith(RAIL)}
    for role, units in (UNITS | rails).items():
        best = 0.0
        for column in roles.get(role, ()):
            found = role_numbers(rows[column], role, units)
            # A tool may print a field that this GPU leaves empty, beside one that it fills.
            if (coverage := _coverage(found)) > 2 * best:
                values[role], sources[role], best = found, column, coverage
            if best > len(rows) / 2:
                break
        if role in values and is_power(role):
            _check_bare_watts(table, rows[sources[role]], role, values[role])
    in_order = sorted(roles.get("die_clocks", []), key=lambda each: each.key)
    dies = [role_numbers(rows[column], "die_clock", MEGAHERTZ) for column in in_order]
    values |= {f"die_clock_{at}": clock for at, clock in enumerate(dies) if np.isfinite(clock).any()}
    for role in filter(roles.__contains__, throttling.FLAGS):
        values[role] = np.fmax.reduce([_flag(rows[column]) for column in roles[role]])
    if "reasons" in roles:
        values["reasons"] = _bit_mask(rows[roles["reasons"][0]])
    return values, sources


def role_numbers(cells: Cells, role: str, units: Mapping[str, float]) -> Floats:
    """A value for each row in the base unit of `units`, or NaN where the tool had none."""
    distinct = replace(cells, codes=None)
    try:
        _, values, cell_units = parse(distinct)
        values = without_marks(values, role) * scales(distinct, cell_units, units)
    except InputError:
        if is_measure(role):
            raise
        cells.notes.warn(
            f"the column {quoted(cells.column.title)} was left out, as its numbers are ambiguous."
        )
        return cells.per_row(np.full(len(cells.values), np.nan))
    if role == "power_cap" and not stated_unit(cells):  # NVML gives milliwatts, and sysfs microwatts.
        values = in_likely_unit(values, WATTS)
    if is_measure(role):
        values[values < 0] = np.nan
    return cells.per_row(values if is_counter(role) or is_measure(role) else values.astype(np.float32))


def _coverage(values: Floats) -> float:
    """How many rows have a value. A column of zeros counts for less than any other."""
    count = float(np.count_nonzero(np.isfinite(values)))
    return count if (values > 0).any() else min(count, 0.1)


def _check_bare_watts(table: Table, cells: Cells, role: str, values: Floats) -> None:
    """Numbers with no unit are watts: refused where they cannot be, and with a warning where they may not be."""
    if stated_unit(cells) or not len(known := values[values > 0]):
        return
    column = cells.column
    busy_w = float(np.quantile(known, 0.9, method="lower"))
    unit, word = ("mw", "milliwatts") if busy_w < MOST_RATED_W * 1000 else ("uw", "microwatts")
    advice = f"If it is in {word}, give {unit_option(table, f'{role}_{unit}', column)}"
    if busy_w > MOST_RATED_W:
        raise cells.notes.error(
            f"the column {quoted(column.title)} has no unit, and as watts it would be about "
            f"{format_watts(busy_w)}. {advice}; if it really is in watts, {role}_w."
        )
    # A bare `GPU` is what a Jetson calls a rail, whose milliwatts can look just like a large GPU's watts.
    if known.max() > MOST_RATED_W or column.key == "gpu":
        cells.notes.warn(f"the column {quoted(column.title)} has no unit, and was read as watts. {advice}.")


def _flag(cells: Cells) -> Floats:
    """1 where a reason is active, and 0 where it is not."""
    off = cells.matches(r"not[ _]active|inactive|false|no|0(\.0*)?")
    return np.where(cells.matches(r"active|true|yes|[1-9]\d{0,2}(\.0*)?"), 1.0, np.where(off, 0.0, np.nan))


def _bit_mask(cells: Cells) -> Floats:
    """nvidia-smi writes NVML's reasons in hexadecimal, and DCGM in decimal."""
    labels = cells.labels()
    masks = [
        int(text, 16 if "x" in text else 10)
        if re.fullmatch(r"0x0*[0-9a-f]{1,4}|[0-9]{1,4}", text)
        else np.nan
        for text in map(str.lower, labels.categories)
    ]
    return np.array(masks, np.float64).take(labels.codes)
