"""Dates and times of day in their common spellings. A time without a zone is read as UTC."""

import re
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comppow.core.units import NS_PER_S
from comppow.formats.notes import quoted
from comppow.formats.tables.table import Cells, flags

DateOrder = Literal["day-first", "month-first"]
Times = NDArray[np.int64]

NO_TIME = np.iinfo(np.int64).min
MAX_NS = 4.5e18
"""Any two times within this of zero can be subtracted in an int64."""
DAY_S = 86_400
PCI_ADDRESS = r"[\da-fA-F]{4,8}:[\da-fA-F]{2}:[\da-fA-F]{2}\.\d"
"""Not a time of day, though it may look like one."""

_ISO = r"^20\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?P<zone>Z|[-+]\d\d:?\d\d)?$"
_UNPUNCTUATED = (
    r"^(20\d\d[-_.]?[01]\d[-_.]?[0-3]\d)[-_T ]?([0-2]\d)[-_.]?([0-5]\d)[-_.]?([0-5]\d)([.,]\d+|Z)?$"
)
_PARTS = (
    r"^(?P<day>.{0,40}?)[Tt_]?(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d)(?:[.,:](?P<fraction>\d{1,9})\d*)?)?(?P<rest>[^\d.:].{0,30})?$"
)
_REST = re.compile(
    r"\s*(?P<half>[ap]m)?\s*(?:[a-z]{1,5})?\s*(?P<offset>[-+]\d\d?:?(?:\d\d)?)?"
    r"\s*(?:[a-z]{1,5})?\s*(?P<year>\d{4})?\]?"
)
"""What may follow a time of day. The name of a zone is passed over, since one name may stand for several."""
_DAY_AND_MONTH = re.compile(r"(?:[a-z]+)?\W*(\d\d?)\W+(\d\d?)\W+\d{2,4}\W*(?:at)?\W*")
_MONTH_NAME = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NO_YEAR = re.compile(r"\D*\d\d?\D*")
_STAND_IN_YEAR = 2000
"""For syslog's dates, which have none. It has a leap day."""
_MAX_HOURS = 100_000
# The digits of `59:59.999999999`.
_LARGEST_DIGITS = np.array([5, 9, 5, *[9] * 10], np.uint8)
_DIGIT_NS = np.array([600 * NS_PER_S, 60 * NS_PER_S, *(10**power for power in range(10, -1, -1))])


def is_stamp(text: str) -> bool:
    if len(text) > 60 or re.fullmatch(PCI_ADDRESS, text):
        return False
    return bool(re.match(_PARTS, text) or re.match(_UNPUNCTUATED, text))


def stamps(cells: Cells, order: DateOrder | None) -> Times:
    """Nanoseconds since the epoch for each row, or `NO_TIME`. Times with no date start on its first day."""
    times = np.concatenate([np.empty(0, np.int64), *map(_year_first, cells.values.chunks)])
    rest = np.flatnonzero(times == NO_TIME)
    if not len(rest):
        return cells.per_row(times)
    text = cells.values if len(rest) == len(times) else cells.values.take(rest)
    if flags(pc.match_substring_regex(text[:50], _UNPUNCTUATED)).any():
        text = pc.replace_substring_regex(text, _UNPUNCTUATED, r"\1 \2:\3:\4\5")
    hours, past_ns = zip(*map(_to_the_hour, filter(len, text.chunks)), strict=True)
    coded = pa.chunked_array(hours).dictionary_encode().combine_chunks()
    hour_ns = _any_spelling(cells, coded.dictionary, order)[coded.indices.to_numpy()]
    times[rest] = np.where(hour_ns == NO_TIME, NO_TIME, hour_ns + np.concatenate(past_ns))
    known = times != NO_TIME
    undated = known & (times < DAY_S * NS_PER_S)
    if undated.sum() >= known.sum() / 2:
        return _unwrapped(cells.per_row(np.where(undated, times, NO_TIME)), DAY_S)
    times[undated] = NO_TIME
    if (
        times[known].astype("datetime64[ns]").astype("datetime64[Y]") == np.datetime64(str(_STAND_IN_YEAR))
    ).all():
        return _unwrapped(cells.per_row(times), 366 * DAY_S)
    return cells.per_row(times)


def _year_first(text: Any) -> Times:
    """The spelling that most tools write, which Arrow converts twenty times as fast as a pattern does."""
    first = next(
        (match for cell in text[:20].to_pylist() if (match := re.match(_ISO, cell.replace("/", "-")))), None
    )
    if not first:
        return np.full(len(text), NO_TIME)
    _, offsets, characters = text.buffers()
    dashed = pa.py_buffer(bytes(characters).replace(b"/", b"-"))
    text = pa.Array.from_buffers(text.type, len(text), [None, offsets, dashed], offset=text.offset)
    kind = pa.timestamp("ns", "UTC" if first["zone"] else None)
    whole = pc.min(pc.binary_length(text)).as_py() >= len("2025-03-14 09:26:53")
    for sifted in (False, True) if whole else (True,):
        with suppress(pa.ArrowInvalid):
            chosen = pc.if_else(pc.match_substring_regex(text, _ISO), text, None) if sifted else text
            times = chosen.cast(kind).cast(pa.int64()).fill_null(NO_TIME).to_numpy()
            return np.where((times >= 0) & (times < MAX_NS), times, NO_TIME)
    return np.full(len(text), NO_TIME)


def _to_the_hour(text: Any) -> tuple[Any, Times]:
    """Stamps with their minutes and seconds set to 0, and the nanoseconds that this took off each.

    Few distinct stamps are then left for the pattern, which is slow. Stamps of uneven length stay whole.
    """
    first = text[0].as_py()
    parts = re.match(_PARTS, first)
    shortest, longest = pc.min_max(pc.binary_length(text)).as_py().values()
    if not (parts and parts["second"] and first.isascii() and shortest == longest):
        return text, np.zeros(len(text), np.int64)
    _, offsets, characters = text.buffers()
    start = int(np.frombuffer(offsets, np.int32)[text.offset])
    grid = np.frombuffer(characters, np.uint8, len(text) * longest, start).reshape(-1, longest).copy()
    places = [at for part in ("minute", "second", "fraction") for at in range(*parts.span(part))]
    marks = [at for at in range(places[0] - 1, places[-1]) if at not in places]
    digits = grid[:, places] - ord("0")
    alike = (digits <= _LARGEST_DIGITS[: len(places)]).all(axis=1) & (grid[:, marks] == grid[0, marks]).all(
        axis=1
    )
    digits[~alike] = 0
    grid[:, places] -= digits
    even = np.arange(0, grid.size + 1, longest, dtype=np.int32)
    hours = pa.Array.from_buffers(text.type, len(text), [None, pa.py_buffer(even), pa.py_buffer(grid)])
    return hours, digits @ _DIGIT_NS[: len(places)]


def _any_spelling(cells: Cells, text: Any, order: DateOrder | None) -> Times:
    """pandas reads each distinct day and hour, at some 50 us each. Minutes and seconds are only added."""
    parts = pc.extract_regex(text, _PARTS)
    day, hour, minute, second, fraction, rest = (pc.struct_field(parts, [at]) for at in range(6))
    hours = pc.binary_join_element_wise(day, hour, rest, "\n").fill_null("?\n\n")
    distinct = pc.unique(hours)
    if len(distinct) > _MAX_HOURS:
        return np.full(len(text), NO_TIME)
    pieces = [each.lower().rsplit("\n", 2) for each in distinct.to_pylist()]
    days = [piece[0].strip(" [") for piece in pieces]
    day_first = _order_of(cells, days, order) == "day-first"
    spelled = [_for_pandas(day, *piece[1:]) for day, piece in zip(days, pieces, strict=True)]
    read = pd.to_datetime(spelled, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    hour_s = (
        read.as_unit("s").to_numpy("datetime64[s]").astype(np.int64)[pc.index_in(hours, distinct).to_numpy()]
    )
    known = (hour_s > -DAY_S) & (hour_s < MAX_NS / NS_PER_S)
    seconds = np.where(known, hour_s + _whole(minute) * 60 + _whole(second), 0)
    return np.where(known, seconds * NS_PER_S + _whole(pc.utf8_rpad(fraction, 9, "0")), NO_TIME)


def _for_pandas(day: str, hour: str, after: str) -> str:
    """A stamp at its full hour, with nothing left for pandas to fill in from today; empty if it is none."""
    rest = _REST.fullmatch(" ".join(after.split()))
    if not rest or not hour:
        return ""
    if not day:
        return f"1970-01-01 {hour}:00 {rest['half'] or ''}"
    day = f"{day.replace('_', '-').rstrip('-:')} {rest['year'] or ''}"
    named = bool(re.search(_MONTH_NAME, day))
    if named and _NO_YEAR.fullmatch(day):
        day += f" {_STAND_IN_YEAR}"
    if len(re.findall(r"\d+", day)) + named != 3 and not re.fullmatch(r"\d{8}\W*", day):
        return ""
    return f"{day} {hour}:00 {rest['half'] or ''} {rest['offset'] or ''}"


def _whole(digits: Any) -> Times:
    return np.asarray(pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy(), np.int64)


def _order_of(cells: Cells, days: list[str], given: DateOrder | None) -> DateOrder | None:
    """Whether the day or the month comes first in dates such as 01/02/2025; None where there are none."""
    found = (_DAY_AND_MONTH.fullmatch(day) for day in days if not re.search(_MONTH_NAME, day))
    pairs = [(int(match[1]), int(match[2]), match[0].strip()) for match in found if match]
    if not pairs:
        return None
    day_first, month_first = any(pair[0] > 12 for pair in pairs), any(pair[1] > 12 for pair in pairs)
    if day_first != month_first:
        return "day-first" if day_first else "month-first"
    doubtful = [text for first, second, text in pairs if first != second]
    if doubtful and not given:
        raise cells.notes.error(
            f"the date {quoted(doubtful[0])} is ambiguous: its day or its month could come first. "
            "Give --dates day-first or --dates month-first."
        )
    return given


def _unwrapped(times: Times, period_s: int) -> Times:
    """Times that start again after each period, as times of day do at midnight, made to go on."""
    known = np.flatnonzero(times != NO_TIME)
    period_ns = period_s * NS_PER_S
    steps = np.diff(times[known])
    wraps = (steps < -period_ns // 2).astype(np.int64) - (steps > period_ns * 0.99)
    times[known[1:]] += np.cumsum(wraps) * period_ns
    return times
