"""The one place where the encoding of a user's file is told."""

import math

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""What tools, editors and spreadsheets write. Given every encoding, the library takes cp1252's `°C` for Big5."""


def encoding_of(data: bytes) -> str:
    """The codec that reads these bytes best.

    None is ruled out for its looks: the library expects prose, and would reject a table in which one accented
    name stands among the numbers of every row.
    """
    return from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)[
        0
    ].encoding


def text_of(data: bytes) -> str:
    """A whole file's text, without a byte-order mark."""
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
