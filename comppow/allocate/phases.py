"""A profiled kernel's affinity, as a whole and phase by phase."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from comppow.allocate.affinity import added, from_intensity, from_shape, operators_of, profiled
from comppow.allocate.pairs import ends_last
from comppow.core.affinity import Affinity, Criticality, Phase
from comppow.core.profile import KernelProfile
from comppow.core.signals import DIES
from comppow.core.units import NS_PER_S
from comppow.models.surrogate.prior import Array

# A phase ends where a component's share moves this far, for at least this much of the kernel.
_SHIFT = 0.10
_SHORTEST = 0.08


def kernel_affinity(kernel: KernelProfile, bins: pd.DataFrame) -> Affinity | None:
    """`bins` are the kernel's own rows of `Profile.bins`. Without components, intensity or shape decides."""
    if whole := profiled(kernel.power_w or {}):
        return replace(whole, phases=_phases(bins))
    if kernel.flops and kernel.memory_bytes:
        return from_intensity(kernel.flops, kernel.memory_bytes)
    return added([each for each in map(from_shape, operators_of(kernel.name)) if each])


def kernel_criticality(kernel: KernelProfile) -> Criticality | None:
    return ends_last({part.name: part.end_s for part in kernel.parts})


def _phases(bins: pd.DataFrame) -> tuple[Phase, ...]:
    """None where the shares hold steady throughout."""
    rows = bins[(bins["state"] == "ssp") & bins["component"].isin(DIES)]
    power_w = rows.pivot_table(
        index=["start_ns", "end_ns"], columns="component", values="power_w", observed=True
    )
    power_w = power_w[power_w.sum(axis=1) > 0].dropna()
    if len(power_w) < 2:
        return ()
    starts_s, ends_s = (power_w.index.get_level_values(level).to_numpy() / NS_PER_S for level in (0, 1))
    shares = power_w.to_numpy() / power_w.to_numpy().sum(axis=1, keepdims=True)
    edges = [0, *_cuts(shares, 0, max(1, round(_SHORTEST * len(shares)))), len(shares)]
    phases = []
    for first, last in pairwise(edges):
        if found := profiled(
            {str(part): float(watts) for part, watts in power_w.iloc[first:last].mean().items()}
        ):
            span = float(starts_s[first]), float(ends_s[last - 1])
            phases.append(
                Phase(start_s=span[0], end_s=span[1], component=found.component, shares=found.shares or {})
            )
    return tuple(phases) if len(phases) > 1 else ()


def _cuts(shares: Array, offset: int, shortest: int) -> list[int]:
    """Binary segmentation: cut where the two sides differ most, and go on within each."""
    count = len(shares)
    sizes = np.arange(shortest, count - shortest + 1)
    if not len(sizes):
        return []
    before = np.cumsum(shares, axis=0)[sizes - 1]
    shift = np.abs(before / sizes[:, None] - (shares.sum(axis=0) - before) / (count - sizes)[:, None]).max(
        axis=1
    )
    best = int(np.argmax(shift**2 * sizes * (count - sizes)))
    if shift[best] < _SHIFT:
        return []
    cut = int(sizes[best])
    return [
        *_cuts(shares[:cut], offset, shortest),
        offset + cut,
        *_cuts(shares[cut:], offset + cut, shortest),
    ]
