"""Two items side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from comppow.core.results.comparison import Compared, Comparison, Difference
from comppow.core.units import format_joules, format_seconds, format_watts
from comppow.present.blocks import Block, Cell, Lead, Note, Numeric, Section, Table, Text

_SHOWN_ROWS = 40
_NAME_WIDTH = 80
_NAME_TAIL = 30
"""Kernel names differ at their ends, so a long one loses its middle."""
_FORMATS = {"s": format_seconds, "J": format_joules, "W": format_watts}


def present(result: Comparison) -> Iterator[Block]:
    """The verdicts, what was compared, and each figure."""
    yield tally(result)
    yield Text(f"A: {_described(result.a)}")
    yield Text(f"B: {_described(result.b)}")
    yield figures(result)


def tally(result: Comparison) -> Block:
    """How many figures got each verdict."""
    verdicts = Counter(map(verdict_in_words, result.rows)).most_common()
    return Lead(f"B against A: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts)}.")


def verdict_in_words(row: Difference) -> str:
    """Where the noise between runs is unknown but an interval is given, that interval assumes it."""
    return "within assumed noise" if row.verdict == "noise unknown" and row.interval_pct else row.verdict


def is_firm(row: Difference) -> bool:
    """Whether the change is beyond the noise."""
    return row.verdict in ("higher", "lower")


def figures(result: Comparison, *, whole: bool = False) -> Block:
    """The table of differences, and where its intervals come from. `whole` keeps every row and name."""
    columns: list[str | Numeric] = ["Figure", *map(Numeric, ["A", "B", "Change", "95% interval"]), "Verdict"]
    rows = (
        [_cells(row) for row in _rows(result)]
        if whole
        else [_cells(_shortened(row)) for row in largest_rows(result)]
    )
    blocks: list[Block] = [Table(columns, rows)]
    if len(rows) < len(result.rows):
        blocks.append(
            Note(f"These are the {len(rows)} largest changes of {len(result.rows):,}. --json has them all.")
        )
    return Section(_shared_subject(result) or "Figures", [*blocks, *map(Note, result.notes)])


def largest_rows(result: Comparison) -> Sequence[Difference]:
    """As many rows as can be taken in at once."""
    return _rows(result)[:_SHOWN_ROWS]


def _rows(result: Comparison) -> list[Difference]:
    """Each row without the subject that all of them share. Of many, the clear and large changes come first."""
    rows = list(result.rows)
    subject = _shared_subject(result)
    if subject:
        rows = [msgspec.structs.replace(row, metric=row.metric.removeprefix(f"{subject}: ")) for row in rows]
    if len(rows) > _SHOWN_ROWS:
        rows.sort(key=lambda row: (not is_firm(row), -abs(row.change_pct or 0)))
    return rows


def _shortened(row: Difference) -> Difference:
    if len(row.metric) <= _NAME_WIDTH:
        return row
    return msgspec.structs.replace(
        row, metric=f"{row.metric[: _NAME_WIDTH - _NAME_TAIL - 3]}...{row.metric[-_NAME_TAIL:]}"
    )


def _shared_subject(result: Comparison) -> str | None:
    subjects = {row.subject for row in result.rows}
    return subjects.pop() if len(subjects) == 1 else None


def _described(item: Compared) -> str:
    name = f" ({item.name})" if item.name else ""
    under = f" under {item.setting}" if item.setting else ""
    return f"{item.kind} {item.id}{name}{under}, {item.origin}: {item.headline}"


def _cells(row: Difference) -> list[Cell]:
    interval, formatted = row.interval_pct, _FORMATS[row.unit]
    return [
        row.metric,
        formatted(row.a),
        formatted(row.b),
        None if row.change_pct is None else f"{row.change_pct:+z.1f}%",
        interval and f"{interval[0]:+z.1f}% to {interval[1]:+z.1f}%",
        verdict_in_words(row),
    ]
