"""Advances one simulated GPU through time."""

import math
import random
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from comppow.core.setting import Cap
from comppow.devices.simulated.chip import DEFAULT_COMM_CUS, HBM_PEAK_BYTES_S, TICK_S, Chip
from comppow.devices.simulated.manager import PowerManager
from comppow.devices.simulated.phases import Phase
from comppow.devices.simulated.physics import Instant, evaluate

IDLE_CLOCK_MHZ = 132.0
# The dip after idle, as AMD's gfx950 benchmarking guide describes it: gaps of a few ms bring it back.
_DIP_AFTER_IDLE_S = 2e-3
_DIP_START_S, _DIP_FADES_S, _DIP_END_S = 2e-3, 20e-3, 50e-3


class Table(NamedTuple):
    """What the firmware latches at each tick. Counters run from power-on; plain gauges are the tick's means."""

    ticks: int = 0
    xcd_j: float = 0.0
    iod_j: float = 0.0
    hbm_j: float = 0.0
    hbm_bytes: float = 0.0
    link_bytes: float = 0.0
    busy_s: float = 0.0
    limited_ticks: int = 0
    power_w: float = 0.0
    power_cap_w: float = 0.0
    clock_mhz: float = IDLE_CLOCK_MHZ
    temperature_c: float = 0.0
    busy_pct: float = 0.0
    memory_pct: float = 0.0
    clock_sum_mhz: float = 0.0
    """Each tick adds its clock."""
    spot_power_w: float = 0.0
    spot_clock_mhz: float = IDLE_CLOCK_MHZ


@dataclass(slots=True)
class Stream:
    """One operator's execution."""

    phases: Sequence[Phase]
    pace: float = 1.0
    index: int = 0
    left: float = 1.0
    end_s: float = 0.0


class Engine:
    """Power is constant within a step, which lasts until a phase ends or the firmware ticks."""

    def __init__(self, chip: Chip, rng: random.Random) -> None:
        self.chip = chip
        self.manager = PowerManager(chip)
        self.now_s = 0.0
        self.comm_cus = DEFAULT_COMM_CUS
        self.streams: list[Stream] = []
        self.on_step: Callable[[float, float, float, float], None] | None = None
        """Takes the time and the true XCD, IOD and HBM energy. For tests of analysis, never for analysis."""
        self._rng = rng
        self._tick_s = TICK_S / (1 + chip.drift_ppm * 1e-6)
        self._next_tick_s = rng.random() * self._tick_s
        self._changes: deque[tuple[float, Cap, float]] = deque()
        self._instant: Instant | None = None
        self._noise = (1.0, 1.0, 1.0)
        self._spot_share = -math.expm1(-TICK_S / chip.spot_lag_s)
        self._worked_s = self._woke_s = -math.inf
        self._xcd_j = self._iod_j = self._hbm_j = self._hbm_bytes = self._link_bytes = self._busy_s = 0.0
        self._temperature_c = chip.ambient_c + 140 * chip.heating_c_per_w
        idle = evaluate(chip, (), (), IDLE_CLOCK_MHZ, 1.0, self._temperature_c, 0)
        self.table = Table(
            temperature_c=self._temperature_c, spot_power_w=idle.xcd_w + idle.iod_w + idle.hbm_w
        )
        self.advance(self._next_tick_s + 1.5 * self._tick_s)

    def request(self, cap: Cap, value: float) -> None:
        """Change a cap, once the chip's switching time has passed."""
        self._changes.append((self.now_s + self.chip.switch_s, cap, value))

    def start(self, streams: Sequence[Stream]) -> None:
        """Replace the work in progress."""
        if self.now_s - self._worked_s > _DIP_AFTER_IDLE_S:
            self._woke_s = self.now_s
        self.streams = list(streams)
        self._instant = None

    def advance(self, until_s: float) -> None:
        """Run to `until_s`, or to the end of the work in progress if that comes first."""
        busy = bool(self.streams)
        while self.now_s < until_s and (self.streams or not busy):
            self._step(min(until_s, self._next_tick_s))
            if self.now_s >= self._next_tick_s:
                self._tick()

    def _step(self, until_s: float) -> None:
        durations_s, xcd_w, iod_w, hbm_w, hbm_bytes_s, link_bytes_s = self._instant or self._evaluate()
        step_s = until_s - self.now_s
        for stream, duration_s in zip(self.streams, durations_s, strict=True):
            if stream.left * duration_s < step_s:
                step_s = stream.left * duration_s
                until_s = self.now_s + step_s
        self.now_s = until_s
        self._xcd_j += xcd_w * step_s * self._noise[0]
        self._iod_j += iod_w * step_s * self._noise[1]
        self._hbm_j += hbm_w * step_s * self._noise[2]
        if self.streams:
            self._hbm_bytes += hbm_bytes_s * step_s
            self._link_bytes += link_bytes_s * step_s
            self._busy_s += step_s
            self._worked_s = until_s
            self._progress(step_s, durations_s)
        if self.on_step:
            self.on_step(self.now_s, self._xcd_j, self._iod_j, self._hbm_j)

    def _progress(self, step_s: float, durations_s: Sequence[float]) -> None:
        for stream, duration_s in zip(self.streams, durations_s, strict=True):
            stream.left -= step_s / duration_s
            if stream.left < 1e-9:
                stream.index, stream.left, stream.end_s = stream.index + 1, 1.0, self.now_s
                self._instant = None
        if self._instant is None:
            self.streams = [stream for stream in self.streams if stream.index < len(stream.phases)]

    def _evaluate(self) -> Instant:
        phases = [stream.phases[stream.index] for stream in self.streams]
        dip = self._dip() if self.chip.idle_dip else 1.0
        paces = [stream.pace * dip for stream in self.streams]
        manager = self.manager
        while True:
            instant = evaluate(
                self.chip,
                phases,
                paces,
                manager.clock_mhz,
                manager.fabric,
                self._temperature_c,
                self.comm_cus,
            )
            if not manager.cut_peak(instant.xcd_w + instant.iod_w + instant.hbm_w):
                self._instant = instant
                return instant

    def _dip(self) -> float:
        awake_s = self.now_s - self._woke_s
        if not _DIP_START_S <= awake_s < _DIP_END_S:
            return 1.0
        return 1 + self.chip.idle_dip * min(1.0, (_DIP_END_S - awake_s) / (_DIP_END_S - _DIP_FADES_S))

    def _tick(self) -> None:
        chip, manager, last, tick_s = self.chip, self.manager, self.table, self._tick_s
        power_w = (self._xcd_j + self._iod_j + self._hbm_j - last.xcd_j - last.iod_j - last.hbm_j) / tick_s
        busy = (self._busy_s - last.busy_s) / tick_s
        settled_c = chip.ambient_c + chip.heating_c_per_w * power_w
        self._temperature_c += (settled_c - self._temperature_c) * tick_s / chip.thermal_s
        clock_mhz = manager.clock_mhz if busy > 0 else IDLE_CLOCK_MHZ
        self.table = Table(
            last.ticks + 1,
            self._xcd_j,
            self._iod_j,
            self._hbm_j,
            self._hbm_bytes,
            self._link_bytes,
            self._busy_s,
            last.limited_ticks + (busy > 0 and manager.limited),
            power_w,
            manager.power_cap_w,
            clock_mhz,
            self._temperature_c,
            min(100.0, 100 * busy),
            100 * (self._hbm_bytes - last.hbm_bytes) / tick_s / HBM_PEAK_BYTES_S,
            last.clock_sum_mhz + clock_mhz,
            last.spot_power_w + self._spot_share * (power_w - last.spot_power_w),
            last.spot_clock_mhz + self._spot_share * (clock_mhz - last.spot_clock_mhz),
        )
        while self._changes and self._changes[0][0] <= self.now_s:
            _, cap, value = self._changes.popleft()
            if cap == "clock_mhz":
                manager.clock_cap_mhz = value
            else:
                manager.power_cap_w = value
        manager.tick(max(power_w, 1.0))
        gauss, spread = self._rng.gauss, chip.power_noise
        self._noise = (gauss(1, spread), gauss(1, spread), gauss(1, spread))
        self._instant = None
        self._next_tick_s += tick_s
