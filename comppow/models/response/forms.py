"""Curves of time and of power against one knob: the published forms, and an interpolant.

A form takes measured points and returns a curve. The knob is a fraction of its highest measured value,
in rising order, and the values are near 1. Errors are weighed relative to the value.
"""

from collections.abc import Callable, Mapping
from itertools import product

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import nnls

from comppow.models.surrogate.prior import Array

Curve = Callable[[Array], Array]
Form = Callable[[Array, Array], Curve]
Terms = Callable[[Array], list[Array]]

_EXPONENTS = np.geomspace(0.25, 8, 21)
_KNEES = np.linspace(0.45, 0.95, 11)
_VOLTAGE_SLOPES = (0.5, 1.0, 1.5)
"""Relative rise of voltage per relative rise of clock, above the knee."""


def inverse(knob: Array, time: Array) -> Curve:
    """`a/f`: the work is a fixed number of cycles."""
    return _best(knob, time, [lambda f: [1 / f]])


def fixed_plus_inverse(knob: Array, time: Array) -> Curve:
    """`a + c/f`."""
    return _best(knob, time, [lambda f: [f**0, 1 / f]])


def convex_cycles(knob: Array, time: Array) -> Curve:
    """`a f + b + c/f`, from operator-level DVFS on Ascend."""
    return _best(knob, time, [lambda f: [f, f**0, 1 / f]])


def power_law(knob: Array, time: Array) -> Curve:
    """`a f^-b + c`, from Han et al."""

    def terms(exponent: float) -> Terms:
        return lambda f: [f**-exponent, f**0]

    # Two points cannot tell exponents apart, and 1 is the physical one.
    return _best(knob, time, [terms(each) for each in (_EXPONENTS if len(knob) > 2 else [1.0])])


def cycles_cubic(knob: Array, time: Array) -> Curve:
    """A monotone cubic through the cycles, which are piecewise linear in the clock."""
    cycles = _cubic(knob, time * knob)
    return lambda f: np.maximum(cycles(f), 0.2 * np.min(time) * f) / f


def log_cubic(knob: Array, value: Array) -> Curve:
    """A monotone cubic between logarithms, for the steep curves of power caps."""
    curve = _cubic(np.log(knob), np.log(value))
    return lambda f: np.exp(curve(np.log(f)))


def power_cubic(knob: Array, power: Array) -> Curve:
    curve = _cubic(knob, power)
    return lambda f: np.maximum(curve(f), 0.2 * np.min(power))


def voltage_knee(knob: Array, power: Array, warming: Curve | None = None) -> Curve:
    """`(alpha + beta) f V^2 + gamma dT V + theta V`, with V flat up to a knee and then linear in f.

    Load and idle switching have one shape, so a sweep of one workload sees only their sum. `warming` gives
    dT against the knob; without it that term is left out.
    """

    def terms(knee: float, slope: float) -> Terms:
        def at(f: Array) -> list[Array]:
            voltage = 1 + slope * np.maximum(f / knee - 1, 0)
            return [f * voltage**2, voltage, *([warming(f) * voltage] if warming else [])]

        return at

    shapes = product(_KNEES, _VOLTAGE_SLOPES) if len(knob) > 2 else [(0.7, 1.0)]
    return _best(knob, power, [terms(knee, slope) for knee, slope in shapes])


# The first form of each family passes through the points.
TIME_AGAINST_CLOCK: Mapping[str, Form] = {
    "monotone cubic through cycles": cycles_cubic,
    "a + c/f": fixed_plus_inverse,
    "a f + b + c/f": convex_cycles,
    "a f^-b + c": power_law,
}
POWER_AGAINST_CLOCK: Mapping[str, Form] = {"monotone cubic": power_cubic, "voltage knee": voltage_knee}
TIME_AGAINST_CAP: Mapping[str, Form] = {"monotone cubic": log_cubic, "a f^-b + c": power_law}
POWER_AGAINST_CAP: Mapping[str, Form] = {"monotone cubic": power_cubic}


def _cubic(x: Array, y: Array) -> Curve:
    """Straight beyond the ends, where a cubic would swing."""
    inside = PchipInterpolator(x, y)
    low, high = (y[1] - y[0]) / (x[1] - x[0]), (y[-1] - y[-2]) / (x[-1] - x[-2])
    return lambda at: (
        inside(np.clip(at, x[0], x[-1])) + low * np.minimum(at - x[0], 0) + high * np.maximum(at - x[-1], 0)
    )


def _best(knob: Array, value: Array, shapes: list[Terms]) -> Curve:
    """The non-negative sum of terms that fits best, over all shapes."""
    fits = [nnls(np.column_stack(terms(knob)) / value[:, None], np.ones(len(knob))) for terms in shapes]
    index = min(range(len(fits)), key=lambda each: fits[each][1])
    return lambda at: np.column_stack(shapes[index](at)) @ fits[index][0]
