"""One GPU's values as a table of samples. Every source of readings over time comes through here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comppow.core import signals
from comppow.core.units import NS_PER_S, format_watts
from comppow.formats.notes import Notes
from comppow.formats.power import counters, plausibility, timeline
from comppow.formats.power.roles import ENERGIES, POWERS, RAIL, is_measure
from comppow.formats.power.throttling import throttle_counters
from comppow.formats.tables.dates import Times
from comppow.formats.tables.numbers import Floats
from comppow.formats.tables.table import Mask

_GAUGES = {role: signals.power(part) for role, part in POWERS.items()} | {
    "clock": signals.CLOCK,
    "memory_clock": signals.MEMORY_CLOCK,
    "temperature": signals.TEMPERATURE,
    "memory_temperature": signals.MEMORY_TEMPERATURE,
    "compute_activity": signals.COMPUTE_ACTIVITY,
    "memory_activity": signals.MEMORY_ACTIVITY,
    "power_cap": signals.POWER_LIMIT,
}


@dataclass(frozen=True, kw_only=True)
class Readings:
    """One GPU's rows as its source gave them: in base units, and in the source's order."""

    time_ns: Times
    values: Mapping[str, Floats]
    """By role."""
    lines: Times | None = None
    """Where each row is in its file."""
    zoned: bool = True
    """False where the times are local, and so may jump with summer time."""
    stamped: bool = True
    """False where the times come from `--interval`."""
    energy_chosen: bool = False
    """Whether `--map` names the energy."""
    energy_unit_option: Callable[[str], str] | None = None
    """For an energy column that states no unit, words the `--map` that gives it one."""


def make_samples(readings: Readings, notes: Notes) -> pd.DataFrame:
    """The plausible readings in order of time, under the names of `core.signals`. There may be none."""
    time_ns, values = _plausible(readings, notes)
    values = {role: each for role, each in values.items() if np.isfinite(each).any()}
    table = {signal: values[role] for role, signal in _GAUGES.items() if role in values}
    table |= {
        signals.power(role.removeprefix(RAIL)): values[role] for role in values if role.startswith(RAIL)
    }
    table = _die_clocks(values) | table
    if "interval_energy" in values and "energy" not in values:
        values["energy"] = np.cumsum(np.nan_to_num(values["interval_energy"]))
    for role, part in ENERGIES.items():
        if role not in values:
            continue
        power_w = table.get(signals.power(part))
        counter = counters.energy_counter(
            time_ns, values[role], power_w, notes, stamped=readings.stamped, chosen=readings.energy_chosen
        )
        if counter is None:
            continue
        if part == signals.TOTAL and power_w is None:
            span_s = int(time_ns[-1] - time_ns[0]) / NS_PER_S
            counters.check_rate(float(np.nanmax(counter)), span_s, notes, readings.energy_unit_option)
        table[signals.energy(part)] = counter
    return pd.DataFrame({signals.TIME: time_ns, **table, **throttle_counters(time_ns, values)}, copy=False)


def _plausible(readings: Readings, notes: Notes) -> tuple[Times, dict[str, Floats]]:
    time_ns, lines = readings.time_ns, readings.lines
    values = plausibility.possible_gauges(readings.values)

    def report(rows: Mask, reason: str, example: str = "") -> None:
        notes.drop(int(rows.sum()), reason, None if lines is None else int(lines[rows.argmax()]), example)

    dropped = plausibility.stray_times(time_ns)
    report(dropped, "with a time far outside the rest")
    for role, faulty, reason in plausibility.impossible_power(values, notes):
        if faulty.any():
            report(faulty & ~dropped, reason, format_watts(float(values[role][faulty.argmax()])))
            values[role] = np.where(faulty, np.nan, values[role])
            dropped |= faulty & ~measured_rows(values)
    if dropped.any():
        time_ns, values = time_ns[~dropped], {role: each[~dropped] for role, each in values.items()}
        lines = None if lines is None else lines[~dropped]
    if lines is None:
        return time_ns, values
    time_ns, order = timeline.in_order(time_ns, lines, notes, zoned=readings.zoned)
    timeline.note_shared_stamps(time_ns, notes)
    return time_ns, values if order is None else {role: each[order] for role, each in values.items()}


def measured_rows(values: Mapping[str, Floats]) -> Mask:
    """The rows that have a power or an energy, of any component. False if no such role is among `values`."""
    found = [np.isfinite(each) for role, each in values.items() if is_measure(role)]
    return np.asarray(np.any(found, axis=0), bool)


def _die_clocks(values: Mapping[str, Floats]) -> dict[str, Floats]:
    """Each die's clock where there are several, and their mean."""
    dies = {
        int(role.rpartition("_")[2]): each for role, each in values.items() if role.startswith("die_clock")
    }
    if not dies:
        return {}
    clocks = np.stack(list(dies.values()))
    with np.errstate(invalid="ignore"):
        table = {signals.CLOCK: np.nansum(clocks, axis=0) / np.isfinite(clocks).sum(axis=0)}
    if len(dies) > 1:
        table |= {signals.die_clock(index): each for index, each in dies.items()}
    return table
