"""Regularised, non-negative least squares for the levels, with the uncertainty of any mean of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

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


class _Fit(NamedTuple):
    """One component's levels without their floor, which are `root @ target`."""

    upper: Floats
    """The Cholesky factor of the levels' precision."""
    root: Floats
    """Its inverse."""
    target: Floats
    spare: float
    """Degrees of freedom."""
    assumed_variance: float
    found_variance: float


class Problem:
    """Readings as a linear function of the levels. `trust` weighs each reading.

    A long design may come in parts, for one stretch of readings after another. Work on it then takes memory for
    one part at a time.
    """

    def __init__(
        self,
        design: Weights | Sequence[Weights],
        readings: Readings,
        prior: Prior,
        trust: Floats | None = None,
    ) -> None:
        self._designs = list(design) if isinstance(design, Sequence) else [design]
        ends = accumulate((each.shape[0] for each in self._designs), initial=0)
        self._parts = list(zip(self._designs, starmap(slice, pairwise(ends)), strict=True))
        self.readings, self._prior = readings, prior
        self._trust = np.broadcast_to(1.0, len(readings)) if trust is None else trust
        self._peak_w = np.maximum(readings.power_w.max(axis=0), 1e-3)
        self._centre_w = readings.power_w.mean(axis=0)
        levels, components = self._designs[0].shape[1], len(self._peak_w)
        self._gram, self._moments = np.zeros((levels, levels)), np.zeros((levels, components))
        self._squares = np.zeros(components)
        for part, rows in self._parts:
            trusted = part if trust is None else _scale_rows(part, trust[rows])
            self._gram += _gram(part, trusted, self._trust[rows])
            for component in range(components):
                values = self._values(rows, component)
                self._moments[:, component] += trusted.T @ values
                self._squares[component] += (self._trust[rows] * values) @ values

    def _values(self, rows: slice, component: int) -> Floats:
        """In units of peak power from the mean."""
        power_w = self.readings.power_w[rows, component]
        return np.asarray((power_w - self._centre_w[component]) / self._peak_w[component])

    @cached_property
    def rough_levels(self) -> Floats:
        """Of the leading component, in units of peak power from its mean."""
        system = self._gram + 0.01**2 * self._prior.precision
        return np.asarray(
            linalg.cho_solve(linalg.cho_factor(system, check_finite=False), self._moments[:, 0])
        )

    def _rough_errors(self) -> Iterator[tuple[Weights, slice, Floats]]:
        for part, rows in self._parts:
            yield part, rows, self._values(rows, 0) - part @ self.rough_levels

    @property
    def errors_w(self) -> Floats:
        """What a rough fit leaves unexplained in each reading of the leading component."""
        return np.asarray(np.concatenate([errors for *_, errors in self._rough_errors()]) * self._peak_w[0])

    @cached_property
    def misfit(self) -> float:
        """The leading component's weighted sum of squared errors."""
        return sum(float(self._trust[rows] @ errors**2) for _, rows, errors in self._rough_errors())

    def merged(self, into: Floats, prior: Prior) -> "Problem":
        """The same readings, trusted alike, with fewer levels. `into` is old levels by new ones."""
        return Problem([Weights(part @ Weights(into)) for part in self._designs], self.readings, prior)

    def reweighted(self) -> "Problem":
        """The same problem, with each reading trusted as far as it has earned."""
        return Problem(self._designs, self.readings, self._prior, self.earned_trust())

    def earned_trust(self) -> Floats:
        """Less for the readings of kernels whose power scatters more, such as those that have not settled."""
        squares, seen = np.zeros((2, len(self._gram)))
        for part, _, errors in self._rough_errors():
            squares += part.T @ errors**2
            seen += part.T @ np.ones(len(errors))
        strata, usual = self._prior.strata, squares.sum() / seen.sum()
        variance = (squares @ strata + 10 * usual) / (seen @ strata + 10) + NOISE_FLOOR**2
        trust = np.empty(len(self.readings))
        for part, rows in self._parts:
            trust[rows] = 1 / (part @ (strata @ variance))
        trust /= trust.mean()
        return trust

    def solve(self, block: Indices, gap_floor_w: Floats, idle: IdleGaps | None) -> Solution:
        """`block` numbers the stretches of readings whose errors are independent of each other's."""
        fits = [self._fit(component, idle) for component in range(len(gap_floor_w))]
        # Errors that persist, such as a slow drift or one odd run, show as scatter between blocks.
        blocks = int(block.max()) + 1
        scores = np.zeros((len(fits), blocks * len(self._gram)))
        for part, rows in self._parts:
            by_block = _by_block(part, block[rows], blocks)
            for component, fit in enumerate(fits):
                errors = self._values(rows, component) - part @ (fit.root @ fit.target)
                scores[component] += by_block @ (errors * self._trust[rows])
        power_w, modelled, observed = [], [], []
        for fit, score, floor_w, centre_w, peak_w in zip(
            fits, scores, gap_floor_w, self._centre_w, self._peak_w, strict=True
        ):
            floor = (self._prior.gaps * floor_w - centre_w) / peak_w
            power_w.append(centre_w + peak_w * _at_least(floor, fit.upper, fit.root, fit.target))
            excess = max(1.0, fit.found_variance / fit.assumed_variance)
            modelled.append(peak_w * fit.root * _student(fit.spare) * np.sqrt(excess))
            scatter = fit.root @ (fit.root.T @ score.reshape(blocks, -1).T) / fit.assumed_variance
            observed.append(peak_w * scatter * np.sqrt(len(self.readings) / fit.spare) * _student(blocks - 1))
        return Solution(np.array(power_w), modelled, observed)

    def _fit(self, component: int, idle: IdleGaps | None) -> _Fit:
        peak_w, centre_w = self._peak_w[component], self._centre_w[component]
        moments, count = self._moments[:, component], len(self.readings)
        precision, pull = self._prior.precision, np.zeros(len(self._gram))
        if idle is not None:
            firmness = self._prior.gaps * (2 * peak_w / max(idle.allowance_w[component], 1e-3 * peak_w)) ** 2
            precision = precision + np.diag(firmness)
            pull = firmness * (idle.power_w[component] - centre_w) / peak_w
        variance = max(self.misfit / count, NOISE_FLOOR**2)
        for _ in range(2):
            upper = linalg.cholesky(self._gram / variance + precision, check_finite=False)
            root = linalg.lapack.dtrtri(upper)[0]
            target = root.T @ (moments / variance + pull)
            levels = root @ target
            misfit = self._squares[component] - levels @ (2 * moments - self._gram @ levels)
            spare = max(count - len(root) + np.sum(precision * (root @ root.T)), 0.5)
            assumed, variance = variance, max(misfit / spare, NOISE_FLOOR**2)
        return _Fit(upper, root, target, spare, assumed, variance)


def _student(degrees_of_freedom: float) -> float:
    return student_t(max(degrees_of_freedom, 1.0))


def _at_least(floor: Floats, upper: Floats, root: Floats, target: Floats) -> Floats:
    levels = root @ target
    if (levels >= floor).all():
        return levels
    from scipy.optimize import nnls

    return np.asarray(floor + nnls(upper, target - upper @ floor, maxiter=50 * len(upper))[0])


def _by_block(design: Weights, block: Indices, blocks: int) -> sparse.csc_array:
    """The transpose, with a copy of the levels for each block. It sums a value by block and level in one pass."""
    rows, levels = design.shape
    places = design.indices + np.repeat((block * levels).astype(design.indices.dtype), np.diff(design.indptr))
    return sparse.csc_array((design.data, places, design.indptr), shape=(blocks * levels, rows))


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
