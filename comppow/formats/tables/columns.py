"""Column titles, reduced to what they mean: `Power Draw (W)` and `power.draw [W]` are one column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from comppow.formats.notes import quoted

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
WATTS = {"uw": 1e-6, "mw": 1e-3, "w": 1.0, "kw": 1e3}
JOULES = {
    "uj": 1e-6,
    "mj": 1e-3,
    "j": 1.0,
    "kj": 1e3,
    "megajoule": 1e6,
    "mwh": 3.6,
    "wh": 3600.0,
    "kwh": 3.6e6,
}
MEGAHERTZ = {"hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3}
CELSIUS = {"c": 1.0}
PERCENT = {"%": 1.0}

_SPELLINGS = {
    "s": "sec second",
    "ms": "msec millis millisecond",
    "us": "usec micros microsecond",
    "ns": "nsec nanos nanosecond",
    "min": "minute",
    "h": "hr hour",
    "w": "watt",
    "mw": "milliwatt mwatt",
    "uw": "microwatt",
    "kw": "kilowatt",
    "j": "joule",
    "mj": "millijoule mjoule",
    "uj": "microjoule",
    "kj": "kilojoule",
    "c": "°c degc celsius",
    "%": "pct percent",
}
_UNITS = {unit: unit for unit in SECONDS | WATTS | JOULES | MEGAHERTZ} | {"c": "c", "%": "%"}
_UNITS |= {
    word + end: unit for unit, words in _SPELLINGS.items() for word in words.split() for end in ("", "s")
}

_AFTER_A_UNIT = ("mean", "avg", "average", "median", "total", "per")
_BRACKETED = re.compile(r"(.*)[\[(]\s*(?:in )?([^\[\]()]{1,14}?)\s*[\])]\W*", re.DOTALL)
_WORDS = re.compile(r"[^\W_]+|%")
_CAMEL_UNIT = re.compile(r"(?<=[a-z]{2})(?=(?:Ns|Us|Ms|Sec|Seconds|W|Watts|J|Joules|MHz|Mhz)$)")
_GPU_AFTER_UNIT = re.compile(r"^(.+ (?:[mk]?w|watts|[mk]?j|mhz|c|pct|%)) ((?:gpu|card|device) ?\d{1,3})$")
_GPU = re.compile(
    r"(?:^system |^| )(?:gpu|card|device|dev|accel) ?(\d{1,3})(?= |$)|(?:(?<=^power)|(?<=^gpu power)) ?(\d{1,3})$"
)


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    key: str
    """The title's letters and digits in lower case, without its unit or its GPU."""
    unit: str | None = None
    gpu: str | None = None
    """The `1` of `gpu1_power_w`."""

    def assuming(self, unit: str | None) -> "Column":
        return replace(self, unit=self.unit or unit)


def unit_named(text: str) -> str | None:
    """The usual spelling of a unit. `MW` is taken as `mW` in capitals, since no GPU draws megawatts."""
    return _UNITS.get(unicodedata.normalize("NFKC", text).strip("[]() ").lower().replace("μ", "u"))


def column_titled(index: int, title: str, unit: str | None = None) -> Column:
    key, own_unit, gpu = _parse(title[:300])
    return Column(index, title, key, own_unit or unit, gpu)


@lru_cache(maxsize=4096)
def _parse(title: str) -> tuple[str, str | None, str | None]:
    text = unicodedata.normalize("NFKC", title).strip()
    unit = None
    if (match := _BRACKETED.fullmatch(text)) and (unit := unit_named(match[2])):
        text = match[1]
    words = _WORDS.findall(_CAMEL_UNIT.sub(" ", text).lower())
    if len(words) > 2 and words[-1].isdigit() and unit_named(words[-2]) in WATTS:  # `power_w_0`
        words[-2:] = words[-1], words[-2]
    words = _GPU_AFTER_UNIT.sub(r"\2 \1", " ".join(words)).split()
    if not unit and (at := _inner_unit(words)):
        words.append(words.pop(at))
    if words and (suffix := unit_named(words[-1])) and _is_unit_suffix(words):
        unit = unit or suffix
        words = words[:-2] if words[-2:-1] == ["in"] else words[:-1]
    if unit == "mj" and "MJ" in title and title != title.upper():
        unit = "megajoule"
    name = " ".join(words)
    gpu = _GPU.search(name)
    return _GPU.sub("", name).replace(" ", ""), unit, gpu and str(int(gpu[1] or gpu[2]))


def _inner_unit(words: list[str]) -> int | None:
    """Where the unit stands in `time_ms_mean` or `energy_j_per_step`."""
    for at, (word, after) in enumerate(pairwise(words[1:]), 1):
        if after in _AFTER_A_UNIT and words[at - 1] != "per" and unit_named(word) not in (None, "min", "h"):
            return None if unit_named(words[-1]) else at
    return None


def _is_unit_suffix(words: list[str]) -> bool:
    if words[-1] == "min":  # More often a minimum.
        return words[:-1] in (["time"], ["elapsed"], ["duration"], ["runtime"])
    if len(words) == 1:
        return len(words[0]) > 1
    return words[-2] != "per"


def matching(columns: Iterable[Column], patterns: Iterable[str]) -> list[Column]:
    """Columns whose keys match, best pattern first.

    A pattern is a regular expression whose underscores are only for reading. It may end in `@unit`,
    the unit of a column that states none.
    """
    found: dict[int, Column] = {}
    columns = list(columns)
    for pattern in patterns:
        name, _, unit = pattern.partition("@")
        expression = re.compile(name.replace("_", ""))
        for column in columns:
            if column.index not in found and expression.fullmatch(column.key):
                found[column.index] = column.assuming(unit or None)
    return list(found.values())


def listing(columns: Sequence[Column]) -> str:
    """The first titles, for a message."""
    titles = list(dict.fromkeys(column.title for column in columns if column.title))
    return ", ".join(map(quoted, titles[:12])) + (f" and {len(titles) - 12} more" if len(titles) > 12 else "")
