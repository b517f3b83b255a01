"""What each operator asks of the chip, phase by phase."""

import math
from typing import NamedTuple

from comppow.core.errors import DeviceError
from comppow.core.workload import DTYPE_BYTES, Collective, Copy, Gemm, Operator
from comppow.devices.simulated.chip import (
    FLOP_PER_CU_CYCLE,
    HBM_CAPACITY_BYTES,
    LAST_LEVEL_CACHE_BYTES,
    RANKS,
)

TILE = 256
PROLOGUE_DEPTH = 256


class Phase(NamedTuple):
    """Work that proceeds at the pace of its scarcest resource. Link traffic marks a collective's."""

    matrix_cycles: float = 0.0
    """Summed over CUs."""
    cache_bytes: float = 0.0
    hbm_bytes: float = 0.0
    link_bytes: float = 0.0
    wait_s: float = 0.0


def phases_of(operator: Operator) -> tuple[Phase, ...]:
    """The phases of one execution, or a DeviceError for what is not modelled or does not fit."""
    if isinstance(operator, Gemm):
        _check_fits(operator, operator.least_bytes)
        return _gemm(operator)
    if isinstance(operator, Collective):
        _check_fits(operator, operator.size_bytes)
        return _collective(operator)
    if isinstance(operator, Copy):
        _check_fits(operator, operator.least_bytes)
        return _copy(operator)
    raise DeviceError(
        f"The simulator cannot run {operator}: it models GEMMs, copies and collectives. Use a real GPU."
    )


def _gemm(gemm: Gemm) -> tuple[Phase, ...]:
    """Load the first tiles, multiply while re-reading tiles through the caches, then write the result."""
    size = DTYPE_BYTES[gemm.dtype]
    inputs, output = size * gemm.k * (gemm.m + gemm.n), size * gemm.m * gemm.n
    tile_reads = gemm.flops / 2 * size * (1 / min(TILE, gemm.m) + 1 / min(TILE, gemm.n))
    l2_misses = min(0.8, max(0.25, 0.3 + 0.08 * math.log2(inputs / LAST_LEVEL_CACHE_BYTES)))
    cache_bytes = max(inputs, tile_reads * l2_misses)
    spilled = max(0.0, 1 - LAST_LEVEL_CACHE_BYTES / inputs)
    hbm_bytes = inputs + 0.3 * spilled * (cache_bytes - inputs)
    first = inputs * min(0.5, PROLOGUE_DEPTH / gemm.k)
    cycles = gemm.flops / FLOP_PER_CU_CYCLE[gemm.dtype]
    return (
        Phase(cache_bytes=first, hbm_bytes=first, wait_s=2e-6),
        Phase(matrix_cycles=cycles, cache_bytes=cache_bytes - first, hbm_bytes=hbm_bytes - first),
        Phase(cache_bytes=output, hbm_bytes=output),
    )


def _copy(copy: Copy) -> tuple[Phase, ...]:
    """Only what overflows the last-level cache reaches HBM."""
    spilled = max(0.0, 1 - LAST_LEVEL_CACHE_BYTES / copy.least_bytes)
    return (Phase(cache_bytes=copy.least_bytes, hbm_bytes=spilled * copy.least_bytes, wait_s=2e-6),)


def _collective(collective: Collective) -> tuple[Phase, ...]:
    """Meet the other ranks, then move data. Each byte is received, stored and read to be sent on."""
    passes = 2 if collective.operation == "all-reduce" else 1
    link_bytes = passes * collective.size_bytes * (RANKS - 1) / RANKS
    hbm_bytes = link_bytes * (4 if "reduce" in collective.operation else 3.2)
    return (
        Phase(link_bytes=1.0, wait_s=20e-6),
        Phase(cache_bytes=hbm_bytes, hbm_bytes=hbm_bytes, link_bytes=link_bytes),
    )


def _check_fits(operator: Operator, size_bytes: int) -> None:
    if size_bytes > HBM_CAPACITY_BYTES:
        raise DeviceError(f"{operator} needs {size_bytes / 1e9:,.0f} GB, and an MI300X has 192 GB.")
