"""rocprof's CSV: v3's kernel trace and counter collection, and the results of v1 and v2."""

import re
from typing import Any

import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.recording import Recording
from comppow.formats.notes import Notes
from comppow.formats.tables import open_table
from comppow.formats.tables.columns import Column
from comppow.formats.tables.numbers import numbers
from comppow.formats.tables.table import Rows, Table
from comppow.formats.traces.counters import counter_key, is_counter, one_row_each, traffic
from comppow.formats.traces.ranges import marks_of
from comppow.formats.traces.rows import coded, exact_times, has_header, read_kernels, streams
from comppow.formats.traces.tracks import Codes, named, no_kernels, tracks_of

ADVICE = "Import *_kernel_trace.csv from `rocprofv3 --kernel-trace`, or results.csv from `rocprof --stats`."

_HEADERS = (
    ("kernelname", "agentid|gpuid|dispatchid|queueid|beginns|starttimestamp"),
    # The files that rocprof writes beside a trace.
    ("totaldurationns", "averagens"),
    ("nodeid", "simdcount"),
    ("correlationid", "starttimestamp"),
)


def recognises(text: str) -> bool:
    return any(has_header(text, *titles) for titles in _HEADERS)


def read(notes: Notes) -> Recording:
    table = open_table(notes.path)
    notes = table.notes
    name = table.find("kernel_name")
    start, end = (
        table.find("start_timestamp@ns", "begin@ns", "beginns@ns"),
        table.find("end_timestamp@ns", "end@ns", "endns@ns"),
    )
    if start and end and not name and (marks := _marks(table, start, end)) is not None:
        return Recording(tracks=[], marks=marks, warnings=notes.warnings)
    if not (name and start and end):
        raise no_kernels(notes, ADVICE)
    agent, queue = table.find("agent_id", "gpu_id", "id"), table.find("queue_id")
    counter, value = table.find("counter_name"), table.find("counter_value")
    wide = {key: each for each in table.columns if (key := counter_key(re.sub(r"\(.*", "", each.title)))}
    counters: Codes[str] = Codes()

    def convert(rows: Rows) -> dict[str, Any]:
        columns = {"start_ns": exact_times(rows[start], "start"), "end_ns": exact_times(rows[end], "end")}
        readings = {key: numbers(rows[each]) for key, each in wide.items()}
        long = (
            {"counter": coded(rows[counter], counters), "value": numbers(rows[value])}
            if counter and value
            else {}
        )
        return {**columns, **streams(rows, queue), **readings, **long}

    kernels, labels = read_kernels(
        table, name, agent, (start, end, queue, counter, value, *wide.values()), convert
    )
    measured = traffic({key: kernels.pop(key) for key in wide}, notes)
    kernels = kernels.assign(**measured)
    if "counter" in kernels:
        kernels = one_row_each(kernels.assign(counter=named(kernels["counter"], counters)), notes)
    with_counters = bool(counter or wide) or any(is_counter(each.title) for each in table.columns)
    gpus = [Gpu(id=label, vendor="amd") for label in labels]
    tracks = tracks_of(kernels, gpus, notes, with_counters=with_counters)
    if not tracks:
        raise no_kernels(notes, ADVICE)
    return Recording(tracks=tracks, warnings=notes.warnings)


def _marks(table: Table, start: Column, end: Column) -> pd.DataFrame | None:
    """The ROCTx ranges of `*_marker_api_trace.csv`."""
    domain, text, process = table.find("domain"), table.find("function"), table.find("process_id")
    if not (domain and text and process and table.peek(domain).matches("MARKER_.*").any()):
        return None
    rows = table.read([text, process, start, end])
    times = exact_times(rows[start], "start"), exact_times(rows[end], "end")
    return marks_of(
        [list(zip(rows[text].labels(), rows[process].labels(), *times, strict=True))], table.notes
    )
