"""Student's t intervals."""

import math
from collections.abc import Sequence
from statistics import stdev

CONFIDENCE = 0.95
"""Of every interval that comppow reports."""


def student_t(degrees_of_freedom: float, confidence: float = CONFIDENCE) -> float:
    """The multiple of a standard error that makes a two-sided interval."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def half_width_of_mean(values: Sequence[float], confidence: float = CONFIDENCE) -> float:
    """Half the width of the interval of the mean of two or more independent values."""
    return student_t(len(values) - 1, confidence) * stdev(values) / math.sqrt(len(values))
