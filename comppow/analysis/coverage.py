"""How much of a recording's time its readings cover, and what to say where they fall short."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from comppow.analysis.energy import series
from comppow.core import signals
from comppow.core.holes import bridged
from comppow.core.results.recording import GpuSummary
from comppow.core.text import counted
from comppow.core.units import format_seconds

WHOLE = 0.995
"""Of the time. With less covered, a total is short by enough to pass for a saving."""
_LITTLE_BRIDGED = 0.02
"""Of the time. Even at half the true power, this moves the energy by only 1%."""


def least_covered(gpus: Sequence[GpuSummary]) -> float:
    """The share of its time for which energy is known, on the GPU with the most holes."""
    return min((covered_s / span_s for covered_s, span_s in _spans_s(gpus)), default=1.0)


def bridged_share(samples: pd.DataFrame | None, component: str) -> float:
    """The share of the time in which power is interpolated over missing readings. A counter misses nothing."""
    if samples is None or len(series(samples, signals.energy(component))[0]) >= 2:
        return 0.0
    time_ns = series(samples, signals.power(component))[0]
    steps = np.diff(time_ns)
    return float(steps[bridged(time_ns)].sum() / (steps.sum() or 1))


def coverage_warnings(gpus: Sequence[GpuSummary], bridged_shares: Sequence[float]) -> Iterator[str]:
    """One warning for all GPUs whose logs have holes, and one for all with much time bridged."""
    spans_s = _spans_s(gpus)

    def readings_of(count: int) -> str:
        return "The readings" if len(spans_s) == 1 else f"The readings of {counted(count, 'GPU')}"

    holed = [(covered_s, span_s) for covered_s, span_s in spans_s if span_s - covered_s > 1e-3]
    if holed:
        covered_s, span_s = min(holed, key=lambda each: each[0] / each[1])
        least = "as little as " if len(holed) > 1 else ""
        yield (
            f"{readings_of(len(holed))} have holes, and cover {least}{format_seconds(covered_s)} of "
            f"{format_seconds(span_s)} ({covered_s / span_s:.1%}). The energy in a hole is unknown, and left out."
        )
    gappy = [share for share in bridged_shares if share > _LITTLE_BRIDGED]
    if gappy:
        most = "up to " if len(gappy) > 1 else ""
        yield (
            f"{readings_of(len(gappy))} have short gaps, in {most}{max(gappy):.1%} of the time. "
            "Power there is interpolated between the readings on either side."
        )


def _spans_s(gpus: Sequence[GpuSummary]) -> list[tuple[float, float]]:
    return [(gpu.covered_s, gpu.duration_s) for gpu in gpus if gpu.covered_s and gpu.duration_s]
