"""Quantities as people type and read them."""

import math
import re
from collections.abc import Mapping, Sequence

from comppow.core.errors import InputError

NS_PER_S = 1_000_000_000

Number = int | float
"""For fields of results: a cap of 1400 stays `1400` in JSON, where `float` would make it `1400.0`."""

SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0}
SECONDS |= {"m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
# Letter case matters only where it tells milli from mega.
WATTS = {"uw": 1e-6, "mW": 1e-3, "w": 1.0, "kw": 1e3, "MW": 1e6}
JOULES = {"uj": 1e-6, "mJ": 1e-3, "j": 1.0, "kj": 1e3, "MJ": 1e6, "wh": 3600.0, "kwh": 3.6e6, "MWh": 3.6e9}
HERTZ = {"hz": 1.0, "khz": 1e3}
MEGAHERTZ = {"mhz": 1.0, "ghz": 1e3}
BYTES = {"b": 1.0} | {f"{prefix}b": 1e3**power for power, prefix in enumerate("kmgt", 1)}
BYTES |= {f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgt", 1)}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S*)\s*")
_TWO_PART_DURATION = re.compile(r"\s*(\d+\s*(?:d|h|min|m))\s*(\d+\s*(?:h|min|m|s))\s*")


def parse_quantity(text: str, units: Mapping[str, float], example: str, *, signed: bool = False) -> float:
    """Convert a number and one of `units` to the base unit, which a bare number is taken to be in."""
    match = _QUANTITY.fullmatch(text) if len(text) < 100 else None
    if match:
        unit = match[2]
        scale = units.get(unit, units.get(unit.lower())) if unit else 1.0
        value = math.nan if scale is None else float(match[1]) * scale
        if math.isfinite(value):
            if value < 0 and not signed:
                raise InputError(f"{text!r} is negative. Give a value such as {example}.")
            return value
    raise InputError(f"Cannot read {text[:100]!r}. Give a value such as {example}.")


def parse_seconds(text: str, *, signed: bool = False) -> float:
    """Read `50ms`, or two parts such as `1h30min` and `3 min 31 s`."""
    example = "50ms, 60s or 2h"
    parts = _TWO_PART_DURATION.fullmatch(text) if len(text) < 100 else None
    if parts:
        return sum(parse_quantity(part, SECONDS, example) for part in parts.groups())
    return parse_quantity(text, SECONDS, example, signed=signed)


def parse_watts(text: str) -> float:
    return parse_quantity(text, WATTS, "600W or 40kW")


def parse_joules(text: str) -> float:
    return parse_quantity(text, JOULES, "250J or 1.5kWh")


def parse_hz(text: str) -> float:
    return parse_quantity(text, HERTZ, "100Hz or 1kHz")


def parse_mhz(text: str) -> float:
    return parse_quantity(text, MEGAHERTZ, "1400MHz or 1.4GHz")


def parse_bytes(text: str) -> int:
    return round(parse_quantity(text, BYTES, "160MB or 4GiB"))


def parse_fraction(text: str) -> float:
    """Read `2%` or `0.02`. A bare number from 0.5 up could mean either, and is refused."""
    value = parse_quantity(text, {"%": 0.01}, "2%")
    if "%" not in text and value >= 0.5:
        raise InputError(f"{text!r} could be a fraction or a percentage. Write {value:g}% or {value:.0%}.")
    return value


def format_seconds(value: float | None) -> str:
    """A duration for people: `52 ms`, `97.5 s`, `3 min 31 s`, `2 h 5 min`."""
    if value is None or not 120 <= abs(value) < math.inf:
        return _scaled(value, ((1, "s"), (1e-3, "ms"), (1e-6, "us")), "s")
    if value < 0:
        return f"-{format_seconds(-value)}"
    if round(value) < 3600:
        large, small = "min", "s"
    elif round(value / 60) < 48 * 60:
        large, small = "h", "min"
    else:
        large, small = "d", "h"
    whole, rest = divmod(round(value / SECONDS[small]), round(SECONDS[large] / SECONDS[small]))
    return f"{whole} {large} {rest} {small}" if rest else f"{whole} {large}"


def format_clock_cap(clock_mhz: float | None) -> str:
    return f"{clock_mhz:g} MHz" if clock_mhz else "default"


def format_watts(value: float | None) -> str:
    return _scaled(value, ((1e6, "MW"), (1e4, "kW"), (1, "W")), "W")


def format_joules(value: float | None) -> str:
    """An energy for people. From 1 MJ up it is in kWh, as on a bill."""
    steps = ((3.6e10, "MWh"), (1e6, "kWh"), (1e4, "kJ"), (1, "J"), (1e-3, "mJ"), (1e-6, "uJ"))
    return _scaled(value, steps, "J")


def format_percent(value: float | None, interval: Sequence[float] | None = None) -> str:
    """A percentage with its interval, if it has one: `11.6% (10.9 to 12.3)`."""
    if value is None:
        return "-"
    if not interval:
        return f"{value:z.1f}%"
    return f"{value:z.1f}% ({interval[0]:z.1f} to {interval[1]:z.1f})"


def format_share(pct: float) -> str:
    """A share of a whole, in whole percent, but never `0%` for something: `13%`, `0.3%`, `under 0.1%`."""
    if 0 < pct < 0.1:
        return "under 0.1%"
    return f"{pct:.1g}%" if pct < 1 else f"{pct:.0f}%"


def significant(value: float, digits: int) -> float:
    """Rounded to so many digits, for a figure that is known no better."""
    return float(f"{value:.{digits}g}")


_SHOWN = SECONDS | JOULES | WATTS


def _scaled(value: float | None, steps: tuple[tuple[float, str], ...], base: str) -> str:
    if value is None or math.isnan(value):
        return "-"
    if value == 0:
        return f"0 {base}"
    unit = next((unit for floor, unit in steps if abs(value) >= floor), steps[-1][1])
    number = value / (_SHOWN.get(unit) or _SHOWN[unit.lower()])
    return f"{number:,.0f} {unit}" if abs(number) >= 1000 else f"{number:.4g} {unit}"
