"""The description of one tool's logs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from comppow.formats.tables.layout import PLAIN, Dialect

Vocabulary = Mapping[str, Sequence[str]]
"""Patterns of column keys by role, best first; see `tables.columns.matching`."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    signature: str
    """An expression that only this tool's output matches, within its first 64 KiB."""
    vendor: str | None = None
    columns: Vocabulary = field(default_factory=dict)
    """Tried before the generic vocabulary."""
    dialect: Dialect = PLAIN
    numbers_rails: bool = False
    """Whether the number in a title such as `power1` is a rail's, and not a GPU's."""
    rails: str | None = None
    """An expression for the titles of one device's own rails, whose group is the rail's name."""
    fixed_rate: bool = False
    """Whether it reads at even steps, so that rows which share a second can be spread over it."""
    mark_lines: str | None = None
    read_marks: Callable[[Sequence[str], int], pd.DataFrame] | None = None
    """Makes a recording's `marks` from the lines that match `mark_lines`, and the first sample's time."""
