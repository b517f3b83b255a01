"""The one place where the encoding of a user's file is told."""

from charset_normalizer import from_bytes

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
"""What tools, editors and spreadsheets write. Given every encoding, the library takes cp1252's `°C` for Big5."""


def encoding_of(data: bytes) -> str | None:
    """The codec that reads these bytes, or None if they are not text."""
    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return None if match is None else match.encoding
