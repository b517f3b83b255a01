"""Speed and power at one instant, given the clock and the phases in progress."""

from collections.abc import Sequence
from typing import NamedTuple

from comppow.devices.simulated.chip import COMPUTE_UNITS, MAX_CLOCK_MHZ, Chip
from comppow.devices.simulated.phases import Phase


class Instant(NamedTuple):
    """The chip's rates, which hold until a phase ends or the firmware ticks."""

    durations_s: list[float]
    """What each phase would take, start to end, if nothing changed."""
    xcd_w: float
    iod_w: float
    hbm_w: float
    hbm_bytes_s: float
    link_bytes_s: float


def evaluate(
    chip: Chip,
    phases: Sequence[Phase],
    paces: Sequence[float],
    clock_mhz: float,
    fabric: float,
    temperature_c: float,
    comm_cus: int,
) -> Instant:
    """`paces` stretch each phase by run-to-run noise; `fabric` is the I/O dies' speed, 1 at most."""
    collectives = sum(1 for phase in phases if phase.link_bytes)
    taken = comm_cus if collectives else 0
    matrix_hz = (COMPUTE_UNITS - taken) * clock_mhz * 1e6 * chip.matrix_efficiency
    if len(phases) - collectives > 1:
        matrix_hz /= 2
    # Half of a copy loop's time is memory latency, which the XCD clock does not shorten.
    copy_bytes_s = comm_cus * chip.copy_bytes_s_per_cu * 2 / (1 + MAX_CLOCK_MHZ / clock_mhz)
    durations_s = []
    cycles_s = cache_s = hbm_s = link_s = 0.0
    for (cycles, cache, hbm, link, wait_s), pace in zip(phases, paces, strict=True):
        if link:
            limits = (link / copy_bytes_s) ** 4 + (link * collectives / (chip.link_bytes_s * fabric)) ** 4
        else:
            # A collective's CUs evict the GEMM's tiles from L2.
            cache *= 1 + 2 * taken / COMPUTE_UNITS
            memory_s = max(cache / chip.cache_bytes_s, hbm / chip.hbm_bytes_s) / fabric
            limits = (cycles / matrix_hz) ** 4 + memory_s**4
        duration_s = (limits**0.25 + wait_s) * pace
        durations_s.append(duration_s)
        cycles_s += cycles / duration_s
        cache_s += cache / duration_s
        hbm_s += hbm / duration_s
        link_s += link / duration_s

    volts = chip.voltage_v(clock_mhz) if phases else chip.floor_v
    xcd_w = chip.leakage_w_per_v * volts * (1 + chip.leakage_per_c * (temperature_c - 40))
    if phases:
        copying = taken / COMPUTE_UNITS
        streaming = 0.0 if collectives else hbm_s / chip.hbm_bytes_s
        steady_w = (chip.clock_tree_w + chip.copy_w * (copying + streaming)) * clock_mhz / 1e3
        xcd_w += (steady_w + chip.matrix_w * cycles_s / COMPUTE_UNITS / 1e9) * volts * volts
    iod_w = chip.iod_idle_w + chip.cache_j_per_byte * cache_s + chip.link_j_per_byte * link_s
    iod_w += chip.memory_controller_j_per_byte * hbm_s
    return Instant(durations_s, xcd_w, iod_w, chip.hbm_idle_w + chip.hbm_j_per_byte * hbm_s, hbm_s, link_s)
