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
    verdicts = Counter(row.verdict for row in result.rows).most_common()
    return Lead(f"B against A: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts)}.")


def figures(result: Comparison) -> Block:
    """The table of differences, and where its intervals come from."""
    columns: list[str | Numeric] = ["", *map(Numeric, ["A", "B", "Change", "95% interval"]), "B is"]
    blocks: list[Block] = [Table(columns, [_cells(row) for row in shown_rows(result)])]
    if len(result.rows) > _SHOWN_ROWS:
        blocks.append(
            Note(f"These are the {_SHOWN_ROWS} largest changes of {len(result.rows):,}. --json has them all.")
        )
    return Section(_shared_subject(result) or "Figures", [*blocks, *map(Note, result.notes)])


def shown_rows(result: Comparison) -> Sequence[Difference]:
    """The rows worth showing, each named without the subject that all of them share."""
    rows = list(result.rows)
    subject = _shared_subject(result)
    if subject:
        rows = [msgspec.structs.replace(row, metric=row.metric.removeprefix(f"{subject}: ")) for row in rows]
    if len(rows) > _SHOWN_ROWS:
        rows.sort(key=lambda row: (row.verdict == "within noise", -abs(row.change_pct or 0)))
    return rows[:_SHOWN_ROWS]


def _shared_subject(result: Comparison) -> str | None:
    subjects = {row.subject for row in result.rows}
    return subjects.pop() if len(subjects) == 1 else None


def _described(item: Compared) -> str:
    name = f" ({item.name})" if item.name else ""
    return f"{item.kind} {item.id}{name}, {item.origin}: {item.headline}"


def _cells(row: Difference) -> list[Cell]:
    metric, interval, formatted = row.metric, row.interval_pct, _FORMATS[row.unit]
    if len(metric) > _NAME_WIDTH:
        metric = f"{metric[: _NAME_WIDTH - _NAME_TAIL - 3]}...{metric[-_NAME_TAIL:]}"
    return [
        metric,
        formatted(row.a),
        formatted(row.b),
        None if row.change_pct is None else f"{row.change_pct:+z.1f}%",
        interval and f"{interval[0]:+z.1f} to {interval[1]:+z.1f}",
        row.verdict,
    ]
