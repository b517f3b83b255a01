"""NVML through nvidia-ml-py, with its failures as DeviceErrors."""

from typing import Any

from comppow.core.errors import DeviceError

NOT_SUPPORTED = 3
SM_CLOCK = 1
_REASONS = {
    2: "the driver calls the request invalid",
    NOT_SUPPORTED: "the GPU or its driver does not support it",
    4: "permission denied",
    9: "the NVIDIA driver is not loaded",
    12: "libnvidia-ml.so.1 is not installed",
    13: "the driver is too old for it",
    15: "the GPU has fallen off the bus",
    18: "the library and the loaded driver differ in version, which a reboot mends",
}
# The member of a field's union to read, by its `valueType`.
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")

Field = tuple[int, int]
"""A field's id and its scope."""


class NvmlError(DeviceError):
    """A failed call, with NVML's status."""

    def __init__(self, function: str, error: Exception) -> None:
        self.status = getattr(error, "value", None)
        super().__init__(f"nvml{function} failed: {_REASONS.get(self.status or 0, error)}")


def call(function: str, *arguments: object) -> Any:
    """Call `nvml<function>`."""
    try:
        import pynvml

        return getattr(pynvml, f"nvml{function}")(*arguments)
    except Exception as error:
        raise NvmlError(function, error) from error


def query(function: str, *arguments: object) -> Any:
    """Like `call`, but None on failure."""
    try:
        return call(function, *arguments)
    except NvmlError:
        return None


def text(function: str, *arguments: object) -> str | None:
    """Like `query`, for a reply that is a string."""
    return as_text(query(function, *arguments))


def as_text(reply: object) -> str | None:
    """Some releases of the wrapper return bytes."""
    return (reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)) if reply else None


def fields(handle: object, wanted: list[Field]) -> dict[Field, float]:
    """The fields that have a value. The call succeeds even when each field fails."""
    replies = query("DeviceGetFieldValues", handle, wanted) if wanted else None
    return {
        field: getattr(reply.value, _MEMBERS[reply.valueType])
        for field, reply in zip(wanted, replies or (), strict=False)
        if reply.nvmlReturn == 0 and reply.valueType < len(_MEMBERS)
    }
