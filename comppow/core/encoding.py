"""The one place where the encoding of a user's file is told."""

import math

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
"""What tools, editors and spreadsheets write. Given every encoding, the library takes cp1252's `°C` for Big5."""


def encoding_of(data: bytes) -> str:
    """The first of `_ENCODINGS` that can read these bytes.

    Looks count for nothing. The library expects prose: it would reject a table in which one accented name stands
    among the numbers of every row, and rank an unusual name's UTF-8 below its garbling as cp1252.
    """
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def text_of(data: bytes) -> str:
    """A whole file's text, without a byte-order mark."""
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
