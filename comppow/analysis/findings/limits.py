"""When a GPU was held back: by a power limit, logged or not, or by heat."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from comppow.analysis.cells import Cells, Mask, Values
from comppow.core.gpu import Gpu

AT_LIMIT = 0.97
"""Of the limit. Logs of capped H100 and MI300X GPUs stay within this of it."""
BOARD_LIMITS_W = {"amd": (750, 1000, 1400), "nvidia": (700, 1000), None: (700, 750, 1000, 1400)}
"""MI300X, MI325X and MI350X, MI355X; H100 and H200, B200. Lower limits are too easily met by chance."""
HIGH_CLOCK = 0.9
"""Of the top clock. Boost steps stay above this, and a GPU that is held back falls below it."""
HOT_C = {"amd": 95.0, "nvidia": 83.0, None: 83.0}
"""Near where GPUs start to slow down: 83 to 90 C at NVIDIA's sensor, and 100 C at AMD's hotspot."""
FULL_ACTIVITY_PCT = 80.0
"""Below this, a GPU may lower its clock for want of work."""
_NEAR = 0.015
_NOISE = 0.9
_SMOOTHED = 15
"""A limit holds the mean. Instant readings scatter about it by up to a tenth, so this many are averaged."""
_SAGGING_CLOCK = 0.95
"""The low decile of a clock over its high one. Under full load NVIDIA's stays put unless it is held back."""

LimitSource = Literal["log", "board", "clock"]
"""Stated; a board's own limit that power levels off at; or a cap that only the clock points to."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Held:
    """The seconds of each cell for which a GPU was held back."""

    seconds: Values
    counted: bool
    """By the firmware, and not inferred."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PowerLimit:
    """A GPU's power limit in each cell, which is NaN where only the firmware's count is known."""

    watts: Values
    source: LimitSource
    held: Held


def power_limit(cells: Cells, gpu: Gpu, working: Mask) -> PowerLimit | None:
    """The limit, and the time at it. None where nothing shows one."""
    usual_w = cells.quantile(np.where(cells.limit_w > 0, cells.limit_w, np.nan), 0.5)
    stated_w = usual_w if usual_w > 0 else gpu.power_limit_w
    watts = np.where(cells.limit_w > 0, cells.limit_w, stated_w or np.nan)
    if cells.limited_s is not None:
        return PowerLimit(watts=watts, source="log", held=Held(seconds=cells.limited_s, counted=True))
    source: LimitSource = "log"
    if not stated_w:
        board_w = _board_limit_w(cells, gpu)
        inferred_w = board_w or _apparent_cap_w(cells, gpu, working)
        if inferred_w is None:
            return None
        watts, source = np.full(len(watts), float(inferred_w)), "board" if board_w else "clock"
    power_w = cells.power_w
    if source == "clock":
        power_w = np.fmax(power_w, _smoothed_w(cells, working & (power_w >= _NOISE * watts)))
    at_limit = working & (power_w >= AT_LIMIT * watts)
    return PowerLimit(watts=watts, source=source, held=Held(seconds=cells.seconds * at_limit, counted=False))


def thermal_limit(cells: Cells, gpu: Gpu, working: Mask, limit: PowerLimit | None) -> Held | None:
    """By the firmware's count; else when a hot GPU's clock is down, and its power is under any limit."""
    if cells.thermal_limited_s is not None:
        return Held(seconds=cells.thermal_limited_s * working, counted=True)
    if not (np.isfinite(cells.temperature_c).any() and np.isfinite(cells.clock_mhz).any()):
        return None
    slowed = working & hot(cells, gpu) & (cells.clock_mhz < HIGH_CLOCK * cells.quantile(cells.clock_mhz, 1))
    slowed &= ~(cells.compute_pct < FULL_ACTIVITY_PCT)
    if limit is not None:
        # Averaged power dips under a limit that still holds the clock down.
        slowed &= (limit.held.seconds == 0) & ~(cells.power_w >= HIGH_CLOCK * limit.watts)
    return Held(seconds=cells.seconds * slowed, counted=False)


def hot(cells: Cells, gpu: Gpu) -> Mask:
    """Where the GPU is near the temperature at which it slows down."""
    return cells.temperature_c >= HOT_C.get(gpu.vendor, HOT_C[None])


def _smoothed_w(cells: Cells, where: Mask) -> Values:
    """The running mean of the power in the chosen cells, and NaN in the others."""
    smoothed_w = np.full(len(where), np.nan)
    smoothed_w[where] = pd.Series(cells.power_w[where]).rolling(_SMOOTHED, min_periods=1, center=True).mean()
    return smoothed_w


def _board_limit_w(cells: Cells, gpu: Gpu) -> float | None:
    ceiling_w = cells.quantile(cells.power_w, 0.995)
    boards = BOARD_LIMITS_W.get(gpu.vendor, ())
    return next((each for each in boards if abs(ceiling_w / each - 1) <= _NEAR), None)


def _apparent_cap_w(cells: Cells, gpu: Gpu, working: Mask) -> float | None:
    """The level that power stays at under full load, if the clock gives way to keep it there."""
    if not np.isfinite(cells.clock_mhz).any():
        return None
    loaded = working & ~(cells.compute_pct < FULL_ACTIVITY_PCT)
    if cells.thermal_limited_s is not None:
        loaded &= cells.thermal_limited_s == 0
    power_w = _smoothed_w(cells, loaded)
    high_w = cells.quantile(power_w, 0.95)
    level_w = cells.quantile(np.where(power_w >= _NOISE * high_w, power_w, np.nan), 0.5)
    if not 0 < high_w <= 1.05 * level_w:
        return None
    clock_mhz = np.where(power_w >= AT_LIMIT * level_w, cells.clock_mhz, np.nan)
    low_mhz, high_mhz = cells.quantile(clock_mhz, 0.1), cells.quantile(clock_mhz, 0.9)
    if np.isfinite(cells.compute_pct).any():
        # AMD's clock is an average, which falls in the gaps between kernels too.
        steady = cells.quantile(power_w, 0.25) >= AT_LIMIT * level_w and gpu.vendor != "amd"
        sags, raised = steady and low_mhz < _SAGGING_CLOCK * high_mhz, True
    else:
        # An idle GPU's power is flat too, and its clock is low and moves.
        sags, raised = False, level_w >= 1.3 * cells.quantile(cells.power_w, 0)
    # A locked clock is low too, but does not move.
    down = low_mhz < high_mhz < HIGH_CLOCK * cells.quantile(cells.clock_mhz, 1)
    if not (sags or (down and raised)):
        return None
    # People set round limits, and power settles a little under them.
    round_w = (step * float(np.ceil(0.995 * level_w / step)) for step in (50, 25, 10, 5))
    return next((each for each in round_w if each <= (1 + _NEAR) * level_w), float(round(level_w)))
