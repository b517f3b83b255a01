"""What every vendor, and the simulator, provides."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, runtime_checkable

from comppow.core.gpu import Gpu, SensorInfo
from comppow.core.setting import Cap
from comppow.core.workload import Workload


class Reading(NamedTuple):
    """One GPU's values, with the host's time of the read and the firmware's own stamp if it has one."""

    time_ns: int
    device_ns: int | None
    signals: Mapping[str, float]
    """Keyed by the names in `core.signals`."""


class Sensor(Protocol):
    """Reads one physical GPU without privilege. Counters only ever rise. A failed read is a DeviceError."""

    @property
    def info(self) -> SensorInfo: ...

    def read(self) -> Reading: ...

    def close(self) -> None: ...


class Batch(NamedTuple):
    """Readings as columns of one length, perhaps 0. The set of signals can differ from batch to batch."""

    time_ns: array[int]
    device_ns: array[int] | None
    signals: Mapping[str, array[Any]]
    """Typecode `d`, or `f` for a gauge, with NaN for a missing value; or the device's own integers."""
    scales: Mapping[str, float] = MappingProxyType({})
    """What columns are still to be multiplied by, which costs a reader far less than the sampler."""


class BatchSensor(Sensor, Protocol):
    """A sensor for high rates, which puts off all decoding. `devices.batches.batched` makes one of any."""

    def poll(self) -> None:
        """Take a reading and keep it. Never fails: trouble shows in `info.notes`, and as NaN."""

    def quickest_poll(self) -> Callable[[], None]:
        """What `poll` comes down to, until the next `drain`."""

    def drain(self) -> Batch:
        """The readings since the last call, without repeats and those that fail their checks."""


@dataclass(frozen=True)
class Range:
    """What a cap can be set to. `steps` lists the values where the device takes only some."""

    low: float
    high: float
    steps: tuple[float, ...] = ()


class Control(Protocol):
    """Changes one physical GPU, and is called by leases alone.

    A failure is a ControlError that names the GPU, the control and the value.
    """

    def range(self, cap: Cap) -> Range: ...

    def obstacle(self, cap: Cap) -> str | None:
        """Why this process cannot set the cap, as far as can be told without writing."""

    def get(self, cap: Cap) -> float | None:
        """The cap in force, or None where the vendor has no getter."""

    def save(self, cap: Cap) -> dict[str, Any]:
        """All that `restore` needs, in any process, as JSON. Its `value` is what `get` gives."""

    def set(self, cap: Cap, value: float) -> None:
        """Write a ceiling, and verify it as far as the vendor allows."""

    def restore(self, cap: Cap, saved: Mapping[str, Any]) -> None:
        """Put back what `save` saw, and verify it. Harmless to repeat, or where nothing was changed."""


class Burst(NamedTuple):
    """Wait idle, then execute a workload back to back."""

    delay_s: float
    executions: int


class Execution(NamedTuple):
    """One operator's execution on the node's first GPU, in host time. A pair gives two per iteration."""

    name: str
    burst: int
    iteration: int
    start_ns: int
    end_ns: int


class Runner(Protocol):
    """Runs workloads on a node's GPUs. The two operators of a pair start each iteration together."""

    def run(
        self, workload: Workload, bursts: Sequence[Burst], *, comm_cus: int | None = None
    ) -> list[Execution]:
        """Block until all bursts are done. The first call for a workload also sets it up, untimed."""

    def close(self) -> None: ...


class Clock(Protocol):
    """The time in which a node's GPUs run: the host's, or the simulator's."""

    def now_ns(self) -> int: ...

    def sleep(self, duration_s: float) -> None: ...


@runtime_checkable
class VirtualClock(Clock, Protocol):
    """Time that passes only inside `sleep` and `Runner.run`, so that no other process can sample it."""

    def every(self, period_s: float, action: Callable[[], None]) -> Callable[[], None]:
        """Call `action` as time passes, until the returned function is called."""


class Device(Protocol):
    """One physical GPU, however many partitions it has."""

    @property
    def gpu(self) -> Gpu: ...

    @property
    def spec(self) -> str:
        """The `--device` value that names it in any process on this host, such as `amd:3`."""

    @property
    def visible(self) -> bool:
        """Whether the `*_VISIBLE_DEVICES` variables let a job in this environment use it."""

    def select(self) -> Mapping[str, str]:
        """The visibility variable and its value that give a fresh process this GPU alone.

        Values for several GPUs join with commas. Every other visibility variable must be unset.
        """

    def open_sensor(self) -> Sensor: ...

    def open_control(self) -> Control: ...
