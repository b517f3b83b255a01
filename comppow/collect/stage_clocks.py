"""Setting each stage's clock as the job's marks arrive, and measuring how long a switch takes.

The job only appends a line to a file at each mark. This process reads it and writes the clock.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import cycle
from statistics import median

from comppow.collect.lane import Lane
from comppow.control.lease import Lease, allowed_range, hold
from comppow.control.limits import clamped
from comppow.core import signals
from comppow.core.errors import DeviceError
from comppow.core.results.stages import Switch
from comppow.core.setting import Setting
from comppow.core.units import NS_PER_S
from comppow.core.workload import parse_workload
from comppow.devices.factory import Node
from comppow.devices.interfaces import Burst, Clock, Sensor, VirtualClock
from comppow.store.spool.marks import Mark

POLL_S = 0.0005
PROBE = parse_workload("gemm:2048x2048x2048")
PROBE_SWITCHES = 6
LONGEST_SWITCH_S = 2.0


class StageClocks:
    """Where a region comes several times in an iteration, each time takes the next of its switches."""

    def __init__(self, switches: Sequence[Switch], node: Node, lease: Lease) -> None:
        grouped: dict[tuple[str, str], list[Switch]] = {}
        for switch in switches:
            grouped.setdefault((switch.region, switch.at), []).append(switch)
        self._switches = {key: cycle(each) for key, each in grouped.items()}
        self._settings = {
            clock: clamped(node.devices[0], Setting(clock_mhz=clock))
            for clock in {each.clock_mhz for each in switches}
        }
        self._clock = node.clock
        self._lease = lease
        self._ranks: list[int | None] = []
        self.lane = Lane("stage")
        self.marks_seen = 0
        self.writes = 0
        self.delay_s = 0.0
        """From the marks to the ends of their writes, in all."""

    def prepare(self) -> None:
        """Write once before the job starts, since a lease's first write is slow. A single cap then stays."""
        settings = set(self._settings.values())
        self._lease.change(max(settings, key=lambda setting: setting.clock_mhz or 0))
        if len(settings) > 1:
            self._lease.change(Setting())
        else:
            self.lane.enter("all stages", self._clock.now_ns(), self._lease.setting.clock_mhz)

    def take(self, marks: Sequence[Mark]) -> None:
        """Follow the first rank to mark. Of marks that came together, only the last is still worth a write."""
        latest = None
        for mark in marks:
            switches = self._switches.get((mark.name, "start" if mark.end_ns is None else "end"))
            if switches and mark.rank in (self._ranks or [mark.rank]):
                self._ranks = [mark.rank]
                self.marks_seen += 1
                latest = next(switches), mark.end_ns or mark.start_ns
        if latest is None:
            return
        switch, marked_ns = latest
        setting = self._settings[switch.clock_mhz]
        if setting != self._lease.setting:
            self._lease.change(setting)
            self.writes += 1
            self.delay_s += (self._clock.now_ns() - marked_ns) / NS_PER_S
        self.lane.enter(switch.stage, self._clock.now_ns(), setting.clock_mhz)


def measure_switch_s(node: Node) -> float:
    """The time from asking for a clock cap to seeing it, under load: the median of the slower direction."""
    allowed = allowed_range(node.devices, "clock_mhz")
    # Both are low, so that no power limit hides them.
    caps = [
        clamped(node.devices[0], Setting(clock_mhz=allowed.low + share * (allowed.high - allowed.low)))
        for share in (0.2, 0.35)
    ]
    with (
        hold(node.devices, caps[1]) as lease,
        closing(node.devices[-1].open_sensor()) as sensor,
        closing(node.open_runner()) as runner,
    ):
        (once,) = runner.run(PROBE, [Burst(0, 3)])[-1:]
        burst = Burst(0, max(NS_PER_S // 2 // max(once.end_ns - once.start_ns, 10_000), 1))
        timer = _SwitchTimer(lease, sensor, node.clock, caps)
        with _every(node.clock, POLL_S, timer.tick):
            while len(timer.delays_s) < PROBE_SWITCHES and not timer.error:
                runner.run(PROBE, [burst])
    if timer.error:
        raise timer.error
    return max(median(timer.delays_s[first::2]) for first in (0, 1))


class _SwitchTimer:
    def __init__(self, lease: Lease, sensor: Sensor, clock: Clock, caps: Sequence[Setting]) -> None:
        self._lease, self._sensor, self._clock, self._caps = lease, sensor, clock, caps
        self._asked_ns, self._timing = clock.now_ns(), False
        self.delays_s: list[float] = []
        self.error: Exception | None = None

    def tick(self) -> None:
        try:
            if not self.error:
                self._advance()
        except Exception as error:  # It is raised again on the caller's thread.
            self.error = error

    def _advance(self) -> None:
        low, high = (each.clock_mhz or 0.0 for each in self._caps)
        wanted = self._lease.setting.clock_mhz or 0.0
        reached = self._sensor.read().signals.get(signals.CLOCK, 0.0)
        waited_s = (self._clock.now_ns() - self._asked_ns) / NS_PER_S
        if abs(reached - wanted) < (high - low) / 4:
            if self._timing:
                self.delays_s.append(waited_s)
            self._asked_ns, self._timing = self._clock.now_ns(), True
            self._lease.change(self._caps[wanted == low])
        elif waited_s > LONGEST_SWITCH_S:
            raise DeviceError(
                f"{LONGEST_SWITCH_S:g} s after a cap of {wanted:g} MHz, the GPU read {reached:.0f} MHz under load, "
                "so a switch cannot be timed here. Give --switch-time."
            )


@contextmanager
def _every(clock: Clock, period_s: float, action: Callable[[], None]) -> Iterator[None]:
    if isinstance(clock, VirtualClock):
        cancel = clock.every(period_s, action)
        try:
            yield
        finally:
            cancel()
        return
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(period_s):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
