"""Traces a bounded window of the PyTorch job that it is injected into.

PyTorch's profiler must be started and stopped on the thread that launches the work. An optimizer's steps
give whole iterations there. For a job without them, a timer asks the main thread through a simulated
signal, which interrupts no system call. It never fails the job: any error ends the tracing.
"""

from __future__ import annotations

import _thread
import atexit
import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import util
from types import FrameType
from typing import Any

START_VARIABLE = "COMPPOW_TRACE_AT"

WINDOW_S = 2.0
LONGEST_STEP_WINDOW_S = 30.0
WARM_UP_STEPS = 3
WINDOW_STEPS = 10
STEPS_TIMED = 200
_POLL_S = 0.02
_WORK = re.compile(
    r"aten::(\w*mm|matmul|linear|conv\w*|\w*attention\w*)$|c10d::all|c10d::\w*_base|.*(gemm|Cijk|nvjet)"
)
_LAUNCHER = re.compile(r"(^|[/ ])torchrun( |$)|-m torch\.distributed\.(run|launch)")
_UNSAFE = ("<frozen importlib._bootstrap>", os.path.join("_dynamo", "convert_frame.py"))
_HANGING_HIP = "7.2.26015"
"""ROCm 7.2.0 can deadlock in a graph's replay while a profiler runs (sgl-project/sglang, pull request 34452)."""
_CUDA_THAT_DETACHES = (12, 6)
"""From here on PyTorch's own profiler lets CUPTI detach in a job with graphs. Before, that could crash it."""


class Tracer:
    """Opens and closes one process's windows, and reports on the one that it keeps."""

    def __init__(self, torch: Any, folder: str, start_s: float | None) -> None:
        self._torch = torch
        self._gpu = bool(torch.version.cuda or torch.version.hip)
        self._stem = os.path.join(folder, f"{os.uname().nodename}-{os.getpid()}")
        self._earliest_s = start_s or 0.0
        self.due_s: float | None = self._earliest_s
        """When the timer should next open or close a window."""
        self.done = False
        self._profiler: Any = None
        self._window: dict[str, Any] = {}
        self._kept: dict[str, Any] | None = None
        self._misses = 0
        self._paused_s = 0.0
        self._optimizer: int | None = None
        self._steps = 0
        self._step_began_s: float | None = None
        self._steps_s: dict[bool, list[float]] = {True: [], False: []}
        """Step times with and without the profiler."""
        self._stepped = False
        self._attached = False
        """Whether a closed window has left CUPTI slowing the job."""

    def ready(self) -> bool:
        """A profiler would itself initialise the GPU, in launchers and in parents about to fork too."""
        return not self._gpu or bool(self._torch.cuda.is_initialized())

    def on_timer(self, frame: FrameType | None) -> None:
        if self.due_s is None or time.time() < self.due_s or self._capturing():
            return
        while frame:
            if frame.f_code.co_filename.endswith(_UNSAFE):
                return
            frame = frame.f_back
        if self._profiler:
            self.close()
        else:
            self._open(WINDOW_S)

    def on_step(self, optimizer: object) -> None:
        self._optimizer = self._optimizer or id(optimizer)
        if id(optimizer) != self._optimizer or not self.ready() or self._capturing():
            return
        self._steps += 1
        traced = self._profiler is not None
        comparable = self._steps > WARM_UP_STEPS and (traced or not self._attached)
        if self._step_began_s and comparable and len(self._steps_s[traced]) < STEPS_TIMED:
            self._steps_s[traced].append(time.perf_counter() - self._step_began_s)
        if not self._stepped and self._steps >= WARM_UP_STEPS and time.time() >= self._earliest_s:
            self.close()
            self._stepped = True
            self._open(LONGEST_STEP_WINDOW_S)
        elif traced and self._stepped:
            self._window["steps"] += 1
            if (
                self._window["steps"] >= WINDOW_STEPS
                or time.time_ns() - self._window["start_ns"] > WINDOW_S * 1e9
            ):
                self.close()
        elif self._stepped and self._steps & (self._steps - 1) == 0 and self._steps < 4 * STEPS_TIMED:
            self.report()
        self._step_began_s = time.perf_counter()

    def close(self) -> None:
        """End the window. It replaces the one before if it saw work, and is tried again later if not."""
        profiler, self._profiler = self._profiler, None
        if profiler is None:
            return
        began_s = time.perf_counter()
        profiler.__exit__(None, None, None)
        self._attached = bool(self._torch.version.cuda) and os.environ.get("TEARDOWN_CUPTI") != "1"
        if self._loads_data():
            self.done = True
            return
        self._window["end_ns"] = time.time_ns() - round((time.perf_counter() - began_s) * 1e9)
        events = profiler.kineto_results.events()
        worked = self._window["steps"] or any(_WORK.match(event.name()) for event in events)
        if worked or (len(events) > 0 and self._kept is None):
            profiler.export_chrome_trace(f"{self._stem}.new")
            os.replace(f"{self._stem}.new", f"{self._stem}.trace")
            self._kept = self._window
        self._misses += not worked
        rest_s = min(2.0 ** (self._misses - 8), 30) if self._misses > 8 else 0
        self.due_s = None if worked or self._stepped else time.time() + rest_s
        self._paused_s += time.perf_counter() - began_s
        self._step_began_s = None
        self.report()

    def report(self, failure: str | None = None) -> None:
        if self._kept is None and failure is None:
            return
        rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or ""
        devices = self._torch.cuda.device_count() if self._gpu and failure is None else 0
        report = {
            "host": os.uname().nodename,
            "node": os.environ.get("SLURMD_NODENAME"),
            "rank": int(rank) if rank.isdecimal() else None,
            "on_gpu": self._gpu,
            "current": self._torch.cuda.current_device() if devices else None,
            "pci": [pci_address(self._torch, index) for index in range(devices)],
            "peak_bytes": [self._peak_bytes(index) for index in range(devices)],
            "stays_attached": self._attached,
            "window": self._kept,
            "paused_s": self._paused_s,
            "traced_steps_s": self._steps_s[True],
            "untraced_steps_s": self._steps_s[False],
            "failure": failure,
        }
        with open(f"{self._stem}.new", "w") as file:
            json.dump(report, file)
        os.replace(f"{self._stem}.new", f"{self._stem}.json")

    def finish(self) -> None:
        self.close()
        self.report()
        self.done = True

    def give_way(self, why: str = "the job runs a profiler of its own") -> None:
        """End the tracing for the job's sake. The user is told why if that leaves no window."""
        self.finish()
        if self._kept is None:
            self.report(why)

    def fail(self, error: Exception) -> None:
        self.done = True
        with suppress(Exception):
            if self._profiler:
                self._profiler.__exit__(None, None, None)
        with suppress(Exception):
            self.report(repr(error))

    def _open(self, longest_s: float) -> None:
        if self._loads_data():
            self.done = True
            return
        if self._torch.autograd._profiler_enabled():
            self.give_way()
            return
        began_s = time.perf_counter()
        profile = self._torch.autograd.profiler.profile
        profiler = profile(use_kineto=True, use_device="cuda" if self._gpu else None, record_shapes=True)
        profiler.__enter__()
        self._profiler = profiler
        self._window = {"start_ns": time.time_ns(), "steps": 0}
        self._paused_s += time.perf_counter() - began_s
        self._step_began_s = None
        self.due_s = time.time() + longest_s

    def _loads_data(self) -> bool:
        return self._torch.utils.data.get_worker_info() is not None

    def _peak_bytes(self, index: int) -> int:
        """Shows which GPUs the process uses. `.to("cuda:3")` leaves the current device at 0."""
        with suppress(RuntimeError):  # A pluggable allocator keeps no figures.
            return int(self._torch.cuda.max_memory_reserved(index))
        return 0

    def _capturing(self) -> bool:
        """Waiting for the device would break a graph that is being captured."""
        return self._gpu and bool(self._torch.cuda.is_current_stream_capturing())


def pci_address(torch: Any, index: int) -> str | None:
    """Domain, bus and device of one of PyTorch's GPUs. Older versions do not tell, so the runtime is asked."""
    device = torch.cuda.get_device_properties(index)
    if hasattr(device, "pci_bus_id"):
        return f"{device.pci_domain_id:04x}:{device.pci_bus_id:02x}:{device.pci_device_id:02x}"
    import ctypes

    library, function = ("libamdhip64", "hip") if torch.version.hip else ("libcuda", "cu")
    with open("/proc/self/maps") as maps:
        loaded = re.search(rf"/.*/{library}[.-].*", maps.read())
    text = ctypes.create_string_buffer(32)
    with suppress(OSError, AttributeError):
        ask = getattr(ctypes.CDLL(loaded[0] if loaded else f"{library}.so"), f"{function}DeviceGetPCIBusId")
        if ask(text, len(text), index) == 0:
            return text.value.decode().lower().partition(".")[0]
    return None


def attach(torch: Any, folder: str) -> None:
    """Trace this process into `folder`, unless it only launches others."""
    launcher = _LAUNCHER.search(" ".join(sys.orig_argv[:3]))
    if not launcher and threading.current_thread() is threading.main_thread():
        start = os.environ.get(START_VARIABLE)
        if tuple(map(int, re.findall(r"\d+", torch.version.cuda or ""))) >= _CUDA_THAT_DETACHES:
            os.environ.setdefault("TEARDOWN_CUPTI", "1")
        _Hooks(torch, lambda: Tracer(torch, folder, float(start) if start else None))


class _Hooks:
    """Calls the tracer from the job's main thread, one call at a time, and contains its errors."""

    def __init__(self, torch: Any, new_tracer: Callable[[], Tracer]) -> None:
        self._torch = torch
        self._new_tracer = new_tracer
        self._signal = signal.SIGRTMAX - 3
        signal.signal(self._signal, self._on_signal)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(self._on_step)
        self._before(torch.autograd.profiler.profile, "_prepare_trace", lambda: self._tracer.give_way())
        if (torch.version.hip or "").startswith(_HANGING_HIP):
            why = "the job replays graphs, which can hang ROCm 7.2.0 under a profiler"
            self._before(torch.cuda.CUDAGraph, "replay", lambda: self._tracer.give_way(why))
        # A forked process would inherit the open window. It gets a tracer of its own, as vLLM's workers need.
        os.register_at_fork(before=lambda: self._call(self._tracer.close), after_in_child=self._begin)
        atexit.register(self._finish)
        # The processes that multiprocessing forks end without `atexit`.
        util.register_after_fork(self, lambda _: util.Finalize(None, self._finish, exitpriority=0))
        self._begin()
        if self._tracer.ready():
            self._call(self._tracer.on_timer, None)

    def _begin(self) -> None:
        self._tracer = self._new_tracer()
        self._pid = os.getpid()
        self._inside = threading.Lock()
        threading.Thread(target=self._tick, name="comppow trace", daemon=True).start()

    def _finish(self) -> None:
        self._call(self._tracer.finish)

    def _before(self, owner: Any, method: str, action: Callable[[], None]) -> None:
        original = getattr(owner, method)

        def preceded(*arguments: Any, **options: Any) -> Any:
            self._call(action)
            return original(*arguments, **options)

        setattr(owner, method, preceded)

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        self._call(self._tracer.on_timer, frame)

    def _on_step(self, optimizer: object, *_: object) -> None:
        if not self._torch.compiler.is_compiling():
            self._call(self._tracer.on_step, optimizer)

    def _tick(self) -> None:
        tracer = self._tracer
        # A forked data loader takes a moment to show itself for one.
        time.sleep(_POLL_S)
        while not tracer.done and signal.getsignal(self._signal) == self._on_signal:
            due_s = tracer.due_s
            if due_s is not None and time.time() >= due_s and tracer.ready():
                _thread.interrupt_main(self._signal)  # type: ignore[arg-type]
            time.sleep(1 if due_s is None else _POLL_S)

    def _call(self, action: Callable[..., None], *arguments: Any) -> None:
        on_main = os.getpid() == self._pid and threading.current_thread() is threading.main_thread()
        if not on_main or self._tracer.done or not self._inside.acquire(blocking=False):
            return
        try:
            # Reached from a compiled region, this code would be compiled too.
            if hasattr(sys.modules.get("torch._dynamo"), "disable"):
                action = self._torch.compiler.disable(action)
            action(*arguments)
        except Exception as error:
            self._tracer.fail(error)
        finally:
            self._inside.release()
