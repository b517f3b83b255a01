"""Stands for a GPU build of PyTorch, as far as tracing can tell, with the faults that real profilers have.

STAND_IN_TORCH holds its `version`'s fields as JSON. It has four GPUs, and `current_device()` stays at 0.
"""

import itertools
import json
import os
import sys
import time
from types import SimpleNamespace

version = SimpleNamespace(**{"cuda": None, "hip": None} | json.loads(os.environ["STAND_IN_TORCH"]))
_state = SimpleNamespace(events=None, used=set(), hooks=[], attached=False)
_launches = itertools.count(1)
_CPU_AGENTS = 2 if version.hip else 0
"""ROCm numbers a trace's devices after the CPUs."""


def _event(category, name, device=None, **arguments):
    if _state.events is not None:
        timing = {"ts": time.time_ns() % 10**15 / 1000, "dur": 500}
        where = {} if device is None else {"device": device + _CPU_AGENTS, "stream": 0}
        _state.events.append(
            {
                "ph": "X",
                "cat": category,
                "name": name,
                "pid": 1,
                "tid": 0,
                **timing,
                "args": where | arguments,
            }
        )


def gemm(device):
    _state.used.add(device)
    launch = next(_launches)
    _event("cuda_runtime", "hipLaunchKernel", correlation=launch)
    _event("kernel", "Cijk_gemm", device, correlation=launch)
    time.sleep(0.002)


def step(optimizer):
    for hook in _state.hooks:
        hook(optimizer, (), {})


def stays_attached():
    return _state.attached


class _Graph:
    def replay(self):
        if _state.events is not None and (version.hip or "").startswith("7.2.26015"):
            sys.exit("deadlock in hipGraphLaunch")
        _event("cuda_runtime", "hipGraphLaunch", correlation=next(_launches))
        time.sleep(0.005)


class _Profile:
    def __init__(self, **_):
        self.kineto_results = SimpleNamespace(events=self._named)

    def _prepare_trace(self):
        pass

    def _named(self):
        return [SimpleNamespace(name=event["name"].__str__) for event in self._events]

    def __enter__(self):
        _state.events = self._events = []

    def __exit__(self, *_):
        _state.events = None
        _state.attached = bool(version.cuda) and os.environ.get("TEARDOWN_CUPTI") != "1"

    def export_chrome_trace(self, path):
        with open(path, "w") as file:
            json.dump(
                {"baseTimeNanoseconds": time.time_ns() // 10**15 * 10**15, "traceEvents": self._events}, file
            )


cuda = SimpleNamespace(
    CUDAGraph=_Graph,
    is_initialized=lambda: bool(_state.used),
    is_current_stream_capturing=bool,
    device_count=lambda: 4,
    current_device=lambda: 0,
    max_memory_reserved=lambda index: 2**30 * (index in _state.used),
    get_device_properties=lambda index: SimpleNamespace(pci_domain_id=0, pci_bus_id=index, pci_device_id=0),
)
autograd = SimpleNamespace(profiler=SimpleNamespace(profile=_Profile), _profiler_enabled=bool)
compiler = SimpleNamespace(is_compiling=bool)
utils = SimpleNamespace(data=SimpleNamespace(get_worker_info=lambda: None))
sys.modules["torch.optim.optimizer"] = SimpleNamespace(register_optimizer_step_post_hook=_state.hooks.append)
