"""Settings that a table gives only inside its runs' names, such as `gpt2_freq900` or `bert-250W`."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa

from comppow.formats.notes import quoted
from comppow.formats.tables.columns import Column
from comppow.formats.tables.table import Rows, Table

_APART = "(?<![A-Za-z0-9])"
_SPELLINGS = {
    "clock": r"(?:freq|clock|clk|sclk)[_=-]?(\d{3,4})(?:_?mhz)?|(\d{3,4})_?mhz",
    # Zeus calls its windows `__GlobalPowerLimitOptimizer_300`.
    "power_cap": r"(?:pl|cap|(?:global)?power_?(?:limit|cap)(?:optimizer)?)[_=-]?(\d{2,4})w?|(\d{2,4})w",
}
_PATTERNS = {
    role: re.compile(rf"{_APART}(?:{spelling})(?![A-Za-z0-9])", re.IGNORECASE)
    for role, spelling in _SPELLINGS.items()
}
_NAME_COLUMNS = "(workload|run|experiment|config|window|test|case|file)_(name)?|name|label"
# What else differs between the runs of one workload.
_INCIDENTAL = re.compile(
    rf"{_APART}(?:iters?|run|rep|trial)[_=-]?\d+|\.(?:csv|jsonl?|txt|log)$", re.IGNORECASE
)


@dataclass(frozen=True)
class NamedSetting:
    """A knob whose values stand in a column of names."""

    role: str
    names: Column
    pattern: re.Pattern[str]

    def split(self, rows: Rows) -> Column:
        """Move the setting out of each name, into a column of its own."""
        own = Column(-1, self.names.title, self.role, "mhz" if self.role == "clock" else "w")
        cells = rows[self.names]
        names = cells.values.to_pylist()
        found = (self.pattern.search(name) for name in names)
        settings = [match[1] or match[2] if match else "?" for match in found]
        rests = [_tidied(self.pattern.sub("", name)) for name in names]
        for column, values in ((own, settings), (self.names, rests)):
            rows.cells[column.index] = replace(cells, values=pa.chunked_array([values], pa.string()))
        what = self.role.replace("_", " ")
        rows.notes.warn(f"no column gives a setting, so the {what} was read from {quoted(self.names.title)}.")
        return own


def split_name(name: str) -> tuple[dict[str, float], str]:
    """The settings in one run's name, by role, and what is left of the name."""
    settings = {}
    for role, pattern in _PATTERNS.items():
        match = pattern.search(name)
        if match:
            settings[role] = float(match[1] or match[2])
            name = pattern.sub("", name)
    return settings, _tidied(name)


def _tidied(name: str) -> str:
    return re.sub(r"([-_ ])[-_ ]+", r"\1", _INCIDENTAL.sub("", name)).strip("-_ ")


def named_setting(table: Table) -> NamedSetting | None:
    """The one knob that varies within a column of names."""
    found = []
    for column in table.find_all(_NAME_COLUMNS):
        for role, pattern in _PATTERNS.items():
            matches = [match for row in table.sample if (match := pattern.search(row[column.index]))]
            if len(matches) > len(table.sample) / 2 and len({each[1] or each[2] for each in matches}) > 1:
                found.append(NamedSetting(role, column, pattern))
    return found[0] if len({each.role for each in found}) == 1 else None
