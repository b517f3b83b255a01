"""GPUs as files name them."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from comppow.formats.hints import MAX_GPUS
from comppow.formats.notes import quoted
from comppow.formats.tables.columns import Column
from comppow.formats.tables.numbers import MISSING
from comppow.formats.tables.table import SUMMARY, Rows

Codes = NDArray[np.intp]

GPU_COLUMNS = (
    "gpu_(index|idx|id|num|number|no)?",
    "(device|card|dev)_(index|idx|id)?",
    "entity|minor_number|local_rank",
)
HOST_COLUMNS = ("(host|node|machine|server)_(name|id)?",)
_NO_GPU = f"{MISSING}|{SUMMARY}|inf|#.*"


def gpu_id(label: str) -> str:
    """`card1`, `GPU 1`, `cuda:1` and `1.0` are all GPU 1."""
    match = re.fullmatch(
        r"(?:gpu|card|cuda|device|nvidia)?[ _:\[-]?(\d{1,6})(?:[.,]0*)?\]?", label, re.IGNORECASE
    )
    return str(int(match[1])) if match else label


def pci_address(label: str) -> str | None:
    """In the kernel's spelling. nvidia-smi writes capitals, and a domain of eight digits."""
    match = re.fullmatch(r"(?:([\da-f]{1,8}):)?([\da-f]{2}:[\da-f]{2}\.\d)", label.lower())
    return f"{int(match[1] or '0', 16):04x}:{match[2]}" if match else None


def by_name(rows: Rows, column: Column, spell: Callable[[str], str] = gpu_id) -> tuple[Codes, list[str]]:
    """A code per row, -1 where the cell names nothing; and the name behind each code, in order of appearance."""
    labels = rows[column].labels()
    # A few labels name nothing, or one GPU in two spellings.
    examined = labels.categories[: 2 * MAX_GPUS]
    found = [None if re.fullmatch(_NO_GPU, label, re.IGNORECASE) else spell(label) for label in examined]
    codes, names = pd.factorize(pd.Series(found, dtype="str"))
    if len(names) > MAX_GPUS or len(examined) < len(labels.categories):
        raise rows.notes.error(
            f"the column {quoted(column.title)} names more than {MAX_GPUS:,} GPUs, the limit. "
            "Split the file; or, if another column names them, give --map gpu=COLUMN."
        )
    return codes[labels.codes], list(names)


def by_host(rows: Rows, column: Column) -> Codes:
    """A code per row, 0 where the cell names no host. Unlike GPUs, hosts `gpu01` and `gpu1` are two."""
    return by_name(rows, column, str)[0] + 1


def split_rows(codes: Codes) -> dict[int, Codes]:
    """The rows that have each code from 0 up."""
    narrow = codes.astype(np.int16) if codes.max(initial=0) < 2**15 else codes
    order = np.argsort(narrow, kind="stable")
    in_order = narrow[order]
    pieces = np.split(order, np.flatnonzero(in_order[1:] != in_order[:-1]) + 1)
    return {int(codes[piece[0]]): piece for piece in pieces if len(piece) and codes[piece[0]] >= 0}
