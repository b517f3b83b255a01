"""Jostling: at the power limit, the compute dies give up what the I/O dies take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Jostling:
    """How XCD power follows IOD power over the readings within 5% of the power limit."""

    present: bool
    limited_pct: float
    """The share of readings within 5% of the limit."""
    correlation: float | None = None
    xcd_w_per_iod_w: float | None = None
    """Watts that XCD gains for each watt that IOD gains: -1 where it pays in full."""


@dataclass(frozen=True, kw_only=True)
class OverlapShift:
    """Each component's power while a GEMM overlaps another operator, less its power under that GEMM alone."""

    xcd_w: float
    iod_w: float
    hbm_w: float
