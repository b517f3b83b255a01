"""Reading a sweep table into points."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.origin import Origin, weakest
from comppow.core.setting import Setting
from comppow.core.sweep import Point, Sweep
from comppow.formats.gpu_names import gpu_id
from comppow.formats.guessing.named_settings import named_setting, split_name
from comppow.formats.hints import PARTS, Hints
from comppow.formats.notes import Notes
from comppow.formats.reading import Reading
from comppow.formats.sweeps.columns import KNOBS, fitting_columns, other_gpus
from comppow.formats.sweeps.extents import of_one_extent
from comppow.formats.sweeps.quantities import equalise_work, read_quantities
from comppow.formats.sweeps.workloads import NAMES, candidates, workload_names
from comppow.formats.tables.columns import Column, listing, matching
from comppow.formats.tables.numbers import MISSING, Floats
from comppow.formats.tables.table import Mask, Rows, Table

MAX_POINTS = 2_000_000
_MAX_REPEAT_SPREAD = 1.3

_DEFAULT = (
    r"|0|0[.,]0+|-1|(default|auto|none|off|stock|base(line)?|factory|original|normal|vanilla"
    r"|un(locked|capped|limited|set)|no[ _-]?(cap|limit|lock))( ?\(.*\))?"
)
"""What tables write for a knob that was left alone."""
_FAILURES = {
    "(run_|job_|exit_)?(status|state|result|outcome)": (
        r"(.*\W)?(fail(ed|ure)?|error|oom|out.of.memory|crash(ed)?|killed|time[ d_-]*out|cancell?ed|aborted|diverged)"
        r"([^a-z].*)?"
    ),
    "(exit|return)_(code|status)|rc": r"-?[1-9]\d*",
    "ok|success|succeeded|completed": r"false|no",
    "failed|crashed|oom": r"true|yes|1",
}
"""Titles of columns that tell how a run ended, and what each holds for one that failed."""
_NEEDS = (
    (("time", "throughput"), "time", "time_s"),
    (("energy", "power"), "energy or mean power", "energy_j"),
    (KNOBS, "clock or power cap", "clock_mhz"),
)


def read_sweep_table(table: Table, hints: Hints) -> Reading[Sweep]:
    """A point for each row that has a setting, a time and an energy."""
    notes = table.notes
    columns = of_one_extent(table, fitting_columns(table, hints))
    in_names, in_file_name = None, {}
    if not columns.keys() & set(KNOBS):
        in_names = named_setting(table)
        if len(table.sample) == 1:
            in_file_name = _setting_of_run(notes)
    _require(table, {*columns, *in_file_name, *([in_names.role] if in_names else [])})
    summed = other_gpus(table, columns, hints)
    # A count of work may also be what tells workloads apart.
    measures = [*(column for role, column in columns.items() if role != "work"), *chain(*summed.values())]
    named, others = hints.columns(table, "workload"), candidates(table, {each.index for each in measures})
    origin = table.find("origin")
    # A row of totals has its label in the first column.
    labels = filter(None, [table.columns[0], origin, in_names.names if in_names else None])
    endings = {column: failed for title, failed in _FAILURES.items() for column in table.find_all(title)}
    rows = table.read([*labels, *columns.values(), *measures, *named, *others, *endings], limit=MAX_POINTS)
    if in_names:
        columns[in_names.role] = in_names.split(rows)
    values = read_quantities(rows, columns, summed)
    values |= {role: np.full(len(rows), level) for role, level in in_file_name.items()}
    sound = _sound(rows, columns, values)
    for column, failed in endings.items():
        rows.drop(sound & rows[column].matches(failed), "of runs that failed", column)
        sound &= ~rows[column].matches(failed)
    kept = np.flatnonzero(sound)
    if not len(kept):
        raise notes.error(f"no row has a setting, a time and an energy.{notes.losses_told}")
    _warn_of_lost_baseline(rows, columns, values, sound, named or matching(others, (NAMES,)))
    rows, values = rows.take(kept), {role: each[kept] for role, each in values.items()}
    codes, settings = _settings(values)
    gpus = (
        [gpu_id(label) for label in rows[columns["gpu"]].labels()] if "gpu" in columns else [""] * len(rows)
    )
    devices = [name for name in dict.fromkeys(gpus) if name]
    apart = codes * len(set(gpus)) + pd.factorize(pd.Series(gpus))[0]
    names = workload_names(rows, named, others, apart)
    equalise_work(values, names, columns.get("time"), notes)
    plain = {role: each.tolist() for role, each in values.items()}
    points = tuple(
        Point(
            workload=names[at],
            setting=settings[code],
            measurement=_measurement(
                {role: each[at] for role, each in plain.items() if not math.isnan(each[at])}
            ),
            gpu=gpus[at] or None if len(devices) > 1 else None,
        )
        for at, code in enumerate(codes)
    )
    repeats = pd.Series(values["time"]).groupby([pd.Series(names), pd.Series(apart)])
    if (repeats.max() > _MAX_REPEAT_SPREAD * repeats.min()).mean() > 0.2:
        notes.warn(
            "rows of one workload and setting differ widely in time, yet were taken as repeats. "
            "If a column tells them apart, give --map workload=COLUMN for each column that does."
        )
    if len(settings) == 1 and len(rows) > 1:
        notes.warn("all its rows have one setting, so there is nothing to choose between.")
    described = tuple(Gpu(id=name, model=None if name.isdigit() else name) for name in devices)
    sweep = Sweep(points=points, gpus=described, origin=_origin(rows, origin), warnings=notes.warnings)
    return Reading(notes.path, "sweep table", sweep, notes.dropped)


def _setting_of_run(notes: Notes) -> dict[str, float]:
    """The setting in the name of a file that holds one run."""
    setting, _ = split_name(notes.path.name)
    if not setting:
        raise notes.unknown_kind(
            "it holds one run's time and energy, and nothing says under which setting. Add a field such as "
            "clock_mhz or power_cap_w (or name one, as in --map clock_mhz=COLUMN), or put the setting with its "
            "unit in each file's name, as in train_1100MHz_200W.json."
        )
    return setting


def _require(table: Table, found: set[str]) -> None:
    if "throughput" in found and not found & {"time", "power", "energy"}:
        raise table.notes.error(
            "it has a throughput, but no time and no mean power. Name one, as in --map time_s=COLUMN."
        )
    for roles, what, example in _NEEDS:
        if not found & set(roles):
            raise table.notes.error(
                f"it looks like a sweep, but no column can be told as its {what}. Its columns are "
                f"{listing(table.columns)}. Name one, as in --map {example}=COLUMN."
            )


def _sound(rows: Rows, columns: Mapping[str, Column], values: Mapping[str, Floats]) -> Mask:
    sound = np.ones(len(rows), bool)
    for role, stand_in in (("time", "throughput"), ("energy", "power")):
        rows.drop(
            sound & ~(values[role] > 0), f"with no {role} above zero", columns.get(role) or columns[stand_in]
        )
        sound &= values[role] > 0
    knobs = [role for role in KNOBS if role in columns]
    if not knobs:
        return sound
    any_set = np.any([values[role] > 0 for role in knobs], axis=0)
    for role in knobs:
        cells, usable = rows[columns[role]], values[role] > 0
        if role == "comm_cus":
            usable &= values[role] % 1 == 0
        usable |= cells.matches(_DEFAULT) | (any_set & cells.matches(MISSING))
        rows.drop(sound & ~usable, "with no readable setting", columns[role])
        sound &= usable
    unset = sound & ~any_set
    if unset.any() and rows[columns[knobs[0]]].matches("")[unset].any():
        rows.notes.warn(
            f"rows with no setting, from line {rows.lines[unset.argmax()]} on, stand for the default."
        )
    return sound


def _warn_of_lost_baseline(
    rows: Rows,
    columns: Mapping[str, Column],
    values: Mapping[str, Floats],
    sound: Mask,
    names: Sequence[Column],
) -> None:
    """Warn where a dropped row may have a higher setting than all that are left of its workload."""
    if sound.all():
        return
    workloads = pd.Series(rows[names[0]].labels().codes if names else np.zeros(len(rows)))
    lost = np.zeros(len(rows), bool)
    for role in (role for role in KNOBS if role in columns):
        level = np.where(values[role] > 0, values[role], np.inf)
        highest_left = pd.Series(np.where(sound, level, np.nan)).groupby(workloads).transform("max")
        lost |= ~sound & (level > highest_left.to_numpy())
    if lost.any():
        rows.notes.warn(
            f"the row dropped at line {rows.lines[lost.argmax()]} may be the baseline. Without it, percentages are "
            "against the highest setting left, and slowdowns may be too small. Mend the row; "
            "its setting may be `default`."
        )


def _settings(values: Mapping[str, Floats]) -> tuple[np.ndarray, list[Setting]]:
    """A code per row, and the setting behind each code."""
    absent = np.zeros(len(values["time"]))
    knobs = np.stack([np.round(np.nan_to_num(values.get(role, absent)).clip(0), 6) for role in KNOBS], axis=1)
    # A knob that never moves while another does was only being logged.
    fixed = np.ptp(knobs, axis=0) == 0
    if not fixed.all():
        knobs[:, fixed] = 0
    distinct, codes = np.unique(knobs, axis=0, return_inverse=True)
    settings = [
        Setting(clock_mhz=clock or None, power_cap_w=cap or None, comm_cus=int(cus) or None)
        for clock, cap, cus in distinct.tolist()
    ]
    return codes.ravel(), settings


def _measurement(row: Mapping[str, float]) -> Measurement:
    return Measurement(
        row["time"],
        row["energy"],
        achieved_clock_mhz=row.get("achieved_clock") or None,
        temperature_c=row.get("temperature"),
        compute_activity_pct=row.get("compute_activity"),
        memory_activity_pct=row.get("memory_activity"),
        component_energy_j={part: row[f"{part}_energy"] for part in PARTS if f"{part}_energy" in row},
    )


def _origin(rows: Rows, column: Column | None) -> Origin:
    """An exported simulation stays one when it is imported again."""
    stated: list[Origin] = ["estimated", "simulated"]
    return weakest(each for each in stated if column and rows[column].matches(each).any())
