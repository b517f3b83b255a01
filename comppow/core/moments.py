"""Moments as people type them: a date, an age, or Unix time."""

import re
import time
from datetime import datetime

from comppow.core.errors import InputError
from comppow.core.units import parse_seconds

_LAST_S = 2**32
_TIME_FORMS = (
    "Give 2025-03-01T14:00 (local, unless it ends in Z or +01:00), Unix seconds, or 2h for that long ago."
)


def parse_moment(text: str, now_s: float) -> float:
    """Unix seconds. Grafana's `now-6h` and its milliseconds are read too."""
    text = text.strip()
    if text.lower() == "now":
        return now_s
    if re.fullmatch(r"[0-9]{9,13}(\.[0-9]*)?", text):
        moment_s = float(text) / (1000 if float(text) > 1e11 else 1)
    elif match := re.fullmatch(r"(?:now)?-?([0-9]+(?:\.[0-9]+)? ?(?:s|m|min|h|d))(?: ago)?", text):
        moment_s = now_s - parse_seconds(match[1])
    else:
        moment_s = _dated(text)
    if not 0 <= moment_s < _LAST_S:
        raise InputError(f"The time {text[:100]!r} is out of range. {_TIME_FORMS}")
    return moment_s


def parse_period(since: str | None, until: str | None) -> tuple[float | None, float | None]:
    """The two ends of a period in Unix seconds. An end that is not given stays open."""
    now_s = time.time()
    since_s = None if since is None else parse_moment(since, now_s)
    until_s = None if until is None else parse_moment(until, now_s)
    if since_s is not None and until_s is not None and since_s >= until_s:
        raise InputError(f"--since {since} is not before --until {until}. Swap them.")
    return since_s, until_s


def _dated(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
        moment_s, other_s = moment.timestamp(), moment.replace(fold=1).timestamp()
    except (ValueError, OverflowError) as error:
        raise InputError(f"Cannot read the time {text[:100]!r}. {_TIME_FORMS}") from error
    if moment_s != other_s:
        raise InputError(f"The clocks changed at {text}, so it needs a zone such as Z or +01:00.")
    return moment_s
