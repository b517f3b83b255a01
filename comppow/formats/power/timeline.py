"""When each row of a power log was read."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comppow.core.holes import holes
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.hints import Hints
from comppow.formats.notes import Notes
from comppow.formats.power.counters import IF_A_SWEEP
from comppow.formats.tables.columns import Column, listing
from comppow.formats.tables.dates import NO_TIME, Times
from comppow.formats.tables.table import Cells, Rows, Table
from comppow.formats.tables.times import holds_stamps, instants

STAMP_LINE = (
    r"^[\s=#*\[-]*(?:(?i:timestamp|time|date) *[:=] *)?"
    r"(1\d{9}(?:\d{3})*(?:\.\d+)?|[\w/. -]{0,30}\d:\d\d:\d\d[\w:.+ -]{0,30}?)[\s=*\]-]*$"
)
"""A time on a line of its own, as `date` prints it in a shell loop, perhaps with a label."""

_ZONE = re.compile(r":\d\d(?:[.,]\d+)?\s*(?:[AP]M )?(?:Z|UTC|GMT|[-+]\d\d)", re.IGNORECASE)
_HOUR_NS = 3600 * NS_PER_S


def row_times(rows: Rows, columns: Sequence[Column], hints: Hints) -> tuple[Times, bool] | None:
    """Each row's time or `NO_TIME`, and whether the times are free of an unknown zone. None without any."""
    if columns:
        cells = rows[columns[-1]]
        if len(columns) == 2:
            cells = _joined(rows[columns[0]], cells)
    else:
        found = [(line, match[1]) for line, text in rows.asides if (match := re.match(STAMP_LINE, text))]
        if len(found) < 2:
            return None
        latest = np.searchsorted([line for line, _ in found], rows.lines).astype(np.int32)
        values = pa.chunked_array([["", *(text for _, text in found)]], pa.string())
        cells = Cells(Column(0, "time", "time"), values, latest, rows.notes)
    times = instants(cells, "time", hints.dates, guess=True)
    if columns and not (times != NO_TIME).any() and hints.interval_s:
        return None
    zoned = not holds_stamps(cells) or any(map(_ZONE.search, cells.values[:20].to_pylist()))
    return times, zoned


def _joined(date: Cells, time: Cells) -> Cells:
    """One column of both. A run of rows with one stamp, as of a node's GPUs, is joined and read once."""
    codes = None
    if date.codes is not None and time.codes is not None and len(time.codes):
        new = np.append(True, (date.codes[1:] != date.codes[:-1]) | (time.codes[1:] != time.codes[:-1]))
        codes, firsts = np.cumsum(new, dtype=np.int32) - 1, np.flatnonzero(new)
        date, time = date.take(firsts), time.take(firsts)
    return replace(time, values=pc.binary_join_element_wise(date.text(), time.text(), " "), codes=codes)


def in_order(
    time_ns: Times, lines: Times, notes: Notes, *, zoned: bool
) -> tuple[Times, NDArray[np.intp] | None]:
    """One GPU's times, sorted, and the order of rows that sorts them where the file's own does not."""
    if not zoned:
        time_ns = _without_summer_time(time_ns, lines, notes)
    steps = np.diff(time_ns)
    back = np.flatnonzero(steps < 0)
    if not len(back):
        return time_ns, None
    worst = back[steps[back].argmin()]
    if len(back) <= max(1, len(steps) / 5):
        _refuse_restart(time_ns, back, int(worst), int(lines[worst + 1]), notes)
    if len(back) < len(steps) and (steps > 0).any():
        notes.warn(f"rows are out of time order from line {lines[back[0] + 1]} on, and were sorted.")
    order = np.argsort(time_ns, kind="stable")
    return time_ns[order], order


def _without_summer_time(time_ns: Times, lines: Times, notes: Notes) -> Times:
    """Local times with the hour undone by which clocks were put back, or forward on a Sunday night in spring."""
    steps = np.diff(time_ns)
    large = np.flatnonzero(np.abs(steps) > _HOUR_NS / 2)
    if not len(large):
        return time_ns
    slack_ns = min(3 * np.median(np.abs(steps)) + NS_PER_S, _HOUR_NS / 2)
    one_back = np.count_nonzero(steps < 0) == 1
    for at in large[np.abs(np.abs(steps[large]) - _HOUR_NS) <= slack_ns]:
        if steps[at] < 0 and one_back:
            change, shift_ns = f"back an hour at line {lines[at + 1]}, as when summer time ends", _HOUR_NS
        elif steps[at] > _HOUR_NS and holes(time_ns)[at] and _skipped_by_summer_time(int(time_ns[at])):
            change, shift_ns = f"on an hour at line {lines[at + 1]}, as when summer time starts", -_HOUR_NS
        else:
            continue
        notes.warn(f"the clock goes {change}. That was undone.")
        time_ns = np.append(time_ns[: at + 1], time_ns[at + 1 :] + shift_ns)
    return time_ns


def _skipped_by_summer_time(last_ns: int) -> bool:
    """Whether the next hour is one that Europe, North America or Australasia leaves out."""
    last = pd.Timestamp(last_ns)
    return last.day_name() == "Sunday" and last.month in (3, 9, 10) and last.hour < 3 and last.minute >= 50


def _refuse_restart(time_ns: Times, back: NDArray[np.intp], at: int, line: int, notes: Notes) -> None:
    """Sorting two runs that cover the same time would shuffle them into one."""
    starts = np.concatenate([[0], back + 1, [len(time_ns)]])
    run = int(np.searchsorted(starts, at + 1))
    before, after = time_ns[starts[run - 1] : at + 1], time_ns[at + 1 : starts[run + 1]]
    shared = min(
        np.count_nonzero(before >= after[0]) * (before[0] <= after[-1]), np.count_nonzero(after <= before[-1])
    )
    if shared > min(20, max(2, len(before) // 2)):
        raise notes.error(
            f"time starts again at line {line}, so it holds several runs or several GPUs. "
            "Split it there, or name the column that tells them apart with --map gpu=COLUMN."
        )


def at_interval(table: Table, count: int, hints: Hints, implied_s: float | None = None) -> Times:
    """Times for the rows of a log that has none, from `--interval`. `implied_s` is what its values suggest."""
    if hints.interval_s is None and count > 1:
        example = "such as --interval 1s"
        if implied_s:
            example = f"which its energy and power put near {format_seconds(implied_s)}"
        raise table.notes.error(
            f"it has no timestamps. Give the time between readings with --interval, {example}; "
            f"or name the time with --map time=COLUMN. {IF_A_SWEEP} Its columns are {listing(table.columns)}."
        )
    return np.arange(count, dtype=np.int64) * round((hints.interval_s or 0) * NS_PER_S)


def spread(time_ns: Times) -> Times:
    """Stamps in whole seconds, with the rows of each second at even steps within it."""
    starts = np.flatnonzero(np.diff(time_ns, prepend=NO_TIME // 2))
    sizes = np.diff(starts, append=len(time_ns))
    if len(starts) in (1, len(time_ns)) or (time_ns % NS_PER_S).any():
        return time_ns
    # The first and the last second are cut short, at their start and their end.
    full = sizes.copy()
    full[[0, -1]] = np.maximum(sizes[[0, -1]], np.median(sizes[1:-1]) if len(sizes) > 2 else sizes.max())
    places = np.arange(len(time_ns)) - np.repeat(starts, sizes)
    places[: sizes[0]] += full[0] - sizes[0]
    return np.asarray(time_ns + places * NS_PER_S // np.repeat(full, sizes), np.int64)


def note_shared_stamps(time_ns: Times, notes: Notes) -> None:
    """Say where the times are too coarse for the energy to be taken as it is."""
    if np.count_nonzero(time_ns[1:] > time_ns[:-1]) < 0.7 * (len(time_ns) - 1):
        notes.warn("many rows of one GPU share a stamp, so energy rests on the first and last row of each.")
