"""A GPU through `torch.cuda`, which ROCm builds provide too."""

import ctypes
import re
from pathlib import Path
from typing import Any

import torch

from comppow.core.errors import DeviceError
from comppow.devices.pytorch.backend import Launch

# Mask bits are dealt to the XCDs in turn, and a mask that leaves an XCD without a CU can hang the GPU.
_CU_MULTIPLE = 8


class GpuStream:
    """A `Stream` on the `whole` GPU or on some of its CUs. `owner` is kept alive for as long as the stream."""

    def __init__(self, stream: Any, *, whole: bool, owner: object = None) -> None:
        self._stream = stream
        self._whole = whole
        self._owner = owner

    def launch(self, work: Launch) -> None:
        torch.cuda.set_stream(self._stream)
        work()

    def record(self, event: Any) -> None:
        event.record(self._stream)

    def wait(self, event: Any) -> None:
        self._stream.wait_event(event)

    def capture(self, work: Launch, count: int) -> Launch | None:
        if not self._whole:  # A graph need not keep to the CUs of the stream that replays it.
            return None
        graph = torch.cuda.CUDAGraph()
        # RCCL's and NCCL's watchdog threads query events, which the default mode takes for an error.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            for _ in range(count):
                work()
        replay: Launch = graph.replay
        return replay


class GpuBackend:
    """The `Backend` of the GPU at a PCI address, or failing that at an index."""

    collectives = "nccl"

    def __init__(self, index: int, pci: str | None) -> None:
        if not torch.cuda.is_available():
            raise DeviceError(
                f"PyTorch {torch.__version__} sees no GPU. Name the interpreter that your jobs use, "
                "with its ROCm or CUDA build, with --python."
            )
        self._index = _index_of(pci, index)
        self.device = f"cuda:{self._index}"
        torch.cuda.set_device(self._index)

    def stream(self, compute_units: int | None = None) -> GpuStream:
        if compute_units is None:
            return GpuStream(torch.cuda.Stream(self._index), whole=True)
        total = torch.cuda.get_device_properties(self._index).multi_processor_count
        if compute_units % _CU_MULTIPLE or not 0 < compute_units <= total:
            raise DeviceError(
                f"Cannot give compute {compute_units} CUs. Use a multiple of {_CU_MULTIPLE}, up to {total}."
            )
        if torch.version.hip:
            masked = torch.cuda.ExternalStream(_masked_stream(compute_units, total), self._index)
            return GpuStream(masked, whole=False)
        try:
            context = torch.cuda.green_contexts.GreenContext.create(
                num_sms=compute_units, device_id=self._index
            )
            return GpuStream(context.Stream(), whole=False, owner=context)
        except (AttributeError, RuntimeError) as error:
            raise DeviceError(
                f"Cannot limit compute to {compute_units} SMs ({error}). That needs PyTorch 2.12 or later, "
                "built with green contexts."
            ) from error

    def event(self) -> Any:
        event = torch.cuda.Event(enable_timing=True)
        event.record()  # PyTorch creates it at its first use, which must not be inside a burst.
        return event

    def synchronize(self) -> None:
        torch.cuda.synchronize(self._index)


def _index_of(pci: str | None, expected: int) -> int:
    """PyTorch's index for the GPU that is being sampled. Older versions do not tell addresses."""
    devices = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    if pci and hasattr(devices[0], "pci_bus_id"):
        for index, each in enumerate(devices):
            if f"{each.pci_domain_id:04x}:{each.pci_bus_id:02x}:{each.pci_device_id:02x}" in pci.lower():
                return index
    elif expected < len(devices):
        return expected
    raise DeviceError(f"PyTorch does not see the GPU at {pci or expected}. `comppow doctor` lists the GPUs.")


def _masked_stream(compute_units: int, total: int) -> int:
    """A HIP stream on the highest CUs, made in the runtime that PyTorch has loaded, not a second copy."""
    loaded = re.search(r"/.*libamdhip64[^/\n]*", Path("/proc/self/maps").read_text())
    hip = ctypes.CDLL(loaded[0] if loaded else "libamdhip64.so")
    mask = ((1 << compute_units) - 1) << (total - compute_units)
    words = [(mask >> shift) & 0xFFFFFFFF for shift in range(0, total, 32)]
    stream = ctypes.c_void_p()
    status = hip.hipExtStreamCreateWithCUMask(
        ctypes.byref(stream), ctypes.c_uint32(len(words)), (ctypes.c_uint32 * len(words))(*words)
    )
    if status or not stream.value:
        raise DeviceError(f"HIP refused a stream with {compute_units} CUs (error {status}).")
    return stream.value
