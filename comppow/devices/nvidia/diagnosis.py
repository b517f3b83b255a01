"""What `doctor` shows of NVIDIA's software, and the raw replies that it saves for a bug report."""

from typing import Any

from comppow.core.results.doctor import VendorStatus
from comppow.devices.nvidia import nvml

_POWER_FIELDS = [(field, scope) for field in (185, 186) for scope in range(4)]
_QUERIES = (
    "DeviceGetPowerUsage",
    "DeviceGetTotalEnergyConsumption",
    "DeviceGetPowerManagementLimit",
    "DeviceGetPowerManagementLimitConstraints",
    "DeviceGetEnforcedPowerLimit",
    "DeviceGetSupportedMemoryClocks",
    "DeviceGetCurrentClocksThrottleReasons",
    "DeviceGetVirtualizationMode",
    "DeviceGetMigMode",
)


def software(found: int) -> VendorStatus:
    """The driver and the library, and what is wrong with them."""
    try:
        nvml.call("Init")
    except nvml.NvmlError as error:
        return VendorStatus(
            vendor="nvidia", gpus=found, problem=f"{error}. A container needs `--gpus all` or `--nv`."
        )
    listed = nvml.query("DeviceGetCount") or 0
    problem = None
    if listed > found:
        problem = f"{listed - found} of the driver's {listed} GPUs cannot be opened. `nvidia-smi` says why."
    elif not found:
        problem = "The driver lists no GPU."
    return VendorStatus(
        vendor="nvidia",
        gpus=found,
        driver=nvml.text("SystemGetDriverVersion"),
        library=f"NVML {nvml.text('SystemGetNVMLVersion') or 'unknown'}",
        problem=problem,
    )


def raw_replies(handle: object) -> dict[str, Any]:
    """Each power field that has a value, and each query's reply or error."""
    fields = nvml.fields(handle, _POWER_FIELDS)
    replies: dict[str, Any] = {
        f"field {field} scope {scope}": value for (field, scope), value in fields.items()
    }
    for function in _QUERIES:
        try:
            replies[function] = nvml.call(function, handle)
        except nvml.NvmlError as error:
            replies[function] = str(error)
    return replies
