"""What held each GPU back during a block of a job's steps."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comppow.analysis.cells import Values, cells_of
from comppow.analysis.findings.limits import hot, power_limit, thermal_limit
from comppow.analysis.findings.waste import LEAST_SHARE
from comppow.analysis.pace import Load, Span
from comppow.core import signals
from comppow.core.recording import Track

_UNLIKE = 0.02
"""Of the clock. Like GPUs at one limit read within 1% of each other."""


def with_limits(load: Load, track: Track, spans: Sequence[Span]) -> Load:
    """`load`, with what its power limit and heat did to the GPU from the first span to the last."""
    samples = track.samples
    if samples is None:
        return load
    cells = cells_of(samples[samples[signals.TIME].between(spans[0][0], spans[-1][1])])
    if cells is None:
        return load

    def often(seconds: Values) -> bool:
        return bool(seconds.sum() > LEAST_SHARE * cells.seconds.sum())

    working = np.isfinite(cells.power_w)
    limit = power_limit(cells, track.gpu, working)
    thermal = thermal_limit(cells, track.gpu, working, limit)
    clock_mhz = math.nan
    if limit and often(limit.held.seconds):
        held = limit.held.seconds >= min(cells.seconds.max(), limit.held.seconds.max()) / 2
        clock_mhz = cells.quantile(np.where(held, cells.clock_mhz, np.nan), 0.5)
    return replace(
        load,
        limited_clock_mhz=clock_mhz if clock_mhz > 0 else None,
        hot=often(cells.seconds * hot(cells, track.gpu)) or bool(thermal and often(thermal.seconds)),
    )


def straggler_clock_mhz(loads: Sequence[Load]) -> float | None:
    """The lowest clock to which a power limit holds a GPU, if another that it holds runs clearly faster."""
    clocks_mhz = [load.limited_clock_mhz for load in loads if load.limited_clock_mhz]
    unlike = clocks_mhz and max(clocks_mhz) > min(clocks_mhz) * (1 + _UNLIKE)
    return min(clocks_mhz) if unlike else None
