"""Marks the steps of a PyTorch job's optimizer. It never fails the job: any error ends the marking.

`Optimizer.profile_hook_step` wraps the `step` of every subclass and calls the global hooks. Accumulated batches
therefore make one step, and evaluation makes none.
"""

from __future__ import annotations

import atexit
import fcntl
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import time_ns
from typing import Any

MARK_PREFIX = "optimizer step: "

_MARKS_VARIABLE = "COMPPOW_MARKS"
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_LOCAL_RANK_VARIABLES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_ABANDONED_AFTER = 20
"""Steps that another optimizer takes while ours takes none. A GAN's critic takes about five."""


def attach(torch: Any, recording_host: str) -> None:
    """Register the hooks."""
    marker = StepMarker(torch, recording_host)
    hooks = sys.modules["torch.optim.optimizer"]

    # Under torch.compile the hooks are traced into the job's graph, which they must not break.
    def before(optimizer: Any, *_: object) -> None:
        if not torch.compiler.is_compiling():
            marker.before_step(optimizer)

    def after(optimizer: Any, *_: object) -> None:
        if not torch.compiler.is_compiling():
            marker.guarded(marker.after_step, optimizer)

    torch.compiler.is_compiling()  # Raises here, and not in the job, where torch is too old to have it.
    hooks.register_optimizer_step_pre_hook(before)
    hooks.register_optimizer_step_post_hook(after)
    atexit.register(marker.guarded, marker.write_finished)
    os.register_at_fork(after_in_child=marker.reset)


class StepMarker:
    """Follows one optimizer, in one process of the job. Each mark runs from one step's end to the next's."""

    def __init__(self, torch: Any, recording_host: str) -> None:
        self._torch = torch
        self._recording_host = recording_host
        self._descriptor: int | None = None
        self.reset()

    def reset(self) -> None:
        """Start afresh, as a forked process must."""
        if self._descriptor is not None:
            with suppress(OSError):
                os.close(self._descriptor)
        self._descriptor = None
        self._off = False
        self._followed: Callable[[], Any] = lambda: None
        self._entered = False
        self._others: dict[int, int] = {}
        self._fields = b""
        self._device: Any = None
        self._queued: deque[tuple[int, Any]] = deque()
        """Steps that the host has finished: its time then, and an event in the GPU's queue."""
        self._last: tuple[int, Any] | None = None

    def guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        """Call `action`, unless an earlier call has failed."""
        if not self._off:
            try:
                action(*arguments)
            except Exception:
                self._off = True

    def before_step(self, optimizer: Any) -> None:
        """A `step` that calls its base class's runs the hooks twice. Only the first end after a start counts."""
        self._entered |= optimizer is self._followed()

    def after_step(self, optimizer: Any) -> None:
        """Note a step, if it is the followed optimizer's."""
        if optimizer is self._followed():
            if not self._entered:
                return
        elif self._takes_over(optimizer) and self._claim_marks():
            self._follow(optimizer)
        else:
            return
        self._entered = False
        self._others.clear()
        event = None
        if self._device is not None:
            cuda = self._torch.cuda
            if cuda.is_current_stream_capturing():
                return
            event = cuda.Event(enable_timing=True)
            event.record(cuda.current_stream(self._device))
        self._queued.append((time_ns(), event))
        self.write_finished()

    def write_finished(self) -> None:
        """Mark the steps that the GPU has finished, without waiting for it. The host may be several ahead."""
        while self._queued and self._descriptor is not None:
            end_ns, event = self._queued[0]
            if event is not None and not event.query():
                return
            self._queued.popleft()
            if self._last is None:
                line = b"%d\t\t%s" % (end_ns, self._fields)
            else:
                start_ns, earlier = self._last
                if event is not None:
                    on_gpu_ns = start_ns + round(earlier.elapsed_time(event) * 1e6)
                    end_ns = min(max(end_ns, on_gpu_ns), time_ns())
                line = b"%d\t%d\t%s" % (start_ns, end_ns, self._fields)
            self._last = end_ns, event
            os.write(self._descriptor, line)

    def _takes_over(self, optimizer: Any) -> bool:
        if self._followed() is None:
            return True
        steps = self._others[id(optimizer)] = self._others.get(id(optimizer), 0) + 1
        return steps > _ABANDONED_AFTER

    def _claim_marks(self) -> bool:
        """Whether this process is the one to write: rank 0, or the first rank on the recording's host."""
        if self._descriptor is None:
            first_here = os.uname().nodename == self._recording_host and not _number(_LOCAL_RANK_VARIABLES)
            if _number(_RANK_VARIABLES) and not first_here:
                self._off = True
                return False
            self._descriptor = os.open(os.environ[_MARKS_VARIABLE], os.O_WRONLY | os.O_APPEND)
        try:
            # Processes without ranks may train side by side.
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)  # Lustre is often mounted without locks.
        return True

    def _follow(self, optimizer: Any) -> None:
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        size = sum(each.numel() for each in parameters)
        name = f"{MARK_PREFIX}{type(optimizer).__name__}, {size:,} parameters"
        rank = _number(_RANK_VARIABLES)
        self._fields = f"{'' if rank is None else rank}\t\t{name}\n".encode()
        self._device = next((each.device for each in parameters if each.is_cuda), None)
        self._followed = weakref.ref(optimizer)
        self._queued.clear()
        self._last = None


def _number(variables: tuple[str, ...]) -> int | None:
    values = (os.environ.get(variable, "") for variable in variables)
    return next((int(value) for value in values if value.isdecimal()), None)
