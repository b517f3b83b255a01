"""Putting a device's event times on the host's clock."""

from collections.abc import Sequence
from typing import NamedTuple

# A crystal's drift, and NTP's slewing of the host, are expected to be about this. It keeps anchors that
# lie close together from turning their own error into a rate.
DRIFT_PRIOR = 100e-6
NEARBY_S = 5.0
_FLOOR_NS = 500.0


class Anchor(NamedTuple):
    """An event that happened between two readings of the host's clock."""

    device_ns: float
    before_ns: int
    after_ns: int


class Tie(NamedTuple):
    """A line from the device's clock to the host's."""

    device_ns: float
    host_ns: int
    drift: float

    def on_host(self, device_ns: float) -> int:
        """A device time on the host's clock."""
        return self.host_ns + round((device_ns - self.device_ns) * (1 + self.drift))


def tie(anchors: Sequence[Anchor], start_ns: float, end_ns: float) -> Tie:
    """Fit offset and drift for a span of device time, to the anchors near it, the narrow ones most."""
    reach_ns = NEARBY_S * 1e9
    near = [each for each in anchors if start_ns - reach_ns <= each.device_ns <= end_ns + reach_ns]
    base = near[0]
    weights = [1 / max((each.after_ns - each.before_ns) / 2, _FLOOR_NS) ** 2 for each in near]
    elapsed = [each.device_ns - base.device_ns for each in near]
    leads = [
        (each.before_ns + each.after_ns - 2 * base.before_ns) / 2 - time
        for each, time in zip(near, elapsed, strict=True)
    ]
    centre, lead = (_dot(weights, values) / sum(weights) for values in (elapsed, leads))
    spread = [time - centre for time in elapsed]
    moments = [weight * time for weight, time in zip(weights, spread, strict=True)]
    drift = _dot(moments, leads) / (_dot(moments, spread) + DRIFT_PRIOR**-2)
    return Tie(base.device_ns + centre, base.before_ns + round(centre + lead), drift)


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))
