"""Whether two figures differ by more than their noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from comppow.core.intervals import half_width_of_mean
from comppow.core.results.comparison import Difference, Verdict

_ROUNDING = 1e-6


@dataclass(frozen=True)
class Figure:
    """One number of one item, and what is known of its noise."""

    metric: str
    unit: str
    value: float
    margin: float | None = None
    """The half-width of its 95% interval, as a fraction of the value."""
    blocks: tuple[float, ...] = ()
    """The same number over equal, consecutive parts of the run."""


def difference(a: Figure, b: Figure) -> Difference:
    change = b.value / a.value - 1 if a.value else None
    half = None if change is None else _half_width(a, b)
    verdict: Verdict
    if math.isclose(a.value, b.value, rel_tol=_ROUNDING):
        verdict = "within noise"
    elif change is None or half is None:
        verdict = "noise unknown"
    else:
        verdict = "within noise" if abs(change) <= half else "higher" if change > 0 else "lower"
    return Difference(
        metric=a.metric,
        unit=a.unit,
        a=a.value,
        b=b.value,
        change_pct=None if change is None else 100 * change,
        interval_pct=None
        if change is None or half is None
        else (100 * (change - half), 100 * (change + half)),
        verdict=verdict,
    )


def margin_of_mean(values: Sequence[float]) -> float | None:
    """The relative 95% half-width of the mean of independent values."""
    return half_width_of_mean(values) / fmean(values) if len(values) > 1 and fmean(values) > 0 else None


def _half_width(a: Figure, b: Figure) -> float | None:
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
