"""`comppow tiles`."""

import re
from typing import Annotated, Literal

from typer import Argument, Option

from comppow.cli.options import AsJson, Name, StorePath
from comppow.cli.output import emit
from comppow.core.errors import InputError
from comppow.core.units import parse_fraction
from comppow.store.store import Store


def command(
    nest: Annotated[str, Argument(metavar="NEST", help="An assignment, an einsum string or a TOML file.")],
    target: Annotated[
        str, Option(metavar="GPU", help="a100, h100, v100, xavier, mi250x or mi300x.")
    ] = "a100",
    dtype: Annotated[Literal["fp32", "fp64"], Option(help="The arrays' type.")] = "fp64",
    extent: Annotated[
        list[str] | None, Option(metavar="LOOP=N", help="A loop's trip count. Repeatable.")
    ] = None,
    split: Annotated[
        list[str] | None,
        Option(
            metavar="PERCENT",
            help="Shared memory's part of the pool. Repeatable. Default: 0%, 25%, 50%, 75%.",
        ),
    ] = None,
    warp_fraction: Annotated[
        float | None,
        Option(metavar="F", help="Tile sizes are multiples of F warps. Default: 0.5, or less to fit."),
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, max=100, help="The shortlist's length.")] = 8,
    name: Name = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Choose energy-aware tile sizes for an affine loop nest.

    A research method with no gain shown. On the one public kernel that it was checked on, its tiles were much
    slower than the best, and energy was not measured. Measure the shortlist with `comppow sweep --from`.

    \b
    Example:
      comppow tiles 'Out[i,j] += In[i,k] * Ker[k,j]' --target a100 --dtype fp64 --split 50%
    """
    from comppow.operations.tiles import choose_tiles

    result = choose_tiles(
        Store(store),
        nest,
        target=target,
        dtype=dtype,
        extents=dict(_extent(part) for text in extent or () for part in text.split(",")),
        splits=[parse_fraction(text) for text in split or ()],
        warp_fraction=warp_fraction,
        count=top,
        name=name,
    )
    emit(result, as_json)


def _extent(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]{1,12})\s*", text)
    if not match:
        raise InputError(f"Cannot read --extent {text!r}. Give a loop and its trip count, as in k=15.")
    return match[1], int(match[2])
