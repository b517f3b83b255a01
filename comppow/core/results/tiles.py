"""The result of `comppow tiles`."""

import msgspec

from comppow.core.results.base import StoredResult


class Tiling(msgspec.Struct, frozen=True, kw_only=True):
    """Tile sizes by loop, and a thread block that can be launched with them."""

    tiles: dict[str, int]
    objective: int
    split_pct: float
    optimum: bool
    """Whether this is its split's best."""
    shared_arrays: list[str]
    shared_bytes: int
    cache_bytes: int
    block: dict[str, int]
    """Threads along each parallel loop, x first. A tile often has more points than a block may have threads."""
    points_per_thread: int


class TileShortlist(StoredResult, frozen=True, kw_only=True, tag="tiles"):
    """The tilings of one loop nest that are worth measuring, best first."""

    target: str
    dtype: str
    alignment: int
    loops: tuple[str, ...]
    parallel: tuple[str, ...]
    shortlist: list[Tiling]
