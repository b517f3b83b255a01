"""Finding a sweep's columns, and telling a sweep from a power log that has a clock column."""

from collections.abc import Mapping, Sequence

import numpy as np

from comppow.formats.guessing.named_settings import named_setting
from comppow.formats.hints import PARTS, ROLES, Hints
from comppow.formats.tables.columns import JOULES, MEGAHERTZ, SECONDS, WATTS, Column, matching
from comppow.formats.tables.numbers import Floats, numbers
from comppow.formats.tables.table import Table
from comppow.formats.tables.times import clock_lengths, epoch_unit, holds_stamps, runs_like_a_clock

KNOBS = ("clock", "power_cap", "comm_cus")

_MEAN = "avg|average|mean|median|total|measured|actual"
_EACH = "(per_[a-z]+)?"
_CLOCK = "clock|clocks|clk|freq|frequency"
_CORE = "gpu|sm|core|gfx|graphics|gr|current"
_WHOLE = "gpu|nvml|socket|board|device"
_RUN = "run|exec|execution|kernel|step|iter|iteration|epoch|batch|train|training|inference|infer|e2e|gpu|taken|p50"
_ASKED = "app|application|applications|set|setting|target|requested|req|locked|lock|applied|nvml|cap|limit"
_SEEN = "achieved|actual|measured|observed|effective|avg|average|mean|median"
_COUNTED = "tokens|images|samples_processed|iters|iterations|steps|requests"
_WORK = "tok|toks|tokens|img|imgs|images|samples|it|iter|iters|iterations|steps|req|requests|gb"


def _named(noun: str, free: str, needed: str = "") -> str:
    """A noun with `free` words on either side, in any order, and at least one `needed` word."""
    if not needed:
        return f"({free})*({noun})({free})*"
    words = f"({free}|{needed})*"
    return f"({free})*(({needed}){words}({noun})|({noun})({free})*({needed})){words}"


_LENGTH = (
    f"{_named('time', 'wall|elapsed', f'{_MEAN}|{_RUN}')}_{_EACH}|time_per_[a-z]+"
    f"|{_named('duration|latency', f'{_MEAN}|{_RUN}')}_{_EACH}"
)
_REQUESTED = _named(f"{_CLOCK}|sclk", _CORE, _ASKED)
_ANY_CLOCK = (_CLOCK, _named(f"{_CLOCK}|sclk|core_f", _CORE))
_WORKLOAD = ("(workload|application|app|benchmark)_(name)?",)

_COLUMNS = {
    "time": (
        "time",
        _LENGTH,
        "elapsed_(time)?|wall_(clock)?_time|t",
        "ms_per_[a-z]+@ms",
        "(s|sec|seconds)_per_[a-z]+@s",
    ),
    "energy": (
        "energy",
        f"{_named('energy', f'{_MEAN}|{_WHOLE}|consumption|consumed|used')}_{_EACH}_({_MEAN})?",
        "(j|joules)_per_[a-z]+@j",
        "mj_per_[a-z]+@mj",
    ),
    "power": (_named("power|pwr", f"{_MEAN}|{_WHOLE}|draw|usage|consumption"),),
    "power_cap": (
        _named("power|pwr", _WHOLE, "cap|limit|set|setting|target|requested|enforced"),
        "cap|pl|tdp",
    ),
    "throughput": (
        _named(
            f"throughput|[tg]flops?|fps|tps|ns_(per)?_day|(?!({_WORK}|reqs)$)({_WORK})_(per)?_(s|sec|second)",
            f"{_MEAN}|output|gen|decode",
        ),
    ),
    "work": (f"(total|num|n|output|generated|completed)*({_COUNTED})_(done|completed|generated|processed)?",),
    "achieved_clock": (_named(f"{_CLOCK}|sclk", _CORE, _SEEN),),
    "comm_cus": ("comm_cus",),
    "temperature": (_named("temp|temperature", f"{_MEAN}|gpu"),),
    "compute_activity": ("compute_activity", "sm_active", f"({_MEAN})?_gpu_(utilization|util)|gfx_activity"),
    "memory_activity": ("memory_activity", "dram_active", "mcutl|umc_activity"),
    "gpu": ("gpu_(name|model|id|index)?|device_(name|id)?",),
    **{f"{part}_energy": (f"{part}_energy|energy_{part}",) for part in PARTS},
    **{f"{part}_power": (f"{part}_power|power_{part}",) for part in PARTS},
}
_BY_UNIT = (
    ("time", SECONDS, f"({_MEAN}|{_RUN}|wall)*_{_EACH}"),
    ("throughput", {"s": 1.0}, f"({_MEAN}|output|gen|decode|throughput)*({_WORK})"),
    ("energy", JOULES, f"({_MEAN}|{_WHOLE})*_{_EACH}"),
    ("power", WATTS, f"({_MEAN}|{_WHOLE})*"),
    ("power_cap", WATTS, f"({_ASKED})+"),
    ("clock", MEGAHERTZ, f"({_ASKED}|{_CORE})*"),
    *(
        (f"{part}_{kind}", units, part)
        for part in PARTS
        for kind, units in (("energy", JOULES), ("power", WATTS))
    ),
)
"""Titles such as `median_ms` and `tok/s`, which say what they are by their units."""


def fitting_columns(table: Table, hints: Hints) -> dict[str, list[Column]]:
    """The columns that could fill each role, best first. One that the user named has no rivals."""
    taken = hints.taken(table)
    free = [column for column in table.columns if column.index not in taken]

    def fitting(role: str, patterns: Sequence[str]) -> list[Column]:
        units = ROLES.get(role, {})
        own = [each for each in free if not each.unit or each.unit in units or role == "throughput"]
        # A whole job's column outranks one GPU's.
        return hints.columns(table, role) or sorted(matching(own, patterns), key=lambda each: bool(each.gpu))

    found = {role: columns for role, names in _COLUMNS.items() if (columns := fitting(role, names))}
    # Beside a requested clock, a plain one is what the GPU reached.
    clocks = fitting("clock", [_REQUESTED])[:1] + matching(free, _ANY_CLOCK)[:1]
    found = {role: [each] for role, each in zip(("clock", "achieved_clock"), clocks, strict=False)} | found
    for role, units, pattern in _BY_UNIT:
        columns = matching((each for each in free if each.unit in units), [pattern])
        if columns and not hints.columns(table, role):
            found[role] = found.get(role, []) + columns
    if hints.columns(table, "power") and not hints.columns(table, "energy"):
        found.pop("energy", None)
    if duration := hints.columns(table, "duration"):
        found["time"] = duration
    return found


def other_gpus(table: Table, columns: Mapping[str, Column], hints: Hints) -> dict[str, list[Column]]:
    """By role: `gpu1_energy` and so on, where `gpu0_energy` was chosen and the user did not name it."""
    return {
        role: [each for each in table.columns if each.key == own.key and each.gpu not in (None, own.gpu)]
        for role, own in columns.items()
        if role.endswith(("energy", "power")) and own.gpu and not hints.columns(table, role)
    }


def is_sweep(table: Table, hints: Hints) -> bool:
    """Whether the rows are separate measurements, each of some length, rather than readings in time."""
    if hints.interval_s is not None and not hints.find(table, "workload", *_WORKLOAD):
        return False
    found = {role: columns[0] for role, columns in fitting_columns(table, hints).items()}
    knob = next((found[role] for role in KNOBS if role in found), None)
    workload = hints.find(table, "workload", *_WORKLOAD)
    stamped = bool(table.find("time_stamp|ts|date_time"))
    if hints.columns(table, "workload") or (not stamped and _is_one_run(table, found)):
        return True
    if knob and "time" in found and not workload and not stamped and _is_timeline(table, found["time"], knob):
        return False
    if not knob and {"time", "energy"} <= found.keys() and (in_names := named_setting(table)):
        # A log may label its rows so too. Its time only rises, and each label stays for a while.
        distinct = len({row[in_names.names.index] for row in table.sample}) == len(table.sample)
        return distinct or bool(np.mean(np.diff(_first(table, found["time"])) < 0) > 0.1)
    # A stamped table with a length in it may be either; only a sweep says what ran, or what it cost.
    if knob and table.find(_LENGTH) and (workload or "energy" in found or not stamped):
        return True
    if "time" not in found or (stamped and not (workload and knob)):
        rated = (
            knob and "throughput" in found and len(np.unique(_first(table, knob))) > len(table.sample) / 4 + 1
        )
        return bool(knob and (workload or rated) and not stamped)
    first = table.peek(found["time"])
    if not (knob or workload) or (holds_stamps(first) and clock_lengths(first) is None):
        return False
    times = _first(table, found["time"])
    known = np.isfinite(times)
    if epoch_unit(times) or not known.any():
        return False
    # With no power and no GPUs taking turns, a log's energy would have to be a counter.
    if (
        "energy" in found
        and not found.keys() & {"power", "gpu"}
        and not hints.columns(table, "interval_energy")
    ):
        joules = _first(table, found["energy"])
        if len(joules) > 1 and np.nanmin(times) > 0 and np.mean(np.diff(joules) < 0) > 0.25:
            return True
    if not knob:
        return False
    settings = [_first(table, found[role])[known] for role in KNOBS if role in found]
    return _are_lengths(times[known], settings, named=workload is not None)


def _is_one_run(table: Table, found: Mapping[str, Column]) -> bool:
    """A lone row with a length and an energy, as scripts write at the end of each run."""
    if (
        len(table.sample) != 1
        or not {"time", "energy"} <= found.keys()
        or table.find("(start|begin)_(time)?")
    ):
        return False
    times = _first(table, found["time"])
    return bool(times[0] > 0) and not epoch_unit(times)


def _is_timeline(table: Table, time: Column, knob: Column) -> bool:
    """Logs call their clock `run_time` or `epoch_time` too."""
    settings = _first(table, knob)
    return runs_like_a_clock(_first(table, time)) and len(np.unique(settings)) < len(settings)


def _first(table: Table, column: Column) -> Floats:
    """A column's first numbers, whatever their unit."""
    if (lengths := clock_lengths(table.peek(column))) is not None:
        return lengths
    return numbers(table.peek(column), dict.fromkeys(SECONDS | MEGAHERTZ | WATTS | JOULES, 1.0))


def _are_lengths(times: Floats, settings: list[Floats], *, named: bool) -> bool:
    steps = np.diff(times)
    if not len(steps):
        return bool(times[0] > 0)
    if times.min() <= 0 and np.mean(steps < 0) < 0.2:
        return False
    if min(np.mean(steps < 0), np.mean(steps > 0)) > 0.1:
        return True
    if len(steps) >= 10 and np.ptp(np.quantile(steps, [0.1, 0.9])) < 0.05 * abs(np.median(steps)):
        return all(len(np.unique(each)) == len(each) for each in settings)
    # Times that only rise are a sweep's where the setting falls with every one of them.
    moving = steps != 0
    against = [np.mean(np.diff(each)[moving] * steps[moving] < 0) for each in settings if moving.any()]
    distinct = any(len(np.unique(each)) == len(each) for each in settings)
    return max(against, default=0) >= 0.7 or (named and (distinct or len(times) < 10 or not moving.any()))
