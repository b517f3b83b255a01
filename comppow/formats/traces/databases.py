"""Profilers' SQLite files, told apart by their tables."""

from comppow.core.recording import Recording
from comppow.formats.files import read_head
from comppow.formats.notes import Notes
from comppow.formats.traces import nsight_sqlite, rocpd, rpd
from comppow.formats.traces.sqlite import open_database
from comppow.formats.traces.tracks import no_kernels

ADVICE = "Give the output of `rocprofv3 --kernel-trace`, or of `nsys export --type sqlite REPORT.nsys-rep`."

_NSIGHT_REPORT = b"nvidia tegra profiler report"


def recognises(head: bytes) -> bool:
    return head.lower().startswith((b"sqlite format 3", _NSIGHT_REPORT))


def read(notes: Notes) -> Recording:
    if not read_head(notes.path).startswith(b"SQLite"):
        raise no_kernels(notes, f"Only Nsight Systems reads its own reports. {ADVICE}")
    with open_database(notes) as database:
        for profiler in (nsight_sqlite, rocpd):
            if tracks := profiler.read(database, notes):
                return Recording(
                    tracks=tracks, marks=profiler.read_marks(database, notes), warnings=notes.warnings
                )
        if tracks := rpd.read(database, notes):
            return Recording(tracks=tracks, warnings=notes.warnings)
    raise no_kernels(notes, ADVICE)
