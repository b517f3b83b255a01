"""What the measurements so far say about every other setting, with the doubt that remains.

Each plausible chip gives a curve, and a Gaussian process bends it to the data. Chips count in proportion
to how little bending they need, so knees and noise are inferred with the rest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comppow.core.measurement import Measurement
from comppow.core.setting import KNOBS
from comppow.core.signals import XCD
from comppow.core.sweep import Choice
from comppow.models.pooling import Pool, half_widths
from comppow.models.surrogate.history import Response
from comppow.models.surrogate.prior import Array, Start, plausible_chips, with_history

_KEPT = 96
_MOST_POINTS = 32
_POINTS_WITH_HISTORY = 3
"""With more, a workload's own points say more than other workloads do, on the public clock sets."""
_NEVER = 1e12
_CAP_SLOPE = 0.25


@dataclass(frozen=True)
class Prior:
    """What is believed beyond physics. `benchmarks/search.py` chooses `trust` and `roughness`."""

    most_noise: float = 0.08
    """The largest relative noise of one reading that is thought possible."""
    bend: float = 0.5
    """How far the slope of log time may wander over one unit of depth."""
    trust: float = 0.35
    """The power to which evidence is raised. No chip is exactly right, so below 1 keeps rivals alive."""
    roughness: float = 0.005
    """How far a setting that has not been measured may stand off any smooth curve."""
    history: tuple[Response, ...] = ()
    """How other workloads answered to clock caps on this model of GPU."""


class Guess(NamedTuple):
    """Of a logarithm, as [chip, choice]."""

    mean: Array
    sd: Array


class _Places(NamedTuple):
    depth: Array
    cap_depth: Array
    log_cus: Array
    env: NDArray[np.intp]


class _Freedom(NamedTuple):
    """Standard deviations of the ways in which a quantity may depart from a chip's curve."""

    slope: float
    bend: float
    partition: float


class Belief:
    """`others` are the choices that may be asked about. Their range places the default clock and CUs."""

    def __init__(
        self,
        pool: Pool,
        others: Sequence[Choice] = (),
        *,
        clock_bound: bool | None = None,
        prior: Prior | None = None,
    ) -> None:
        prior = prior or Prior()
        self._pool = pool
        every = [*pool.measurements, *others]
        base = pool.base
        clocks = [each.setting.clock_mhz or 0 for each in every]
        self._default_cus = 1.5 * max(each.setting.comm_cus or 1 for each in every)
        self._envs: dict[object, int] = {}
        start = Start(
            top_mhz=max(*clocks, base.achieved_clock_mhz or 1),
            top_is_default=pool.baseline.setting.clock_mhz is not None,
            achieved_mhz=base.achieved_clock_mhz,
            power_w=base.power_w,
            xcd_share=_xcd_share(base),
            clock_bound=clock_bound,
        )
        self._time = _Freedom(0.06, prior.bend, 0.05)
        self._power = _Freedom(0.25, 3 * prior.bend, 0.03)
        history = prior.history if len(pool.measurements) <= _POINTS_WITH_HISTORY else ()
        self._chips = with_history(plausible_chips(start, prior.most_noise), start, history)
        evidence = self._time_process().log_evidence() + self._power_process().log_evidence()
        rows, self.weights = _resample(evidence * prior.trust)
        self._roughness = prior.roughness
        self._chips = self._chips.take(rows)

    def time(self, choices: Sequence[Choice], *, noise: bool = True) -> Guess:
        """What one more reading of time would be; without `noise`, what the curve itself is."""
        return self._guess(self._time_process(), choices, noise=noise)

    def power(self, choices: Sequence[Choice], *, noise: bool = True) -> Guess:
        """As `time`, for power."""
        return self._guess(self._power_process(), choices, noise=noise)

    def metric(self, name: str, choices: Sequence[Choice]) -> Guess | None:
        """A latency rises with the clock period too, though queues can make it rise much faster."""
        read = {
            choice: each[name] for choice, each in self._pool.worst_metrics.items() if each.get(name, 0) > 0
        }
        if not read:
            return None
        noise = np.maximum(self._chips.time_noise, 0.01) + np.zeros(len(read))
        values = np.log(list(read.values()))
        process = _Process(
            self._places(list(read)), values, noise, self._chips.log_time, _Freedom(0.7, 5.0, 0.2)
        )
        return self._guess(process, choices)

    def _guess(self, process: "_Process", choices: Sequence[Choice], *, noise: bool = True) -> Guess:
        curve = process.predict(self._places(choices))
        if not noise:
            return curve
        return Guess(curve.mean, np.sqrt(curve.sd**2 + process.noise_variance + self._roughness**2))

    def _time_process(self) -> "_Process":
        return self._process(
            lambda each: each.time_s, 0, self._chips.time_noise, self._chips.log_time, self._time
        )

    def _power_process(self) -> "_Process":
        return self._process(
            lambda each: each.power_w, 1, self._chips.power_noise, self._chips.log_power, self._power
        )

    def _process(
        self,
        read: Callable[[Measurement], float],
        which: int,
        noise: Array,
        curve: Callable[[Array], Array],
        freedom: _Freedom,
    ) -> "_Process":
        measured = self._pool.measurements
        halves = [half_widths(each)[which] for each in measured.values()]
        # A reading that states its own noise leaves little to be inferred.
        unknown = np.array([1.0 if half is None else 0.1 for half in halves])
        noise = np.hypot(noise * unknown, np.array([(half or 0) / 2 for half in halves]))
        values = np.log([read(each) for each in measured.values()])
        return _Process(self._places(list(measured)), values, noise, curve, freedom)

    def _places(self, choices: Sequence[Choice]) -> _Places:
        settings = [choice.setting for choice in choices]
        clock_depth = self._chips.clock_depth(
            np.array([each.clock_mhz or _NEVER for each in settings], float)
        )
        cap_depth = self._chips.cap_depth(
            np.array([each.power_cap_w or _NEVER for each in settings], float),
            self._pool.baseline.setting.power_cap_w or _NEVER,
        )
        return _Places(
            np.maximum(clock_depth, cap_depth),
            cap_depth,
            np.log([each.comm_cus or self._default_cus for each in settings]),
            np.array([self._envs.setdefault(choice.env, len(self._envs)) for choice in choices], np.intp),
        )


class _Process:
    """One Gaussian process per chip, around that chip's curve."""

    def __init__(
        self, places: _Places, values: Array, noise: Array, curve: Callable[[Array], Array], freedom: _Freedom
    ) -> None:
        self._places, self._curve, self._freedom = places, curve, freedom
        self.noise_variance = np.mean(noise**2, axis=1, keepdims=True)
        residual = values - curve(places.depth)
        self._level = residual.mean(axis=1, keepdims=True)
        self._residual = (residual - self._level)[:, :, None]
        self._gram = self._covariance(places) + noise[:, :, None] ** 2 * np.eye(len(values))

    def log_evidence(self) -> Array:
        root = np.linalg.cholesky(self._gram)
        white = np.zeros(self._residual.shape[:2])
        for row in range(white.shape[1]):
            known = np.einsum("ij,ij->i", root[:, row, :row], white[:, :row])
            white[:, row] = (self._residual[:, row, 0] - known) / root[:, row, row]
        return np.asarray(-0.5 * (white**2).sum(axis=1) - np.log(np.einsum("ijj->ij", root)).sum(axis=1))

    def predict(self, places: _Places) -> Guess:
        cross = self._covariance(places)
        gain = np.linalg.inv(self._gram) @ cross
        mean = self._curve(places.depth) + self._level + (gain * self._residual).sum(axis=1)
        own = _kernel(places, places, self._freedom)
        variance = np.maximum(own - (gain * cross).sum(axis=1), 0)
        return Guess(mean, np.sqrt(variance))

    def _covariance(self, places: _Places) -> Array:
        rows = _Places(*(each[..., :, None] for each in self._places))  # type: ignore[arg-type]
        columns = _Places(*(each[..., None, :] for each in places))  # type: ignore[arg-type]
        return _kernel(rows, columns, self._freedom)


def nearby(pool: Pool, centre: Choice) -> Pool:
    """The baseline and the points nearest to `centre`. A belief's cost grows with the cube of its points."""
    if len(pool.measurements) <= _MOST_POINTS:
        return pool
    tops = {knob: 1.1 * max(getattr(each.setting, knob) or 1 for each in pool.measurements) for knob in KNOBS}

    def distance(other: Choice) -> float:
        return (other.env != centre.env) + sum(
            math.log((getattr(other.setting, knob) or top) / (getattr(centre.setting, knob) or top)) ** 2
            for knob, top in tops.items()
        )

    return pool.only({pool.baseline, *sorted(pool.measurements, key=distance)[: _MOST_POINTS - 1]})


def _xcd_share(base: Measurement) -> float | None:
    xcd_j = base.component_energy_j.get(XCD, 0.0)
    return xcd_j / base.energy_j if 0 < xcd_j <= base.energy_j else None


def _kernel(one: _Places, other: _Places, freedom: _Freedom) -> Array:
    low, product = np.minimum(one.depth, other.depth), one.depth * other.depth
    # Integrated Brownian motion, whose best guess between points is a cubic spline.
    spline = low * (product / 2 - low * low / 6)
    alike = np.exp(-np.abs(one.log_cus - other.log_cus) / 2) * (one.env == other.env)
    total = 1 + freedom.slope**2 * product + freedom.bend**2 * spline
    # A power cap can slow the fabric and the memory too, so it may stray from the clock's curve.
    total = total + _CAP_SLOPE**2 * one.cap_depth * other.cap_depth
    return np.asarray(total + freedom.partition**2 * alike * (1 + 4 * product))


def _resample(log_evidence: Array) -> tuple[NDArray[np.intp], Array]:
    """A few chips that stand for all, and their weights."""
    cumulative = np.cumsum(np.exp(log_evidence - log_evidence.max()))
    marks = (np.arange(_KEPT) + 0.5) * (cumulative[-1] / _KEPT)
    rows, counts = np.unique(np.searchsorted(cumulative, marks), return_counts=True)
    return rows, counts / _KEPT


def mixed(guess: Guess, weights: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation over all chips."""
    mean = weights @ guess.mean
    return mean, np.sqrt(weights @ (guess.sd**2 + (guess.mean - mean) ** 2))
