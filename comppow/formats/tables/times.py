"""Columns of instants and durations, as exact nanoseconds."""

import re
import shlex
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from comppow.core.errors import InputError
from comppow.formats.notes import quoted
from comppow.formats.tables.columns import SECONDS
from comppow.formats.tables.dates import DAY_S, MAX_NS, NO_TIME, DateOrder, Times, is_stamp, stamps
from comppow.formats.tables.numbers import Floats, as_floats, parse, scales, stated_unit
from comppow.formats.tables.table import Cells

_EPOCH_S = (9.4e8, 4.2e9)
"""The years 2000 to 2100."""
_SERIAL_DAYS = (36_526, 73_051)
"""The same years, as a spreadsheet counts them."""
_SERIAL_OF_EPOCH = 25_569
_CLOCK_LENGTH = r"^(?:(?P<d>\d{1,4})-)?(?P<h>\d{1,4}):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d{1,9})?)$"
_CACHED_ROWS = 2**15
"""Few enough for the steps of a conversion to stay in the processor's cache."""
_DIGITS = {1e-9: 0, 1e-6: 3, 1e-3: 6, 1.0: 9}


def holds_stamps(cells: Cells) -> bool:
    """Whether the cells spell out dates or times of day."""
    first = cells.values[:200].to_pylist()
    return sum(map(is_stamp, first)) > sum(cell[:1].isdigit() for cell in first) / 2


def epoch_unit(values: Floats) -> str | None:
    """The unit in which these numbers are recent Unix times."""
    known = values[np.isfinite(values)]
    middle = np.median(known[:: len(known) // 1000 + 1]) if len(known) else 0
    return next(
        (unit for unit in ("s", "ms", "us", "ns") if _EPOCH_S[0] < middle * SECONDS[unit] < _EPOCH_S[1]), None
    )


def runs_like_a_clock(values: Floats) -> bool:
    """Whether these rise as a log's times do: as Unix times, from zero, or in even steps."""
    known = values[np.isfinite(values)]
    steps = np.diff(known)
    if (steps < 0).any() or (steps > 0).sum() < 3:
        return False
    short, long = np.quantile(steps[steps > 0], [0.1, 0.9])
    return bool(epoch_unit(known) or known[0] == 0 or (len(steps) >= 10 and long < 1.5 * short))


def instants(
    cells: Cells, role: str, order: DateOrder | None = None, *, guess: bool = False, dated: bool = False
) -> Times:
    """Each row's time, or `NO_TIME`. With `guess`, bare numbers that step like seconds are seconds.

    `dated` is for a format that writes dates, so that a spreadsheet's serials are told at any spacing.
    """
    if holds_stamps(cells):
        return stamps(cells, order)
    text, values, cell_units = parse(cells)
    if not stated_unit(cells) and np.isfinite(values).any():
        unit = epoch_unit(values)
        if not unit:
            step = _usual_step(values)
            counts_days = dated or "date" in cells.column.key or step < 1e-3
            if counts_days and _SERIAL_DAYS[0] < np.nanmedian(values) < _SERIAL_DAYS[1]:
                return cells.per_row(_rounded(np.round((values - _SERIAL_OF_EPOCH) * DAY_S * 1e3) * 1e6))
            if not guess or step >= 10:
                raise unit_needed(cells, role)
            cells.notes.warn(
                f"the column {quoted(cells.column.title)} has no unit, and was read as seconds. "
                f"If it is not, give one, as in --map {_mapping(f'{role}_ms', cells)}."
            )
        cells = replace(cells, column=cells.column.assuming(unit or "s"))
    return cells.per_row(_nanoseconds(text, values, scales(cells, cell_units, SECONDS)))


def durations(cells: Cells, role: str) -> Times:
    if not stated_unit(cells):
        raise unit_needed(cells, role)
    text, values, cell_units = parse(cells)
    return cells.per_row(_nanoseconds(text, values, scales(cells, cell_units, SECONDS)))


def clock_lengths(cells: Cells) -> Floats | None:
    """Seconds, where lengths are written as `1:02:03.5` or Slurm's `2-01:02:03`; else None."""
    if not re.search("wall|elapsed|duration|run|exec", cells.column.key) or not holds_stamps(cells):
        return None
    parts = pc.extract_regex(cells.values, _CLOCK_LENGTH)
    days, hours, minutes, seconds = (
        as_floats(pc.utf8_lpad(pc.struct_field(parts, [at]), 1, "0")) for at in range(4)
    )
    lengths = days * DAY_S + hours * 3600 + minutes * 60 + seconds
    return cells.per_row(lengths) if np.isfinite(lengths).any() else None


def unit_needed(cells: Cells, role: str) -> InputError:
    title = quoted(cells.column.title)
    return cells.notes.error(
        f"the column {title} has no unit, and its values do not show one. "
        f"Give --map {_mapping(f'{role}_s', cells)}, or {role}_ms, {role}_us or {role}_ns."
    )


def _mapping(role: str, cells: Cells) -> str:
    return shlex.quote(f"{role}={cells.column.title or cells.column.index + 1}")


def _usual_step(values: Floats) -> float:
    steps = np.diff(np.unique(values[np.isfinite(values)][:10_000]))
    if not len(steps):
        return 1.0
    # Several GPUs read a moment apart make small steps between the true ones.
    return float(np.quantile(steps, 0.9, method="lower"))


def _rounded(nanoseconds: Floats) -> Times:
    known = np.abs(nanoseconds) < MAX_NS
    return np.rint(nanoseconds if known.all() else np.where(known, nanoseconds, NO_TIME)).astype(np.int64)


def _are_whole_microseconds(text: Any, values: Floats, unit_s: float) -> bool:
    """Unix times of up to 16 digits are, and until 2036 a float holds them closely enough to round."""
    if (
        not len(values)
        or not 1e9 <= np.fmin.reduce(values) * unit_s <= np.fmax.reduce(values) * unit_s < 2.1e9
    ):
        return False
    return bool(pc.max(pc.binary_length(text)).as_py() <= 17)


def _nanoseconds(text: Any, values: Floats, scale: Floats | float) -> Times:
    if isinstance(scale, float) and _DIGITS.get(scale) and _are_whole_microseconds(text, values, scale):
        times = np.empty(len(values), np.int64)
        for first in range(0, len(values), _CACHED_ROWS):
            rows = slice(first, first + _CACHED_ROWS)
            whole_us = _rounded(values[rows] * 10.0 ** (_DIGITS[scale] - 3))
            times[rows] = np.where(whole_us == NO_TIME, NO_TIME, whole_us * 1000)
        return times
    times = _rounded(values * (scale * 1e9))
    # A float cannot hold a Unix time to the nanosecond, so large values are read again as decimals.
    for unit_s, digits in _DIGITS.items():
        if np.any(scale == unit_s) and (large := (times > 2**50) & (scale == unit_s)).any():
            chosen = pc.utf8_ltrim(text.filter(pa.array(large)), "+")
            short = pc.if_else(pc.less(pc.binary_length(chosen), 36), chosen, "0")
            exact = pc.cast(short, pa.decimal128(38, digits), safe=False).combine_chunks()
            low_words = np.frombuffer(exact.buffers()[1], np.int64)[2 * exact.offset :: 2][: len(exact)]
            times[large] = np.where(low_words > 0, low_words, times[large])
    return times
