"""Each operator as a call that launches one execution. Buffers are made once, beforehand."""

import math
from functools import partial
from importlib import import_module
from itertools import cycle
from typing import Any

import torch
import torch.distributed as dist

from comppow.core.errors import InputError
from comppow.core.workload import DTYPE_BYTES, Collective, Copy, Function, Gemm, Operator
from comppow.devices.pytorch.backend import Launch

_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp64": "float64"}
_SPARE_EXPONENT = 120
"""bf16 reaches 2^127, and normal values stay under 2^3."""


def prepare(operator: Operator, device: str, group: Any) -> Launch:
    """Make an operator's buffers, and return the call that launches one execution."""
    if isinstance(operator, Gemm):
        return _gemm(operator, device)
    if isinstance(operator, Collective):
        return _collective(operator, device, group)
    if isinstance(operator, Copy):
        return _copy(operator, device)
    return _function(operator)


def _gemm(gemm: Gemm, device: str) -> Launch:
    """Laid out as a linear layer. The values are random because zeros draw far less power."""
    options = {"dtype": getattr(torch, _DTYPES[gemm.dtype]), "device": device}
    inputs, weights = torch.randn(gemm.m, gemm.k, **options), torch.randn(gemm.n, gemm.k, **options)
    return partial(torch.mm, inputs, weights.t(), out=torch.empty(gemm.m, gemm.n, **options))


def _copy(copy: Copy, device: str) -> Launch:
    """As a kernel, since a plain `copy_` may go to a DMA engine that cannot fill the memory bus."""
    source = torch.randn(max(copy.size_bytes // DTYPE_BYTES["fp32"], 1), device=device)
    return partial(torch.neg, source, out=torch.empty_like(source))


def _all_reduce(buffer: Any, group: Any) -> Launch:
    """A sum, as in jobs: an average would rule out NVLS on an H100.

    Each sum multiplies the values by the ranks, and infinities toggle no wires. So the buffer is refilled before it
    overflows, which on 8 ranks adds one local copy to 40 collectives.
    """
    fresh = buffer.clone()
    sums = _SPARE_EXPONENT // max(math.ceil(math.log2(dist.get_world_size(group))), 1)
    turns = cycle(range(sums))

    def launch() -> None:
        if next(turns) == 0:
            buffer.copy_(fresh)
        dist.all_reduce(buffer, group=group)

    return launch


def _collective(collective: Collective, device: str, group: Any) -> Launch:
    ranks = dist.get_world_size(group)
    share = max(collective.size_bytes // DTYPE_BYTES["bf16"] // ranks, 1)
    whole = torch.randn(share * ranks, dtype=torch.bfloat16, device=device)
    if collective.operation == "all-reduce":
        return _all_reduce(whole, group)
    if collective.operation == "all-to-all":
        return partial(dist.all_to_all_single, torch.empty_like(whole), whole, group=group)
    part = torch.randn(share, dtype=torch.bfloat16, device=device)
    # PyTorch 2.13 has new names for these two, and deprecates the old.
    if collective.operation == "all-gather":
        gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
        return partial(gather, whole, part, group=group)
    scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
    return partial(scatter, part, whole, group=group)


def _function(function: Function) -> Launch:
    """The user's function is one execution, unless it returns a callable: then it was the set-up for that."""
    try:
        module = import_module(function.module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import {function.module}: {error}. Run from its folder, or put that on PYTHONPATH."
        ) from error
    work: Any = getattr(module, function.function, None)
    if not callable(work):
        raise InputError(f"{function.module} has no function {function.function!r}.")
    result = work()
    launch: Launch = result if callable(result) else work
    return launch
