"""Virtual time."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from comppow.core.units import NS_PER_S
from comppow.devices.simulated.chip import TICK_S
from comppow.devices.simulated.engine import Engine


@dataclass(eq=False)
class _Timer:
    period_s: float
    action: Callable[[], None]
    slot_s: float
    due_s: float


class SimulatedClock:
    """The host's clock, which moves only as its GPUs' engines do."""

    def __init__(self, engines: Sequence[Engine], rng: random.Random, epoch_ns: int) -> None:
        self._engines = engines
        self._engine = engines[0]
        self._catch_up(max(engine.now_s for engine in engines))
        self._rng = rng
        self._epoch_ns = epoch_ns
        self._timers: list[_Timer] = []
        self._due_s = math.inf

    def at_ns(self, engine_s: float) -> int:
        """An engine's time on this clock."""
        return self._epoch_ns + round(engine_s * NS_PER_S)

    def now_ns(self) -> int:
        return self.at_ns(self._engine.now_s)

    def sleep(self, duration_s: float) -> None:
        until_s = self._engine.now_s + duration_s
        while self._engine.now_s < until_s:
            self._advance(self._engine, until_s)

    def drain(self) -> None:
        """Let time pass until every GPU's work in progress is done."""
        for engine in self._engines:
            while engine.streams:
                self._advance(engine, math.inf)

    def every(self, period_s: float, action: Callable[[], None]) -> Callable[[], None]:
        first_s = self._engine.now_s + period_s
        timer = _Timer(period_s, action, first_s, first_s)
        self._timers.append(timer)
        self._due_s = min(self._due_s, first_s)
        return lambda: self._timers.remove(timer)

    def _catch_up(self, until_s: float) -> None:
        for engine in self._engines:
            while engine.now_s < until_s:
                engine.advance(until_s)

    def _advance(self, leader: Engine, until_s: float) -> None:
        leader.advance(min(until_s, self._due_s))
        now_s = leader.now_s
        self._catch_up(now_s)
        if now_s < self._due_s:
            return
        for timer in [timer for timer in self._timers if timer.due_s <= now_s]:
            # A sampler wakes late by a varying amount, and so never locks onto the firmware's ticks.
            timer.slot_s += timer.period_s
            timer.due_s = timer.slot_s + self._rng.random() * min(timer.period_s, TICK_S)
            timer.action()
        self._due_s = min((timer.due_s for timer in self._timers), default=math.inf)
