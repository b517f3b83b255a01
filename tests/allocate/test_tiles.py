import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.allocate.tiles.model import TileModel
from comppow.allocate.tiles.solver import best_tiles
from comppow.allocate.tiles.targets import TARGETS
from comppow.core.errors import InputError
from comppow.formats.inputs.loop_nests import parse_loop_nest

MATMUL = "Out[i,j] += In[i,k] * Ker[k,j]"


@pytest.mark.parametrize("nest", [MATMUL, "ik,kj->ij", "C[i][j] = C[i][j] + A[i][k]*B[k][j]"])
def test_matmul_gives_the_published_tiles(cli, nest):
    best = cli("tiles", nest, "--target", "a100", "--dtype", "fp64", "--split", "50%", "--json").json[
        "shortlist"
    ][0]
    assert best["tiles"] == {"i": 16, "j": 384, "k": 16}
    assert best["objective"] == 16 * 384 + 32 * 384 + 16
    assert best["cache_bytes"] == 98_304


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["fp32", "fp64"])
def test_every_block_can_be_launched_and_covers_its_tile(cli, target, dtype):
    for row in cli("tiles", "bik,bkj->bij", "--target", target, "--dtype", dtype, "--json").json["shortlist"]:
        threads = math.prod(row["block"].values())
        assert threads <= 1024
        assert threads * row["points_per_thread"] == row["tiles"]["b"] * row["tiles"]["i"] * row["tiles"]["j"]
        assert row["shared_bytes"] <= 65_536


indices = st.lists(st.sampled_from("ijkl"), min_size=1, max_size=3, unique=True).map("".join)


@given(
    st.lists(indices, min_size=2, max_size=4),
    st.sampled_from(list(TARGETS)),
    st.sampled_from([0, 0.25, 0.5, 1]),
)
def test_the_solver_equals_enumeration(arrays, target, split):
    nest = parse_loop_nest(f"{','.join(arrays[1:])}->{arrays[0]}", dict.fromkeys("".join(arrays), 100))
    model = TileModel(nest, TARGETS[target], 4, split, 8)
    grid = np.array(list(itertools.product(range(8, 101, 8), repeat=len(nest.loops))), float)
    grid = grid[model.fits(grid)]
    found = best_tiles(model, 3)
    assert model.fits(found).all()
    assert model.objective(found).max(initial=0) == model.objective(grid).max(initial=0)


def test_a_stencil_s_footprint_has_its_halo():
    nest = parse_loop_nest("B[i,j] = A[i-1,j] + A[i+1,j] + A[i,j-2] + A[i,j+2]", {})
    model = TileModel(nest, TARGETS["a100"], 4, 0.5, 16)
    assert model.bytes_of(model.cached, np.array([[16.0, 32.0]])) == 4 * (16 * 32 + 18 * 36)


def test_a_file_gives_extents_and_short_loops_stay_whole(cli, tmp_path):
    path = tmp_path / "convolution.toml"
    path.write_text('statement = "O[y,x] += I[y+r,x+s] * F[r,s]"\nextents = {r = 3, s = 3}\n', "utf-8-sig")
    result = cli("tiles", path)
    assert ", 3, 3)" in result.out
    assert result.status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["A[i] = B[i*j]"], "not affine"),
        (["A[i] = B[C[i]]"], "Cannot read"),
        (["hello"], "Cannot read"),
        ([MATMUL, "--extent", "z=3"], "no loop 'z'"),
        ([MATMUL, "--target", "tpu"], "not a target"),
        ([MATMUL, "--warp-fraction", "8"], "No tile fits"),
        ([MATMUL, "--target", "mi300x", "--split", "50%"], "separate memories"),
    ],
)
def test_bad_input_names_its_cause(cli, arguments, cause):
    assert cause in cli("tiles", *arguments).error


@given(st.text("AB[]ij,+-*=>12 ", max_size=24))
def test_any_text_is_a_nest_or_an_input_error(text):
    try:
        nest = parse_loop_nest(f"A[i]={text}", {})
    except InputError:
        return
    assert set(nest.parallel) <= set(nest.loops)


def test_top_bounds_the_shortlist_though_there_are_more_splits(cli):
    assert len(cli("tiles", MATMUL, "--top", "2", "--json").json["shortlist"]) == 2


@pytest.mark.parametrize("fraction", ["1e300", "nan", "0.01"])
def test_an_impossible_warp_fraction_is_named(cli, fraction):
    assert "--warp-fraction" in cli("tiles", MATMUL, "--warp-fraction", fraction).error
