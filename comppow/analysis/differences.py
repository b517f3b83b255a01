"""Whether two figures differ by more than their noise.

Scatter within a run says nothing of how far whole runs differ, so every interval also holds a margin between runs:
measured where a command was repeated, and assumed where it was not.
"""

import math
from dataclasses import dataclass
from statistics import fmean

from comppow.core.intervals import half_width_of_mean
from comppow.core.results.comparison import Difference, Verdict

ASSUMED_BETWEEN_RUNS = {"s": 0.02, "W": 0.02, "J": 0.028}
"""The 95% half-width of one run, by unit. It assumes that time and power each vary by 1% from run to run."""
_DWARFS_NOISE = 0.15
"""A change that needs no interval: it is nearly four times the assumed one for energy."""
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Figure:
    """One number of one item, and what is known of its noise."""

    metric: str
    unit: str
    value: float
    margin: float | None = None
    """The half-width of its 95% interval within the run, as a fraction of the value."""
    blocks: tuple[float, ...] = ()
    """The same number over equal, consecutive parts of the run."""
    between_runs: float | None = None
    """The relative 95% half-width of one run among repeats of it, where there are some."""


def difference(a: Figure, b: Figure) -> Difference:
    """How B differs from A. The verdict is firm only beyond the noise between runs."""
    if not a.value:
        verdict: Verdict = "noise unknown" if b.value else "within noise"
        return Difference(
            metric=a.metric,
            unit=a.unit,
            a=a.value,
            b=b.value,
            change_pct=None,
            interval_pct=None,
            verdict=verdict,
        )
    change = b.value / a.value - 1
    # `known` is the noise that was measured, and `half` adds what must be assumed.
    half = known = _half_width_within(a, b)
    if a.between_runs is not None and b.between_runs is not None:
        half = known = math.hypot(known or 0, math.hypot(a.between_runs, b.between_runs) * (1 + change))
    elif known is not None:
        half = math.hypot(known, math.sqrt(2) * ASSUMED_BETWEEN_RUNS[a.unit] * (1 + change))
    if abs(change) <= max(known or 0, _ROUNDING):
        verdict = "within noise"
    elif abs(change) <= (_DWARFS_NOISE if half is None else half):
        verdict = "noise unknown"
    else:
        verdict = "higher" if change > 0 else "lower"
    return Difference(
        metric=a.metric,
        unit=a.unit,
        a=a.value,
        b=b.value,
        change_pct=100 * change,
        interval_pct=None if half is None else (100 * (change - half), 100 * (change + half)),
        verdict=verdict,
    )


def _half_width_within(a: Figure, b: Figure) -> float | None:
    """Of the ratio of B to A: the wider of what the margins and the blocks give."""
    widths = []
    if a.margin is not None and b.margin is not None:
        widths.append(math.hypot(a.margin, b.margin) * b.value / a.value)
    if len(a.blocks) == len(b.blocks) > 1 and (level := fmean(a.blocks)) > 0:
        # Blocks are paired, so that a shape which both runs share, such as loading and then work, is not noise.
        ratio = fmean(b.blocks) / level
        residuals = [after - ratio * before for before, after in zip(a.blocks, b.blocks, strict=True)]
        widths.append(half_width_of_mean(residuals) / level)
    return max(widths, default=None)
