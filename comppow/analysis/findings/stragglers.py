"""The GPU that the others of a job wait for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from comppow.analysis.findings.usage import Usage

ALIKE = 0.25
"""GPUs are compared only where their kernel counts, or their working time and power, agree this closely."""


@dataclass(frozen=True, kw_only=True)
class Slowest:
    """The slowest of GPUs that do like work."""

    usage: Usage
    peers: tuple[Usage, ...]
    behind_pct: float
    """Against the median of its peers."""
    basis: Literal["kernel time", "clock"]


def slowest_gpu(usages: Sequence[Usage]) -> Slowest | None:
    """By time in compute kernels where GPUs were traced, else by the clock that each held under load."""
    traced = _alike([each for each in usages if _computing_s(each)], lambda each: each.kernels)
    if len(traced) > 1:
        return _slowest(traced, _computing_s, "kernel time")
    clocked = [each for each in usages if each.loaded_clock_mhz and each.working and each.working.share > 0.1]
    clocked = _alike(clocked, lambda each: each.working.time_s if each.working else 0)
    # A GPU that is held back draws less than its peers for the same work.
    held_back = [each for each in clocked if _held_back(each)]
    alike = {id(each) for each in [*_alike(clocked, lambda each: each.ceiling_w or 0), *held_back]}
    clocked = [each for each in clocked if id(each) in alike]
    if len(clocked) > 1 and len({each.gpu.model for each in clocked}) == 1:
        return _slowest(clocked, lambda each: 1 / (each.loaded_clock_mhz or 1), "clock")
    return None


def _computing_s(usage: Usage) -> float:
    return usage.times.computing_s if usage.times else 0


def _held_back(usage: Usage) -> bool:
    return any(each and each.share > 0.5 for each in (usage.thermal, usage.limited))


def _alike(usages: Sequence[Usage], measure: Callable[[Usage], float]) -> list[Usage]:
    usual = sorted(map(measure, usages))[len(usages) // 2] if usages else 0
    return [each for each in usages if abs(measure(each) - usual) <= ALIKE * usual]


def _slowest(
    usages: Sequence[Usage], time: Callable[[Usage], float], basis: Literal["kernel time", "clock"]
) -> Slowest:
    *peers, last = sorted(usages, key=time)
    behind_pct = 100 * (time(last) / median(map(time, peers)) - 1)
    return Slowest(usage=last, peers=tuple(peers), behind_pct=behind_pct, basis=basis)
