"""Forms weighed by how well each predicts points that it has not seen."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from comppow.models.response.forms import Form
from comppow.models.surrogate.prior import Array

_MOST_FOLDS = 5
# With a point held out of four, the interpolant is judged on three, which it is never asked to do.
_HEAD_START = 4.0
_LEAST_TO_SMOOTH = 8


class Blend:
    """A weighted mean of forms, fitted to two or more points. The first form is the interpolant.

    What the mean misses at the points is interpolated and added back: all of it, unless cross-validation
    shows that it is noise.
    """

    def __init__(self, forms: Mapping[str, Form], knob: Array, value: Array) -> None:
        self._scale = float(np.mean(value))
        value = value / self._scale
        # The ends are never held out: a form's job is to fill in between points.
        inner = np.arange(1, len(knob) - 1)
        folds = [inner[start::_MOST_FOLDS] for start in range(min(len(inner), _MOST_FOLDS))]
        # For each fold, each form's value over the true value at every point.
        ratios = [
            np.array(
                [form(np.delete(knob, fold), np.delete(value, fold))(knob) / value for form in forms.values()]
            )
            for fold in folds
        ]
        self._weights = _weights(len(forms), ratios, folds)
        self._curves = [form(knob, value) for form in forms.values()]
        self._knob = knob
        share = 1.0
        if len(knob) >= _LEAST_TO_SMOOTH:
            share = _share_of_misses(knob, [self._weights @ each for each in ratios], folds)
        self._misses = (value / self._mean(knob)) ** share

    def __call__(self, knob: Array) -> Array:
        return np.asarray(self._scale * self._mean(knob) * np.interp(knob, self._knob, self._misses))

    def _mean(self, knob: Array) -> Array:
        return np.asarray(self._weights @ np.array([curve(knob) for curve in self._curves]))


def _weights(count: int, ratios: list[Array], folds: list[NDArray[np.intp]]) -> Array:
    weights = np.ones(count)
    if folds:
        held_out = np.hstack([ratio[:, fold] for ratio, fold in zip(ratios, folds, strict=True)])
        errors = np.abs(held_out - 1).mean(axis=1) + 1e-9
        # The more points were held out, the more their verdict counts.
        weights = (errors.min() / errors) ** held_out.shape[1]
    weights[0] *= _HEAD_START
    return np.asarray(weights / weights.sum())


def _share_of_misses(knob: Array, ratios: list[Array], folds: list[NDArray[np.intp]]) -> float:
    def error(share: float) -> float:
        total = 0.0
        for ratio, fold in zip(ratios, folds, strict=True):
            misses = np.interp(knob[fold], np.delete(knob, fold), np.delete(ratio, fold) ** -share)
            total += float(np.abs(ratio[fold] * misses - 1).sum())
        return total

    return min((1.0, 0.5, 0.0), key=error)
