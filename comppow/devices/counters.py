"""What a GPU used between two reads of its accumulators, which may be days and processes apart."""

import time
from collections.abc import Collection
from contextlib import suppress

import msgspec

from comppow.core.errors import DeviceError
from comppow.core.job_usage import GpuUse
from comppow.core.signals import TOTAL
from comppow.devices.amd import gpu_metrics, sysfs
from comppow.devices.amd.pm_metrics import layout, trust
from comppow.devices.amd.pm_metrics.layout import JOULES_PER_COUNT, Q10, Table
from comppow.devices.energy_meter import is_plausible

_CLOCK_DRIFT, _CLOCK_LAG_S = 0.01, 1.0
"""How far the firmware's clock may stray from the host's. One that a reset set back strays further."""
_WITNESS_TOLERANCE = 0.03
_NEAR_LIMIT = 0.9
"""An idle MI300A counts every tick as limited, so time at the limit is held to what the energy allows."""
_IDLE_MEAN_POWER = 0.2
"""Of the GPU's full power, where activity is unknown. An idle MI300X draws 140 of 750 W, and an H100 less."""
_POWER_POLICY = 0
"""NVML_PERF_POLICY_POWER."""


class Counters(msgspec.Struct, frozen=True, kw_only=True):
    """One read. It can be kept as JSON."""

    time_s: float = msgspec.field(default_factory=lambda: time.clock_gettime(time.CLOCK_BOOTTIME))
    driver_load: int | None
    """Changes when the driver is loaded again, which starts every counter afresh."""
    total_j: float | None
    limited_s: float | None = None
    full_power_w: float | None
    table: bytes = b""
    """AMD's `pm_metrics`."""


def read_counters(sockets: Collection[str]) -> dict[str, Counters]:
    """The counters of those of these GPUs that exist, by socket. AMD's take no vendor library."""
    cards = {sysfs.socket_of(card.pci): card for card in sysfs.find_cards() if card.pci}
    found = {socket: _read_amd(cards[socket]) for socket in sockets if socket in cards}
    if len(found) < len(sockets):
        from comppow.devices.nvidia.discovery import find_devices

        for device in find_devices():
            socket = sysfs.socket_of(device.gpu.pci or "")
            if socket in sockets:
                found[socket] = _read_nvidia(device.handle)
    return found


def use_between(start: Counters, end: Counters) -> GpuUse:
    """What a GPU used. Counters that cannot be trusted are a DeviceError, which says why."""
    elapsed_s = end.time_s - start.time_s
    if start.driver_load != end.driver_load or elapsed_s <= 0:
        raise DeviceError("The driver was loaded again, which reset the counters.")
    total_j = _rise(start.total_j, end.total_j)
    use = _from_tables(start.table, end.table, elapsed_s)
    # The driver's own counter is the witness for the firmware's table, which nothing promises to be filled.
    if use and (not total_j or _agree(use.energy_j[TOTAL], total_j, elapsed_s)):
        return use
    if total_j is None:
        raise DeviceError(
            "The GPU has no energy counter, or on NVIDIA no persistence mode to keep it running."
        )
    if not is_plausible(total_j / elapsed_s):
        raise DeviceError("The energy counter was reset, or is frozen.")
    return GpuUse(
        energy_j={TOTAL: total_j},
        limited_s=_rise(start.limited_s, end.limited_s),
        low_power=_draws_little(total_j, elapsed_s, end.full_power_w),
    )


def _from_tables(first: bytes, last: bytes, elapsed_s: float) -> GpuUse | None:
    """None where the tables are absent or do not pass their checks."""
    try:
        start, end = (layout.choose_layout(data).parse(data) for data in (first, last))
        parts = layout.choose_layout(last).parts
    except DeviceError:
        return None
    firmware_s = (end.stamp - start.stamp) / trust.STAMPS_PER_S
    if not firmware_s:
        return None
    if abs(firmware_s - elapsed_s) > _CLOCK_DRIFT * elapsed_s + _CLOCK_LAG_S:
        raise DeviceError("The GPU's firmware was reset or stopped during the job.")
    if trust.check_step(start, end) or trust.check_span(start, end, parts):
        return None
    fields = {TOTAL: "socket"} | {part: part for part in parts}
    energy_j = {
        part: (getattr(end, field) - getattr(start, field)) * JOULES_PER_COUNT
        for part, field in fields.items()
    }
    ticks = _ticks(start, end, firmware_s)
    if not ticks:
        return GpuUse(energy_j=energy_j)
    activity_pct = (end.busy - start.busy) * Q10 / ticks
    limited_s = firmware_s * ((end.limited_ticks - start.limited_ticks) % 2**32) / ticks
    if end.power_limit:
        limited_s = min(limited_s, energy_j[TOTAL] / (_NEAR_LIMIT * end.power_limit * Q10))
    low_power = _draws_little(energy_j[TOTAL], firmware_s, end.power_limit * Q10)
    # An accumulator that still reads 0 is unfilled, unless the GPU's power agrees that it has never worked.
    activity_known = (end.busy or low_power) and 0 <= activity_pct <= 101
    return GpuUse(
        energy_j=energy_j,
        activity_pct=min(activity_pct, 100) if activity_known else None,
        limited_s=limited_s if limited_s <= firmware_s else None,
        low_power=low_power,
    )


def _draws_little(energy_j: float, duration_s: float, full_power_w: float | None) -> bool | None:
    """Whether a GPU's mean power is that of an idle one; None if its full power is unknown."""
    return energy_j < _IDLE_MEAN_POWER * full_power_w * duration_s if full_power_w else None


def _ticks(start: Table, end: Table, firmware_s: float) -> int:
    """The count has 32 bits and ticks about each millisecond, so time tells how often it has wrapped."""
    rest = (end.ticks - start.ticks) % 2**32
    return rest + 2**32 * max(0, round((firmware_s * 1000 - rest) / 2**32))


def _agree(table_j: float, witness_j: float, elapsed_s: float) -> bool:
    return abs(table_j - witness_j) <= table_j * (_WITNESS_TOLERANCE + 0.1 / elapsed_s)


def _rise(before: float | None, after: float | None) -> float | None:
    if before is None or after is None:
        return None
    return max(after - before, 0.0)


def _read_amd(card: sysfs.Card) -> Counters:
    table = b""
    with suppress(OSError):
        table = sysfs.read_bytes(card.path / "pm_metrics")
    counts = gpu_metrics.energy_counts(gpu_metrics.read(card))
    return Counters(
        driver_load=_driver_load("amdgpu"),
        total_j=None if counts is None else counts * JOULES_PER_COUNT,
        full_power_w=card.watts("power1_cap_default"),
        table=table,
    )


def _read_nvidia(handle: object) -> Counters:
    from comppow.devices.nvidia import nvml

    # Without persistence the driver lets go of a GPU that has no client, and its counter starts again.
    persistent = nvml.query("DeviceGetPersistenceMode", handle) != 0
    total_mj = nvml.query("DeviceGetTotalEnergyConsumption", handle) if persistent else None
    violation = nvml.query("DeviceGetViolationStatus", handle, _POWER_POLICY)
    full_power_mw = nvml.query("DeviceGetPowerManagementDefaultLimit", handle)
    return Counters(
        driver_load=_driver_load("nvidia"),
        total_j=total_mj / 1000 if total_mj else None,
        limited_s=violation.violationTime / 1e9 if violation else None,
        full_power_w=full_power_mw / 1000 if full_power_mw else None,
    )


def _driver_load(module: str) -> int | None:
    """The kernel numbers a module's folder anew each time that it is loaded."""
    try:
        return (sysfs.root() / "module" / module).stat().st_ino
    except OSError:
        return None
