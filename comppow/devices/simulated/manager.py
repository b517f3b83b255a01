"""The firmware's power manager."""

import math

from comppow.devices.simulated.chip import MAX_CLOCK_MHZ, MAX_POWER_CAP_W, MIN_CLOCK_MHZ, Chip


class PowerManager:
    """Steers the XCD clock, once a tick, to hold the socket's power at the limit.

    It sees only the total, so whatever the I/O dies and HBM draw comes out of the XCDs' share.
    """

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._error = 0.0
        self.clock_cap_mhz = MAX_CLOCK_MHZ
        self.power_cap_w = MAX_POWER_CAP_W
        self.clock_mhz = MAX_CLOCK_MHZ

    @property
    def limited(self) -> bool:
        return self.clock_mhz < self.clock_cap_mhz

    @property
    def fabric(self) -> float:
        """Under a lowered power cap, the I/O dies share a little of the throttling."""
        lowered = 1 - self.power_cap_w / MAX_POWER_CAP_W
        return 1 - self._chip.fabric_trim * lowered * max(0.0, 1 - self.clock_mhz / self.clock_cap_mhz)

    def tick(self, power_w: float) -> None:
        """Steer the clock by the last tick's power."""
        self._error += 0.6 * (math.log(self.power_cap_w / power_w) - self._error)
        self._steer(math.exp(self._chip.manager_gain * self._error))

    def cut_peak(self, power_w: float) -> bool:
        """The current limiter, which acts at once. It bounds the overshoot from idle."""
        peak_w = self._chip.peak_over_limit * MAX_POWER_CAP_W
        if power_w <= peak_w or self.clock_mhz <= MIN_CLOCK_MHZ:
            return False
        self._steer(min(0.995, math.sqrt(peak_w / power_w)))
        return True

    def _steer(self, factor: float) -> None:
        self.clock_mhz = max(MIN_CLOCK_MHZ, min(self.clock_cap_mhz, self.clock_mhz * factor))
