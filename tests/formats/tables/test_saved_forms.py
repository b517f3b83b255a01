"""One log, saved in the ways that tools, Windows and spreadsheets save it."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rigs.importing import energies, warned

HEADER = "timestamp,power_w,temperature_c"
ROWS = [
    "2025-03-14 09:26:53.500,100.5,40",
    "2025-03-14 09:26:54.500,200.5,41",
    "2025-03-14 09:26:56.500,300.5,42",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
JOULES = 150.5 + 2 * 250.5
FIRST_NS = 1_741_944_413_500_000_000
SEMICOLONS = CLEAN.replace(",", ";")


def rows_with(change):
    return [",".join(change(line.split(","))) for line in CLEAN.splitlines()]


FORMS = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": rows_with(lambda cells: (f'"{cell.replace(".", ",")}"' for cell in cells)),
    "decimal commas after comma and space": CLEAN.replace(",", ", ").replace("0.5", "0,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "markdown": ["| " + line.replace(",", " | ") + " |" for line in [HEADER, "---,---,---", *ROWS]],
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.replace("temperature_c", "temperature (°C)").encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title rows": ["Power report,,", "Exported,2025-03-15,", "Rows,3,", ",,", HEADER, *ROWS],
    "comments": ["# Host: a, b, c", HEADER, ROWS[0], "# warm now, 1, 2", *ROWS[1:]],
    "commented header": "# " + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "group row": ["Details,Values,", HEADER, *ROWS],
    "units row": ["timestamp,power,temperature", ",W,C", *ROWS],
    "empty rows": [HEADER, "", ROWS[0], ",,", "  ", *ROWS[1:], ",,"],
    "repeated header": [HEADER, ROWS[0], HEADER, *ROWS[1:]],
    "header in another order": [HEADER, ROWS[0], *rows_with(reversed)[:1], *rows_with(reversed)[2:]],
    "capitals": CLEAN.upper(),
    "words": ["Time Stamp,Power (W),Temperature (°C)", *ROWS],
    "units in cells": CLEAN.replace("0.5,", "0.5 W,"),
    "milliwatts": CLEAN.replace("power_w", "power [mW]").replace("0.5,", "0500,"),
    "grouped digits": SEMICOLONS.replace("power_w", "power_mw").replace("0.5;", "0.500,0;"),
    "columns reversed": rows_with(reversed),
    "rows reversed": [HEADER, *reversed(ROWS)],
    "trailing separators": [HEADER, *(row + "," for row in ROWS)],
    "row numbers": ["index," + HEADER, *(f"{at},{row}" for at, row in enumerate(ROWS))],
    "line break in a cell": [HEADER + ",note", ROWS[0] + ',"a\nb"', *(row + ",c" for row in ROWS[1:])],
    "terminal colours": CLEAN.replace("200.5", "\x1b[31m200.5\x1b[0m"),
    "json lines": [json.dumps(dict(zip(HEADER.split(","), row.split(","), strict=True))) for row in ROWS],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_result(files, form):
    reading = files.read(FORMS[form])
    assert energies(reading) == {"0": JOULES}
    samples = reading.content.tracks[0].samples
    assert samples["time_ns"].iloc[0] == FIRST_NS
    assert list(samples["temperature_c"]) == [40, 41, 42]
    assert reading.dropped_rows == 0


def test_parquet_keeps_its_zoned_times(files):
    frame = pd.read_csv(files.write(CLEAN), parse_dates=["timestamp"])
    frame["timestamp"] = frame["timestamp"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    frame.to_parquet(files.folder / "log.parquet")
    samples = files.samples(files.folder / "log.parquet")
    assert (samples["time_ns"].iloc[0], list(samples["total_w"])) == (FIRST_NS, [100.5, 200.5, 300.5])


SPELLINGS = [
    "%Y/%m/%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%d.%m.%Y %H:%M:%S,%f",
    "%m/%d/%Y %I:%M:%S.%f %p",
    "%d %b %Y %H:%M:%S.%f",
    "%B %d, %Y %H:%M:%S.%f",
    "%a %b %d %H:%M:%S.%f UTC %Y",
    "%Y%m%d_%H%M%S.%f",
    "%d-%b-%y %H:%M:%S.%f",
]


@given(st.datetimes(datetime(2001, 1, 1), datetime(2068, 1, 1)), st.sampled_from(SPELLINGS))
def test_dates_are_read_exactly_in_every_spelling(files, moment, spelling):
    moments = [moment + timedelta(seconds=at) for at in (0, 1, 59, 1801, 3599)]
    lines = ["time;power_w", *(f"{each:{spelling}};100" for each in moments)]
    samples = files.samples(lines, dates="month-first" if spelling.startswith("%m") else "day-first")
    expected_us = [(each - datetime(1970, 1, 1)) // timedelta(microseconds=1) for each in moments]
    assert list(samples["time_ns"]) == [each * 1000 for each in expected_us]


def test_a_damaged_stamp_among_sound_ones_of_its_length_is_dropped(files):
    stamps = ["09:26:53,5", "09:76:54,5", "09:26:5x,5", "09-26:55,5", "09:26:56,5"]
    reading = files.read(["time;power_w", *(f"14.03.2025 {each};100" for each in stamps)])
    assert (energies(reading), reading.dropped_rows) == ({"0": 300}, 3)


@pytest.mark.parametrize(
    "stamp",
    [
        "2025-03-14T14:56:53.5+05:30",
        "2025-03-14 04:26:53.5 -0500",
        "1741944413.5",
        "1741944413500",
        "1.7419444135e18",
    ],
)
def test_zones_and_unix_times_give_the_instant(files, stamp):
    reading = files.read(["time,power_w", f"{stamp},100"])
    assert (reading.content.tracks[0].samples["time_ns"].iloc[0], reading.zoned) == (FIRST_NS, True)


@given(st.integers(10**15, 22 * 10**14), st.sampled_from([(6, "s"), (3, "ms")]))
def test_unix_times_are_exact_to_the_microsecond(files, time_us, unit):
    digits, suffix = unit
    samples = files.samples(
        [f"time_{suffix},power_w", f"{str(time_us)[:-digits]}.{str(time_us)[-digits:]},100"]
    )
    assert samples["time_ns"].iloc[0] == time_us * 1000


def test_spreadsheet_serial_dates_are_days(files):
    lines = ["time,power_w", *(f"{45730.5 + at / 86400:.10f},100" for at in range(3))]
    first = datetime(2025, 3, 14, 12, tzinfo=UTC).timestamp()
    assert list(files.samples(lines)["time_ns"]) == [(first + at) * 10**9 for at in range(3)]


def test_a_time_without_a_zone_ignores_the_machine_zone(files, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    reading = files.read(CLEAN)
    assert (reading.content.tracks[0].samples["time_ns"].iloc[0], reading.zoned) == (FIRST_NS, False)


def test_an_ambiguous_date_needs_an_option(files):
    log = CLEAN.replace("2025-03-14", "03/04/2025")
    assert "--dates day-first" in files.refusal(log)
    days = [
        pd.Timestamp(files.samples(log, dates=order)["time_ns"][0]) for order in ("day-first", "month-first")
    ]
    assert [(day.month, day.day) for day in days] == [(4, 3), (3, 4)]


def test_an_ambiguous_number_is_refused(files):
    assert "thousands" in files.refusal(["time_s;power_w", "0;1,234", "1;1,236"])


@given(
    st.lists(st.integers(1, 10**7), min_size=2, max_size=20), st.sampled_from([",.", ".,", "\u00a0,", "'."])
)
def test_grouped_numbers_keep_their_value(files, cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    samples = files.samples(["time_s;power_mw", *(f"{at};{cell}" for at, cell in enumerate(cells))])
    assert list(samples["total_w"]) == pytest.approx([each / 100_000 for each in cents])


@pytest.mark.parametrize("kept", range(1, len("1741944423, 45, 175.25 W")))
def test_a_last_line_cut_anywhere_is_dropped_with_a_warning(files, kept):
    lines = [
        "timestamp, temperature.gpu, power.draw [W]",
        *(f"{1741944413 + at}, 45, 175.25 W" for at in range(11)),
    ]
    reading = files.read("\n".join([*lines[:-1], lines[-1][:kept]]))
    assert energies(reading) == {"0": 9 * 175.25}
    assert "cut short" in warned(reading)


def test_unreadable_rows_are_counted_and_located(files):
    reading = files.read(
        [HEADER, ROWS[0], "2025-03-14 09:26:54.000,#DIV/0!,40", "GPU is lost", *ROWS[1:], "Total,601.5,"]
    )
    assert energies(reading) == {"0": JOULES}
    assert reading.dropped_rows == 3
    assert "line 3: '#DIV/0!'" in warned(reading)
    assert "line 4: 'GPU is lost'" in warned(reading)


def test_a_long_file_is_read_alike_in_every_block(files):
    lines = ["time_s,gpu,power_w", *(f"{at // 2},{at % 2},{100 + at % 2}" for at in range(600_000))]
    lines[500_000:500_000] = ["", "junk", "time_s,gpu,power_w"]
    reading = files.read("\r\n".join(lines))
    assert energies(reading) == {"0": 100 * 299_999, "1": 101 * 299_999}
    assert "line 500002: 'junk'" in warned(reading)


def test_rows_wider_than_the_header_are_refused(files):
    assert "semicolons" in files.refusal(["time_s,power_w", "0,100,5", "1,200,5", "2,300,5"])


def test_a_log_without_years_goes_on_into_the_new_one(files):
    stamps = ["Dec 31 23:59:58", "Dec 31 23:59:59", "Jan  1 00:00:00", "Jan  1 00:00:01"]
    assert files.energies(["time,power_w", *(f"{each},100" for each in stamps)]) == {"0": 300}


@pytest.mark.parametrize(
    "stamp",
    [
        "Fri Mar 14 09:26:53 CET 2025",
        "Friday, March 14th, 2025 at 9:26:53 AM",
        "Fri, 14 Mar 2025 10:26:53 GMT+0100",
        "[14/Mar/2025 09:26:53 +0000]",
        "2025_03_14_09:26:53",
        "2025.03.14 9:26:53",
        "3/14/25 9:26:53",
    ],
)
@pytest.mark.filterwarnings("error")
def test_dates_as_shells_and_loggers_print_them(files, stamp):
    samples = files.samples(["time;power_w", f"{stamp};100"], dates="day-first")
    assert samples["time_ns"].iloc[0] == FIRST_NS - 500_000_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("shift", range(2))
def test_a_character_across_the_end_of_the_head_keeps_its_encoding(files, encoding, shift):
    rows = [f"{at},Gerät,100,45°C" for at in range(4000)]
    text = "\n".join(["time_s,host,power_w,temperature", *rows, ""])
    text = " " * (65535 + shift - text.encode().rindex(b"\xc2", 0, 65500)) + text
    (track,) = files.read(text.encode(encoding)).content.tracks
    assert (track.gpu.host, set(track.samples["temperature_c"])) == ("Gerät", {45})


@pytest.mark.parametrize(
    "lines",
    [
        ["power.draw [mW]", *["5000 mW"] * 3],
        ["power.draw [mW] temperature.gpu", *["5000 33"] * 3],
        ["utilization.gpu [%] power.draw [mW]", *["3 % 5000 mW"] * 3],
        ["utilization.gpu [%] power.draw [mW]", *["3 5000"] * 3],
    ],
)
def test_a_unit_in_brackets_stays_with_its_title_where_spaces_part_the_columns(files, lines):
    assert "'power.draw [mW]'" in files.refusal(lines)
    assert files.energies(lines * 2, interval_s=1) == {"0": 25}


@pytest.mark.parametrize("host", ["ñandú", "São João ação", "é", "ÀÉÈÊ àéèê", "äöüßÄÖÜ", "€ “x” °C µs"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("rows", [3, 300])
def test_a_file_that_is_dense_in_accents_is_text(files, host, encoding, rows):
    text = "time_s,host,power_w\n" + "".join(f"{at},{host},100\n" for at in range(rows))
    (track,) = files.read(text.encode(encoding)).content.tracks
    assert track.gpu.host == host


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_log_that_starts_by_clearing_the_terminal_is_read(files, end):
    assert files.energies(
        "\x1b[H\x1b[2J\x1b[3J\x1b[0mtimestamp,power_w\n1750000000,100\n1750000001,100\n" + end
    ) == {"0": 100}


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk"])
def test_a_remark_in_an_encoding_that_is_not_known_leaves_the_numbers_readable(files, encoding):
    assert files.energies("# 電力、測定。\ntime_s,power_w\n0,100\n1,100\n".encode(encoding)) == {"0": 100}
