"""The tile solver's speed, and where its shortlist ranks among measured times of a 15 x 15 convolution."""

import gzip
import json
import os
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from comppow.allocate.tiles.shortlist import shortlist
from comppow.allocate.tiles.targets import TARGETS
from comppow.formats.inputs.loop_nests import parse_loop_nest
from comppow.operations.tiles import SPLITS

CONVOLUTION = "Out[y,x] += In[y+r,x+s] * Filter[r,s]"


def speed():
    for text, alignment in (
        ("ik,kj->ij", 16),
        ("ik,kl,lm,mj->ij", 16),
        ("abk,kcl->abc", 8),
        ("abkl,klc->abc", 4),
    ):
        nest = parse_loop_nest(text, {})
        start = time.perf_counter()
        best = shortlist(nest, TARGETS["a100"], 8, [0.5], alignment, 8)[0]
        print(
            f"{text}, {len(nest.loops)} loops, in {alignment}s: {time.perf_counter() - start:.3f} s, {best.tiles}"
        )


def ranks(name, splits):
    """A tile's time is the best over the configurations that have it. The data holds only small tiles."""
    path = Path(os.environ["COMPPOW_REFERENCE_DATA"]) / f"tiles/{name}-convolution.json.gz"
    times = defaultdict(list)
    for row in json.loads(gzip.decompress(path.read_bytes()))["cache"].values():
        if isinstance(row["time"], float):
            times[row["block_size_y"] * row["tile_size_y"], row["block_size_x"] * row["tile_size_x"]].append(
                row["time"]
            )
    best_ms = {tile: min(each) for tile, each in times.items()}
    ordered = np.sort(list(best_ms.values()))
    print(
        f"{name}: {len(ordered)} measured tiles, best {ordered[0]:.3f} ms, median {np.median(ordered):.3f} ms"
    )
    nest = parse_loop_nest(CONVOLUTION, {"y": 4096, "x": 4096, "r": 15, "s": 15})
    for tiling in shortlist(nest, TARGETS[name], 4, splits, TARGETS[name].warp // 2, 8):
        wanted = (tiling.tiles["y"], tiling.tiles["x"])
        tile = min(best_ms, key=lambda each: np.abs(np.log(np.divide(each, wanted))).sum())
        rank = np.searchsorted(ordered, best_ms[tile]) + 1
        stand_in = "" if tile == wanted else f" (not measured; nearest is {tile})"
        print(f"  {wanted}{stand_in}: rank {rank}, {best_ms[tile] / ordered[0]:.2f} x the best time")


if __name__ == "__main__":
    speed()
    ranks("a100", SPLITS)
    ranks("mi250x", [TARGETS["mi250x"].fixed_split, 0])
