"""Time and power against one cap, with all else held still."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from comppow.core.measurement import Measurement
from comppow.core.setting import Cap
from comppow.models.response import forms
from comppow.models.response.blend import Blend
from comppow.models.surrogate.prior import Array

_SAME_CLOCK = 0.01
_AMBIENT_C = 25.0


class Curves:
    """Fitted to measurements by the cap's value, where None is no cap.

    A GPU that throttles never reaches a high cap, so the curves run against the clock that it achieves.
    """

    def __init__(self, cap: Cap, points: Mapping[float | None, Measurement]) -> None:
        self._cap = cap
        self._ceiling = _ceiling(cap, points)
        groups: dict[float, list[Measurement]] = {}
        for value, measured in points.items():
            if (level := self._level(value)) < np.inf:
                groups.setdefault(level, []).append(measured)
        self.levels = np.array(sorted(groups))
        self._groups = [groups[level] for level in self.levels]
        self._knows_clock = all(each.achieved_clock_mhz for each in points.values())
        self._unplaced_default = None in points and self._ceiling == np.inf
        self._blends: tuple[Blend, Blend] | None = None

    def spans(self, value: float | None) -> bool:
        return len(self.levels) > 1 and bool(self.levels[0] <= self._level(value) <= self.levels[-1])

    def predict(self, value: float | None) -> Measurement:
        """It takes two levels, and a `value` with a finite level."""
        level = self._level(value)
        self._blends = self._blends or self._fit()
        time_s, power_w = (float(blend(np.array([level / self.levels[-1]]))[0]) for blend in self._blends)
        parts = set.intersection(*(set(each.component_energy_j) for group in self._groups for each in group))
        shares = {
            part: self._at(
                level,
                [[each.component_energy_j[part] / each.energy_j for each in group] for group in self._groups],
            )
            for part in sorted(parts)
        }
        achieved_mhz = None
        if self._knows_clock:
            achieved_mhz = (
                level if self._cap == "clock_mhz" else self._at(level, self._column("achieved_clock_mhz"))
            )
        return Measurement(
            time_s,
            time_s * power_w,
            achieved_clock_mhz=achieved_mhz,
            component_energy_j={part: share * time_s * power_w for part, share in shares.items()},
        )

    def reaches(self, value: float | None) -> bool:
        """Whether `predict` can answer, if need be by extrapolating.

        A default at an unknown clock bounds all that is above the caps, and the curves know nothing of it.
        """
        if len(self.levels) < 2:
            return False
        level = self._level(value)
        return bool(level <= self.levels[-1] if self._unplaced_default else level < np.inf)

    def _level(self, value: float | None) -> float:
        return self._ceiling if value is None or value > self._ceiling * (1 - _SAME_CLOCK) else value

    def _fit(self) -> tuple[Blend, Blend]:
        knob = self.levels / self.levels[-1]
        time_s, power_w = (_means(self._column(name)) for name in ("time_s", "power_w"))
        if self._cap == "power_cap_w":
            return Blend(forms.TIME_AGAINST_CAP, knob, time_s), Blend(forms.POWER_AGAINST_CAP, knob, power_w)
        power_forms = dict(forms.POWER_AGAINST_CLOCK)
        if all(each.temperature_c for group in self._groups for each in group):
            warming = warming_curve(knob, _means(self._column("temperature_c")))
            power_forms["with temperature"] = partial(forms.voltage_knee, warming=warming)
        return Blend(forms.TIME_AGAINST_CLOCK, knob, time_s), Blend(power_forms, knob, power_w)

    def _column(self, name: str) -> list[list[float]]:
        return [[getattr(each, name) for each in group] for group in self._groups]

    def _at(self, level: float, column: list[list[float]]) -> float:
        return float(np.interp(level, self.levels, _means(column)))


def warming_curve(knob: Array, temperature_c: Array) -> forms.Curve:
    """The rise over ambient, on a scale near 1."""
    return lambda at: np.interp(at, knob, np.maximum(temperature_c - _AMBIENT_C, 0) / 50)


def _ceiling(cap: Cap, points: Mapping[float | None, Measurement]) -> float:
    """The level above which the cap makes no difference; infinite where the data does not show it."""
    top = max(points, key=lambda value: value or np.inf)
    if cap == "power_cap_w":
        # Bursts rise above mean power, so a cap that was measured above it may still bind.
        return (
            max(points[None].power_w, 1.05 * max(value or 0 for value in points)) if top is None else np.inf
        )
    achieved_mhz = points[top].achieved_clock_mhz
    return achieved_mhz if achieved_mhz and achieved_mhz < (top or np.inf) * (1 - _SAME_CLOCK) else np.inf


def _means(column: list[list[float]]) -> Array:
    return np.array([np.mean(values) for values in column])
