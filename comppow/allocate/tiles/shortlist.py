"""Tiles worth measuring, each with a thread block that can be launched."""

from collections.abc import Sequence

from comppow.allocate.tiles.model import TileModel, Tiles
from comppow.allocate.tiles.solver import best_tiles
from comppow.allocate.tiles.targets import MAX_THREADS, Target
from comppow.core.loop_nest import LoopNest
from comppow.core.results.tiles import Tiling

GRID_DIMENSIONS = 3
MAX_THREADS_Z = 64


def shortlist(
    nest: LoopNest, target: Target, element_bytes: int, splits: Sequence[float], alignment: int, count: int
) -> list[Tiling]:
    """Each split's optimum, in the order given, then the best of the rest by objective, up to `count`."""
    found = []
    for split in splits:
        model = TileModel(nest, target, element_bytes, split, alignment)
        found += [
            _tiling(nest, model, row, split, rank == 0) for rank, row in enumerate(best_tiles(model, count))
        ]
    chosen = [tiling for tiling in found if tiling.optimum][:count]
    for tiling in sorted(found, key=lambda each: -each.objective):
        if len(chosen) < count and all(tiling.tiles != other.tiles for other in chosen):
            chosen.append(tiling)
    return chosen


def _tiling(nest: LoopNest, model: TileModel, row: Tiles, split: float, optimum: bool) -> Tiling:
    tiles = {loop: int(size) for loop, size in zip(nest.loops, row, strict=True)}
    order = sorted(nest.parallel, key=lambda loop: (loop != model.coalescing, -nest.loops.index(loop)))
    block: dict[str, int] = {}
    threads = 1
    for dimension, loop in enumerate(order[:GRID_DIMENSIONS]):
        room = min(MAX_THREADS // threads, MAX_THREADS_Z if dimension == 2 else MAX_THREADS)
        block[loop] = max(size for size in range(1, room + 1) if tiles[loop] % size == 0)
        threads *= block[loop]
    return Tiling(
        tiles=tiles,
        objective=int(model.objective(row[None])[0]),
        split_pct=100 * split,
        optimum=optimum,
        shared_arrays=[array.name for array in model.shared],
        shared_bytes=int(model.bytes_of(model.shared, row[None])[0]),
        cache_bytes=int(model.bytes_of(model.cached, row[None])[0]),
        block=block,
        points_per_thread=int(model.points(row[None])[0]) // threads,
    )
