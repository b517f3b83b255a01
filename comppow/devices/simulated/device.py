"""The simulated GPU behind the interfaces that hardware has."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from comppow.core import signals
from comppow.core.errors import ControlError
from comppow.core.gpu import Gpu, SensorInfo
from comppow.core.setting import CAPS, Cap
from comppow.devices.interfaces import Range, Reading
from comppow.devices.simulated import chip as mi300x
from comppow.devices.simulated.chip import TICK_S, Chip
from comppow.devices.simulated.clock import SimulatedClock
from comppow.devices.simulated.engine import Engine
from comppow.devices.simulated.phases import Phase
from comppow.devices.simulated.runner import SimulatedRunner

_TOTAL_J, _XCD_J, _IOD_J, _HBM_J = (signals.energy(part) for part in (signals.TOTAL, *signals.DIES))
_TOTAL_W = signals.power(signals.TOTAL)
_UPTIME_NS = 86_400 * 10**9
_RANGES = {
    "clock_mhz": Range(mi300x.MIN_CLOCK_MHZ, mi300x.MAX_CLOCK_MHZ),
    "power_cap_w": Range(mi300x.MIN_POWER_CAP_W, mi300x.MAX_POWER_CAP_W),
}


class SimulatedNode:
    """GPUs that share a clock. `kernels` gives phases to operators that are not modelled, by their spelling."""

    def __init__(
        self, chips: Sequence[Chip], *, seed: int = 0, kernels: Mapping[str, Sequence[Phase]] | None = None
    ) -> None:
        self.spec = f"sim:{seed}" if seed else "sim"
        self.seed = seed
        self.rng = random.Random(seed)
        self.engines = [Engine(chip, self.rng) for chip in chips]
        self.clock = SimulatedClock(self.engines, self.rng, time.time_ns() // 10**9 * 10**9)
        self.devices = tuple(_NodeGpu(self, index) for index in range(len(chips)))
        self._kernels = kernels or {}

    def open_runner(self) -> SimulatedRunner:
        return SimulatedRunner(self.engines, self.clock, self.rng, self._kernels)


class _NodeGpu:
    visible = True
    gpu = Gpu(
        id="0",
        vendor="amd",
        model="MI300X",
        driver="simulated",
        compute_units=mi300x.COMPUTE_UNITS,
        power_limit_w=mi300x.MAX_POWER_CAP_W,
        max_clock_mhz=mi300x.MAX_CLOCK_MHZ,
    )

    def __init__(self, node: SimulatedNode, index: int) -> None:
        self.gpu = replace(self.gpu, id=str(index))
        self.spec = f"sim:{node.seed}/{index}" if index else node.spec
        self.engine = node.engines[index]
        self.clock = node.clock
        self.open_runner = node.open_runner
        self._rng = node.rng
        self._control = SimulatedControl(self.engine, index)

    def select(self) -> Mapping[str, str]:
        return {}

    def open_sensor(self) -> "SimulatedSensor":
        return SimulatedSensor(self.engine, self.clock, self._rng)

    def open_control(self) -> "SimulatedControl":
        return self._control


class SimulatedDevice(_NodeGpu):
    """A GPU that is alone on its node."""

    def __init__(
        self, *, seed: int = 0, chip: Chip | None = None, kernels: Mapping[str, Sequence[Phase]] | None = None
    ) -> None:
        super().__init__(SimulatedNode([chip or Chip()], seed=seed, kernels=kernels), 0)


class SimulatedSensor:
    """Gives the table that the firmware last latched, as `pm_metrics` does."""

    info = SensorInfo(source="simulator", origin="simulated", update_period_s=TICK_S)

    def __init__(self, engine: Engine, clock: SimulatedClock, rng: random.Random) -> None:
        self._engine = engine
        self._clock = clock
        self._rng = rng

    def read(self) -> Reading:
        engine = self._engine
        table = engine.table
        values = {
            _TOTAL_J: table.xcd_j + table.iod_j + table.hbm_j,
            _XCD_J: table.xcd_j,
            _IOD_J: table.iod_j,
            _HBM_J: table.hbm_j,
            _TOTAL_W: float(round(table.spot_power_w)),
            signals.CLOCK: table.clock_mhz,
            signals.TEMPERATURE: table.temperature_c,
            signals.COMPUTE_ACTIVITY: table.busy_pct,
            signals.MEMORY_ACTIVITY: table.memory_pct,
            signals.POWER_LIMIT: table.power_cap_w,
            signals.LIMITED: table.limited_ticks * TICK_S,
            signals.MEMORY_BYTES: table.hbm_bytes,
            signals.LINK_BYTES: table.link_bytes,
        }
        latency_s = engine.chip.read_s * (1 + self._rng.expovariate(1))
        return Reading(
            self._clock.at_ns(engine.now_s + latency_s), _UPTIME_NS + table.ticks * 1_000_000, values
        )

    def close(self) -> None:
        """There is nothing to release."""


class SimulatedControl:
    """The `Control` of a simulated GPU."""

    def __init__(self, engine: Engine, index: int) -> None:
        self._engine = engine
        self._index = index
        self._values = {cap: _RANGES[cap].high for cap in CAPS}

    def range(self, cap: Cap) -> Range:
        return _RANGES[cap]

    def obstacle(self, cap: Cap) -> str | None:
        return None

    def get(self, cap: Cap) -> float | None:
        return self._values[cap]

    def save(self, cap: Cap) -> dict[str, Any]:
        return {"value": self._values[cap]}

    def set(self, cap: Cap, value: float) -> None:
        limits = _RANGES[cap]
        if not limits.low <= value <= limits.high:
            raise ControlError(
                f"GPU {self._index} (simulated) cannot take {cap} = {value:g}. "
                f"Its range is {limits.low:g} to {limits.high:g}."
            )
        self._values[cap] = value
        self._engine.request(cap, value)

    def restore(self, cap: Cap, saved: Mapping[str, Any]) -> None:
        self.set(cap, saved["value"])
