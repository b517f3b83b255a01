"""rocprofv3's SQLite output."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from comppow.core.gpu import Gpu
from comppow.core.recording import Track
from comppow.formats.notes import Notes
from comppow.formats.traces.counters import counter_key, one_row_each, with_traffic
from comppow.formats.traces.json_stream import decode
from comppow.formats.traces.ranges import marks_of
from comppow.formats.traces.rocprof_json import Agent
from comppow.formats.traces.sqlite import Database
from comppow.formats.traces.tracks import Codes, Columns, integers, named, spans_table, tracks_of


def read(database: Database, notes: Notes) -> list[Track]:
    """A merged file holds several runs, each with its own `guid`."""
    if not {"name", "start", "end"} <= database.columns("kernels"):
        return []
    hosts = {guid: str(host) for guid, host in database.rows("rocpd_info_node", "guid", "hostname") if host}
    rows = Columns(notes)
    names: Codes[Any] = Codes()
    runs: Codes[Any] = Codes()
    agents: Codes[tuple[str | None, Any]] = Codes()
    wanted = ("guid", "agent_abs_index", "name", "start", "end", "queue_id", "dispatch_id")
    for batch in database.batches("kernels", *wanted):
        guid, agent, name, start, end, queue, dispatch = zip(*batch, strict=True)
        rows.add(
            gpu=agents.of(zip(map(hosts.get, guid), agent, strict=True)),
            name=names.of(name),
            start_ns=integers(start),
            end_ns=integers(end),
            stream=integers(queue, 0).astype(np.int32),
            run=runs.of(guid),
            dispatch=integers(dispatch),
        )
    if not rows.count:
        return []
    kernels = rows.take()
    kernels["name"] = named(kernels["name"], map(str, names))
    if (counted := _counted(database, runs, notes)) is not None:
        kernels = with_traffic(kernels, counted, ["run", "dispatch"])
    known = _agents(database, hosts)
    gpus: list[Gpu] = [known.get((host, index), Agent()).gpu(str(index or 0), host) for host, index in agents]
    moved = database.rows(
        "memory_copies", "guid", "src_agent_abs_index", "dst_agent_abs_index", "start", "end"
    )
    copies = spans_table(
        (
            (agents.get((hosts.get(guid), agent)), start, end)
            for guid, *sides, start, end in moved
            for agent in sides
        ),
        notes,
    )
    with_counters = any(database.batches("pmc_events", "dispatch_id"))
    kernels = kernels.drop(columns=["run", "dispatch"])
    return tracks_of(kernels, gpus, notes, copies=copies, with_counters=with_counters)


class _Extra(msgspec.Struct):
    message: str = ""


def read_marks(database: Database, notes: Notes) -> pd.DataFrame | None:
    """ROCTx ranges, which lie among the API calls. Their text is in `extdata`."""
    batches = (
        [
            ((decode(str(extra).encode(), _Extra) or _Extra()).message or name, (guid, process), start, end)
            for category, name, extra, guid, process, start, end in batch
            if str(category).startswith("MARKER_CORE")
        ]
        for batch in database.batches("regions", "category", "name", "extdata", "guid", "pid", "start", "end")
    )
    return marks_of(batches, notes)


def _agents(database: Database, hosts: dict[Any, str]) -> dict[tuple[str | None, Any], Agent]:
    """`extdata` holds the agent as the JSON output has it."""
    found = {}
    for guid, index, model, extra in database.rows(
        "rocpd_info_agent", "guid", "absolute_index", "product_name", "extdata"
    ):
        agent = found[hosts.get(guid), index] = decode(str(extra).encode(), Agent) or Agent()
        agent.product_name = str(model) if model else agent.product_name
    return found


def _counted(database: Database, runs: Codes[Any], notes: Notes) -> pd.DataFrame | None:
    rows = Columns(notes)
    counters: Codes[str] = Codes()
    for batch in database.batches("pmc_events", "guid", "dispatch_id", "counter_name", "counter_value"):
        used = {name for name in {row[2] for row in batch} if counter_key(str(name))}
        if batch := [row for row in batch if row[2] in used and isinstance(row[3], int | float)]:
            guid, dispatch, counter, value = zip(*batch, strict=True)
            rows.add(
                run=runs.of(guid),
                dispatch=integers(dispatch),
                counter=counters.of(map(str, counter)),
                value=np.array(value, np.float64),
            )
    if not rows.count:
        return None
    readings = rows.take()
    return one_row_each(readings.assign(counter=named(readings["counter"], counters)), notes)
