"""A comppow process that serves its job's leader: it records this node, holds its caps and runs its share."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from comppow.collect.job.launch import Job, start_job
from comppow.collect.job.signal_relay import Relay, relay_signals
from comppow.collect.nodes import messages
from comppow.collect.nodes.channel import POLL_S, Channel, Peer, each_beat, remove
from comppow.collect.nodes.launchers import Launch
from comppow.collect.nodes.meeting import find_leader
from comppow.collect.nodes.member import Member
from comppow.collect.nodes.messages import Hello, Order, Reply
from comppow.collect.nodes.share import Share
from comppow.collect.sweep.gpus import LocalMeter
from comppow.core.errors import ComppowError, DeviceError
from comppow.core.host import host_name
from comppow.devices.factory import HostClock, Node, open_node
from comppow.operations.record.recorder import Run, recording
from comppow.store.spool.layout import MARKS
from comppow.store.spool.marks import marks_table
from comppow.store.store import Store

_STOP_NEWS_S = 3.0
"""When the leader stops the job, a share can fail for want of its peer before the order to stop is read."""
_REFUSED = 2
_INTERRUPTED = 130


def serve(store: Store, launch: Launch, command: Sequence[str], device: str | None) -> int | Channel:
    """Follow the launch's leader to the end, and return an exit status; or the channel, if this process leads."""
    node, problem = None, None
    try:
        node = open_node(device)
    except ComppowError as error:
        problem = str(error)
    channel = Channel(store.path, launch, Hello(host_name(), node.gpus if node else (), problem), HostClock())
    with each_beat(channel.beat):
        try:
            leader = find_leader(channel)
        except BaseException:
            remove(channel.path)
            raise
        if leader is None:
            return channel
        with relay_signals() as relay:
            return _Follower(store, channel, leader, node, command).run(relay)


def helper() -> None:
    """What the leader's srun starts on each other node. Its arguments: the store, the key, the size, the device."""
    store, key, size, device = sys.argv[1:]
    try:
        serve(Store(store), Launch(key, int(size), 1 + int(os.environ["SLURM_PROCID"])), (), device or None)
    except ComppowError as error:
        sys.exit(str(error))


class _Follower:
    def __init__(
        self, store: Store, channel: Channel, leader: Peer, node: Node | None, command: Sequence[str]
    ) -> None:
        self._store, self._channel, self._node, self._command = store, channel, node, command
        self._member = Member(channel, leader, self._answer)
        self._share: Share | None = None
        self._run: Run | None = None
        self._job: Job | None = None
        self._started = False
        self._recording, self._running = ExitStack(), ExitStack()

    def run(self, relay: Relay) -> int:
        why = "comppow failed."
        with self._recording, self._running:
            try:
                why = self._obey(relay)
            finally:
                failure = self._answer(messages.Release()).error
                self._member.leave(why)
            end = self._member.end
            if end is None and self._run:
                self._run.warnings.append(f"This node left the others, and its caps were restored: {why}")
            status = (self._job.wait() or 0) if self._job else 0
            if self._run and self._job:
                self._run.details["exit_status"] = status
        if failure:
            raise DeviceError(failure)
        if self._started or (end and not end.error):
            return status
        if end:
            return _REFUSED  # The leader has said why.
        if relay.interrupted:
            return _INTERRUPTED
        raise DeviceError(why)

    def _obey(self, relay: Relay) -> str:
        """Returns why it stopped."""
        failed_s = None
        while not self._member.over:
            if relay.interrupted:
                return "comppow was interrupted."
            status = self._job.wait(0) if self._job else None
            failed_s = (failed_s or time.monotonic()) if status else None
            if failed_s and time.monotonic() - failed_s > _STOP_NEWS_S:
                return f"The job exited with status {status}."
            time.sleep(POLL_S)
            self._member.poll()
        return "The job's leading comppow stopped answering."

    def _answer(self, order: Order) -> Reply:
        try:
            return self._carry_out(order)
        except ComppowError as error:
            return Reply(error=str(error))

    def _carry_out(self, order: Order) -> Reply:
        match order:
            case messages.Assign(gpus) if self._node and gpus[self._channel.id]:
                devices = tuple(self._node.devices[place] for place in gpus[self._channel.id])
                self._share = Share(replace(self._node, devices=devices))
            case messages.Record(meta, rate_hz) if self._share:
                meta = msgspec.structs.replace(meta, command=tuple(self._command) or meta.command)
                self._run = self._recording.enter_context(
                    recording(self._store, self._share.node, meta, rate_hz=rate_hz)
                )
                self._share.meter = LocalMeter(self._run)
                if not self._command:  # The srun around a helper is the leader's, and not the user's.
                    self._run.details.pop("launcher", None)
            case messages.Save(marks) if self._run:
                return self._save(self._run, Path(marks))
            case messages.Start(env) if self._command:
                self._running.close()
                env = {**(self._run.env if self._run else {}), **env}
                self._job = self._running.enter_context(start_job(self._command, env=env))
                self._started = True
            case messages.Running():
                return Reply(running=self._job is not None and self._job.wait(0) is None)
            case messages.Stop():
                self._job = None
                self._running.close()
            case _ if self._share:
                return self._share.answer(order)
        return Reply()

    def _save(self, run: Run, leaders_marks: Path) -> Reply:
        run.stop()
        if self._job:
            run.details["exit_status"] = self._job.wait(0)
        with suppress(OSError):
            offset_ns = self._member.offset_ns
            own = (run.path / MARKS).stat().st_size
            marks = None if own else marks_table(leaders_marks, time.time_ns() - offset_ns)
            if marks is not None:
                marks[["start_ns", "end_ns"]] += offset_ns
                run.own_marks = marks
        self._recording.close()
        self._run = None
        if run.item is None or run.item.path.parent != self._store.path:
            return Reply(error=" ".join(run.warnings))
        return Reply(recording_id=run.item.id)
