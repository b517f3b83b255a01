"""Energy that was measured over separate windows or runs, as a track."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from comppow.core import signals
from comppow.core.units import NS_PER_S
from comppow.formats.hints import Hints
from comppow.formats.notes import Notes
from comppow.formats.power import counters
from comppow.formats.power.plausibility import stray_times
from comppow.formats.power.values import role_numbers
from comppow.formats.tables.columns import JOULES, SECONDS, WATTS, Column
from comppow.formats.tables.dates import NO_TIME, Times
from comppow.formats.tables.numbers import Floats, numbers
from comppow.formats.tables.table import Mask, Rows, Table
from comppow.formats.tables.times import instants

_LONGEST_S = 1e8


@dataclass(frozen=True)
class Windows:
    """When each row's window began and ended."""

    start_ns: Times
    end_ns: Times
    sound: Mask
    """The rows for which that is known."""

    @property
    def length_s(self) -> Floats:
        return (self.end_ns - self.start_ns) / NS_PER_S


def read_windows(rows: Rows, stamp: Column, length: Column, hints: Hints, *, stamped_at_end: bool) -> Windows:
    """Rows whose time or length cannot be read are reported as dropped."""
    time_ns = instants(rows[stamp], "time", hints.dates, guess=True, dated=True)
    length_s = numbers(rows[length], SECONDS)
    sound = (time_ns != NO_TIME) & (length_s > 0) & (length_s < _LONGEST_S)
    sound[sound] = ~stray_times(time_ns[sound])
    rows.drop(~sound, "with no plausible time and duration", stamp)
    length_ns = np.rint(np.where(sound, length_s, 0) * NS_PER_S).astype(np.int64).clip(1)
    start_ns = np.where(sound, time_ns, 0) - stamped_at_end * length_ns
    return Windows(start_ns, start_ns + length_ns, sound)


def mapped_measures(table: Table, hints: Hints) -> dict[Column, str]:
    """The columns that `--map` gives as each window's energy or mean power, with their roles."""
    return {
        each: role for role in ("energy", "interval_energy", "power") for each in hints.columns(table, role)
    }


def energies_j(rows: Rows, column: Column, role: str, windows: Windows) -> Floats:
    """Each window's energy from a column of energy or of mean power, or NaN."""
    if role == "power":
        return role_numbers(rows[column], role, WATTS) * windows.length_s
    return role_numbers(rows[column], role, JOULES)


def window_samples(start_ns: Times, end_ns: Times, energy_j: Floats, notes: Notes) -> pd.DataFrame:
    """A counter that rises evenly across each window. The time between windows is `UNMEASURED`."""
    time_ns, places = np.unique(np.concatenate([start_ns, end_ns]), return_inverse=True)
    elapsed_s = np.diff(time_ns) / NS_PER_S

    def while_open(amounts: Floats) -> Floats:
        return np.cumsum(np.bincount(places, np.concatenate([amounts, -amounts])), dtype=np.float64)[:-1]

    measured = while_open(np.ones(len(start_ns))) > 0
    power_w = while_open(energy_j / ((end_ns - start_ns) / NS_PER_S)).clip(0)
    return step_samples(time_ns, np.where(measured, power_w * elapsed_s, np.nan), notes)


def step_samples(time_ns: Times, steps_j: Floats, notes: Notes) -> pd.DataFrame:
    """A counter from the energy of each step between sorted times, which is NaN where it was not measured."""
    elapsed_s, measured = np.diff(time_ns) / NS_PER_S, np.isfinite(steps_j)
    counter = np.append(0.0, np.nancumsum(steps_j))
    counters.check_rate(float(counter[-1]), float(elapsed_s[measured].sum()), notes)
    unmeasured_s = np.append(0.0, np.cumsum(elapsed_s * ~measured))
    return pd.DataFrame(
        {signals.TIME: time_ns, signals.energy(signals.TOTAL): counter, signals.UNMEASURED: unmeasured_s}
    )


def window_marks(rows: Rows, names: Column | None, windows: Windows, chosen: Mask) -> pd.DataFrame | None:
    """The chosen windows as a recording's marks."""
    if not names:
        return None
    marks = {"name": np.asarray(rows[names].labels()), "start_ns": windows.start_ns, "end_ns": windows.end_ns}
    return pd.DataFrame(marks)[chosen].sort_values("start_ns", ignore_index=True)
