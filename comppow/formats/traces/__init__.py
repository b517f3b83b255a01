"""Kernel traces as profilers write them. A format is a module with `recognises` and `read`."""

from pathlib import Path
from types import ModuleType

from comppow.core.errors import InputError
from comppow.core.recording import Recording
from comppow.formats.files import read_head
from comppow.formats.notes import Notes
from comppow.formats.text import head_text
from comppow.formats.traces import databases, kineto, nsight_csv, rocprof_csv, rocprof_json
from comppow.formats.traces.tracks import NoKernelsError

__all__ = ["NoKernelsError", "read", "sniff"]

_TEXT_FORMATS = (rocprof_json, kineto, rocprof_csv, nsight_csv)


def sniff(path: Path, head: bytes) -> bool:
    """Whether a file that starts with `head` is a profiler's."""
    return _format_of(head) is not None


def read(path: Path) -> Recording:
    """One track per GPU. Raises `NoKernelsError` for a profiler's file that holds no GPU timeline."""
    reader = _format_of(read_head(path))
    if reader is None:
        raise InputError(f"{path} is not a trace from PyTorch, rocprof or Nsight Systems.")
    recording: Recording = reader.read(Notes(path))
    return recording


def _format_of(head: bytes) -> ModuleType | None:
    if databases.recognises(head):
        return databases
    text = head_text(head).lstrip().lower()
    return next((each for each in _TEXT_FORMATS if each.recognises(text)), None)
