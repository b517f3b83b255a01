"""One small timeline, as each profiler would write it."""

import json
import sqlite3
from contextlib import closing

START_NS = 5_000_000_000_000
KERNELS = [
    ('void gemm<float, 2>(a*, "b")', START_NS + 1000, START_NS + 5000),
    ("ncclDevKernel_Generic", START_NS + 4000, START_NS + 9000),
    ("softmax", START_NS + 10_000, START_NS + 11_000),
]


def event(cat, name, ts, dur, pid=0, tid=7, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def kineto(path):
    events = [
        event("kernel", name, start / 1e3, (end - start) / 1e3, device=0) for name, start, end in KERNELS
    ]
    return write_json(
        path, {"schemaVersion": 1, "traceEvents": [event("gpu_memcpy", "Memcpy", 1, 1), *events]}
    )


def rocprof1_json(path):
    rows = [
        {"KernelName": name, "gpu-id": "0", "BeginNs": str(start), "EndNs": str(end)}
        for name, start, end in KERNELS
    ]
    events = [{"ph": "X", "name": "k", "pid": "2", "ts": "1", "dur": "1", "args": row} for row in rows]
    return write_json(path, {"traceEvents": [{}, *events]})


def rocprof_json(path, counters=None):
    dispatches = [
        {
            "start_timestamp": start,
            "end_timestamp": end,
            "dispatch_info": {"agent_id": {"handle": 77}, "kernel_id": at, "dispatch_id": at},
        }
        for at, (_, start, end) in enumerate(KERNELS)
    ]
    counters = counters or {}
    halves = [
        {"counter_id": {"handle": at}, "value": value / 2} for at, value in enumerate(counters.values())
    ]
    process = {
        "agents": [{"id": {"handle": 77}, "product_name": "AMD Instinct MI300X", "location_id": 0x7500}],
        "counters": [{"id": {"handle": at}, "name": name} for at, name in enumerate(counters)],
        "kernel_symbols": [
            {"kernel_id": at, "formatted_kernel_name": row[0]} for at, row in enumerate(KERNELS)
        ],
        "callback_records": {"counter_collection": [{"dispatch_data": dispatches[0], "records": halves * 2}]},
        "buffer_records": {"hip_api": [{"a": "]}"}], "kernel_dispatch": dispatches},
    }
    return write_json(path, {"rocprofiler-sdk-tool": [process]})


def _csv(path, header, line):
    rows = [line('"' + name.replace('"', '""') + '"', start, end) for name, start, end in KERNELS]
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def rocprof_csv(path):
    header = '"Kind","Agent_Id","Queue_Id","Kernel_Name","Start_Timestamp","End_Timestamp"'
    return _csv(path, header, lambda name, start, end: f'"KERNEL_DISPATCH","Agent 2",1,{name},{start},{end}')


def rocprof_counters_csv(path, counters=None):
    counters = counters or {"SQ_WAVES": 4}
    header = '"Dispatch_Id","Agent_Id","Kernel_Name","Counter_Name","Counter_Value","Start_Timestamp","End_Timestamp"'

    def lines(name, start, end):
        return "\n".join(
            f'1,"Agent 2",{name},"{key}",{value:f},{start},{end}' for key, value in counters.items()
        )

    return _csv(path, header, lines)


def rocprof1_csv(path, counters=None):
    counters = counters or {}
    header = ",".join(["Index,KernelName,gpu-id,queue-id", *counters, "DispatchNs,BeginNs,EndNs,CompleteNs"])
    values = "".join(f"{value}," for value in counters.values())
    return _csv(path, header, lambda name, start, end: f"0,{name},0,0,{values}1,{start},{end},{end + 9}")


def nsight_csv(path):
    header = "Processing [report.sqlite]...\nStart (ns),Duration (ns),CorrId,GrdX,Device,Strm,Name"
    header += "\n17,500,1,,NVIDIA H100 80GB HBM3 (3),7,[CUDA memcpy Host-to-Device]"
    return _csv(
        path,
        header,
        lambda name, start, end: f"{start},{end - start},2,64,NVIDIA H100 80GB HBM3 (3),7,{name}",
    )


def database(path, **tables):
    """Each table is its columns, then its rows."""
    with closing(sqlite3.connect(path)) as connection, connection:
        for table, (columns, *rows) in tables.items():
            connection.execute(f"CREATE TABLE {table} ({columns})")
            marks = ",".join("?" * len(columns.split(",")))
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return path


def rocpd(path, counters=None):
    rows = [(*row, 2, at) for at, row in enumerate(KERNELS)]
    readings = [(0, name, value / 2) for name, value in (counters or {}).items()] * 2
    database(
        path,
        dispatches=("name, start, end, agent_abs_index, dispatch_id", *rows),
        pmc_events=("dispatch_id, counter_name, counter_value", *readings),
    )
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE VIEW kernels AS SELECT * FROM dispatches")
    return path


def nsight_sqlite(path):
    rows = [(start - START_NS, end - START_NS, 1, at) for at, (_, start, end) in enumerate(KERNELS)]
    return database(
        path,
        CUPTI_ACTIVITY_KIND_KERNEL=("start, end, deviceId, demangledName", *rows),
        StringIds=("id, value", *enumerate(name for name, _, _ in KERNELS)),
        TARGET_INFO_SESSION_START_TIME=("utcEpochNs", (START_NS,)),
    )


JSON_WRITERS = (kineto, rocprof1_json, rocprof_json)
CSV_WRITERS = (rocprof_csv, rocprof_counters_csv, rocprof1_csv, nsight_csv)
WRITERS = (*JSON_WRITERS, *CSV_WRITERS, rocpd, nsight_sqlite)
