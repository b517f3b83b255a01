"""The `pm_metrics` file: a 16-byte header, then the firmware's own table."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from comppow.core.errors import DeviceError

HEADER = struct.Struct("<HHIII")
Q10 = 1 / 1024
JOULES_PER_COUNT = 2**-16
NS_PER_STAMP = 10
XCD_SLOTS = 8


class Header(NamedTuple):
    ip: tuple[int, int, int]
    firmware: int
    table_version: int


class Table(NamedTuple):
    """The fields that comppow uses, in the firmware's units."""

    ticks: int
    """The firmware updates the table, and adds to each accumulator, once a tick: about 1 ms."""
    temperature: int
    memory_temperature: int
    power_limit: int
    power: int
    stamp: int
    socket: int
    ccd: int
    xcd: int
    iod: int
    hbm: int
    memory_clock: int
    busy: int
    bandwidth: int
    memory_busy: int
    limited_ticks: int
    clocks: tuple[int, ...]
    link: int


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Byte offsets in the file, header included."""

    temperature: int
    power_limit: int
    power: int
    has_ccd: bool
    memory_clock: int
    clock_range: int | None
    busy: int
    limited_ticks: int
    clocks: int
    serials: range
    link: int

    @property
    def size(self) -> int:
        return self.link + 128

    @cached_property
    def read_size(self) -> int:
        """A multiple of 8, so that reads laid end to end keep their fields aligned."""
        return self.size + -self.size % 8

    def parse(self, data: bytes) -> Table:
        fields = self._unpack(data)
        if not self.has_ccd:
            fields = (*fields[:7], 0, *fields[7:])
        return tuple.__new__(Table, (*fields[:16], fields[16:24], sum(fields[24:]) % 2**64))

    def clock_range_mhz(self, data: bytes) -> tuple[float, float] | None:
        """The hardware's range, which no clock limit changes."""
        if self.clock_range is None:
            return None
        high, low = struct.unpack_from("<II", data, self.clock_range)
        return (round(low * Q10), round(high * Q10)) if 0 < low < high else None

    @cached_property
    def fields(self) -> tuple[tuple[int, str], ...]:
        """The offset and type of each number that is read, in the order of `Table`."""
        energies = 5 if self.has_ccd else 4
        return (
            (HEADER.size, "I"),  # Where the tick count has 64 bits, its low half serves.
            (self.temperature, "I"),
            (self.temperature + 8, "I"),
            (self.power_limit, "I"),
            (self.power, "I"),
            *[(self.power + 4 + 8 * n, "Q") for n in range(1 + energies)],
            (self.memory_clock, "I"),
            *[(self.busy + offset, "Q") for offset in (0, 8, 20)],
            (self.limited_ticks, "I"),
            *[(self.clocks + 4 * slot, "I") for slot in range(XCD_SLOTS)],
            *[(self.link + 8 * n, "Q") for n in range(16)],  # Eight links' reads, then their writes.
        )

    @cached_property
    def _unpack(self) -> Callable[[bytes], tuple[int, ...]]:
        code = "<"
        for offset, field in self.fields:
            code += f"{offset - struct.calcsize(code)}x{field}"
        return struct.Struct(code).unpack_from


# fmt: off
LAYOUT_A = Layout(
    temperature=20, power_limit=56, power=64, has_ccd=True, memory_clock=128, clock_range=1036,
    busy=1304, limited_ticks=1368, clocks=1388, serials=range(1420, 1612), link=1612,
)
LAYOUT_B = Layout(
    temperature=24, power_limit=60, power=68, has_ccd=True, memory_clock=128, clock_range=260,
    busy=524, limited_ticks=588, clocks=608, serials=range(640, 736), link=736,
)
LAYOUT_C = Layout(
    temperature=24, power_limit=60, power=64, has_ccd=False, memory_clock=116, clock_range=None,
    busy=400, limited_ticks=464, clocks=484, serials=range(0), link=516,
)
# fmt: on
_FIRST_FIRMWARE_WITH_C = 0x00561E00


def parse_header(data: bytes) -> Header:
    if len(data) < HEADER.size:
        raise DeviceError(f"it holds only {len(data)} bytes")
    _, _, ip, firmware, table_version = HEADER.unpack_from(data)
    return Header((ip >> 24, ip >> 16 & 0xFF, ip >> 8 & 0xFF), firmware, table_version)


def choose_layout(data: bytes) -> Layout:
    """Choose as the driver does. The buffer is padded to the largest layout, so its size says nothing."""
    header = parse_header(data)
    if header.ip in ((13, 0, 6), (13, 0, 14)):
        layout = LAYOUT_A
    elif header.ip == (13, 0, 12):
        layout = LAYOUT_C if header.firmware >= _FIRST_FIRMWARE_WITH_C else LAYOUT_B
    elif not any(data):
        raise DeviceError("it holds only zeros")
    else:
        version = ".".join(map(str, header.ip))
        raise DeviceError(f"its version is unknown (IP {version}, table {header.table_version})")
    if len(data) < layout.size:
        raise DeviceError(f"it holds only {len(data)} bytes")
    return layout


def firmware_name(firmware: int) -> str:
    """As amd-smi prints it, such as 00.85.112.00."""
    return ".".join(f"{byte:02d}" for byte in firmware.to_bytes(4, "big"))
