import json

import pytest

from tests.rigs import trace_files as files
from tests.rigs.trace_files import START_NS, event

GAP = (START_NS + 9200, START_NS + 9800)
"""Within the one gap of `files.KERNELS`."""


@pytest.fixture
def imported(cli, tmp_path):
    def run(events):
        return cli("import", files.write_json(tmp_path / "t.json", {"traceEvents": events}), "--json").json

    return run


def kinds(document):
    return [each["kind"] for each in document["findings"]]


@pytest.mark.parametrize(
    ("category", "name"), [("gpu_memcpy", "Memcpy HtoD"), ("kernel", "__amd_rocclr_copyBuffer")]
)
def test_copies_are_neither_kernels_nor_a_stall(category, name, imported):
    events = [event("kernel", "gemm", 1000 * at, 100, device=0) for at in range(1, 12)]
    events += [event(category, name, 1000 * at + 50, 900, tid=8, device=0) for at in range(1, 12)]
    document = imported([*events, event("gpu_memcpy", "Memcpy", 1, 20_000, pid=1, device=1)])
    (gpu,) = document["gpus"]
    assert (gpu["kernels"], gpu["copy_s"]) == (11, pytest.approx(10 * 850e-6))
    assert kinds(document) == ["exposed-copies"]


def nsight_csv(path):
    text = files.nsight_csv(path).read_text()
    path.write_text(f"{text}{GAP[0]},600,1,,NVIDIA H100 80GB HBM3 (3),7,[CUDA memset]\n")
    return path


def nsight_sqlite(path, table="CUPTI_ACTIVITY_KIND_MEMCPY"):
    return files.database(
        files.nsight_sqlite(path), **{table: ("start, end, deviceId", (9200, 9800, 1), (1, 20_000, 5))}
    )


def rocpd(path):
    columns = "start, end, src_agent_abs_index, dst_agent_abs_index"
    return files.database(files.rocpd(path), memory_copies=(columns, (*GAP, 0, 2)))


def rpd(path):
    rows = [("KernelExecution", name, 0, start, end) for name, start, end in files.KERNELS]
    return files.database(
        path, op=("opType, description, gpuId, start, end", *rows, ("CopyHostToDevice", "", 0, *GAP))
    )


def rocprof_json(path):
    document = json.loads(files.rocprof_json(path).read_text())
    copy = {"src_agent_id": {"handle": 1}, "dst_agent_id": {"handle": 77}}
    records = document["rocprofiler-sdk-tool"][0]["buffer_records"]
    records["memory_copy"] = [copy | {"start_timestamp": GAP[0], "end_timestamp": GAP[1]}]
    return files.write_json(path, document)


@pytest.mark.parametrize("write", [nsight_csv, nsight_sqlite, rocpd, rpd, rocprof_json])
def test_each_profilers_copies_are_read(write, tmp_path, cli):
    (gpu,) = cli("import", write(tmp_path / "trace"), "--json").json["gpus"]
    assert (gpu["kernels"], gpu["copy_s"], gpu["time_s"]["idle"]) == pytest.approx((3, 600e-9, 1e-6))


def test_graphs_that_nsight_traced_whole_are_not_idle(tmp_path, cli):
    document = cli("import", nsight_sqlite(tmp_path / "t", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"), "--json").json
    assert document["gpus"][0]["unseen_s"] == pytest.approx(600e-9)
    assert "--cuda-graph-trace=node" in document["warnings"][0]


def decode_steps(launch_us, in_graph):
    """Ten steps of 1 ms. Each launches a graph and then samples, and the graph's kernels may be traced."""
    for at in range(10):
        step_us, graph = 1000 * (at + 1), 10 * at + 1
        yield event("cuda_runtime", "hipGraphLaunch", launch_us(at), 1, pid=99, correlation=graph)
        yield event("cuda_runtime", "hipLaunchKernel", launch_us(at) + 2, 1, pid=99, correlation=graph + 1)
        yield event("kernel", "sample", step_us + 950, 40, device=0, correlation=graph + 1)
        for place in range(8 if in_graph else 0):
            yield event("kernel", "gemm", step_us + 10 * place, 10, device=0, correlation=in_graph(graph))


@pytest.mark.parametrize(
    "launch_us", [lambda at: 1000 * (at + 1), lambda at: 10 * (at + 1)], ids=["in turn", "ahead"]
)
def test_graphs_whose_kernels_are_missing_are_no_stall(launch_us, imported, cli):
    document = imported(list(decode_steps(launch_us, None)))
    assert document["gpus"][0]["unseen_s"] == pytest.approx(9 * 950e-6, rel=0.02)
    assert (kinds(document), "graph launches" in document["warnings"][0]) == ([], True)
    assert "Not traced" in cli("show").out


@pytest.mark.parametrize("correlation", [lambda graph: graph, lambda graph: 0], ids=["linked", "unlinked"])
def test_gaps_after_graphs_that_were_traced_are_a_stall(correlation, imported):
    document = imported(list(decode_steps(lambda at: 1000 * (at + 1), correlation)))
    assert (kinds(document), document["warnings"]) == (["stall"], [])


def test_a_kernel_with_a_false_end_stops_at_the_next_on_its_stream(imported):
    document = imported([event("kernel", "k", 100 * at, 5000 if at == 3 else 60) for at in range(1, 21)])
    assert document["top_kernels"][0]["time_s"] == pytest.approx((19 * 60 + 100) * 1e-6)
    assert "cut 4.9 ms from 1 kernel" in document["warnings"][0]


def test_kernels_that_always_run_beside_others_on_one_stream_are_kept(imported):
    steps = [(("nccl", 100 * at, 90), ("gemm", 100 * at + 5, 5)) for at in range(1, 21)]
    document = imported([event("kernel", *each) for step in steps for each in step])
    assert (document["top_kernels"][0]["time_s"], document["warnings"]) == (pytest.approx(1800e-6), [])


@pytest.mark.parametrize("order", [1, -1])
def test_jax_kernels_are_those_on_a_gpus_streams(order, imported):
    def title(kind, name, pid, tid=None):
        return {"ph": "M", "pid": pid, "tid": tid, "name": kind, "args": {"name": name}}

    def span(name, pid, tid, ts, dur):
        return {"ph": "X", "pid": pid, "tid": tid, "ts": ts, "dur": dur, "name": name}

    events = [
        title("process_name", "/host:CPU", 701),
        title("thread_name", "Stream #1", 701, 1),
        span("py", 701, 1, 1, 900),
        {},
    ]
    for pid in (1, 2):
        threads = {13: "Stream #13(Compute)", 14: "Stream #14(MemcpyH2D)", 99: "XLA Ops"}
        events += [title("process_name", f"/device:GPU:{pid - 1}", pid)]
        events += [title("thread_name", name, pid, tid) for tid, name in threads.items()]
        events += [span("gemm_fusion_dot", pid, 13, 100, 50), span("ncclDevKernel", pid, 13, 200, 30)]
        events += [span("MemcpyH2D", pid, 14, 150, 20), span("dot.1", pid, 99, 100, 50)]
    gpus = imported(events[::order])["gpus"]
    assert [(gpu["gpu"], gpu["kernels"]) for gpu in gpus] == [("0", 2), ("1", 2)]
    assert (gpus[1]["time_s"]["gemm"], gpus[1]["exposed_comm_s"], gpus[1]["copy_s"]) == pytest.approx(
        (50e-6, 30e-6, 20e-6)
    )


@pytest.mark.parametrize("counter", ["SQ_WAVES", "VALUBusy", "FETCH_SIZE"])
@pytest.mark.parametrize(
    "write", [files.rocprof_json, files.rocprof_counters_csv, files.rocprof1_csv, files.rocpd]
)
def test_the_pauses_of_a_profiler_that_collects_counters_are_no_waste(write, counter, tmp_path, cli):
    document = cli("import", write(tmp_path / "trace", {counter: 4}), "--json").json
    assert (kinds(document), document["gpus"][0]["unseen_s"]) == ([], pytest.approx(1e-6))
    assert "one at a time" in document["warnings"][-1]


def test_a_trace_beside_its_counters_has_those_pauses_too(tmp_path, cli):
    trace, counters = files.rocprof_csv(tmp_path / "a.csv"), files.rocprof_counters_csv(tmp_path / "b.csv")
    assert kinds(cli("import", trace, "--json").json) == ["exposed-communication"]
    for paths in ((trace, counters), (counters, trace)):
        assert kinds(cli("import", *paths, "--json").json) == []
