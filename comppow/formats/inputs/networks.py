"""The TOML file that describes a network's blocks and the link to a server."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from comppow.core.errors import InputError
from comppow.core.toml_file import read_toml
from comppow.core.units import BYTES, SECONDS, WATTS, parse_quantity

MAX_BLOCKS = 10_000

Quantity = str | float

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_FLOPS = {f"{prefix}{unit}": scale for prefix, scale in _PREFIXES.items() for unit in ("", "flop", "flops")}
_RATE = re.compile(r"(.*?[\d.]\s*(?:[kmgt]i?)?)(b|bits?|bytes?)(?:/s|ps)\s*", re.IGNORECASE)


class _BlockFile(msgspec.Struct, forbid_unknown_fields=True):
    workload: str
    input: Quantity | None = None
    server_time: Quantity | None = None
    flops: Quantity | None = None


class _LinkFile(msgspec.Struct, forbid_unknown_fields=True):
    rate: Quantity
    sending_power: Quantity
    waiting_power: Quantity = 0
    latency: Quantity = 0


class _File(msgspec.Struct, forbid_unknown_fields=True):
    block: list[_BlockFile]
    link: _LinkFile | None = None


class Block(msgspec.Struct, frozen=True):
    workload: str
    input_bytes: float | None = None
    server_s: float | None = None
    flops: float | None = None


class Uplink(msgspec.Struct, frozen=True):
    bytes_per_s: float
    sending_w: float
    waiting_w: float
    latency_s: float


def read_network(path: Path) -> tuple[list[Block], Uplink | None]:
    file = read_toml(path, _File)
    if not 0 < len(file.block) <= MAX_BLOCKS:
        raise InputError(
            f"{path} has {len(file.block):,} blocks. Give from 1 to {MAX_BLOCKS:,} [[block]] tables."
        )
    place = "[link]"
    try:
        link = None if file.link is None else _link(file.link)
        blocks = []
        for number, block in enumerate(file.block, 1):
            place = f"block {number} ({block.workload})"
            blocks.append(_block(block, offloading=link is not None))
    except InputError as error:
        raise InputError(f"{path}, {place}: {error}") from error
    return blocks, link


def parse_rate(text: str) -> float:
    """Bytes per second. `Mb/s` is bits and `MB/s` is bytes, and a bare number could be either."""
    example = "20Mbit/s or 2.5MB/s"
    match = _RATE.fullmatch(text) if len(text) < 100 else None
    if not match:
        raise InputError(f"Cannot read the rate {text[:100]!r}. Give it with its unit, as in {example}.")
    bits = match[2] == "b" or match[2].lower().startswith("bit")
    rate = parse_quantity(f"{match[1]}B", BYTES, example) / (8 if bits else 1)
    if not rate:
        raise InputError(f"A link of {text} carries nothing. Give a rate such as {example}.")
    return rate


def _link(link: _LinkFile) -> Uplink:
    sending_w, waiting_w = (
        parse_quantity(str(each), WATTS, "1.5W") for each in (link.sending_power, link.waiting_power)
    )
    return Uplink(
        parse_rate(str(link.rate)), sending_w, waiting_w, parse_quantity(str(link.latency), SECONDS, "5ms")
    )


def _block(block: _BlockFile, *, offloading: bool) -> Block:
    if offloading and None in (block.input, block.server_time):
        raise InputError(
            "With a [link], each block needs `input`, its input tensor's size, and `server_time`."
        )
    return Block(
        block.workload,
        _optional(block.input, BYTES, "600kB"),
        _optional(block.server_time, SECONDS, "2ms"),
        _optional(block.flops, _FLOPS, "3.7G"),
    )


def _optional(value: Quantity | None, units: Mapping[str, float], example: str) -> float | None:
    return None if value is None else parse_quantity(str(value), units, example)
