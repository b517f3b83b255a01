"""The `pm_metrics` file: a 16-byte header, then the firmware's own table."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from comppow.core.errors import DeviceError

HEADER = struct.Struct("<HHIII")
Q10 = 1 / 1024
JOULES_PER_COUNT = 2**-16
NS_PER_STAMP = 10
XCD_SLOTS = 8


class Header(NamedTuple):
    """The versions of the power controller (MP1), its firmware and its table."""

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
    hot_ticks: int
    clocks: tuple[int, ...]
    """Spot values, one for each XCD's slot."""
    clock_sums: tuple[int, ...]
    link: int


SCALARS = Table._fields[:-3]
Place = tuple[int, str]
"""A number's offset, and its type as `struct` spells it."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Byte offsets in the file, header included, by `offsetof` on the kernel's headers."""

    temperature: int
    power_limit: int
    power: int
    parts: tuple[str, ...]
    """The components whose counters follow the socket's, in order."""
    memory_clock: int
    clock_sums: int
    clock_range: int | None
    busy: int
    limited_ticks: int
    hot_ticks: int
    clocks: int
    serials: range
    link: int | None

    @cached_property
    def size(self) -> int:
        """Up to the end of the last field that is read."""
        return max(offset + struct.calcsize(code) for offset, code in filter(None, self.places))

    @cached_property
    def read_size(self) -> int:
        """A multiple of 8, so that reads laid end to end keep their fields aligned."""
        return self.size + -self.size % 8

    def parse(self, data: bytes) -> Table:
        """The table in one read. A field that this layout lacks is 0."""
        numbers = self._arrange((*self._unpack(data), 0))
        clocks, sums, links = len(SCALARS), len(SCALARS) + XCD_SLOTS, len(SCALARS) + 2 * XCD_SLOTS
        link = sum(numbers[links:]) % 2**64
        return tuple.__new__(Table, (*numbers[:clocks], numbers[clocks:sums], numbers[sums:links], link))

    def clock_range_mhz(self, data: bytes) -> tuple[float, float] | None:
        """The hardware's range, which no clock limit changes."""
        if self.clock_range is None:
            return None
        high, low = struct.unpack_from("<II", data, self.clock_range)
        return (round(low * Q10), round(high * Q10)) if 0 < low < high else None

    @cached_property
    def places(self) -> tuple[Place | None, ...]:
        """Where each number of a `Table` is, in its order; None for those that this layout lacks."""
        counters = ("stamp", "socket", *self.parts)
        scalars = {
            "ticks": (HEADER.size, "I"),  # Where a count of ticks has 64 bits, its low half serves.
            "temperature": (self.temperature, "I"),
            "memory_temperature": (self.temperature + 8, "I"),
            "power_limit": (self.power_limit, "I"),
            "power": (self.power, "I"),
            **{name: (self.power + 4 + 8 * n, "Q") for n, name in enumerate(counters)},
            "memory_clock": (self.memory_clock, "I"),
            "busy": (self.busy, "Q"),
            "bandwidth": (self.busy + 8, "Q"),
            "memory_busy": (self.busy + 20, "Q"),
            "limited_ticks": (self.limited_ticks, "I"),
            "hot_ticks": (self.hot_ticks, "I"),
        }
        # Eight links' reads, then their writes.
        links = [None] if self.link is None else [(self.link + 8 * n, "Q") for n in range(16)]
        return (
            *map(scalars.get, SCALARS),
            *[(self.clocks + 4 * slot, "I") for slot in range(XCD_SLOTS)],
            *[(self.clock_sums + 8 * slot, "Q") for slot in range(XCD_SLOTS)],
            *links,
        )

    @cached_property
    def _unpack(self) -> Callable[[bytes], tuple[int, ...]]:
        """Gives the numbers in the file's order."""
        code = "<"
        for offset, field in sorted(filter(None, self.places)):
            code += f"{offset - struct.calcsize(code)}x{field}"
        return struct.Struct(code).unpack_from

    @cached_property
    def _arrange(self) -> Callable[[tuple[int, ...]], tuple[int, ...]]:
        """From the file's order to that of `places`. What is lacking takes the last number."""
        in_file = sorted(filter(None, self.places))
        return itemgetter(*[in_file.index(place) if place else -1 for place in self.places])


# fmt: off
LAYOUT_A = Layout(  # MI300
    temperature=20, power_limit=56, power=64, parts=("ccd", "xcd", "iod", "hbm"), memory_clock=128,
    clock_sums=196, clock_range=1036, busy=1304, limited_ticks=1368, hot_ticks=1372, clocks=1388,
    serials=range(1420, 1612), link=1612,
)
LAYOUT_B = Layout(  # MI350, early firmware
    temperature=24, power_limit=60, power=68, parts=("ccd", "xcd", "iod", "hbm"), memory_clock=128,
    clock_sums=196, clock_range=260, busy=524, limited_ticks=588, hot_ticks=592, clocks=608,
    serials=range(640, 736), link=736,
)
LAYOUT_C = Layout(  # MI350
    temperature=24, power_limit=60, power=64, parts=("xcd", "iod", "hbm"), memory_clock=116,
    clock_sums=184, clock_range=None, busy=400, limited_ticks=464, hot_ticks=468, clocks=484,
    serials=range(0), link=516,
)
LAYOUT_D = Layout(  # MI400. Its memory temperature is the first stack's, and its link counters have no stated unit.
    temperature=24, power_limit=240, power=244, parts=("hbm",), memory_clock=284,
    clock_sums=292, clock_range=None, busy=468, limited_ticks=520, hot_ticks=528, clocks=356,
    serials=range(0), link=None,
)
# fmt: on
_FIRST_FIRMWARE_WITH_C = 0x00561E00


def parse_header(data: bytes) -> Header:
    """The versions that a table's first bytes give."""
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
    elif header.ip == (15, 0, 8):
        layout = LAYOUT_D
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
