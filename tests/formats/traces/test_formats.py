import gzip
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from comppow.core.errors import InputError
from comppow.formats import traces
from tests.rigs import trace_files as files
from tests.rigs.trace_files import KERNELS, START_NS


def rows_of(path):
    (track,) = traces.read(path).tracks
    return list(track.kernels[["name", "start_ns", "end_ns"]].itertuples(index=False, name=None))


@pytest.mark.parametrize("write", files.WRITERS)
def test_every_format_gives_the_same_kernels_plain_or_gzipped(write, tmp_path):
    plain, packed = write(tmp_path / "trace ?#1"), tmp_path / "packed"
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    assert rows_of(plain) == rows_of(packed) == KERNELS


@pytest.mark.parametrize("write", [*files.JSON_WRITERS, *files.CSV_WRITERS])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_text_saved_on_windows_reads_the_same(write, encoding, tmp_path):
    path = write(tmp_path / "trace")
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert rows_of(path) == KERNELS


def test_public_traces_give_the_expected_time_split(reference, cli, tmp_path, monkeypatch):
    (rules := tmp_path / "classes.toml").write_text("gemm = 'fbgemm'")
    for row in pd.read_csv(reference / "expected-traces.tsv", sep="\t").itertuples():
        # The table counts as a GEMM whatever mentions FBGEMM, as three traces' embeddings do.
        monkeypatch.setenv("COMPPOW_KERNEL_CLASSES", str(rules))
        (gpu,) = cli("import", reference / row.file, "--json").json["gpus"]
        assert (gpu["gpu"], gpu["kernels"], gpu["energy_j"]) == (row.gpu, row.kernels, None)
        expected_us = {"gemm": row.gemm_only_us, "comm": row.comm_only_us, "overlap": row.overlap_us}
        expected_us |= {"other": row.other_us, "idle": row.idle_us, "exposed": row.exposed_comm_us}
        found_us = {
            part: 1e6 * time_s
            for part, time_s in (gpu["time_s"] | {"exposed": gpu["exposed_comm_s"]}).items()
        }
        assert found_us == pytest.approx(expected_us, abs=1e-3 * row.span_us), row.file


@pytest.mark.parametrize(
    "write", [files.rocprof_json, files.rocprof_counters_csv, files.rocprof1_csv, files.rocpd]
)
@pytest.mark.parametrize(
    ("counters", "memory_bytes"),
    [
        ({"FETCH_SIZE": 3, "WRITE_SIZE": 1}, 4096),
        # Reads: 2 of 32 B and 8 of 64 B. Writes: 1 of 64 B and 3 of 32 B.
        (
            {
                "TCC_EA0_RDREQ_sum": 10,
                "TCC_EA0_RDREQ_32B_sum": 2,
                "TCC_EA0_WRREQ_sum": 4,
                "TCC_EA0_WRREQ_64B_sum": 1,
            },
            736,
        ),
    ],
)
def test_counters_give_measured_traffic(write, counters, memory_bytes, tmp_path):
    recording = traces.read(write(tmp_path / "trace", counters | {"TCC_HIT_sum": 6, "TCC_MISS_sum": 4}))
    kernels = recording.tracks[0].kernels
    assert (len(kernels), recording.warnings) == (3, ())
    assert kernels.loc[0, ["memory_bytes", "cache_bytes"]].tolist() == [memory_bytes, 1280]


def test_counters_that_all_read_zero_are_not_traffic(tmp_path):
    recording = traces.read(files.rocprof_counters_csv(tmp_path / "trace", {"FETCH_SIZE": 0}))
    assert "memory_bytes" not in recording.tracks[0].kernels
    assert "all read 0" in recording.warnings[0]


def test_a_rocprof_folder_is_one_gpu_with_its_counters(tmp_path, cli):
    (run := tmp_path / "run").mkdir()
    files.rocprof_csv(run / "1_kernel_trace.csv")
    files.rocprof_counters_csv(run / "1_counter_collection.csv", {"FETCH_SIZE": 1, "WRITE_SIZE": 1})
    (run / "1_kernel_stats.csv").write_text('"Name","Calls","TotalDurationNs","AverageNs"\n"k",1,20,20.0\n')
    document = cli("import", run, "--json").json
    assert [gpu["kernels"] for gpu in document["gpus"]] == [3]
    assert document["top_kernels"][0]["memory_bytes"] == 2048


def test_rocprof_json_names_the_gpu(tmp_path):
    gpu = traces.read(files.rocprof_json(tmp_path / "trace")).tracks[0].gpu
    assert (gpu.id, gpu.pci, gpu.model) == ("77", "0000:75:00.0", "AMD Instinct MI300X")


def test_nsight_processes_that_each_see_one_gpu_stay_apart(tmp_path):
    path = files.database(
        tmp_path / "trace",
        CUPTI_ACTIVITY_KIND_KERNEL=(
            "start, end, deviceId, globalPid, shortName",
            (1, 2, 0, 10 << 24, 1),
            (1, 3, 0, 11 << 24, 1),
        ),
        TARGET_INFO_CUDA_DEVICE=("pid, cudaId, gpuId", (10, 0, 4), (11, 0, 5)),
        TARGET_INFO_GPU=("id, busLocation", (4, "0000:1B:00.0"), (5, "0000:43:00.0")),
    )
    gpus = [(track.gpu.id, track.gpu.pci) for track in traces.read(path).tracks]
    assert gpus == [("4", "0000:1b:00.0"), ("5", "0000:43:00.0")]


def test_kernels_with_impossible_times_are_counted(tmp_path):
    path = files.rocprof_csv(tmp_path / "trace")
    with path.open("a") as file:
        file.writelines(f"K,Agent 2,1,k,{times}\n" for times in (f"0,{START_NS}", f"{START_NS},5", "N/A,N/A"))
    assert rows_of(path) == KERNELS
    assert traces.read(path).warnings == ("trace: dropped 3 kernels with missing or impossible times.",)


def test_stamps_that_a_spreadsheet_rounded_are_refused(tmp_path):
    (path := tmp_path / "trace").write_text(
        "Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,k,9.07549E+13,9.07549E+13\n"
    )
    with pytest.raises(InputError, match="spreadsheet"):
        traces.read(path)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::mm"}]}', "ProfilerActivity.CUDA"),
        ("Time (%),Total Time (ns),Instances,Avg (ns),Name\n90.0,100,2,50,k\n", "cuda_gpu_trace"),
        ("Index,KernelName,gpu-id,queue-id\n0,k,1,0\n", "--kernel-trace"),
        ("NVIDIA Tegra Profiler Report 2024\0\1", "nsys export"),
    ],
)
def test_a_file_without_a_timeline_says_how_to_make_one(text, advice, tmp_path, cli):
    (path := tmp_path / "trace").write_text(text)
    assert advice in cli("import", path).error


def test_power_logs_and_sweeps_are_not_taken_for_traces(reference):
    from comppow.formats.files import read_head

    others = [
        path for folder in ("power", "meter", "sweeps", "amd") for path in (reference / folder).rglob("*.*")
    ]
    assert len(others) > 40
    assert [path.name for path in others if traces.sniff(path, read_head(path))] == []


def test_a_spreadsheets_row_of_totals_is_not_a_kernel(tmp_path):
    path = files.rocprof_csv(tmp_path / "trace")
    path.write_text(path.read_text() + f"Total,,3,,{3 * START_NS},{4 * START_NS}\n")
    assert rows_of(path) == KERNELS
    assert "dropped 1 row" in traces.read(path).warnings[0]


def test_nanoseconds_with_a_thousands_point_are_not_misread(tmp_path):
    (path := tmp_path / "trace").write_text(
        "Start (ns);Duration (ns);CorrId;Name\n100;4.000;1;k\n9000;500;2;k\n"
    )
    with pytest.raises(InputError, match="thousands"):
        traces.read(path)


def test_a_long_csv_reads_the_same_in_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("comppow.formats.traces.rows.BATCH_ROWS", 1)
    expected = [(f"{'k' * 500}{at // 700}", START_NS + 9 * at, START_NS + 9 * at + 5) for at in range(2000)]
    lines = "".join(f"1,{name},{start},{end}\n" for name, start, end in expected)
    (path := tmp_path / "trace").write_text("Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n" + lines)
    assert rows_of(path) == expected


@pytest.mark.parametrize(
    "header",
    ["Start (ns),Duration (ns),Name,Result,CorrID,Tid", "Start (ns),Duration (ns),Name,PID,TID,RangeId"],
)
def test_nsights_reports_of_the_host_hold_no_kernels(header, tmp_path):
    (path := tmp_path / "report.csv").write_text(f"{header}\n100,50,cudaLaunchKernel,0,1,7\n")
    with pytest.raises(traces.NoKernelsError, match="cuda_gpu_trace"):
        traces.read(path)


def test_nvprof_has_its_units_in_a_row_and_copies_among_its_kernels(tmp_path):
    (path := tmp_path / "trace.csv").write_text(
        '==21== Profiling result:\n"Start","Duration","Grid X","Device","Stream","Name"\nms,us,,,,\n'
        '1.5,100.0,,"Tesla V100 (0)","7","[CUDA memcpy HtoD]"\n2.5,200.0,1,"Tesla V100 (0)","7","k(int, int)"\n'
    )
    assert rows_of(path) == [("k(int, int)", 2_500_000, 2_700_000)]


def test_an_rpd_file_gives_kernels_and_graph_tasks_but_no_copies(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "trace.rpd")) as database:
        database.executescript(
            """CREATE TABLE op (gpuId, queueId, start, end, description, opType);
            INSERT INTO op VALUES (2, 0, 10, 20, '', 'CopyHostToDevice'), (2, 0, 30, 40, 'a', 'KernelExecution'),
                (2, 0, 50, 60, 'b', 'Task');"""
        )
    assert rows_of(path) == [("a", 30, 40), ("b", 50, 60)]
