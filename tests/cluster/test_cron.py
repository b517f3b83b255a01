from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.cluster.schedule.cron import Cron
from comppow.core.errors import InputError

ZONES = [
    "UTC",
    "Europe/Berlin",
    "America/New_York",
    "Australia/Lord_Howe",
    "America/Santiago",
    "Asia/Kolkata",
]
moments = st.datetimes(datetime(2024, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC))


def firings(line, zone, after, count):
    return [each.isoformat() for each in Cron(line, zone).upcoming(datetime.fromisoformat(after), count)]


@pytest.mark.parametrize(
    "line", ["0 0 * * 0", "0 0 * * 7", "0 0 * * sun", "0 0 * * SUN", "@weekly", " 0\t0 * *  0 "]
)
def test_sunday_means_sunday(line):
    assert firings(line, "UTC", "2025-01-01T00:00Z", 2) == [
        "2025-01-05T00:00:00+00:00",
        "2025-01-12T00:00:00+00:00",
    ]


def test_a_sunday_time_that_spring_skips_fires_that_sunday_when_the_clocks_have_moved():
    assert firings("30 2 * * 0", "Europe/Berlin", "2025-03-22T00:00Z", 3) == [
        "2025-03-23T02:30:00+01:00",
        "2025-03-30T03:00:00+02:00",
        "2025-04-06T02:30:00+02:00",
    ]


def test_a_sunday_time_that_autumn_repeats_fires_once():
    assert firings("30 1 * * 0", "America/New_York", "2025-11-01T00:00Z", 2) == [
        "2025-11-02T01:30:00-04:00",
        "2025-11-09T01:30:00-05:00",
    ]
    within_the_repeat = "2025-11-02T01:10:00-05:00"
    assert firings("30 1 * * 0", "America/New_York", within_the_repeat, 1) == ["2025-11-09T01:30:00-05:00"]


def test_an_hourly_line_fires_in_both_of_the_repeated_hours():
    assert firings("30 * * * *", "Europe/Berlin", "2025-10-26T00:00Z", 3) == [
        "2025-10-26T02:30:00+02:00",
        "2025-10-26T02:30:00+01:00",
        "2025-10-26T03:30:00+01:00",
    ]


def test_day_and_weekday_are_alternatives_unless_one_starts_with_a_star():
    def days(line):
        return [each[8:10] for each in firings(line, "UTC", "2025-08-01T12:00Z", 3)]

    assert days("0 0 13 * fri") == ["08", "13", "15"]
    assert days("0 0 */2 * fri") == ["15", "29", "05"]


@given(moments, st.sampled_from(ZONES), st.integers(0, 7), st.integers(0, 22), st.integers(0, 59))
def test_a_weekly_line_fires_once_on_its_weekday_each_week_of_a_year(start, zone, weekday, hour, minute):
    fired = Cron(f"{minute} {hour} * * {weekday}", zone).upcoming(start, 53)
    first = fired[0].date()
    assert first.isoweekday() % 7 == weekday % 7
    assert [each.date() for each in fired] == [first + timedelta(weeks=week) for week in range(53)]
    assert 0 < fired[0].timestamp() - start.timestamp() <= (7 * 24 + 1) * 3600
    assert fired[0].tzinfo == ZoneInfo(zone)


@given(st.sets(st.integers(1, 28), min_size=1), st.sets(st.integers(0, 6), min_size=1))
def test_lists_match_a_walk_through_the_calendar(days, weekdays):
    line = f"0 12 {','.join(map(str, days))} * {','.join(map(str, weekdays))}"
    calendar = (date(2025, 1, 1) + timedelta(at) for at in range(200))
    expected = [each for each in calendar if each.day in days or each.isoweekday() % 7 in weekdays][:20]
    assert [
        each.date() for each in Cron(line, "UTC").upcoming(datetime(2025, 1, 1, tzinfo=UTC), 20)
    ] == expected


@given(st.lists(st.text("0123456789*/,-#LWsun?²", min_size=1, max_size=5), min_size=4, max_size=6))
def test_any_line_fires_or_is_refused_by_name(fields):
    line = " ".join(fields)
    try:
        outcome = Cron(line, "UTC").after(datetime.now(UTC)) > datetime.now(UTC)
    except InputError as error:
        outcome = line in str(error)
    assert outcome


@pytest.mark.parametrize("line", ["0 0 30 2 *", "61 * * * *", "* * * * * *", "@reboot", "*/0 * * * *", ""])
def test_lines_that_cron_would_not_fire_are_refused(line):
    with pytest.raises(InputError, match="minute, hour, day"):
        Cron(line, "UTC")
