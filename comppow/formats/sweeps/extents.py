"""Choosing a time and an energy that are of the same work, where a table has totals beside figures per step."""

import re
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from comppow.formats.guessing.magnitudes import typical
from comppow.formats.sweeps.quantities import could_be, in_base_unit, is_total, per_unit
from comppow.formats.tables.columns import Column
from comppow.formats.tables.numbers import Floats, stated_unit
from comppow.formats.tables.table import Table

_MOST_CANDIDATES = 6
_AGREEMENT = 1.5
_FIXED_LENGTH = 0.01
"""The spread of runs that were stopped by a timer."""


def of_one_extent(table: Table, fitting: Mapping[str, Sequence[Column]]) -> dict[str, Column]:
    """A column for each role. Whole runs also get their count of `work`, and those of a fixed length their `pace`."""
    chosen = {role: columns[0] for role, columns in fitting.items() if role != "work"}
    if "time" not in chosen:
        # With only a throughput, a total energy is of an unknown amount of work.
        return {
            role: column
            for role, column in chosen.items()
            if not role.endswith("energy") or (per_unit(column) and "power" not in chosen)
        }
    times = fitting["time"][:_MOST_CANDIDATES]
    stated_w = _typical(table, "power", chosen["power"]) if "power" in chosen else np.nan
    if "energy" in chosen:
        pairs = product(times, fitting["energy"][:_MOST_CANDIDATES])
        time, energy = min(pairs, key=lambda pair: _misfit(table, pair[0], pair[1], stated_w))
        chosen |= {"time": time, "energy": energy}
        if stated_w > 0 and per_unit(energy) != per_unit(time) and _misfit(table, time, energy, stated_w)[0]:
            del chosen["energy"]
    timed = _spread(table, chosen["time"]) < _FIXED_LENGTH
    if "work" in fitting and not per_unit(chosen["time"]):
        # Steps may differ in size, so tokens are the better count.
        work = min(fitting["work"], key=lambda each: "token" not in each.key)
        if timed or (is_total(chosen["time"]) and not _counts_repeats(table, work, chosen["time"])):
            chosen["work"] = work
    if timed:
        paces = (each for each in times if per_unit(each) or "latency" in each.key)
        pace = next((each for each in paces if _spread(table, each) > 2 * _FIXED_LENGTH), None)
        if pace:
            chosen["pace"] = pace
    return chosen


def _counts_repeats(table: Table, work: Column, time: Column) -> bool:
    """Whether a count is of the iterations that a benchmark averaged over, which it often fits into a set time."""
    if not re.search("iter|step", work.key):
        return False
    if re.search("avg|average|mean|median|p50", time.key):
        return True
    totals = in_base_unit(table.peek(time), "time") * in_base_unit(table.peek(work), "work")
    return bool(re.search("iter", work.key)) and _spread_of(totals) < _spread(table, time) / 2


def _misfit(table: Table, time: Column, energy: Column, stated_w: float) -> tuple[bool, ...]:
    """What speaks against a pair, the gravest first."""
    mean_w = _typical(table, "energy", energy) / _typical(table, "time", time)
    bare_time, bare_energy = (not stated_unit(table.peek(each)) for each in (time, energy))
    readings_w = [mean_w, *[mean_w * 1000] * bare_time, *[mean_w / 1000] * bare_energy]
    return (
        np.isnan(mean_w) or not any(could_be(each, stated_w) for each in readings_w),
        all(abs(np.log(each / stated_w)) > np.log(_AGREEMENT) for each in readings_w),
        per_unit(time) != per_unit(energy),
        "total" in energy.key and "latency" in time.key,
    )


def _typical(table: Table, role: str, column: Column) -> float:
    return typical(in_base_unit(table.peek(column), role))


def _spread(table: Table, time: Column) -> float:
    """How far most rows lie from the median, which a row of totals does not move."""
    return _spread_of(in_base_unit(table.peek(time), "time"))


def _spread_of(values: Floats) -> float:
    off = np.abs(np.log(values[values > 0] / typical(values)))
    return float(np.quantile(off, 0.75)) if len(off) else np.nan
