"""What a user can tell the readers that a file does not."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from comppow.core import signals
from comppow.core.errors import InputError
from comppow.formats.notes import quoted
from comppow.formats.tables.columns import (
    CELSIUS,
    JOULES,
    MEGAHERTZ,
    PERCENT,
    SECONDS,
    WATTS,
    Column,
    column_titled,
)
from comppow.formats.tables.dates import DateOrder
from comppow.formats.tables.table import Table

MAX_GPUS = 4096
_MOST_OPTIONS = 32

PARTS = (*signals.DIES, signals.CCD)
ROLES: dict[str, Mapping[str, float]] = {
    **dict.fromkeys(("time", "start", "end", "duration"), SECONDS),
    **dict.fromkeys(("power", "power_cap", *(f"{part}_power" for part in PARTS)), WATTS),
    **dict.fromkeys(("energy", "interval_energy", *(f"{part}_energy" for part in PARTS)), JOULES),
    **dict.fromkeys(("clock", "achieved_clock", "memory_clock"), MEGAHERTZ),
    **dict.fromkeys(("temperature", "memory_temperature"), CELSIUS),
    **dict.fromkeys(("compute_activity", "memory_activity"), PERCENT),
    **{role: {} for role in ("date", "gpu", "host", "name", "workload", "comm_cus", "throughput")},
}
"""What `--map` can call a column, and the units that each may have."""

_ROLE_OF_KEY = {role.replace("_", ""): role for role in ROLES}
_ROLE_OF_KEY |= {part: f"{part}_power" for part in PARTS} | {"total": "power", "timestamp": "time"}


@dataclass(frozen=True)
class Named:
    """One `ROLE=COLUMN` of `--map`."""

    role: str
    unit: str | None
    column: str

    def find(self, table: Table) -> Column | None:
        """The column with this title, else with a title that means the same, else with this number."""
        wanted = column_titled(0, self.column)
        found = [column for column in table.columns if column.title == self.column]
        found += [
            column
            for column in table.columns
            if wanted.key
            and (column.key, column.gpu) == (wanted.key, wanted.gpu)
            and wanted.unit in (None, column.unit)
        ]
        found += [column for column in table.columns if str(column.index + 1) == self.column]
        return replace(found[0], unit=self.unit or found[0].unit) if found else None


@dataclass(frozen=True, kw_only=True)
class Hints:
    named: tuple[Named, ...] = ()
    interval_s: float | None = None
    """The time between a GPU's rows, in a log without times."""
    dates: DateOrder | None = None
    gpus: int | None = None
    """How many GPUs take turns, in a log that does not name them."""
    used: set[Named] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.interval_s is not None and not (
            math.isfinite(self.interval_s) and 1e-9 <= self.interval_s <= 86_400
        ):
            raise InputError("--interval must be above zero and at most a day, such as 50ms.")
        if self.dates not in (None, "day-first", "month-first"):
            raise InputError(f"--dates takes day-first or month-first, not {self.dates!r}.")
        if self.gpus is not None and not 1 <= self.gpus <= MAX_GPUS:
            raise InputError(f"--gpus must be from 1 to {MAX_GPUS}.")

    def columns(self, table: Table, role: str) -> list[Column]:
        """The columns of this table that the user gave this role."""
        found = {each: each.find(table) for each in self.named if each.role == role}
        self.used.update(each for each, column in found.items() if column)
        return [column for column in found.values() if column]

    def find(self, table: Table, role: str, *patterns: str) -> Column | None:
        """The column that the user gave this role, else the best match that was given no other."""
        if named := self.columns(table, role):
            return named[0]
        taken = self.taken(table)
        return next((each for each in table.find_all(*patterns) if each.index not in taken), None)

    def taken(self, table: Table) -> set[int]:
        return {column.index for each in self.named if (column := each.find(table))}

    def slip(self, table: Table, error: InputError) -> InputError | None:
        """`error`, with the column of `--map` that this table lacks as its likely cause."""
        for each in self.named:
            if each not in self.used and not each.find(table):
                return type(error)(f"{error} (--map names {quoted(each.column)}, which it does not have.)")
        return None


def map_option(table: Table, role: str, columns: Iterable[Column]) -> str:
    """The `--map` options that give these columns a role, ready to paste into a shell."""
    options = []
    for column in columns:
        by_title = Named(role, None, column.title).find(table)
        plain = re.fullmatch(r"[^=\s](?:[^=\n]{0,58}[^=\s])?", column.title)
        name = column.title if plain and by_title and by_title.index == column.index else column.index + 1
        options.append(f"--map {shlex.quote(f'{role}={name}')}")
    return " ".join(options[:_MOST_OPTIONS]) + (" and so on" if len(options) > _MOST_OPTIONS else "")


def unit_option(table: Table, role: str, column: Column) -> str:
    """The `--map` options that give a column a role with its unit, and the same column of every other GPU."""
    alike = [each for each in table.columns if column.gpu and each.gpu and each.key == column.key]
    return map_option(table, role, alike or [column])


def parse_map(entries: Iterable[str]) -> tuple[Named, ...]:
    """Read `power_mw=P1`, or several such pairs joined by commas."""
    named = []
    for pair in (pair for entry in entries for pair in re.split(r",(?=\s*\w+=)(?![^{]*\})", entry)):
        left, _, column = (part.strip() for part in pair.partition("="))
        parsed = column_titled(0, left)
        role = _ROLE_OF_KEY.get(parsed.key)
        if role and parsed.unit in JOULES and "power" not in parsed.key:
            role = role.replace("power", "energy")
        if not role or not column or parsed.unit not in (None, *ROLES[role]):
            raise InputError(
                f"Cannot read --map {quoted(pair)}. Write ROLE=COLUMN, as in power=P1 or time_ms=t. "
                f"The roles are: {', '.join(ROLES)}."
            )
        named.append(Named(role, parsed.unit, column))
    return tuple(named)
