"""The few shapes that results are said in. All text is plain, and a command within it stands in backticks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Lead:
    """The sentence that states the result, or what to do."""

    text: str


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str


@dataclass(frozen=True)
class Note:
    """A caveat or an explanation, which a page shows in smaller type."""

    text: str


@dataclass(frozen=True)
class Entry:
    """One of a list, such as a finding: a short title over a few sentences."""

    title: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Figures:
    """Values by label. None is left out."""

    values: Mapping[str, str | None]


@dataclass(frozen=True)
class Numeric:
    """The title of a column of numbers, which is aligned right and never wrapped."""

    title: str


@dataclass(frozen=True)
class ItemLink:
    """A cell that opens an item, where links can be followed."""

    text: str
    reference: str

    def __str__(self) -> str:
        return self.text


Cell = str | int | ItemLink | None


@dataclass(frozen=True)
class Table:
    """Rows under their titles. The first column names the row, and None is shown as a dash."""

    columns: Sequence[str | Numeric]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Command:
    """A line to paste, after what it is for, as in `To enforce it`."""

    purpose: str
    line: str


@dataclass(frozen=True)
class Section:
    """Blocks under a title, which a page shows as a card."""

    title: str
    blocks: Sequence["Block"]


Block = Lead | Text | Note | Entry | Figures | Table | Command | Section
