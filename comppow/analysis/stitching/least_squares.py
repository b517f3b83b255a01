"""Regularised, non-negative least squares for the levels, with the uncertainty of any mean of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from comppow.analysis.stitching.executions import Indices
from comppow.analysis.stitching.readings import Readings
from comppow.analysis.stitching.response import Weights
from comppow.analysis.stitching.timeline import IDLE, OUTSIDE, Timeline
from comppow.analysis.ticks import Floats
from comppow.core.intervals import student_t

NOISE_FLOOR = 0.002
"""Of peak power. No level is truly constant, however well a few readings agree."""
ROUGHNESS = 0.1
"""The variance of power within a kernel, where nothing is known of it."""
_UNLIKE_SHAPES = 0.15**2
"""The variance of power between the shapes that share a kernel's name, in units of peak power."""


@dataclass(frozen=True)
class Prior:
    """What is believed of the levels before any reading, in units of peak power. It is all but flat."""

    precision: Floats
    strata: Floats
    """Levels by stratum: readings scatter alike within a kernel, and differently between kernels."""
    gaps: np.ndarray

    @classmethod
    def of(cls, timeline: Timeline, roughness: Floats | float = ROUGHNESS) -> "Prior":
        """`roughness` is one value, or one for each level that is the same throughout a group."""
        own = np.arange(len(timeline.levels))
        whole = np.array(
            [each if level.split is None else level.split for each, level in enumerate(timeline.levels)]
        )
        group = np.where(timeline.groups < 0, -1 - whole, timeline.groups)
        kind = np.where(timeline.kinds == OUTSIDE, own.astype(str), timeline.kinds)
        nearness = np.exp(-np.abs(timeline.positions[:, None] - timeline.positions) / 0.5)
        # Kernels of a class may all be off together: without this, their mean would look known from nothing.
        covariance = (kind[:, None] == kind) + (group[:, None] == group) * (0.25 + roughness * nearness)
        # So may all the levels that hold one kernel, and a brief kernel may draw far more than any reading.
        holds = (timeline.group_time_s > 0).astype(np.float64)
        covariance += holds.T @ holds
        size = np.array([-1 if level.split is None else level.size for level in timeline.levels])
        covariance += (
            _UNLIKE_SHAPES
            * (1 + nearness)
            / 2
            * ((whole[:, None] == whole) & (size[:, None] == size) & (size >= 0))
        )
        strata = (group[:, None] == np.unique(group)).astype(np.float64)
        return cls(np.asarray(np.linalg.inv(covariance), np.float64), strata, timeline.kinds == IDLE)

    @classmethod
    def unrelated(cls, gaps: np.ndarray) -> "Prior":
        """For levels that say nothing of each other. `gaps` marks those at which no kernel runs."""
        return cls(np.eye(len(gaps)) / 4, np.eye(len(gaps)), gaps)


@dataclass(frozen=True)
class IdleGaps:
    """The assumption that gaps draw idle power, give or take. One value per component."""

    power_w: Floats
    allowance_w: Floats


@dataclass(frozen=True)
class Solution:
    """Components by levels, and for each component two square roots of the covariance."""

    power_w: Floats
    modelled: list[Floats]
    observed: list[Floats]

    def mean(self, shares: Floats) -> tuple[Floats, Floats]:
        """Weighted means of the levels, and half of their 95% intervals: rows of `shares` by components."""
        halves = [
            np.maximum(*(np.linalg.norm(shares @ root, axis=1) for root in roots))
            for roots in zip(self.modelled, self.observed, strict=True)
        ]
        return shares @ self.power_w.T, np.column_stack(halves)


class Problem:
    """Readings as a linear function of the levels. `trust` weighs each reading."""

    def __init__(
        self, design: Weights, readings: Readings, prior: Prior, trust: Floats | None = None
    ) -> None:
        self._design, self._prior = design, prior
        self._trust = np.ones(len(readings)) if trust is None else trust
        self._peak_w = np.maximum(readings.power_w.max(axis=0), 1e-3)
        self._centre_w = readings.power_w.mean(axis=0)
        self._readings = readings
        self._values = (readings.power_w - self._centre_w) / self._peak_w
        self._trusted = design if trust is None else _scale_rows(design, trust)
        self._gram: Floats = _gram(design, self._trusted, self._trust)
        self._moments: Floats = np.column_stack([self._trusted.T @ each for each in self._values.T])

    @cached_property
    def rough_levels(self) -> Floats:
        """Of the leading component, in units of peak power from its mean."""
        system = self._gram + 0.01**2 * self._prior.precision
        return np.asarray(
            linalg.cho_solve(linalg.cho_factor(system, check_finite=False), self._moments[:, 0])
        )

    @cached_property
    def _rough_errors(self) -> Floats:
        return np.asarray(self._values[:, 0] - self._design @ self.rough_levels)

    @property
    def errors_w(self) -> Floats:
        """What a rough fit leaves unexplained in each reading of the leading component."""
        return np.asarray(self._rough_errors * self._peak_w[0])

    @property
    def misfit(self) -> float:
        """The leading component's weighted sum of squared errors."""
        return float(self._trust @ self._rough_errors**2)

    def merged(self, into: Floats, prior: Prior) -> "Problem":
        """The same readings, trusted alike, with fewer levels. `into` is old levels by new ones."""
        return Problem(Weights(self._design @ Weights(into)), self._readings, prior)

    def reweighted(self) -> "Problem":
        """The same problem, with each reading trusted as far as it has earned."""
        return Problem(self._design, self._readings, self._prior, self.earned_trust())

    def earned_trust(self) -> Floats:
        """Less for the readings of kernels whose power scatters more, such as those that have not settled."""
        squares, strata = self._rough_errors**2, self._prior.strata
        summed, seen = (self._design.T @ values @ strata for values in (squares, np.ones(len(squares))))
        variance = (summed + 10 * squares.mean()) / (seen + 10) + NOISE_FLOOR**2
        trust = 1 / (self._design @ (strata @ variance))
        return np.asarray(trust / trust.mean())

    def solve(self, block: Indices, gap_floor_w: Floats, idle: IdleGaps | None) -> Solution:
        """`block` numbers the stretches of readings whose errors are independent of each other's."""
        by_block = _by_block(self._trusted, block)
        parts = [
            self._solve(component, by_block, floor_w, idle) for component, floor_w in enumerate(gap_floor_w)
        ]
        power_w, modelled, observed = zip(*parts, strict=True)
        return Solution(np.array(power_w), list(modelled), list(observed))

    def _solve(
        self, component: int, by_block: sparse.csc_array, gap_floor_w: float, idle: IdleGaps | None
    ) -> tuple[Floats, Floats, Floats]:
        peak_w, centre_w, values = (
            self._peak_w[component],
            self._centre_w[component],
            self._values[:, component],
        )
        precision, pull = self._prior.precision, np.zeros(len(self._gram))
        if idle is not None:
            firmness = self._prior.gaps * (2 * peak_w / max(idle.allowance_w[component], 1e-3 * peak_w)) ** 2
            precision, pull = (
                precision + np.diag(firmness),
                firmness * (idle.power_w[component] - centre_w) / peak_w,
            )
        variance = max(self.misfit / len(values), NOISE_FLOOR**2)
        for _ in range(2):
            upper = linalg.cholesky(self._gram / variance + precision, check_finite=False)
            root = linalg.lapack.dtrtri(upper)[0]
            target = root.T @ (self._moments[:, component] / variance + pull)
            errors = values - self._design @ (root @ target)
            spare = max(len(values) - len(root) + np.sum(precision * (root @ root.T)), 0.5)
            assumed, variance = variance, max(self._trust @ errors**2 / spare, NOISE_FLOOR**2)
        levels = _at_least((self._prior.gaps * gap_floor_w - centre_w) / peak_w, upper, root, target)
        # Errors that persist, such as a slow drift or one odd run, show as scatter between blocks.
        scores = (by_block @ errors).reshape(-1, len(root)).T / assumed
        observed = root @ (root.T @ scores) * np.sqrt(len(values) / spare) * _student(scores.shape[1] - 1)
        modelled = root * _student(spare) * np.sqrt(max(1.0, variance / assumed))
        return centre_w + peak_w * levels, peak_w * modelled, peak_w * observed


def _student(degrees_of_freedom: float) -> float:
    return student_t(max(degrees_of_freedom, 1.0))


def _at_least(floor: Floats, upper: Floats, root: Floats, target: Floats) -> Floats:
    levels = root @ target
    if (levels >= floor).all():
        return levels
    from scipy.optimize import nnls

    return np.asarray(floor + nnls(upper, target - upper @ floor, maxiter=50 * len(upper))[0])


def _by_block(design: Weights, block: Indices) -> sparse.csc_array:
    """The transpose, with a copy of the levels for each block. It sums a value by block and level in one pass."""
    rows, levels = design.shape
    places = design.indices + np.repeat((block * levels).astype(design.indices.dtype), np.diff(design.indptr))
    return sparse.csc_array(
        (design.data, places, design.indptr), shape=((int(block.max()) + 1) * levels, rows)
    )


def _scale_rows(design: Weights, scale: Floats) -> Weights:
    data = design.data * np.repeat(scale, np.diff(design.indptr))
    return Weights((data, design.indices, design.indptr), shape=design.shape)


def _gram(design: Weights, trusted: Weights, trust: Floats) -> Floats:
    rows, columns = design.shape
    if design.nnz < 0.1 * rows * columns:
        return np.asarray((trusted.T @ design).toarray())
    gram = np.zeros((columns, columns))
    for block in (slice(start, start + 8192) for start in range(0, rows, 8192)):
        dense = design[block].toarray()
        dense *= np.sqrt(trust[block, None])
        gram += dense.T @ dense
    return gram
