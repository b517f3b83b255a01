"""The sampler's reading thread: a steady rate that yields to slow reads, and outlives a read that hangs."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic, sleep

from comppow.collect.sampler.channel import Channel

DRAIN_EVERY_S = 0.25
HUNG_AFTER_S = 2.0
OPENING_S = 8.0
"""Allowed on top of that to open a sensor: a vendor's library can take seconds to start on eight GPUs."""
# A read is a message to the GPU's firmware, which has other work. These bound the time spent in reads.
NODE_DUTY = 0.5
GPU_DUTY = 0.25
TIME_READS_EVERY_S = 0.03
# Reads in step with the firmware's tick would hide its phase, which ties its clock to the host's.
SLIDE = 0.0037
MAX_SLIDE_S = 37e-6
_BRIEF_S = 0.002
"""A request can wait this long, and a sleep costs less than a lock that it could cut short."""


class Poller:
    """Reads `channels` at a steady rate, in a thread that it replaces if a read hangs."""

    def __init__(self, rate_hz: float) -> None:
        self.channels: list[Channel] = []
        self._period_s = 1 / rate_hz
        self._requests: deque[threading.Event] = deque()
        self._wake = threading.Lock()
        self._start_thread()

    def sample_now(self) -> None:
        """Return when every channel that answers has delivered a reading from after this call."""
        done = threading.Event()
        self._requests.append(done)
        if self._wake.locked():
            self._wake.release()
        while not done.wait(DRAIN_EVERY_S):
            self.watch()

    def watch(self) -> None:
        """Leave a hung read to its thread, and go on with the other GPUs in a new one."""
        channel = self._thread.busy
        if channel and monotonic() - self._thread.busy_since_s > HUNG_AFTER_S:
            channel.hung = True
            channel.notes.setdefault("hung", f"A read gave no answer for over {HUNG_AFTER_S:g} s.")
            self._thread.abandoned = True
            self._start_thread()

    def stop(self) -> None:
        """Let the thread end after its next read."""
        self._thread.abandoned = True

    def _start_thread(self) -> None:
        self._thread = _Thread(self.channels, self._period_s, self._requests, self._wake)
        self._thread.start()


class _Abandoned(BaseException):
    """Ends a thread whose read came back after it had been replaced."""


class _Thread(threading.Thread):
    def __init__(
        self, channels: list[Channel], period_s: float, requests: deque[threading.Event], wake: threading.Lock
    ) -> None:
        super().__init__(daemon=True)
        self.busy: Channel | None = None
        self.busy_since_s = 0.0
        self.abandoned = False
        self._channels = channels
        self._period_s = period_s
        self._requests = requests
        self._wake = wake
        self._plan: list[tuple[Channel, Callable[[], None]]] = []
        """The calls of one tick, while every channel is sound and read on each."""

    def run(self) -> None:
        try:
            self._loop()
        except _Abandoned:
            if self.busy:
                self.busy.hung = False

    def _loop(self) -> None:
        channels = self._channels
        period_s = self._period_s - min(self._period_s * SLIDE, MAX_SLIDE_S)
        due_s = drain_s = timing_s = monotonic()
        tick = turn = 0
        while True:
            while self._requests:
                self._sample_all()
                self._requests.popleft().set()
            wait_s = due_s - monotonic()
            if wait_s > _BRIEF_S:
                if self._wake.acquire(True, wait_s):
                    continue
            elif wait_s > 0:
                sleep(wait_s)
            if self._plan and due_s < timing_s:
                self._poll_by_plan()
            else:
                self._poll_and_time(tick)
                timing_s = due_s + TIME_READS_EVERY_S
            now_s = monotonic()
            tick += 1
            # One GPU at a time, so that decoding never leaves a long hole in the others' samples.
            while drain_s < now_s and channels:
                turn += 1
                self._service(channels[turn % len(channels)])
                drain_s = max(drain_s, now_s - DRAIN_EVERY_S) + DRAIN_EVERY_S / len(channels)
            due_s += period_s
            if due_s < now_s:
                due_s += math.ceil((now_s - due_s) / period_s) * period_s

    def _poll_by_plan(self) -> None:
        """After each sleep the CPU's caches are cold, and every line that is touched costs more than it seems."""
        self.busy_since_s = monotonic()
        for channel, poll in self._plan:
            self.busy = channel
            try:
                poll()
            except Exception as error:
                channel.fail(error)
            if self.abandoned:
                raise _Abandoned
        self.busy = None

    def _poll_and_time(self, tick: int) -> None:
        for channel in self._channels:
            if channel.sensor and not tick % channel.stride and not channel.hung:
                self._call(channel, Channel.poll)
                channel.costs_s.append(monotonic() - self.busy_since_s)

    def _service(self, channel: Channel) -> None:
        self._call(channel, Channel.open)
        self._call(channel, Channel.drain)
        channel.pace(self._period_s, min(GPU_DUTY, NODE_DUTY / len(self._channels)))
        self._make_plan()

    def _sample_all(self) -> None:
        for action in (Channel.open, Channel.probe, Channel.poll, Channel.drain):
            for channel in self._channels:
                self._call(channel, action)
        self._make_plan()

    def _make_plan(self) -> None:
        plain = all(each.stride == 1 and not each.hung and not each.notes for each in self._channels)
        self._plan = [(each, each.sensor.quickest_poll()) for each in self._channels if each.sensor and plain]

    def _call(self, channel: Channel, action: Callable[[Channel], None]) -> None:
        """Nothing that one GPU's driver or library raises may end the others' recording."""
        if channel.hung:
            if self._requests and action is Channel.drain:
                channel.blank()
            return
        opening = channel.info is None and action in (Channel.open, Channel.probe)
        self.busy_since_s, self.busy = monotonic() + OPENING_S * opening, channel
        try:
            action(channel)
        except Exception as error:
            channel.fail(error)
        if self.abandoned:
            raise _Abandoned
        self.busy = None
