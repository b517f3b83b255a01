"""AMD's `amdsmi` library: finding it, and calling whichever version is installed."""

import importlib
import importlib.util
import io
import os
import sys
import threading
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from comppow.core.errors import DeviceError
from comppow.devices.amd import sysfs

# Calls are not thread-safe before ROCm 7.2.
_LOCK = threading.RLock()
# Versions differ in which missing values they turn into "N/A"; the rest come as all ones.
_ALL_ONES = (2**16 - 1, 2**32 - 1, 2**64 - 1)
_NOT_SUPPORTED = 2
_STATUSES = {
    1: "the driver calls the request invalid",
    _NOT_SUPPORTED: "the driver does not support it",
    10: "permission denied",
    30: "the GPU is busy",
    34: "the amdgpu driver is not loaded",
    43: "the library is too old for the driver's metrics table",
}


class UnsupportedError(DeviceError):
    """The library or the driver does not offer what was asked."""


class Library:
    """An imported `amdsmi`, set up."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.call("init")
        self.handles: dict[str, Any] = {}
        for handle in self.call("get_processor_handles"):
            if address := self.query("get_gpu_device_bdf", handle):
                self.handles.setdefault(str(address).lower(), handle)

    @property
    def version(self) -> str:
        parts = self.facts("get_lib_version")
        names = ("year", "major", "minor", "release")
        return ".".join(str(parts[name]) for name in names if name in parts) or "unknown"

    def has(self, function: str) -> bool:
        """Whether this release has `amdsmi_<function>`."""
        return hasattr(self.module, f"amdsmi_{function}")

    def call(self, function: str, *arguments: object) -> Any:
        """Call `amdsmi_<function>`. A wrapper that does not match its library can raise anything."""
        try:
            with _LOCK:
                return getattr(self.module, f"amdsmi_{function}")(*arguments)
        except Exception as error:
            kind = UnsupportedError if getattr(error, "err_code", None) == _NOT_SUPPORTED else DeviceError
            raise kind(f"amdsmi_{function} failed: {_explain(error)}") from error

    def query(self, function: str, *arguments: object) -> Any:
        """Like `call`, but None on failure."""
        try:
            return self.call(function, *arguments)
        except DeviceError:
            return None

    def facts(self, function: str, *arguments: object) -> dict[str, Any]:
        """The entries of a reply that have a value."""
        return known(self.query(function, *arguments))

    def handle(self, card: sysfs.Card) -> Any:
        """The handle of a card's first partition, which alone has metrics and controls."""
        for address in sorted(self.handles):
            if card.pci and sysfs.socket_of(address) == sysfs.socket_of(card.pci):
                return self.handles[address]
        raise DeviceError(f"amdsmi {self.version} does not list this GPU")


def known(reply: object) -> dict[str, Any]:
    """The entries of a reply that have a value."""
    if not isinstance(reply, dict):
        return {}
    return {key: value for key, value in reply.items() if has_value(value)}


def has_value(value: object) -> bool:
    """Whether this is none of the library's ways to say that a value is missing."""
    return value not in ("N/A", "", None, *_ALL_ONES)


def load() -> Library:
    """The library, set up once per process. A DeviceError says why there is none."""
    with _LOCK:
        outcome = _load(os.environ.get("ROCM_PATH"), sysfs.root())
    if isinstance(outcome, str):
        raise DeviceError(outcome)
    return outcome


def bind(card: sysfs.Card) -> tuple[Library, Any]:
    """The library and its handle for a card, or a DeviceError."""
    library = load()
    return library, library.handle(card)


@cache
def _load(rocm_path: str | None, _sysfs_root: Path) -> Library | str:
    # ROCm's own wrapper matches its library. One from PyPI may not, so it comes last.
    prefixes = [rocm_path] if rocm_path else ["/opt/rocm", "/usr"]
    wrappers = [Path(prefix, "share/amd_smi/amdsmi/__init__.py") for prefix in prefixes]
    problems = []
    for wrapper in [*filter(os.path.isfile, wrappers), None]:
        try:
            # Without its library the wrapper prints to stdout, then raises KeyError or AttributeError.
            with redirect_stdout(io.StringIO()):
                return Library(_import(wrapper))
        except DeviceError as error:
            problems.append(str(error))
        except Exception as error:
            if not (isinstance(error, ModuleNotFoundError) and error.name == "amdsmi"):
                problems.append(f"amdsmi cannot be loaded ({type(error).__name__}: {error})")
    return problems[0] if problems else f"amdsmi is not installed under {prefixes[0]}"


def _import(wrapper: Path | None) -> Any:
    if wrapper is None:
        return importlib.import_module("amdsmi")
    # A private name leaves a job's own `amdsmi` alone.
    spec = importlib.util.spec_from_file_location("_comppow_amdsmi", wrapper)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _explain(error: Exception) -> str:
    status = getattr(error, "err_code", None)
    if isinstance(status, int):
        return f"{_STATUSES.get(status, 'library error')} (status {status})"
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
