"""What is known about one physical GPU and its sensor."""

from dataclasses import dataclass

from comppow.core.origin import Origin
from comppow.core.text import natural_order


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """A GPU's identity. `id` is its index on the host, or whatever an imported file calls it."""

    id: str
    host: str | None = None
    pci: str | None = None
    vendor: str | None = None
    """`amd` or `nvidia`; the simulated MI300X is `amd`."""
    model: str | None = None
    driver: str | None = None
    firmware: str | None = None
    compute_units: int | None = None
    power_limit_w: float | None = None
    max_clock_mhz: int | float | None = None
    """A whole number stays one in JSON."""


def gpu_order(gpu: Gpu) -> tuple[tuple[str, str], bool, int]:
    """A key that sorts by host, then index. GPUs with no index keep their order."""
    indexed = gpu.id.isascii() and gpu.id.isdigit() and len(gpu.id) < 10
    return natural_order(gpu.host or ""), not indexed, int(gpu.id) if indexed else 0


@dataclass(frozen=True, kw_only=True)
class SensorInfo:
    """Which field was read, and how it is known to behave."""

    source: str
    origin: Origin = "measured"
    update_period_s: float | None = None
    notes: tuple[str, ...] = ()
    """Why a better source was not used, and anything else that a user should be warned of."""
