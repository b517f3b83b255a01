"""What runs on a GPU, and how it is spelled."""

import re
from dataclasses import dataclass

from comppow.core.errors import InputError
from comppow.core.units import parse_bytes

DTYPE_BYTES = {"bf16": 2, "fp16": 2, "fp32": 4, "fp64": 8}
COLLECTIVES = ("all-gather", "all-reduce", "reduce-scatter", "all-to-all")
MAX_DIMENSION = 2**24
MAX_COLLECTIVE_BYTES = 10**12

_FORMS = "gemm:MxNxK[:dtype], copy:SIZE, all-gather:SIZE, all-reduce:SIZE, py:module:function, or A+B for two at once"


@dataclass(frozen=True)
class Gemm:
    """An M x K matrix times a K x N one."""

    m: int
    n: int
    k: int
    dtype: str = "bf16"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    @property
    def least_bytes(self) -> int:
        """Traffic if each matrix crossed the memory bus once: a theoretical floor."""
        return DTYPE_BYTES[self.dtype] * (self.m * self.k + self.k * self.n + self.m * self.n)

    def __str__(self) -> str:
        return f"gemm:{self.m}x{self.n}x{self.k}" + ("" if self.dtype == "bf16" else f":{self.dtype}")


@dataclass(frozen=True)
class Collective:
    """`size_bytes` is the whole buffer on one rank: an all-gather's output, a reduce-scatter's input."""

    operation: str
    size_bytes: int

    def __str__(self) -> str:
        return f"{self.operation}:{_spell_size(self.size_bytes)}"


@dataclass(frozen=True)
class Copy:
    """A copy of one buffer to another within a GPU's memory."""

    size_bytes: int

    @property
    def least_bytes(self) -> int:
        """Each byte is read once and written once."""
        return 2 * self.size_bytes

    def __str__(self) -> str:
        return f"copy:{_spell_size(self.size_bytes)}"


@dataclass(frozen=True)
class Function:
    """The user's own callable."""

    module: str
    function: str

    def __str__(self) -> str:
        return f"py:{self.module}:{self.function}"


Operator = Gemm | Collective | Copy | Function


@dataclass(frozen=True)
class Workload:
    """One operator, or two that start together on separate streams."""

    operators: tuple[Operator, ...]

    @property
    def communicates(self) -> bool:
        return any(isinstance(operator, Collective) for operator in self.operators)

    def __str__(self) -> str:
        return "+".join(map(str, self.operators))


def parse_workload(text: str) -> Workload:
    """Read a workload as the command line spells it, such as `gemm:8192x8192x8192+all-gather:160MB`."""
    parts = text.split("+")
    if len(parts) > 2:
        raise InputError(f"{text!r} joins {len(parts)} operators, and at most two can run at once.")
    return Workload(tuple(_parse_operator(part.strip()) for part in parts))


def _parse_operator(text: str) -> Operator:
    kind, _, rest = text.partition(":")
    kind = kind.lower().replace("_", "-")
    if kind == "gemm":
        return _parse_gemm(text, rest.lower())
    if kind in COLLECTIVES and rest:
        return Collective(kind, _parse_size(text, rest))
    if kind == "copy" and rest:
        return Copy(_parse_size(text, rest))
    if kind == "py" and (match := re.fullmatch(r"([\w.]+):(\w+)", rest)):
        return Function(match[1], match[2])
    raise InputError(f"{text!r} is not a workload. Use {_FORMS}.")


def _parse_size(text: str, rest: str) -> int:
    size_bytes = parse_bytes(rest)
    if not 0 < size_bytes <= MAX_COLLECTIVE_BYTES:
        raise InputError(f"{text!r}: the size must be between 1 B and 1 TB.")
    return size_bytes


def _spell_size(size_bytes: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size_bytes >= scale and size_bytes % (scale // 100) == 0:
            return f"{size_bytes / scale:g}{unit}"
    return f"{size_bytes}B"


def _parse_gemm(text: str, rest: str) -> Gemm:
    match = re.fullmatch(r"([0-9]{1,12})x([0-9]{1,12})x([0-9]{1,12})(?::(\w+))?", rest)
    if not match:
        raise InputError(f"{text!r} is not a GEMM. Give its three sizes, as in gemm:8192x8192x10240.")
    m, n, k = (int(size) for size in match.groups()[:3])
    if not all(0 < size <= MAX_DIMENSION for size in (m, n, k)):
        raise InputError(f"{text!r}: each size must be between 1 and {MAX_DIMENSION:,}.")
    dtype = match[4] or "bf16"
    if dtype not in DTYPE_BYTES:
        raise InputError(f"{text!r}: the type must be one of {', '.join(DTYPE_BYTES)}.")
    return Gemm(m, n, k, dtype)
