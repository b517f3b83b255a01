"""Executing operators back to back, timed by device events."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from comppow.devices.pytorch.backend import Backend, Launch, Stream
from comppow.devices.pytorch.timing import Anchor, tie

WARM_UPS = 3
TRIAL_EXECUTIONS = 8
ANCHOR_TRIES = 5
NEIGHBOURS = 32
# The host keeps the queue full only while a launch costs it less than this share of an execution.
LAUNCH_SHARE = 0.5
GRAPH_LAUNCHES = 16
MAX_GRAPH_EXECUTIONS = 256

Span = tuple[int, int, float, float]
"""The operator's place in the workload, the iteration, and its start and end in device nanoseconds."""


class Lane(NamedTuple):
    """One operator, its stream, and whether a graph can replay it."""

    stream: Stream
    launch: Launch
    capturable: bool


class BurstTimer:
    """Runs one operator, or a pair whose iterations start together on two streams."""

    def __init__(self, backend: Backend, lanes: Sequence[Lane], barrier: Callable[[], object]) -> None:
        self.starved = False
        """Whether the host launches too slowly to keep the device busy, so that times include gaps."""
        self.graph_executions = 1
        """How many executions one graph launches. They share its time equally."""
        self._backend = backend
        self._lanes = lanes
        self._barrier = barrier
        self._events: list[Any] = []
        self._graph: Launch | None = None
        self._anchor_events = [backend.event() for _ in range(2 * ANCHOR_TRIES)]
        self._anchors: list[Anchor] = []
        self._last_anchor: Any = None
        self._warm_up()

    def run(self, bursts: Sequence[tuple[float, int]]) -> list[tuple[int, int, int, int, int]]:
        """For each execution: operator, burst, iteration, and start and end on the host's clock."""
        self._reserve(max((count for _, count in bursts), default=0))
        self._anchors, self._last_anchor = [], None
        timed = []
        idle_since_s = time.monotonic()
        for delay_s, count in bursts:
            time.sleep(max(idle_since_s + delay_s - time.monotonic(), 0))
            self._anchor()
            self._barrier()
            marks = self._launch(count)
            self._backend.synchronize()
            idle_since_s = time.monotonic()
            spans = self._spans(marks, self._last_anchor, self._anchors[-1].device_ns)
            timed.append((self._anchors[-1].device_ns, spans))
            self._anchor()
        executions = []
        for burst, (begin_ns, spans) in enumerate(timed):
            around = self._anchors[max(2 * burst - NEIGHBOURS, 0) : 2 * burst + 2 + NEIGHBOURS]
            clock = tie(around, begin_ns, self._anchors[2 * burst + 1].device_ns)
            executions += [
                (operator, burst, iteration, clock.on_host(start), clock.on_host(end))
                for operator, iteration, start, end in spans
            ]
        return executions

    def _warm_up(self) -> None:
        """Let libraries choose their kernels; then see whether launches keep up with executions."""
        self._reserve(TRIAL_EXECUTIONS)
        self._launch(WARM_UPS)
        self._backend.synchronize()
        self._barrier()
        began_s = time.perf_counter()
        marks = self._launch(TRIAL_EXECUTIONS)
        launch_s = (time.perf_counter() - began_s) / TRIAL_EXECUTIONS
        self._backend.synchronize()
        spans = self._spans(marks, self._events[0], 0)
        execution_s = max(end for *_, end in spans) / 1e9 / TRIAL_EXECUTIONS
        if launch_s < LAUNCH_SHARE * execution_s:
            return
        (stream, launch, capturable), *others = self._lanes
        if capturable and not others:
            # The trial's times include its gaps, so the kernel may be much shorter than it seemed.
            count = min(math.ceil(GRAPH_LAUNCHES * launch_s / max(execution_s, 1e-6)), MAX_GRAPH_EXECUTIONS)
            self._graph = stream.capture(launch, count)
        if self._graph:
            self.graph_executions = count
            stream.launch(self._graph)
            self._backend.synchronize()
        else:
            self.starved = launch_s > 0.9 * execution_s

    def _reserve(self, executions: int) -> None:
        launches = min(executions, executions // self.graph_executions + self.graph_executions)
        wanted = 1 + launches * (1 if len(self._lanes) == 1 else 2 * len(self._lanes))
        self._events += [self._backend.event() for _ in range(wanted - len(self._events))]
        self._backend.synchronize()

    def _launch(self, count: int) -> list[tuple[int, int, int, Any, Any]]:
        """Queue a whole burst without waiting. Gives operator, first iteration, executions and two events."""
        events = iter(self._events)
        marks = []
        if len(self._lanes) == 1:
            stream, launch, _ = self._lanes[0]
            size = self.graph_executions
            firsts = [*range(0, count - count % size, size), *range(count - count % size, count + 1)]
            stream.record(start := next(events))
            for first, following in pairwise(firsts):
                stream.launch(self._graph if self._graph and following - first > 1 else launch)
                stream.record(end := next(events))
                marks.append((0, first, following - first, start, end))
                start = end
            return marks
        ends: list[Any] = []
        for iteration in range(count):
            for lane, other_end in zip(self._lanes, reversed(ends), strict=False):
                lane.stream.wait(other_end)
            ends = []
            for operator, (stream, launch, _) in enumerate(self._lanes):
                stream.record(start := next(events))
                stream.launch(launch)
                stream.record(end := next(events))
                marks.append((operator, iteration, 1, start, end))
                ends.append(end)
        return marks

    @staticmethod
    def _spans(marks: Sequence[tuple[int, int, int, Any, Any]], origin: Any, origin_ns: float) -> list[Span]:
        """Times are float32 milliseconds, so they are taken from an event just before the burst."""
        spans = []
        for operator, first, count, start, end in marks:
            start_ns, end_ns = (origin_ns + origin.elapsed_time(event) * 1e6 for event in (start, end))
            each_ns = (end_ns - start_ns) / count
            spans += [
                (operator, first + n, start_ns + n * each_ns, start_ns + (n + 1) * each_ns)
                for n in range(count)
            ]
        return spans

    def _anchor(self) -> None:
        """Bracket an event on the idle device between two host readings, and keep the narrowest try."""
        stream = self._lanes[0].stream
        half = len(self._anchors) % 2 * ANCHOR_TRIES
        tries = []
        for event in self._anchor_events[half : half + ANCHOR_TRIES]:
            before_ns = time.time_ns()
            stream.record(event)
            while not event.query():
                pass
            tries.append((before_ns, time.time_ns(), event))
        before_ns, after_ns, event = min(tries, key=lambda each: each[1] - each[0])
        device_ns = 0.0
        if self._anchors:
            device_ns = self._anchors[-1].device_ns + self._last_anchor.elapsed_time(event) * 1e6
        self._anchors.append(Anchor(device_ns, before_ns, after_ns))
        self._last_anchor = event
