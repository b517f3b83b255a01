"""`comppow record`: a recording of a command, or of a span of time."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import msgspec

from comppow.collect.job.environment import trace_environment
from comppow.collect.job.launch import check_command, run_job, start_job
from comppow.collect.job.signal_relay import relay_signals
from comppow.collect.nodes.launchers import check_reach, wraps_allocation
from comppow.collect.sampler.link import DEFAULT_RATE_HZ, SamplerError, check_rate
from comppow.collect.sampler.ranks import default_group, sharing_key
from comppow.core.errors import ComppowError, InputError
from comppow.core.host import host_name
from comppow.core.progress import Progress, quiet
from comppow.core.results.recording import RecordingSummary
from comppow.core.results.unstored import UnstoredRecording
from comppow.devices.factory import Node, open_node
from comppow.operations.record.recorder import Run, recording
from comppow.store.item import Item, Meta
from comppow.store.results import get_result
from comppow.store.store import Store


@dataclass(frozen=True)
class Outcome:
    """How a recorded command ended."""

    status: int
    """The command's exit status."""
    id: str | None
    item: Item | None
    """None where other ranks go on recording, or where `warnings` says why."""
    warnings: tuple[str, ...]

    def result(self) -> RecordingSummary | UnstoredRecording:
        """The stored recording, or what can be said without one."""
        if self.item:
            return get_result(self.item, RecordingSummary)
        return UnstoredRecording(
            id=self.id, warnings=self.warnings, exit_status=self.status, running=not self.warnings
        )


def record_job(
    store: Store,
    command: Sequence[str] = (),
    *,
    device: str | None = None,
    name: str | None = None,
    group: str | None = None,
    rate_hz: float = DEFAULT_RATE_HZ,
    duration_s: float | None = None,
    trace: bool = False,
    trace_after_s: float | None = None,
    progress: Progress = quiet,
) -> Outcome:
    """Record until `command` ends or `duration_s` has passed. A command that lasts longer runs on."""
    trace = trace or trace_after_s is not None
    _check(command, duration_s, trace)
    check_rate(rate_hz)
    node = open_node(device)
    group = group or default_group()
    meta = Meta(kind="recording", name=name, group=group, command=tuple(command))
    with ExitStack() as stack:
        try:
            run = _begin(stack, store, node, meta, device, rate_hz, progress)
        except SamplerError as error:
            if not command:
                raise
            return Outcome(run_job(command), None, None, (f"{error} The job ran without a recording.",))
        if command:
            env = run.env | trace_environment(run.path, trace_after_s) if trace else run.env
            with start_job(command, env=env) as job:
                if job.wait(duration_s) is None:
                    run.stop()
                status = run.details["exit_status"] = job.wait() or 0
                run.stop()
        else:
            status = 0
            _watch(run, duration_s or 0, progress)
    return Outcome(status, run.id, run.item, tuple(run.warnings))


def _begin(
    stack: ExitStack,
    store: Store,
    node: Node,
    meta: Meta,
    device: str | None,
    rate_hz: float,
    progress: Progress,
) -> Run:
    """Record every node of the job. If some are out of reach, record this one and say so: the job must run."""
    try:
        if node.origin != "simulated":
            check_reach(meta.command)
            if wraps_allocation(meta.command):
                # Imported here since it brings in pandas, which a job on one node should not wait for.
                from comppow.operations.record.nodes import allocation, job_recording

                nodes = stack.enter_context(allocation(store, node, meta.command, device))
                return stack.enter_context(
                    job_recording(store, nodes, meta, rate_hz=rate_hz, progress=progress)
                )
    except SamplerError:
        raise
    except ComppowError as error:
        warning = f"{error} This recording is of {host_name()} alone."
        meta = msgspec.structs.replace(meta, partial=True, warnings=(warning,))
    key = sharing_key(node, meta.group)
    return stack.enter_context(recording(store, node, meta, rate_hz=rate_hz, key=key, progress=progress))


def _check(command: Sequence[str], duration_s: float | None, trace: bool) -> None:
    if duration_s is not None and not 0 < duration_s < math.inf:
        raise InputError("--duration must be longer than zero, as in --duration 60s.")
    if command:
        check_command(command)
    elif trace:
        raise InputError("--trace must start the job itself: `comppow record --trace -- torchrun ...`.")
    elif duration_s is None:
        raise InputError(
            "There is nothing to record. Give a command, as in `comppow record -- python train.py`, "
            "or watch what is already running with `--duration 60s`."
        )


def _watch(run: Run, duration_s: float, progress: Progress) -> None:
    """Ctrl-C, or a scheduler's signal, ends the watch early and keeps what it has."""
    with relay_signals() as relay:
        end_s = time.monotonic() + duration_s
        while not relay.interrupted and (left_s := end_s - time.monotonic()) > 0:
            progress("Recording", 1 - left_s / duration_s)
            time.sleep(min(left_s, 0.1))
        run.stop()
