"""The process and the caps of one job's sweep, within its time."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import NamedTuple

from comppow.collect.job.launch import Job, start_job
from comppow.collect.job.signal_relay import Relay
from comppow.collect.sweep.gpus import Caps
from comppow.core.errors import ComppowError
from comppow.core.partition import comm_environment
from comppow.core.setting import Setting
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S, format_seconds
from comppow.devices.interfaces import Clock

DEFAULT = Choice(Setting())

POLL_S = 0.05


class LaunchError(ComppowError):
    """This launch gives no more measurements. Another might."""


class FinishedError(LaunchError):
    """The job came to its own good end."""


class HaltError(ComppowError):
    """Time is up, or the user has asked to stop. Nothing more may start."""


class Held(NamedTuple):
    choice: Choice
    start_ns: int
    end_ns: int


def launch_of(choice: Choice) -> Choice:
    """The part of a choice that lives in the environment, and so takes a launch of its own."""
    return Choice(Setting(comm_cus=choice.setting.comm_cus), choice.env)


class Session:
    """Holds settings and waits. The job is one that it has launched, or else one that it only watches.

    `start` launches it, on however many nodes. `env` is for a second command beside it.
    """

    def __init__(
        self,
        caps: Caps,
        clock: Clock,
        relay: Relay,
        *,
        start: Callable[..., AbstractContextManager[Job]] = start_job,
        env: Mapping[str, str] | None = None,
        vendor: str | None = None,
        max_time_s: float = math.inf,
    ) -> None:
        self.clock = clock
        self.launches = 0
        self.status: int | None = None
        """The exit status of the user's command, where it ended by itself in its own environment."""
        self.held: list[Held] = []
        """When each choice other than the default was in force."""
        self.choice = DEFAULT
        self._caps, self._relay, self._env, self._vendor = caps, relay, env or {}, vendor
        self._max_time_s, self._start_ns = max_time_s, clock.now_ns()
        self._start = start
        self._since_ns = 0
        self._stack = ExitStack()
        self._job: Job | None = None
        self._noun = "job"
        self._interrupted = False

    @property
    def left_s(self) -> float:
        return self._max_time_s - (self.clock.now_ns() - self._start_ns) / NS_PER_S

    @property
    def interrupted(self) -> bool:
        return self._interrupted or self._relay.interrupted or bool(self._job and self._job.interrupted)

    def make_way(self) -> None:
        """Lift the caps and stop what runs, unless there is no time for another launch."""
        self.check_time()
        self.hold(launch_of(self.choice))
        self.stop()
        self.check_time()

    def watch(self, job: Job) -> None:
        """Take over a job that the caller has started, and will stop."""
        self._job = job

    def launch(
        self, command: Sequence[str], choice: Choice, noun: str, on_line: Callable[[str], None] | None = None
    ) -> None:
        """Stop what runs, and start `command` in the environment of `choice`, with no cap."""
        self.make_way()
        self.hold(launch_of(choice))
        env = {**comm_environment(choice.setting.comm_cus, self._vendor), **dict(choice.env)}
        self._job, self._noun = (
            self._stack.enter_context(self._start(command, env=env, on_line=on_line)),
            noun,
        )
        self.launches += 1

    def hold(self, choice: Choice) -> None:
        """Set a choice's caps."""
        if choice == self.choice:
            return
        self._caps.change(Setting(clock_mhz=choice.setting.clock_mhz, power_cap_w=choice.setting.power_cap_w))
        self.note_held()
        self.choice = choice

    def note_held(self) -> None:
        now_ns = self.clock.now_ns()
        if self.choice != DEFAULT:
            self.held.append(Held(self.choice, self._since_ns, now_ns))
        self._since_ns = now_ns

    def pause(self, duration_s: float = POLL_S) -> None:
        """Wait, and raise as soon as measuring cannot go on."""
        self.clock.sleep(duration_s)
        status = self._job.wait(0) if self._job else None
        if status is not None and not self.interrupted:
            self.ended(self._noun, status)
        self.check_time()

    def run_beside(self, command: Sequence[str], on_line: Callable[[str], None]) -> int:
        """Run a second command to its end while the first stays up."""
        with start_job(command, env=self._env, on_line=on_line) as second:
            while (status := second.wait(POLL_S)) is None:
                self._interrupted |= second.interrupted
                self.pause(0)
            self._interrupted |= second.interrupted
        if self.interrupted:
            self.status = status
            self.check_time()
        return status

    def ended(self, noun: str, status: int) -> None:
        if launch_of(self.choice) == DEFAULT:
            self.status = status
        if not status:
            raise FinishedError(f"The {noun} ended before the measurements did.")
        under = "at the default setting" if self.choice == DEFAULT else f"under {self.choice}"
        raise LaunchError(f"The {noun} exited with status {status}, {under}.")

    def check_time(self) -> None:
        if self.interrupted:
            raise HaltError("The measurements were interrupted.")
        if self.left_s <= 0:
            raise HaltError(f"The {format_seconds(self._max_time_s)} of --max-time ran out.")

    def wait(self) -> None:
        """Let what runs come to its own end."""
        if self._job:
            status = self._job.wait()
            self.status = self.status or status

    def stop(self) -> None:
        if self._job:
            self._interrupted = self.interrupted
            if (status := self._job.wait(0)) is not None and launch_of(self.choice) == DEFAULT:
                self.status = self.status or status
        self._job = None
        self._stack.close()
