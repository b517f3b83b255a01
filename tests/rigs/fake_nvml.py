"""A stand-in for libnvidia-ml.so beneath the real nvidia-ml-py, whose own structures carry every reply.

`install(monkeypatch, tmp_path, gpu(), gpu(name=...))` serves this process and its children. The GPUs' state is
a JSON file, so every process sees the same caps.
"""

import ctypes
import json
import os
import time
from pathlib import Path

INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, INSUFFICIENT_SIZE, GPU_IS_LOST = 2, 3, 4, 6, 7, 15
STEPS_MHZ = list(range(1980, 344, -15))
_MIG = 1000


def gpu(**changes):
    """An H100 under a steady load. `errors` maps a function's name to its status; `ignores` drops writes."""
    return {
        "name": "NVIDIA H100 80GB HBM3",
        "power_w": 400,
        "counter_w": None,  # What the energy counter implies, where that is not `power_w`.
        "instant_w": None,  # What instant power catches, likewise.
        "memory_w": 60,
        "energy_mj": None,  # The counter itself, in place of either.
        "clock_mhz": None,  # The achieved clock, where that is not the lock's.
        "busy_pct": 90,
        "fields": None,  # Every power field's reply, as a report has them.
        "period_s": 0.1,
        "has_instant": True,
        "ignores_scope": False,
        "limit_mw": 700_000,
        "lock": None,
        "reasons": 0,
        "capability": 9,
        "virtualization": 0,
        "mig_slices": 0,
        "errors": {},
        "ignores": False,
        "since_s": time.time(),
    } | changes


def replay(replies):
    """The GPU of one entry of a `doctor` report's `nvidia` list."""
    errors = {name: NOT_SUPPORTED for name, reply in replies.items() if isinstance(reply, str)}
    return gpu(fields=replies, errors=errors)


def uuid(index):
    return f"GPU-{index + 1:x}b5e2f7c-0000-4000-8000-00000000000{index}"


def install(monkeypatch, folder, *gpus):
    import pynvml

    library = Library(folder / "nvml.json")
    library.save(list(gpus or [gpu()]))
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setenv("FAKE_NVML", str(library.path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("nvml")), prepend=os.pathsep)
    return library


class Library:
    def __init__(self, path):
        self.path = Path(path)

    def load(self):
        return json.loads(self.path.read_text())

    def save(self, gpus):
        draft = self.path.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(gpus))
        draft.replace(self.path)

    def change(self, index, **changes):
        gpus = self.load()
        gpus[index] |= changes
        self.save(gpus)

    def __getattr__(self, symbol):
        name = symbol.removeprefix("nvml").partition("_v")[0]
        if name not in _SYSTEM and name not in _VALUES and name not in _ACTIONS:
            raise AttributeError(symbol)

        def function(*arguments):
            arguments = [getattr(each, "_obj", each) for each in arguments]
            if name in _SYSTEM:
                return _SYSTEM[name](self, *arguments) or 0
            index, slice_number = divmod(ctypes.cast(arguments[0], ctypes.c_void_p).value - _MIG, _MIG)
            state = self.load()[index] | {"index": index, "slice": slice_number}
            if status := state["errors"].get(name, state["errors"].get("*")):
                return status
            if name in _ACTIONS:
                return _ACTIONS[name](self, state, *arguments[1:]) or 0
            for out, value in zip(arguments[1:], _VALUES[name](state), strict=False):
                out.value = value
            return 0

        return function


def _point(handle, address):
    ctypes.c_void_p.from_buffer(handle).value = address


def _open(library, index, handle):
    _point(handle, _MIG * (index.value + 1))
    return library.load()[index.value]["errors"].get("DeviceGetHandleByIndex")


def _open_slice(library, state, number, handle):
    _point(handle, _MIG * (state["index"] + 1) + number.value + 1)
    return NOT_FOUND if number.value >= state["mig_slices"] else 0


def _energy_mj(state):
    if state["energy_mj"]:
        return state["energy_mj"]
    periods = (time.time() - state["since_s"]) // state["period_s"]
    watts = state["power_w"] if state["counter_w"] is None else state["counter_w"]
    return 5_000_000_000 + round(periods * state["period_s"] * watts * 1000)


def _fields(library, state, count, values):
    for value in values:
        watts = state["power_w"] if value.scopeId == 0 or state["ignores_scope"] else state["memory_w"]
        instant_w = (value.scopeId == 0 and state["instant_w"]) or watts
        known = {82: 55, 185: watts * 1000} | ({186: instant_w * 1000} if state["has_instant"] else {})
        if state["fields"] is not None:
            reply = state["fields"].get(f"field {value.fieldId} scope {value.scopeId}")
            known = {} if reply is None else {value.fieldId: reply}
        value.valueType, value.value.uiVal = 1, known.get(value.fieldId, 0xDEAD)
        value.nvmlReturn = 0 if value.fieldId in known else NOT_SUPPORTED


def _listing(clocks, count, out):
    count.value = len(clocks)
    if out is None:
        return INSUFFICIENT_SIZE
    out[:] = clocks
    return 0


def _write(library, state, **changes):
    if not state["ignores"]:
        library.change(state["index"], **changes)


def _set_limit(library, state, limit):
    return (
        _write(library, state, limit_mw=limit.value)
        if 200_000 <= limit.value <= 700_000
        else INVALID_ARGUMENT
    )


def _clock(library, state, kind, out):
    out.value = 2619 if kind.value == 2 else state["clock_mhz"] or (state["lock"] or [0, 1980])[1]


def _pci(library, state, info):
    info.busId = b"00000000:%02X:00.0" % (0x1B + 0x20 * state["index"])


def _utilization(library, state, rates):
    rates.gpu, rates.memory = state["busy_pct"], 35


def _identifier(state):
    return (
        f"MIG-{state['index']}{state['slice']}c0ffee-0000" if state["slice"] else uuid(state["index"])
    ).encode()


_SYSTEM = {
    "InitWithFlags": lambda library, flags: 0,
    "SystemGetDriverVersion": lambda library, out, size: setattr(out, "value", b"570.86.15"),
    "SystemGetNVMLVersion": lambda library, out, size: setattr(out, "value", b"12.570.86.15"),
    "DeviceGetCount": lambda library, out: setattr(out, "value", len(library.load())),
    "DeviceGetHandleByIndex": _open,
}
_VALUES = {
    "DeviceGetName": lambda state: [state["name"].encode()],
    "DeviceGetUUID": lambda state: [_identifier(state)],
    "DeviceGetVbiosVersion": lambda state: [b"96.00.74.00.01"],
    "DeviceGetPowerUsage": lambda state: [state["power_w"] * 1000],
    "DeviceGetTotalEnergyConsumption": lambda state: [_energy_mj(state)],
    "DeviceGetPowerManagementLimit": lambda state: [state["limit_mw"]],
    "DeviceGetEnforcedPowerLimit": lambda state: [state["limit_mw"]],
    "DeviceGetPowerManagementLimitConstraints": lambda state: [200_000, 700_000],
    "DeviceGetMaxClockInfo": lambda state: [0, 1980],
    "DeviceGetTemperature": lambda state: [0, 61],
    "DeviceGetCurrentClocksEventReasons": lambda state: [state["reasons"]],
    "DeviceGetCurrentClocksThrottleReasons": lambda state: [state["reasons"]],
    "DeviceGetCudaComputeCapability": lambda state: [state["capability"], 0],
    "DeviceGetVirtualizationMode": lambda state: [state["virtualization"]],
    "DeviceGetMigMode": lambda state: [int(state["mig_slices"] > 0)] * 2,
    "DeviceGetMaxMigDeviceCount": lambda state: [7],
}
_ACTIONS = {
    "DeviceGetMigDeviceHandleByIndex": _open_slice,
    "DeviceGetFieldValues": _fields,
    "DeviceGetClockInfo": _clock,
    "DeviceGetTemperatureV": lambda library, state, reply: setattr(reply, "temperature", 61),
    "DeviceGetPciInfo": _pci,
    "DeviceGetUtilizationRates": _utilization,
    "DeviceGetSupportedMemoryClocks": lambda library, state, *out: _listing([2619, 1593], *out),
    "DeviceGetSupportedGraphicsClocks": lambda library, state, memory, *out: _listing(STEPS_MHZ, *out),
    "DeviceSetPowerManagementLimit": _set_limit,
    "DeviceSetGpuLockedClocks": lambda library, state, low, high: _write(
        library, state, lock=[low.value, high.value]
    ),
    "DeviceResetGpuLockedClocks": lambda library, state: _write(library, state, lock=None),
}
