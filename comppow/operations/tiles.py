"""Choosing tile sizes, and handing them to a sweep."""

from collections.abc import Mapping, Sequence

from comppow.allocate.tiles.shortlist import shortlist
from comppow.allocate.tiles.targets import MAX_THREADS, TARGETS, Target
from comppow.core.errors import InputError
from comppow.core.results.tiles import TileShortlist
from comppow.core.workload import DTYPE_BYTES
from comppow.formats.inputs.loop_nests import read_loop_nest
from comppow.store.item import Item
from comppow.store.results import get_result, put_result
from comppow.store.store import Store

SPLITS = (0.5, 0.25, 0.75, 0.0)
WARP_FRACTIONS = (0.5, 0.25, 0.125)


def choose_tiles(
    store: Store,
    source: str,
    *,
    target: str,
    dtype: str,
    extents: Mapping[str, int],
    splits: Sequence[float] = (),
    warp_fraction: float | None = None,
    count: int = 8,
    name: str | None = None,
) -> TileShortlist:
    """Store a shortlist of tiles for a loop nest.

    Without `warp_fraction`, this takes the largest of WARP_FRACTIONS at which some tile fits.
    """
    nest = read_loop_nest(source, extents)
    if target.lower() not in TARGETS:
        raise InputError(f"{target!r} is not a target. Use one of {', '.join(TARGETS)}.")
    hardware = TARGETS[target.lower()]
    splits = _splits(hardware, target, splits)
    for fraction in WARP_FRACTIONS if warp_fraction is None else [warp_fraction]:
        alignment = hardware.warp * fraction
        if not (1 <= alignment <= MAX_THREADS and alignment.is_integer()):
            raise InputError(
                f"--warp-fraction times the {hardware.warp} threads of a warp must be a whole number "
                f"from 1 to {MAX_THREADS}."
            )
        if tilings := shortlist(nest, hardware, DTYPE_BYTES[dtype], splits, int(alignment), count):
            break
    else:
        raise InputError(
            f"No tile fits {target} in multiples of {alignment:g}. Lower --warp-fraction, "
            "or give short loops their length with --extent."
        )
    result = TileShortlist(
        name=name,
        headline=f"{spell(tilings[0].tiles)} on {target}, {dtype}",
        origin="estimated",
        sources=(source,),
        target=target.lower(),
        dtype=dtype,
        alignment=int(alignment),
        loops=nest.loops,
        parallel=nest.parallel,
        shortlist=tilings,
    )
    return put_result(store, result)


def tile_environments(item: Item) -> list[dict[str, str]]:
    """For each distinct tile of a shortlist, the variables that tell a user's function to run it."""
    rows = {spell(row.tiles): spell(row.block) for row in get_result(item, TileShortlist).shortlist}
    return [{"COMPPOW_TILES": tiles, "COMPPOW_BLOCK": block} for tiles, block in rows.items()]


def spell(sizes: Mapping[str, int]) -> str:
    return ",".join(f"{loop}={size}" for loop, size in sizes.items())


def _splits(hardware: Target, name: str, wanted: Sequence[float]) -> Sequence[float]:
    if any(split > 1 for split in wanted):
        raise InputError("--split is shared memory's part of the pool, from 0% to 100%.")
    if hardware.fixed_split is None:
        return list(dict.fromkeys(wanted)) or SPLITS
    if any(wanted):
        raise InputError(
            f"On {name}, LDS and L1 are separate memories. Leave --split out, or give 0% to use no LDS."
        )
    return [0.0] if wanted else [hardware.fixed_split, 0.0]
