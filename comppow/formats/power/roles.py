"""Deciding what each column of a power log is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from comppow.core import signals
from comppow.formats.hints import PARTS, ROLES, Hints, map_option
from comppow.formats.notes import quoted
from comppow.formats.power import generic
from comppow.formats.power.tool import Tool
from comppow.formats.tables.columns import JOULES, SECONDS, WATTS, Column, listing, matching, unit_named
from comppow.formats.tables.numbers import parse
from comppow.formats.tables.table import Table
from comppow.formats.tables.times import epoch_unit, holds_stamps, runs_like_a_clock

Roles = dict[str, list[Column]]
"""The columns that could fill each role, best first."""

POWERS = {"power": signals.TOTAL} | {f"{part}_power": part for part in PARTS}
ENERGIES = {"energy": signals.TOTAL} | {f"{part}_energy": part for part in PARTS}
MEASURES = (*POWERS, *ENERGIES, "interval_energy")
RAIL = "rail "
"""Before its name, the role of a device's own rail."""

_MOST_EXAMINED = 200
_NOT_A_GPU_DRAW = re.compile("cpu|limit|cap|max|min|tdp|ubb|idle|std|target|budget|ram|module|node|system")


@dataclass(frozen=True)
class Group:
    """The columns of one reading. A wide table has a group per GPU on each row."""

    roles: Roles
    gpu: str | None = None
    """Set where the columns' titles name the GPU."""


def is_power(role: str) -> bool:
    """Whether a role is a component's watts."""
    return role in POWERS or role.startswith(RAIL)


def is_counter(role: str) -> bool:
    """Whether a role holds an amount that adds up, rather than a level."""
    return role.endswith(("energy", "ticks", "_time"))


def is_measure(role: str) -> bool:
    """Whether a role is a component's power or energy."""
    return role in MEASURES or role.startswith(RAIL)


def time_columns(table: Table, patterns: Sequence[str], hints: Hints) -> list[Column]:
    """None, one, or a date and a time of day. `patterns` are the tool's own titles for the time."""
    date = hints.find(table, "date", *generic.COLUMNS["date"])
    time = hints.find(table, "time", *patterns, *generic.COLUMNS["time"])
    if not time:
        taken = hints.taken(table)
        free = [column for column in table.columns[:50] if column.index not in taken]
        stamped = [column for column in free if holds_stamps(table.peek(column))]
        stamped += [column for column in free if not column.key and column.unit in SECONDS]
        titled = (column for column in free if re.search("time|^column1$", column.key))
        stamped += [column for column in titled if _ticks(table, column)]
        if not stamped:
            return []
        time = stamped[0]
    undated = any(re.match(r"\d\d?:\d\d", row[time.index]) for row in table.sample)
    if undated and not date:
        before = table.columns[time.index - 1]
        if re.fullmatch(r"20\d{6}|\d+[-/.]\d+[-/.]\d+", table.sample[0][before.index]):
            date = before
    return [date, time] if date and undated and date != time else [time]


def _ticks(table: Table, column: Column) -> bool:
    values = parse(table.peek(column)).values
    return runs_like_a_clock(values) and ("time" in column.key or bool(epoch_unit(values)))


def find_groups(table: Table, tool: Tool, hints: Hints) -> list[Group]:
    """The columns of each reading on a row. What `--map` names outranks all that titles say."""
    named = {role: columns for role in ROLES if (columns := hints.columns(table, role))}
    taken = {column.index for columns in named.values() for column in columns}
    free = [column for column in table.columns if column.index not in taken]
    if any(map(is_measure, named)):
        return _mapped_groups(table, tool, named, free)
    pieces = [(Group(_roles(table, tool, own) | named, gpu), own) for gpu, own in _split(table, tool, free)]
    groups = [group for group, _ in pieces if any(map(is_measure, group.roles))]
    if not groups:
        raise table.notes.unknown_kind(
            f"it has no power or energy column that can be told. Its columns are {listing(table.columns)}. "
            f"{_power_advice(table, free)}; if none is, record again with power included."
        )
    for group, own in pieces:
        if not any(map(is_measure, group.roles)) and len(_draws_in_watts(table, own)) > 1:
            raise table.notes.error(
                f"GPU {group.gpu} has several columns in watts. {_power_advice(table, free)}."
            )
    for group in groups:
        _check_one_power(table, group)
    return groups


def _mapped_groups(table: Table, tool: Tool, named: Roles, free: Sequence[Column]) -> list[Group]:
    """A group for each column that `--map` gives one measure, with the other columns of its GPU."""
    measure = max(filter(is_measure, named), key=lambda role: len(named[role]))
    columns = named[measure]
    gpus: list[str | None] = [each.gpu or (each.title if each.title.isdigit() else None) for each in columns]
    if len(columns) > 1:
        gpus = [gpu or str(at) for at, gpu in enumerate(gpus)]
        if len(set(gpus)) < len(gpus):
            gpus = [f"{each.title} ({each.index + 1})" for each in columns]
    groups = []
    for column, gpu in zip(columns, gpus, strict=True):
        own = [each for each in free if each.gpu == column.gpu or not each.gpu]
        found = _roles(table, tool, own, by_unit=False)
        if len(columns) > 1:
            found = {role: each for role, each in found.items() if role == "host" or each[0].gpu == gpu}
        elif (found | named).keys() & {"gpu", "pci", "uuid"}:
            gpu = None
        # A guessed total must not outrank the one that the user named.
        if named.keys() & {"power", "energy", "interval_energy"}:
            found = {role: each for role, each in found.items() if role not in ("energy", "interval_energy")}
        groups.append(Group(found | named | {measure: [column]}, "0" if tool.rails else gpu))
    return groups


def _power_advice(table: Table, columns: Sequence[Column]) -> str:
    # A legend may call each column by its GPU and no more.
    bare = [
        each for each in columns if not each.unit and (each.title.isdigit() or (each.gpu and not each.key))
    ]
    if several := _draws_in_watts(table, columns) or bare:
        return f"If these are each a GPU's power in watts, give {map_option(table, 'power', several)}"
    worded = (each for each in columns if re.search("power|pwr|watt", each.key) and not each.unit)
    likely = [each for each in worded if not _NOT_A_GPU_DRAW.search(each.key)][:1]
    option = map_option(table, "power", likely) or "--map power=COLUMN"
    return f"If one is power, name it as in {option} (power_mw for milliwatts)"


def _draws_in_watts(table: Table, columns: Sequence[Column]) -> list[Column]:
    rest = (each for each in columns[:_MOST_EXAMINED] if not _NOT_A_GPU_DRAW.search(_without_host(each)))
    return [column for column in rest if _is_in(table, column, WATTS)]


def _without_host(column: Column) -> str:
    """The key of `node7 GPU 0`, whose node is a host and not what is measured."""
    return column.key.removeprefix("node") if column.gpu else column.key


def _split(table: Table, tool: Tool, columns: Sequence[Column]) -> list[tuple[str | None, list[Column]]]:
    """A wide table repeats a `gpu` column before each GPU's own, or names the GPU in their titles."""
    starts = [at for at, column in enumerate(columns) if column.key == "gpu" and not column.unit]
    if len(starts) > 1:
        if starts[0] > 2 and starts[-1] >= len(columns) - 2:  # The index follows its GPU's columns.
            starts = [0, *(start + 1 for start in starts[:-1])]
        ends = [*starts[1:], len(columns)]
        return [
            (None, [*columns[start:end], *columns[: starts[0]]])
            for start, end in zip(starts, ends, strict=True)
        ]
    by_gpu: dict[str | None, list[Column]] = {None: []}
    for column in columns:
        by_gpu.setdefault(column.gpu, []).append(column)
    shared = by_gpu.pop(None)
    hosts = matching(shared, generic.COLUMNS["host"])
    if tool.rails:
        return [("0", list(columns))]
    if tool.numbers_rails:
        return [(None, shared)]
    if any(role in MEASURES for own in by_gpu.values() for role in _roles(table, tool, own)):
        return [(gpu, own + hosts) for gpu, own in by_gpu.items()]
    return [(None, shared)]


def _roles(table: Table, tool: Tool, columns: Sequence[Column], *, by_unit: bool = True) -> Roles:
    rails = {each: re.fullmatch(tool.rails, each.title) for each in columns} if tool.rails else {}
    roles: Roles = {RAIL + match[1]: [column] for column, match in rails.items() if match}
    claimed = {column.index for (column,) in roles.values()}
    for vocabulary in (tool.columns, generic.COLUMNS):
        for role, patterns in vocabulary.items():
            found = [
                column
                for column in matching(columns, patterns)
                if column.index not in claimed and column.unit in (None, *ROLES.get(role, [column.unit]))
            ]
            if found:
                roles[role] = roles.get(role, []) + found
                claimed.update(column.index for column in found)
    roles.pop("unused", None)
    for column in roles.pop("memory", []):
        beside_hotspot = any(each.key == "hotspot" for each in columns)
        roles.setdefault("memory_temperature" if beside_hotspot else "memory_activity", [column])
    rest = [column for column in columns if column.index not in claimed]
    _add_components(roles, rest)
    if by_unit and not any(map(is_measure, roles)):
        _add_only_watts(table, roles, rest)
    return roles


def _add_components(roles: Roles, rest: Sequence[Column]) -> None:
    """`xcd_w` and `total_j` say what they are by their units."""
    parts = {"aid": signals.IOD} | {part: part for part in PARTS}
    for kind, units in (("power", WATTS), ("energy", JOULES)):
        # Beside a GPU's own column, a total is the machine's.
        for column in sorted(rest, key=lambda each: each.key != "gpu"):
            if column.key in parts and column.unit in units:
                roles.setdefault(f"{parts[column.key]}_{kind}", [column])
            elif column.key in ("", "total", "gpu", "socket", "board") and column.unit in units:
                roles.setdefault(kind, [column])


def _add_only_watts(table: Table, roles: Roles, rest: Sequence[Column]) -> None:
    """A table's only column of watts, or else of joules, is the GPU's."""
    rest = [column for column in rest[:_MOST_EXAMINED] if not _NOT_A_GPU_DRAW.search(column.key)]
    for kind, units in (("power", WATTS), ("energy", JOULES)):
        found = [column for column in rest if _is_in(table, column, units)]
        if len(found) == 1:
            roles[kind] = found
            if found[0].key:
                table.notes.warn(f"{quoted(found[0].title)} was read as the GPU's {kind}, going by its unit.")
        if found:
            return


def _is_in(table: Table, column: Column, units: Mapping[str, float]) -> bool:
    """By its title or most of its cells. A printed list of limits has a few watts among other values."""
    if column.unit:
        return column.unit in units
    written = [re.search(r"\d ?([^\W\d]+)\)?$", row[column.index]) for row in table.sample]
    return sum(bool(each and unit_named(each[1]) in units) for each in written) > len(written) / 2


def _check_one_power(table: Table, group: Group) -> None:
    found = group.roles.get("power", [])
    same = [column for column in found if (column.key, column.unit) == (found[0].key, found[0].unit)]
    if len({tuple(row[column.index] for row in table.sample) for column in same}) > 1:
        raise table.notes.error(
            f"{len(same)} columns are called {quoted(same[0].title)}. Name one by its number, as in "
            f"--map power={same[0].index + 1}, or repeat --map for each GPU's."
        )
