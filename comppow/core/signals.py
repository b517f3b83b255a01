"""Names of components, and of the signals that sensors read and sample tables hold.

A signal that a source lacks is absent, and a missing value is NaN: neither is ever 0.
"""

from collections.abc import Iterable

TOTAL = "total"
XCD = "xcd"
IOD = "iod"
HBM = "hbm"
CCD = "ccd"
DIES = (XCD, IOD, HBM)
COMPONENTS = (TOTAL, *DIES, CCD)
"""The components that comppow knows by name. A device may have rails of its own, such as Jetson's `VDD_SOC`.

Those keep the device's spelling and may overlap, so they are never summed. `components_in` finds both kinds.
"""

TIME = "time_ns"
"""Host time of the read: int64 nanoseconds, since the Unix epoch where the source has a date."""
DEVICE_TIME = "device_ns"
"""The firmware's own stamp for the values, on its own clock: int64. All rows of a GPU have it, or none."""

# Gauges.
CLOCK = "clock_mhz"
MEMORY_CLOCK = "memory_clock_mhz"
TEMPERATURE = "temperature_c"
MEMORY_TEMPERATURE = "memory_temperature_c"
COMPUTE_ACTIVITY = "compute_activity_pct"
MEMORY_ACTIVITY = "memory_activity_pct"
POWER_LIMIT = "power_limit_w"

# Counters. Like the energy counters they only rise, from an arbitrary start.
LIMITED = "limited_s"
"""Time that the firmware reports as spent at the power limit."""
THERMAL_LIMITED = "thermal_limited_s"
"""Time that the firmware reports as spent slowed down by heat."""
UNMEASURED = "unmeasured_s"
"""Time that a source of separate windows or runs did not measure. Energy counters stand still across it."""
MEMORY_BYTES = "memory_bytes"
LINK_BYTES = "link_bytes"


def energy(component: str) -> str:
    """A component's energy counter."""
    return f"{component}_j"


def power(component: str) -> str:
    """A component's power as the sensor reports it, through whatever window it has."""
    return f"{component}_w"


def die_clock(index: int) -> str:
    """One XCD's clock. `CLOCK` is the mean over them."""
    return f"xcd{index}_mhz"


def component_of(signal: str) -> str | None:
    """The component whose energy or power a signal is; None for any other signal."""
    if signal == POWER_LIMIT or not signal.endswith(("_j", "_w")):
        return None
    return signal[:-2]


def in_order(components: Iterable[str]) -> tuple[str, ...]:
    """Each component once: the known ones as `COMPONENTS` lists them, then other rails by name."""
    names = set(components)
    return (*(part for part in COMPONENTS if part in names), *sorted(names.difference(COMPONENTS)))


def components_in(signals: Iterable[str]) -> tuple[str, ...]:
    """The components that have an energy counter or a power reading among `signals`."""
    return in_order(filter(None, map(component_of, signals)))


def is_counter(signal: str) -> bool:
    """Whether a signal only rises, so that it is read by its differences."""
    return signal.endswith("_j") or signal in (LIMITED, THERMAL_LIMITED, UNMEASURED, MEMORY_BYTES, LINK_BYTES)
