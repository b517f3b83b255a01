"""The simulated MI300X's constants. docs/simulator.md says which are published and which are assumed."""

from dataclasses import dataclass

COMPUTE_UNITS = 304
MIN_CLOCK_MHZ, MAX_CLOCK_MHZ = 500.0, 2100.0
MIN_POWER_CAP_W, MAX_POWER_CAP_W = 300.0, 750.0
FLOP_PER_CU_CYCLE = {"bf16": 2048, "fp16": 2048, "fp32": 256, "fp64": 256}
LAST_LEVEL_CACHE_BYTES = 256e6
HBM_CAPACITY_BYTES = 192e9
HBM_PEAK_BYTES_S = 5.3e12
RANKS = 8
DEFAULT_COMM_CUS = 64
TICK_S = 1e-3
"""The firmware's period, on its own clock."""


@dataclass(frozen=True, kw_only=True)
class Chip:
    """What differs from one chip to the next, and is hidden from analysis."""

    # Voltage is flat up to the knee, then linear in clock.
    floor_v: float = 0.66
    knee_mhz: float = 1000.0
    top_v: float = 0.99

    # XCD switching power is capacitance x clock x voltage squared; these are watts at 1 GHz and 1 V.
    clock_tree_w: float = 11.0
    matrix_w: float = 795.0
    copy_w: float = 60.0
    leakage_w_per_v: float = 30.0
    leakage_per_c: float = 0.008

    iod_idle_w: float = 88.0
    hbm_idle_w: float = 32.0
    cache_j_per_byte: float = 22e-12
    memory_controller_j_per_byte: float = 25e-12
    hbm_j_per_byte: float = 56e-12
    link_j_per_byte: float = 280e-12

    matrix_efficiency: float = 0.97
    cache_bytes_s: float = 12e12
    hbm_bytes_s: float = 4.3e12
    link_bytes_s: float = 322e9
    copy_bytes_s_per_cu: float = 14e9
    launch_s: float = 3e-6

    ambient_c: float = 32.0
    heating_c_per_w: float = 0.055
    thermal_s: float = 6.0

    manager_gain: float = 0.11
    peak_over_limit: float = 1.3
    fabric_trim: float = 0.2
    switch_s: float = 1e-3

    spot_lag_s: float = 0.1
    """Spot power and clock follow the truth through this first-order lag, as measured on two MI300s."""
    idle_dip: float = 0.0
    """How much longer work takes 2 to 20 ms after a pause. AMD reports up to 0.45 for a GEMM on an MI355X."""

    burst_noise: float = 0.003
    execution_noise: float = 0.003
    power_noise: float = 0.004
    outlier_share: float = 0.03

    drift_ppm: float = 18.0
    read_s: float = 8e-6
    event_offset_s: float = 12e-6
    """The error with which kernels' times are tied to the host's clock."""

    def voltage_v(self, clock_mhz: float) -> float:
        """The XCDs' voltage at a clock."""
        if clock_mhz <= self.knee_mhz:
            return self.floor_v
        rise = (clock_mhz - self.knee_mhz) / (MAX_CLOCK_MHZ - self.knee_mhz)
        return self.floor_v + (self.top_v - self.floor_v) * rise
