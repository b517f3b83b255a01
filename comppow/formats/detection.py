"""Telling what a file holds, and reading it."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from comppow.core.errors import InputError
from comppow.core.recording import Recording
from comppow.core.sweep import Sweep
from comppow.formats import bundle, traces
from comppow.formats.files import read_head
from comppow.formats.hints import Hints
from comppow.formats.kernels import is_kernel_table, read_kernels
from comppow.formats.notes import Notes
from comppow.formats.power import codecarbon, omnistat, tool_of, zeus
from comppow.formats.power.log import read_log
from comppow.formats.power.roles import MEASURES
from comppow.formats.power.tool import Tool
from comppow.formats.prometheus.tables import read_series, series_table
from comppow.formats.reading import Reading
from comppow.formats.sweeps import kernel_tuner
from comppow.formats.sweeps.columns import is_sweep
from comppow.formats.sweeps.table import read_sweep_table
from comppow.formats.tables import open_table
from comppow.formats.tables.records import RecordTable
from comppow.formats.tables.table import Table
from comppow.formats.task_labels import has_task_labels, read_tasks
from comppow.formats.text import head_text

T = TypeVar("T")


def read_file(path: Path, hints: Hints) -> Reading[Recording] | Reading[Sweep]:
    """A trace, a sweep or a power log, told by its content."""
    head = read_head(path)
    text = head_text(head)
    if bundle.recognises(text):
        return bundle.read(path)
    if traces.sniff(path, head):
        return Reading(path, "kernel trace", traces.read(path))
    if kernel_tuner.recognises(text):
        return read_sweep_table(RecordTable(Notes(path), kernel_tuner.records), hints)
    if has_task_labels(text):
        return read_tasks(path, lambda own: _as_table(own, head_text(read_head(own)), hints, read_log))
    return _as_table(path, text, hints, _read_any_table)


def _as_table(path: Path, head: str, hints: Hints, read: Callable[[Table, Tool, Hints], T]) -> T:
    tool = tool_of(head)
    table = open_table(path, tool.dialect)
    try:
        return read(table, tool, hints)
    except InputError as error:
        raise hints.slip(table, error) or error from None


def _read_any_table(table: Table, tool: Tool, hints: Hints) -> Reading[Recording] | Reading[Sweep]:
    if series := series_table(table, hints, tool.name if tool is omnistat.TOOL else None):
        return read_series(series, hints)
    if not tool.rails and is_sweep(table, hints):
        return read_sweep_table(table, hints)
    for windowed in (zeus, codecarbon):
        if windowed.recognises(table):
            reading: Reading[Recording] = windowed.read(table, hints)
            return reading
    power_is_named = any(hints.columns(table, role) for role in MEASURES)
    if not power_is_named and is_kernel_table(table, hints):
        return read_kernels(table, hints)
    return read_log(table, tool, hints)
