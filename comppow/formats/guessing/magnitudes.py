"""Units that bare numbers show by their size: for any GPU, the ranges of a quantity's units lie far apart."""

from collections.abc import Mapping

import numpy as np

from comppow.formats.tables.columns import MEGAHERTZ, WATTS
from comppow.formats.tables.numbers import Floats

_LARGEST = ((WATTS, "w", 1e4), (MEGAHERTZ, "ghz", 2e4))
"""Each quantity's units, the largest that is in use, and a value in the base unit that none passes."""


def in_likely_unit(values: Floats, units: Mapping[str, float]) -> Floats:
    """Power in watts, or a clock in MHz. Other quantities stay as they are."""
    usual = typical(values)
    for known, largest, most in _LARGEST:
        if known is units:
            fitting = (scale for scale in units.values() if scale <= units[largest] and usual * scale < most)
            return values * max(fitting, default=1.0)
    return values


def typical(values: Floats) -> float:
    """The median of the positive values, or NaN."""
    positive = values[values > 0]
    return float(np.median(positive[:: len(positive) // 10_000 | 1])) if len(positive) else np.nan
