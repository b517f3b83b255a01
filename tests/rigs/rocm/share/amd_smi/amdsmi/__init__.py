"""A stand-in for AMD's `amdsmi` and the driver beneath it, over the plain files under COMPPOW_SYSFS.

`tests.rigs.fake_amdsmi` selects it. FAKE_AMDSMI_ROCM picks the release whose quirks it has.
"""

import enum
import os
import re
import struct
import time
from pathlib import Path

ROCM = tuple(int(part) for part in os.environ.get("FAKE_AMDSMI_ROCM", "10.1").split("."))
INVAL, NOT_SUPPORTED, NO_PERM, DRIVER_NOT_LOADED, UNEXPECTED_DATA = 1, 2, 10, 34, 43
LOW_MHZ, HIGH_MHZ = 500, 2100
MISSING = "N/A" if ROCM >= (6, 1) else 0xFFFF


class AmdSmiLibraryException(Exception):
    def __init__(self, err_code):
        super().__init__(f"Error code: {err_code}")
        self.err_code = err_code


AmdSmiDevPerfLevel = enum.IntEnum("AmdSmiDevPerfLevel", "AUTO LOW HIGH MANUAL", start=0)
AmdSmiClkType = enum.IntEnum("AmdSmiClkType", "GFX", start=0)


def amdsmi_init():
    if not amdsmi_get_processor_handles():
        raise AmdSmiLibraryException(DRIVER_NOT_LOADED)


def amdsmi_get_lib_version():
    return {"major": ROCM[0] + 17, "minor": ROCM[1], "release": 0, "build": "fake"}


def amdsmi_get_processor_handles():
    links = Path(os.environ["COMPPOW_SYSFS"]).glob("class/drm/card*/device")
    return sorted({link.resolve() for link in links if (link / "vendor").exists()})


def amdsmi_get_gpu_device_bdf(handle):
    return handle.name


def amdsmi_get_gpu_asic_info(handle):
    name = handle / "fake_market_name"
    return {"market_name": name.read_text() if name.exists() else "N/A", "num_compute_units": 304}


def amdsmi_get_gpu_driver_info(handle):
    return {"driver_name": "amdgpu", "driver_version": "6.12.12"}


def amdsmi_get_gpu_enumeration_info(handle):
    for node in Path(os.environ["COMPPOW_SYSFS"]).glob("class/kfd/kfd/topology/nodes/*"):
        if f"location_id {int(handle.name[5:7], 16) << 8}\n" in (node / "properties").read_text():
            return {"hip_id": int(node.name) - 1}
    return {"hip_id": "N/A"}


def amdsmi_get_power_cap_info(handle):
    return {"power_cap": int(_hwmon(handle, "power1_cap").read_text()) // (1 if ROCM >= (6, 2) else 10**6)}


def amdsmi_get_gpu_metrics_info(handle):
    """Tables 1.7 and 1.8, which agree on these offsets."""
    try:
        table = (handle / "gpu_metrics").read_bytes()
    except OSError:
        raise AmdSmiLibraryException(NOT_SUPPORTED) from None
    if table[2:4] not in (b"\1\7", b"\1\10") or "too-old" in _faults(handle):
        raise AmdSmiLibraryException(UNEXPECTED_DATA)
    hotspot, memory, _, power, busy, memory_busy = struct.unpack_from("<6H", table, 4)
    averaged = "average-power-only" in _faults(handle)
    reply = {
        "temperature_hotspot": hotspot,
        "temperature_mem": memory,
        "current_socket_power": 0xFFFF if averaged else power,
        "average_socket_power": power if averaged else 0xFFFF,
        "average_gfx_activity": busy,
        "average_umc_activity": memory_busy,
        "energy_accumulator": struct.unpack_from("<Q", table, 24)[0],
        "current_uclk": struct.unpack_from("<H", table, 336)[0],
    }
    clocks = [MISSING if clock == 0xFFFF else clock for clock in struct.unpack_from("<8H", table, 296)]
    reply = {key: MISSING if value == 0xFFFF else value for key, value in reply.items()}
    return reply | {"current_gfxclks": clocks, "current_gfxclk": clocks[0]}


def amdsmi_set_power_cap(handle, sensor_ind, cap):
    if not isinstance(cap, int) or cap > int(_hwmon(handle, "power1_cap_max").read_text()):
        raise AmdSmiLibraryException(INVAL)
    # The driver keeps whole watts, and takes 0 to mean "no change".
    if _accepts(handle, "power") and cap >= 10**6:
        _write(_hwmon(handle, "power1_cap"), f"{cap // 10**6 * 10**6}\n")


def amdsmi_set_gpu_perf_level(handle, level):
    if _accepts(handle, "level"):
        if level is AmdSmiDevPerfLevel.AUTO:
            _show_limits(handle, LOW_MHZ, HIGH_MHZ)
        _show_level(handle, level.name.lower())


def amdsmi_set_gpu_clk_limit(handle, clk_type, limit_type, value):
    assert clk_type == "sclk"
    low, high = map(int, re.findall(r"(\d+)Mhz", (handle / "pp_od_clk_voltage").read_text(), re.I)[:2])
    _limit(handle, *{"min": (value, high), "max": (low, value)}[limit_type])


def amdsmi_set_gpu_clk_range(handle, min_clk_value, max_clk_value, clk_type):
    assert clk_type is AmdSmiClkType.GFX
    _limit(handle, min_clk_value, max_clk_value)


def amdsmi_set_gpu_perf_determinism_mode(handle, clkvalue):
    _limit(handle, LOW_MHZ, clkvalue, "perf_determinism")


if ROCM < (6, 3):
    del amdsmi_set_gpu_clk_limit
if ROCM < (6, 4):
    del amdsmi_get_gpu_enumeration_info
if ROCM >= (10, 0):
    del amdsmi_set_gpu_clk_range


def _limit(handle, low, high, level="manual"):
    """As in the real library, the level changes first, and stays changed if the limit then fails."""
    if _accepts(handle, "level"):
        _show_level(handle, level)
    if not (isinstance(high, int) and LOW_MHZ <= low < high <= HIGH_MHZ):
        raise AmdSmiLibraryException(INVAL)
    if _accepts(handle, "clock"):
        _show_limits(handle, low, high)


def _accepts(handle, control):
    faults = _faults(handle)
    if "guest" in faults and ((7, 1) if control == "power" else (6, 3)) > ROCM:
        raise AmdSmiLibraryException(NOT_SUPPORTED)
    if "slow" in faults:
        time.sleep(0.02)
    if {"refuse", f"refuse-{control}"} & faults:
        raise AmdSmiLibraryException(NO_PERM)
    return not {"ignore", f"ignore-{control}"} & faults


def _faults(handle):
    file = handle / "fake_faults"
    return set(file.read_text().split()) if file.exists() else set()


def _hwmon(handle, name):
    return next(handle.glob(f"hwmon/hwmon*/{name}"))


def _show_level(handle, level):
    _write(handle / "power_dpm_force_performance_level", f"{level}\n")


def _show_limits(handle, low, high):
    _write(
        handle / "pp_od_clk_voltage",
        f"OD_SCLK:\n0: {low}Mhz\n1: {high}Mhz\nOD_MCLK:\n0: 900Mhz\n1: 1300Mhz\n",
    )


def _write(path, text):
    """Whole or not at all, like a write to the driver, even if the process is killed."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_text(text)
    draft.replace(path)
