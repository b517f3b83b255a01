"""Sharing each node's power ceiling so that the GPUs of a synchronous job run at like clocks."""

import math
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from comppow.analysis.pace import Load
from comppow.core.errors import InputError
from comppow.core.setting import PowerRange
from comppow.core.text import counted

LARGEST_MOVE_W = 15
"""Of one GPU's cap at a time, as in AMD's Lit Silicon."""
_ALIKE = 0.003
"""Of the clock. A move that is worth less to the slowest GPU is lost in the noise of the clock's readings."""
_SPARE = 1.5
"""A GPU that stays under its cap has watts to spare. It counts as this much faster than the fastest other."""

Caps = tuple[float, ...]
"""A power cap for each GPU of a job."""
Obstacle = Literal["unlimited", "alike", "hot", "at-most"]
"""Why no watts move: no GPU is at its cap; the clocks agree; the slowest GPU is hot, or may not have more."""
_Array = NDArray[np.float64]


class Ceiling:
    """A limit on the sum of the power caps of each of `nodes`. Nor does a sum ever rise above the one found."""

    def __init__(self, ceiling_w: float, nodes: Sequence[Sequence[PowerRange]]) -> None:
        ranges = [each for node in nodes for each in node]
        self.ceiling_w = ceiling_w
        self.found_w: Caps = tuple(each.found_w for each in ranges)
        self._low_w = np.ceil([min(each.low_w, each.found_w) for each in ranges])
        self._high_w = np.floor([each.high_w for each in ranges])
        self._nodes = np.split(np.arange(len(ranges)), np.cumsum([len(node) for node in nodes])[:-1])
        found_w = np.floor(np.minimum(self.found_w, self._high_w))
        self._low_w = np.minimum(self._low_w, found_w)
        self._sums_w = [min(ceiling_w, found_w[node].sum()) for node in self._nodes]
        for node in self._nodes:
            if (least_w := self._low_w[node].sum()) > ceiling_w:
                raise InputError(
                    f"A ceiling of {ceiling_w:g} W is too low: the caps of a node's {counted(len(node), 'GPU')} "
                    f"add up to at least {least_w:g} W. It is for all of the job's GPUs on a node together."
                )
        self.start_w = self._shared(np.ones(len(ranges)), self._low_w, found_w)
        """Equal caps, but for any that was found lower."""

    @property
    def found_sum_w(self) -> float:
        """Of the node whose caps added up to most."""
        return max(float(np.array(self.found_w)[node].sum()) for node in self._nodes)

    def move(self, caps_w: Caps, loads: Sequence[Load], hot: Collection[int]) -> Caps | Obstacle:
        """The next caps to try, given what the GPUs did under `caps_w`. No `hot` one gets more than at the start."""
        now_w, high_w = np.array(caps_w), self._high_w.copy()
        for gpu in hot:
            high_w[gpu] = self.start_w[gpu]
        clocks_mhz = np.array([_held_clock_mhz(load, gpu in hot) for gpu, load in enumerate(loads)])
        if np.isnan(clocks_mhz).all():
            return "unlimited"
        slowest = int(np.nanargmin(clocks_mhz))
        if slowest in hot:
            return "hot"
        if now_w[slowest] >= high_w[slowest]:
            return "at-most"
        clocks_mhz = np.nan_to_num(clocks_mhz, nan=_SPARE * np.nanmax(clocks_mhz))
        high_w = np.minimum(high_w, now_w + LARGEST_MOVE_W)
        low_w = np.minimum(np.maximum(self._low_w, now_w - LARGEST_MOVE_W), high_w)
        # 1% more clock takes 1% more power at the lowest voltage, and up to 3% above it. So this never overshoots.
        moved_w = self._shared(now_w / clocks_mhz, low_w, high_w)
        return moved_w if moved_w[slowest] > now_w[slowest] * (1 + _ALIKE) else "alike"

    def _shared(self, weights: _Array, low_w: _Array, high_w: _Array) -> Caps:
        return tuple(
            watts
            for node, sum_w in zip(self._nodes, self._sums_w, strict=True)
            for watts in _in_proportion(sum_w, weights[node], low_w[node], high_w[node]).tolist()
        )


def _held_clock_mhz(load: Load, hot: bool) -> float:
    """The clock to which power or heat holds a GPU, and NaN if neither does."""
    return load.limited_clock_mhz or (load.clock_mhz if hot else None) or math.nan


def _in_proportion(sum_w: float, weights: _Array, low_w: _Array, high_w: _Array) -> _Array:
    """Whole watts, as near to `weights` as the bounds allow, that add up to no more than `sum_w`."""
    if high_w.sum() <= sum_w:
        return high_w
    weights = weights / weights.min()

    def shares_w(scale: float) -> _Array:
        return np.asarray(np.clip(scale * weights, low_w, high_w))

    scale = brentq(lambda scale: shares_w(scale).sum() - sum_w, 0, high_w.max(), xtol=1e-9)
    return np.asarray(np.floor(shares_w(scale) + 1e-6))
