"""What can be changed on a GPU."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from comppow.core.errors import InputError

Knob = Literal["clock_mhz", "power_cap_w", "comm_cus"]
KNOBS: tuple[Knob, ...] = ("clock_mhz", "power_cap_w", "comm_cus")

Cap = Literal["clock_mhz", "power_cap_w"]
"""The knobs that are written to hardware. `comm_cus` lives in a job's environment."""
CAPS: tuple[Cap, ...] = ("clock_mhz", "power_cap_w")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """A clock cap, a power cap and the CUs given to collectives. `None` is the device's default."""

    clock_mhz: float | None = None
    power_cap_w: float | None = None
    comm_cus: int | None = None

    def __post_init__(self) -> None:
        for knob in KNOBS:
            value = getattr(self, knob)
            if value is None or (type(value) is int and 0 < value < 10**9):
                continue
            if (
                isinstance(value, bool)
                or not isinstance(value, float | Real)
                or not 0 < float(value) < math.inf
            ):
                raise InputError(f"{knob} must be a positive number, or None for the default, not {value!r}.")
            number = float(value)
            if knob == "comm_cus" and not number.is_integer():
                raise InputError(f"comm_cus must be a whole number, not {value!r}.")
            object.__setattr__(self, knob, int(number) if number.is_integer() else number)

    def __str__(self) -> str:
        labels = ("clock cap {:g} MHz", "power cap {:g} W", "{:g} CUs for collectives")
        values = (self.clock_mhz, self.power_cap_w, self.comm_cus)
        parts = [label.format(value) for label, value in zip(labels, values, strict=True) if value]
        return ", ".join(parts) or "default"


@dataclass(frozen=True, kw_only=True)
class PowerRange:
    """One GPU's power cap as it was found, and what it may be set to."""

    found_w: float
    low_w: float
    high_w: float
