"""Other workloads' responses to a clock cap, as hypotheses for a new workload on the same model of GPU."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comppow.models.binding import sound
from comppow.models.pooling import Pool

DEPTHS = np.linspace(0, 2.5, 251)
"""Logarithms of the factor by which the clock falls."""
_LEAST_CAPS = 3
_QUARTER_LOWER = 0.29


class Response(NamedTuple):
    """The logarithms of time and power over the baseline's, at each of `DEPTHS`."""

    log_time: NDArray[np.float64]
    log_power: NDArray[np.float64]

    @property
    def clock_bound(self) -> bool:
        """Whether most of the time follows the clock, judged where that is a quarter lower."""
        return bool(np.interp(_QUARTER_LOWER, DEPTHS, self.log_time) > _QUARTER_LOWER / 2)


def responses(pools: Iterable[Pool]) -> tuple[Response, ...]:
    """The response of each workload that was swept over enough clock caps."""
    return tuple(filter(None, (_response(sound(pool)) for pool in pools)))


def _response(pool: Pool) -> Response | None:
    base = pool.base
    capped = {
        choice.setting.clock_mhz: measured
        for choice, measured in pool.measurements.items()
        if choice.setting.clock_mhz and choice.changes(pool.baseline) == ("clock_mhz",)
    }
    free_mhz = base.achieved_clock_mhz or pool.baseline.setting.clock_mhz or max(capped, default=0)
    rows = sorted(
        (free_mhz / clock_mhz, each.time_s / base.time_s, each.power_w / base.power_w)
        for clock_mhz, each in capped.items()
        if clock_mhz < free_mhz
    )
    if len(rows) < _LEAST_CAPS:
        return None
    depth, log_time, log_power = np.log([(1, 1, 1), *rows]).T
    # Below its lowest cap a workload is taken to slow with the clock, and to draw no less.
    beyond = np.maximum(DEPTHS - depth[-1], 0)
    return Response(np.interp(DEPTHS, depth, log_time) + beyond, np.interp(DEPTHS, depth, log_power))
