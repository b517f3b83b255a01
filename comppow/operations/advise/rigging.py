"""What an experiment on a job is set up with: a recording, a lease on the job's GPUs, and a session."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from comppow.collect.job.counter import StepCounter
from comppow.collect.job.log_file import follow_log
from comppow.collect.job.signal_relay import relay_signals
from comppow.collect.nodes.leader import Allocation
from comppow.collect.sampler.link import DEFAULT_RATE_HZ
from comppow.collect.sweep.gpus import Meter
from comppow.collect.sweep.job.session import Session
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.core.errors import ComppowError
from comppow.core.results.steps import StepDefinition
from comppow.core.sweep import Choice
from comppow.devices.factory import HostClock
from comppow.operations.record.nodes import job_recording
from comppow.operations.record.recorder import Run
from comppow.store.item import Meta
from comppow.store.store import Store


class Rig:
    """Call `release` and then `save` before waiting for the job, which lives until the rig's block ends."""

    def __init__(self, nodes: Allocation, run: Run, session: Session, measuring: ExitStack) -> None:
        self.nodes, self.run, self.session = nodes, run, session
        self.node = nodes.share.node
        self.gpus = nodes.gpus
        """All of the job's."""
        self.meter: Meter = nodes
        self.restored = True
        self.warnings: list[str] = []
        self._measuring = measuring

    def counter(self, metrics: Sequence[str] = (), like: StepDefinition | None = None) -> StepCounter:
        """A counter for the steps of a launch that starts now."""
        return StepCounter(self.session.clock, self.run, self.run.marks.poll, metrics, like)

    def launching(self, command: Sequence[str], metrics: Sequence[str], block_s: float) -> StepBench:
        """A bench that launches `command`."""

        def start(choice: Choice, like: StepDefinition | None) -> StepCounter:
            self.session.make_way()
            counter = self.counter(metrics, like)
            self.session.launch(command, choice, "job", counter.on_line)
            return counter

        return StepBench(self.session, self.meter, start, Pacing(block_s, self.gpus[0].vendor))

    def attached(self, log: Path | None, metrics: Sequence[str], block_s: float) -> StepBench:
        """A bench on a job that is already running, with steps from its log or else from its power."""
        counter = self.counter(metrics)
        if log:
            self._measuring.enter_context(follow_log(log, counter.on_line))
        pacing = Pacing(block_s, self.gpus[0].vendor, attached=True)
        return StepBench(self.session, self.meter, lambda choice, like: counter, pacing)

    def release(self) -> None:
        """Put the caps back."""
        self.session.note_held()
        try:
            self.nodes.release()
        except ComppowError as error:
            self.warnings.append(str(error))
            self.restored = False
        self.warnings += self.nodes.notes

    def save(self) -> None:
        """End the recording, and store it."""
        self.run.stop()
        self.run.details["exit_status"] = self.session.status
        self._measuring.close()


@contextmanager
def rigged(
    store: Store,
    nodes: Allocation,
    meta: Meta,
    *,
    max_time_s: float = math.inf,
    rate_hz: float = DEFAULT_RATE_HZ,
) -> Iterator[Rig]:
    """However the block ends, the caps are put back, the recording is stored and the job is stopped."""
    # This relay keeps a signal between two launches from losing what has been measured.
    with relay_signals() as relay, ExitStack() as processes, ExitStack() as measuring:
        run = measuring.enter_context(job_recording(store, nodes, meta, rate_hz=rate_hz))
        measuring.callback(nodes.release)
        vendor = nodes.gpus[0].vendor
        session = Session(
            nodes,
            HostClock(),
            relay,
            start=nodes.start_job,
            env=run.env,
            vendor=vendor,
            max_time_s=max_time_s,
        )
        processes.callback(session.stop)
        yield Rig(nodes, run, session, measuring)
