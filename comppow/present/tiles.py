"""A shortlist of tile sizes."""

from collections.abc import Iterator

from comppow.core.results.tiles import TileShortlist, Tiling
from comppow.present.blocks import Block, Cell, Command, Lead, Note, Numeric, Section, Table


def present(result: TileShortlist) -> Iterator[Block]:
    """The best tile, how to measure it, and its rivals."""
    yield Lead(result.headline)
    yield Command(
        "To measure the shortlist with your own kernel",
        f"comppow sweep py:MODULE:FUNCTION --from {result.id}",
    )
    columns: list[str | Numeric] = [
        f"Tile ({', '.join(result.loops)})",
        Numeric("Objective"),
        "Shared memory's split",
        "In shared memory",
        "Thread block",
        Numeric("Points per thread"),
    ]
    note = (
        f"Tile sizes are multiples of {result.alignment}. The objective is a proxy for performance per watt."
    )
    yield Section("Shortlist", [Table(columns, [_row(tiling) for tiling in result.shortlist]), Note(note)])


def _row(tiling: Tiling) -> list[Cell]:
    split = f"{tiling.split_pct:.0f}%"
    if tiling.optimum:
        split += ", its optimum"
    return [
        f"({', '.join(map(str, tiling.tiles.values()))})",
        f"{tiling.objective:,}",
        split,
        ", ".join(tiling.shared_arrays) or None,
        " x ".join(f"{threads} {loop}" for loop, threads in tiling.block.items()),
        tiling.points_per_thread,
    ]
