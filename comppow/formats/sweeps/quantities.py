"""A sweep's numbers in seconds, joules, watts and MHz, where the table may not state its units."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from comppow.core.units import format_watts
from comppow.formats.guessing.magnitudes import in_likely_unit, typical
from comppow.formats.hints import ROLES
from comppow.formats.notes import Notes, quoted
from comppow.formats.tables.columns import SECONDS, Column
from comppow.formats.tables.numbers import Floats, numbers, stated_unit
from comppow.formats.tables.table import Cells, Rows
from comppow.formats.tables.times import clock_lengths, unit_needed

_PLAUSIBLE_W = (2.0, 10_000.0)
_LEAST_SPREAD = 0.02
"""Of the work in runs of one length, below which a rounded throughput could explain it."""
_LEAST_RANGE = 0.04
"""The same between the least and the most work, where lengths differ too."""
_UNIT_NAMES = {"time": ("seconds", "milliseconds"), "energy": ("joules", "millijoules")}


def read_quantities(
    rows: Rows, columns: Mapping[str, Column], summed: Mapping[str, Sequence[Column]]
) -> dict[str, Floats]:
    """Values by role, with those of further GPUs `summed` in. Mean power stands for a missing energy."""
    values = {role: in_base_unit(rows[column], role) for role, column in columns.items() if role != "gpu"}
    if "time" in values:
        if (
            "work" in columns
            and "energy" in columns
            and (per_unit(columns["energy"]) or "?") in columns["work"].key
        ):
            values["energy"] = values["energy"] * values["work"]
        _settle_units(rows, columns, values)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if "pace" in values:
                values.setdefault("throughput", 1 / values.pop("pace"))
    else:
        rate = values.pop("throughput")
        values["time"] = 1 / np.where(rate > 0, rate, np.nan)
        rows.notes.warn(
            f"time and energy are for one unit of the work in {quoted(columns['throughput'].title)}."
        )
    for role, further in summed.items():
        if further:
            own = in_base_unit(rows[columns[role]], role)
            total = own + sum(in_base_unit(rows[column], role) for column in further)
            values[role] = total * typical(values[role]) / typical(own)  # In the unit just settled.
            rows.notes.warn(f"the {role.replace('_', ' ')} of its {len(further) + 1} GPUs was added up.")
    for role in [role for role in values if role.endswith("power")]:
        from_power = values.pop(role) * values["time"]
        energy = values.setdefault(role.replace("power", "energy"), from_power)
        energy[np.isnan(energy)] = from_power[np.isnan(energy)]
    return values


def equalise_work(
    values: dict[str, Floats], workloads: Sequence[str], time: Column | None, notes: Notes
) -> None:
    """Scale each workload's runs to the same work. A run that did less would pass for a free saving."""
    count, rate = values.pop("work", None), values.pop("throughput", None)
    if count is not None:
        work = count
    elif rate is not None:
        work = rate * values["time"]
    else:
        return
    work = np.where((work > 0) & np.isfinite(work), work, np.nan)
    logs = pd.DataFrame({"time": np.log(values["time"]), "work": np.log(work)}).groupby(pd.Series(workloads))
    most = logs["work"].transform("max").to_numpy()
    extent = most - logs["work"].transform("min").to_numpy()
    if count is not None:
        unequal = extent > 0
    else:
        spread = logs.transform("std")
        unequal = (spread["work"] > np.maximum(2 * spread["time"], _LEAST_SPREAD)).to_numpy()
        if time and is_total(time):
            unequal = unequal | (extent > _LEAST_RANGE)
    if np.isnan(work[unequal]).any():
        raise notes.error("its runs differ in how much work they did, and some give none. Remove those rows.")
    if unequal.any():
        scale = np.where(unequal, np.exp(most) / work, 1.0)
        for role in [role for role in values if role.endswith(("time", "energy"))]:
            values[role] = values[role] * scale
        notes.warn("its runs differ in how much work they did, so time and energy were scaled to equal work.")


def per_unit(column: Column) -> str | None:
    """The start of the unit that a column's figures are for: `ite`, for `time_per_iteration`."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", column.title)
    match = re.search(r"(?<![a-z])per[\W_]*([a-z]{1,4})|/(tok|iter|step)", spaced.lower())
    return match and (match[1] or match[2])[:3]


def is_total(time: Column) -> bool:
    """Whether a time's title leaves it to be that of a whole run, and not of one step or request."""
    return not per_unit(time) and not re.search("step|iter|batch|kernel|latency", time.key)


def in_base_unit(cells: Cells, role: str) -> Floats:
    """A column's numbers in the base unit of its role."""
    if role == "time" and (lengths := clock_lengths(cells)) is not None:
        return lengths
    units = SECONDS if role == "pace" else ROLES.get(role, {})
    values = numbers(cells, units)
    if stated_unit(cells) or not (values > 0).any():
        return values
    if role.endswith("activity") and np.nanmax(values) <= 1:
        return values * 100
    return in_likely_unit(values, units)


def _settle_units(rows: Rows, columns: Mapping[str, Column], values: dict[str, Floats]) -> None:
    """A bare time or energy is in seconds or joules; or in thousandths, where only that gives a GPU's power."""
    bare = [role for role in _UNIT_NAMES if role in columns and not stated_unit(rows[columns[role]])]
    if clock_lengths(rows[columns["time"]]) is not None:
        bare = [role for role in bare if role != "time"]
    small = None
    if "energy" in columns:
        mean_w = typical(values["energy"] / np.where(values["time"] > 0, values["time"], np.nan))
        stated_w = typical(values["power"]) if "power" in values else np.nan
        if could_be(mean_w, stated_w):
            bare = [] if stated_w > 0 else bare
        elif not bare:
            rows.notes.warn(
                f"its energy and time mean {format_watts(mean_w)}, which is unlikely. Check their units."
            )
        else:
            in_thousandths_w = {"time": mean_w * 1000, "energy": mean_w / 1000}
            small = next((role for role in bare if could_be(in_thousandths_w[role], stated_w)), None)
            if not small:
                raise rows.notes.error(
                    f"it states no unit for {' or '.join(bare)}, and seconds and joules would mean "
                    f"{format_watts(mean_w)}. Give the units, as in --map time_us=COLUMN or energy_kwh=COLUMN."
                )
            values[small] = values[small] / 1000
    elif bare and "latency" in columns["time"].key:  # As often milliseconds as seconds.
        raise unit_needed(rows[columns["time"]], "time")
    if bare:
        read_as = (f"{quoted(columns[role].title)} as {_UNIT_NAMES[role][role == small]}" for role in bare)
        rows.notes.warn(
            f"with no unit stated, it was read with {' and '.join(read_as)}. Percentages do not depend on that; "
            f"--map time_ms={quoted(columns['time'].title)} and the like give other units."
        )


def could_be(mean_w: float, stated_w: float) -> bool:
    """Whether a mean power is a GPU's, and near the stated one. Either may be NaN, which rules nothing out."""
    return not (mean_w < _PLAUSIBLE_W[0] or mean_w > _PLAUSIBLE_W[1] or abs(np.log10(mean_w / stated_w)) > 1)
