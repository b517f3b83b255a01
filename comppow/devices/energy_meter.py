"""One rising energy total from a vendor's counter and power readings, either of which may be wrong."""

import math
from collections import deque
from dataclasses import dataclass

MIN_POWER_W, MAX_POWER_W = 3.0, 3000.0
"""No running GPU draws less or more. Some releases report 0 to 2 W for an MI325X."""

_FROZEN_S = 1.0
"""Ten updates of the slowest counter that we know, NVML's."""
_FIRST_CHECK_S, _CHECK_S = 0.1, 2.0
"""Power readings can confirm a counter after one NVML update. Refuting it takes twice their longest lag."""
_STRIKES, _MIN_READINGS = 3, 10
"""Sparse readings can miss a span's bursts, so a proven counter must be refuted in several well-read spans in a row."""
_LONGEST_GAP_S = 2.0
"""Power at the two ends of a longer outage says nothing about the energy within it."""


def is_plausible(power_w: float) -> bool:
    """Whether a running GPU could draw this much."""
    return MIN_POWER_W <= power_w <= MAX_POWER_W


@dataclass
class PowerBand:
    """The power readings of a span. They catch instants, so only their range bounds the span's mean."""

    low_w: float = math.inf
    high_w: float = 0.0
    readings: int = 0

    def add(self, power_w: float | None) -> None:
        """Widen the band to a reading, if there is one."""
        if power_w is not None:
            self.low_w, self.high_w = min(self.low_w, power_w), max(self.high_w, power_w)
            self.readings += 1

    def admits(self, mean_w: float) -> bool:
        """Whether a mean lies in the band, give or take 20% for what the readings missed and 2 W for rounding."""
        return 0.8 * self.low_w - 2 <= mean_w <= 1.2 * self.high_w + 2

    def __str__(self) -> str:
        low, high = f"{self.low_w:.0f}", f"{self.high_w:.0f}"
        return f"{low} W" if low == high else f"{low} to {high} W"


class EnergyMeter:
    """Sums power until the counter has agreed with it once, then follows the counter for as long as it does."""

    def __init__(self, start_j: float | None = None) -> None:
        self.notes: list[str] = []
        self._total_j = start_j
        self._time_s: float | None = None
        self._power_w: float | None = None
        self._missed = self._lost = self._proven = self.rejected = False
        self._counter_j: float | None = None
        self._offset_j = self._changed_s = self._uncounted_j = 0.0
        self._window: tuple[float, float] | None = None
        self._band = PowerBand()
        self._strikes = 0
        self._repeated = False
        self._periods_s: deque[float] = deque(maxlen=31)
        """Times between changes; 0 where no read fell between the two."""

    @property
    def update_period_s(self) -> float | None:
        """Known once reads have come faster than the counter changes."""
        periods_s = sorted(filter(None, self._periods_s))
        if 2 * len(periods_s) <= len(self._periods_s):
            return None
        return float(f"{periods_s[len(periods_s) // 2]:.2g}")

    def miss(self) -> None:
        """A read failed."""
        self._missed = True

    def reject(self, reason: str) -> None:
        """Stop following the counter, and note why."""
        self.rejected = True
        self._note(f"{reason}, so energy is summed from power readings.")

    def update(self, time_s: float, counter_j: float | None, power_w: float | None) -> float | None:
        """The total so far; None once a stretch of time has passed that nothing accounts for."""
        elapsed_s = 0.0 if self._time_s is None else time_s - self._time_s
        ends = [watts for watts in (self._power_w, power_w) if watts is not None]
        step_j = elapsed_s * sum(ends) / len(ends) if ends else 0.0
        self._time_s, self._power_w = time_s, power_w
        self._band.add(power_w)
        if self._total_j is None:
            self._total_j = counter_j or 0.0
        counted = counter_j is not None and not self.rejected and self._follow(time_s, counter_j, step_j)
        if counted and counter_j is not None and (self._proven or not self._band.readings):
            self._total_j = max(self._total_j, counter_j + self._offset_j)
        else:
            self._total_j += step_j
        if self._missed and not counted and elapsed_s > _LONGEST_GAP_S and not self._lost:
            self._lost = True
            self.notes.append(f"Nothing could be read for {elapsed_s:.0f} s, so total energy is unknown.")
        self._missed = False
        return None if self._lost else self._total_j

    def _follow(self, time_s: float, counter_j: float, step_j: float) -> bool:
        """Whether the counter carries on from its last value."""
        assert self._total_j is not None
        last_j, self._counter_j = self._counter_j, counter_j
        if last_j is None or not 0 <= counter_j - last_j <= MAX_POWER_W * (time_s - self._changed_s + 1):
            if last_j is not None:
                self._note("The energy counter was reset. Power readings bridge the gap.")
            self._offset_j = self._total_j + step_j - counter_j
            self._changed_s, self._window = time_s, None
            return False
        if counter_j == last_j:
            return self._stand_still(time_s, step_j)
        if self._window:
            self._periods_s.append(time_s - self._changed_s if self._repeated else 0.0)
        self._changed_s, self._repeated, self._uncounted_j = time_s, False, 0.0
        self._check(time_s, counter_j)
        return not self.rejected

    def _stand_still(self, time_s: float, step_j: float) -> bool:
        assert self._total_j is not None
        self._repeated = True
        if time_s - self._changed_s <= _FROZEN_S:
            self._uncounted_j += step_j if self._proven else 0.0
            return True
        self._total_j += self._uncounted_j
        self._lost = self._lost or self._power_w is None
        self.reject("The energy counter is frozen")
        return False

    def _check(self, time_s: float, counter_j: float) -> None:
        """Compare with the power readings, from one change of the counter to a later one."""
        if self._window is None:
            self._window = (time_s, counter_j)
            return
        span_s = time_s - self._window[0]
        if span_s < (_CHECK_S if self._proven else _FIRST_CHECK_S):
            return
        if self._band.readings < (_MIN_READINGS if self._proven else 1):
            return
        mean_w = (counter_j - self._window[1]) / span_s
        agrees = self._band.admits(mean_w)
        if not agrees and (span_s < _CHECK_S or self._band.readings < _MIN_READINGS):
            return
        self._strikes = 0 if agrees else self._strikes + 1
        if self._strikes >= (_STRIKES if self._proven else 1):
            self.reject(f"The energy counter implies {mean_w:.0f} W where the sensor reads {self._band}")
        self._proven = self._proven or agrees
        self._window, self._band = (time_s, counter_j), PowerBand()
        self._band.add(self._power_w)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
