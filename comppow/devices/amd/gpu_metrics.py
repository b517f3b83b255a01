"""The driver's `gpu_metrics` file, of which only the socket's energy counter is read here."""

import struct

from comppow.devices.amd import sysfs

_ENERGY_OFFSETS: dict[tuple[int, ...], int] = {(1, 4): 24, (1, 5): 88, (1, 6): 16, (1, 7): 24, (1, 8): 24}
_SELF_DESCRIBING = (1, 9)
_ENERGY_ATTRIBUTE = 7
_UNFILLED = 2**64 - 1


def read(card: sysfs.Card) -> bytes:
    """The file's bytes; none where it cannot be read."""
    try:
        return sysfs.read_bytes(card.path / "gpu_metrics")
    except OSError:
        return b""


def version(data: bytes) -> str | None:
    """The table's revision, such as `1.7`."""
    return f"{data[2]}.{data[3]}" if len(data) >= 4 else None


def energy_counts(data: bytes) -> int | None:
    """The socket's energy in 2^-16 J. None if it is unfilled, or the table is unknown or cut short."""
    revision = tuple(data[2:4])
    try:
        offset = _find_energy(data) if revision == _SELF_DESCRIBING else _ENERGY_OFFSETS.get(revision)
        counts: int | None = None if offset is None else struct.unpack_from("<Q", data, offset)[0]
    except struct.error:
        return None
    return None if counts in (0, _UNFILLED) else counts


def _find_energy(data: bytes) -> int | None:
    """Walk the attributes: each is a code (unit, type, id, count), then its packed values."""
    (attributes,) = struct.unpack_from("<i", data, 4)
    offset = 8
    for _ in range(attributes):
        (code,) = struct.unpack_from("<Q", data, offset)
        offset += 8
        width = 1 << (code >> 21 & 0x7)
        if code >> 10 & 0x3FF == _ENERGY_ATTRIBUTE:
            return offset if width == 8 else None
        offset += width * (code & 0x3FF)
    return None
