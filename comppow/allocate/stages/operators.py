"""One iteration as a row of operators, each with its time and energy at every clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.allocate.clock_table import ClockTable
from comppow.analysis.iterations.marked import is_optimizer_step
from comppow.analysis.kernel_classes import COMM, classes_of
from comppow.core.units import NS_PER_S
from comppow.models.job import NOTHING, Floats, running
from comppow.models.kernel_matching import UNMATCHED

SENSITIVE = 0.35
"""An operator is sensitive if 1% less clock costs more than this many percent of time."""


class Signal(NamedTuple):
    """A mark by which the job tells that it has reached an operator."""

    region: str
    at: str
    """`start` or `end`."""
    operator: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Operators:
    """Tables have a row for each operator and the columns of a `ClockTable`."""

    names: Sequence[str]
    time_s: Floats
    energy_j: Floats
    running_mhz: Floats
    temperature_c: Floats
    unswept: NDArray[np.bool_]
    rows: NDArray[np.intp]
    """The swept workload that stands for each, or a negative number."""
    signals: Sequence[Signal] = ()
    """In order. Where there are any, clocks can change only at them."""

    @property
    def sensitive(self) -> NDArray[np.bool_]:
        slower = np.log(self.time_s[:, -1] / self.time_s[:, 0])
        return np.asarray(
            slower > SENSITIVE * np.log(self.running_mhz[:, 0] / self.running_mhz[:, -1]) + 1e-9
        )


def of_workloads(names: Sequence[str], table: ClockTable) -> Operators:
    """Each swept workload once, in order, in a region of its own name."""
    return Operators(
        names=names,
        time_s=table.time_s,
        energy_j=table.energy_j,
        running_mhz=table.running_mhz,
        temperature_c=table.temperature_c,
        unswept=np.zeros(len(names), bool),
        rows=np.arange(len(names)),
        signals=[Signal(name, "start", place) for place, name in enumerate(names)],
    )


def of_trace(
    kernels: pd.DataFrame,
    matched: NDArray[np.intp],
    regions: pd.DataFrame,
    span_ns: tuple[int, int],
    names: Sequence[str],
    table: ClockTable,
    idle_w: float,
) -> Operators:
    """Every stretch of `span_ns` in which the same kernels run, however short, and every gap.

    Kernels that overlap take the larger stretch and the higher power. One that has no sweep slows as the
    most sensitive workload does, and saves nothing. A gap keeps its length and its power.
    """
    start_ns, end_ns = kernels["start_ns"].to_numpy(np.int64), kernels["end_ns"].to_numpy(np.int64)
    marks = _marks_within(regions, *span_ns)
    marked_ns = np.array([time_ns for time_ns, _, _ in marks], np.int64)
    cuts_ns = np.unique(np.concatenate([start_ns, end_ns, marked_ns, span_ns]).clip(*span_ns))
    is_comm = np.asarray(classes_of(kernels) == COMM)
    compute, comm = (
        running(start_ns[rows], end_ns[rows], matched[rows], cuts_ns[:-1]) for rows in (~is_comm, is_comm)
    )
    stretch, power_w = table.time_s / table.time_s[:, :1], table.energy_j / table.time_s
    worst = np.maximum(stretch.max(axis=0), 1)
    leader = int(stretch[:, -1].argmax())

    def both(swept: Floats, idle: Floats | float, unswept: Floats) -> Floats:
        # The last two rows are those of NOTHING and UNMATCHED.
        rows = np.vstack([swept, np.full(len(unswept), -np.inf), unswept])
        either = np.maximum(rows[compute], rows[comm])
        return np.where(either == -np.inf, idle, either)

    time_s = np.diff(cuts_ns)[:, None] / NS_PER_S * both(stretch, 1.0, worst)
    leading = np.where(compute == NOTHING, comm, compute)
    labels = [*names, "idle", "unswept kernels"]
    places = np.searchsorted(cuts_ns, marked_ns) % len(time_s)
    return Operators(
        names=[labels[each] for each in leading],
        time_s=time_s,
        energy_j=time_s * both(power_w, idle_w, power_w[:, 0].mean() / worst),
        running_mhz=both(table.running_mhz, table.running_mhz.max(axis=0), table.running_mhz[leader]),
        temperature_c=both(table.temperature_c, np.nan, table.temperature_c[leader]),
        rows=leading,
        unswept=(compute == UNMATCHED) | (comm == UNMATCHED),
        signals=[Signal(name, at, int(place)) for (_, at, name), place in zip(marks, places, strict=True)],
    )


def _marks_within(regions: pd.DataFrame, start_ns: int, end_ns: int) -> list[tuple[int, str, str]]:
    """Each edge's time, `start` or `end`, and name. A mark of the loop alone says nothing of its stages."""
    marks = [
        (int(time_ns), at, str(name))
        for at, late in (("start", 0), ("end", 1))
        for time_ns, name in zip(regions[f"{at}_ns"], regions["name"], strict=True)
        if start_ns + late <= time_ns < end_ns + late and not is_optimizer_step(str(name))
    ]
    return sorted(marks) if len(marks) > 2 else []
